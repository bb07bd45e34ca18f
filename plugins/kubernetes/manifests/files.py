"""Finding and reading manifest files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from corepy import ConfigError, read_text

from .decode import decode
from .model import Object
from .parse import parse
from .tree import Malformed

SUFFIXES = (".yaml", ".yml", ".json")
MAX_FILES = 20_000


def find_manifests(paths: Iterable[Path]) -> list[Path]:
    """Each path that is not a folder, and the manifests at any depth in each that is."""
    found: dict[Path, None] = {}
    for path in paths:
        for file in _walk(path) if path.is_dir() else [path]:
            found[file] = None
            if len(found) > MAX_FILES:
                cause = f"there are more than {MAX_FILES:,} manifest files"
                raise ConfigError(str(path), 0, cause, "name a smaller folder")
    return list(found)


def _walk(top: Path) -> Iterator[Path]:
    """Hidden names are editors' files, `.git`, or a ConfigMap volume's second copy."""

    def refuse(error: OSError) -> None:
        raise _unreadable(error.filename, error)

    for folder, folders, files in os.walk(top, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            path = Path(folder, name)
            if name.lower().endswith(SUFFIXES) and not name.startswith(".") and path.is_file():
                yield path


def read_file(path: Path) -> list[Object]:
    """The objects in a file. Raises ConfigError."""
    try:
        return read_objects(read_text(path), str(path))
    except OSError as error:
        raise _unreadable(str(path), error) from None


def read_objects(text: str, name: str) -> list[Object]:
    """The objects in the text of the file `name`. Raises ConfigError."""
    try:
        return list(decode(parse(text, must_be_json=name.lower().endswith(".json")), name))
    except Malformed as error:
        raise ConfigError(name, error.line, error.message) from None


def _unreadable(name: str, error: OSError) -> ConfigError:
    cause = f"cannot read the manifests: {error.strerror}"
    return ConfigError(name, 0, cause, "check the path and its permissions")
