"""Finding and reading manifest files."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from corepy import ConfigError, read_text

from ...steps import Steps
from ..model import Object
from ..model.tree import Malformed
from .decode import Losses, decode
from .parse import parse

SUFFIXES = (".yaml", ".yml", ".json")
MAX_FILES = 20_000
MarkerFinder = Callable[[list[str], list[str]], str | None]
"""Gets the names of a folder's folders and of its files."""


def find_manifests(top: Path, marker_in: MarkerFinder) -> Iterator[Path]:
    """A path that is not a folder, or else the manifests at any depth in it.

    A folder in which `marker_in` finds a marker is not entered: the marker stands for it.
    """
    for count, file in enumerate(_walk(top, marker_in) if is_folder(top) else [top]):
        if count == MAX_FILES:
            cause = f"it holds more than {MAX_FILES:,} manifest files"
            raise ConfigError(str(top), 0, cause, "name a smaller folder")
        yield file


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises for a name that is too long


def walk_folders(
    top: Path, on_error: Callable[[ConfigError], None]
) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk`, in order. A linked folder is entered, unless it is reached anyway.

    Hidden names are editors' files, `.git`, or a ConfigMap volume's second copy.
    """
    root, seen = Path(os.path.realpath(top)), set[str]()

    def is_new(path: Path) -> bool:
        real = Path(os.path.realpath(path))
        inside = real.is_relative_to(root) and "/." not in f"/{real.relative_to(root)}"
        return not (
            str(real) in seen or root.is_relative_to(real) or (inside and path.is_symlink())
        )

    for folder, folders, files in os.walk(
        top, onerror=lambda error: on_error(_unreadable(error.filename, error)), followlinks=True
    ):
        seen.add(os.path.realpath(folder))
        folders[:] = sorted(x for x in folders if x[0] != "." and is_new(Path(folder, x)))
        yield folder, folders, files


def _walk(top: Path, marker_in: MarkerFinder) -> Iterator[Path]:
    def refuse(error: ConfigError) -> None:
        raise error

    for folder, folders, files in walk_folders(top, refuse):
        if marker := marker_in(folders, files):
            folders.clear()
            yield Path(folder, marker)
            continue
        for name in sorted(files):
            path = Path(folder, name)
            wanted = name.lower().endswith(SUFFIXES) and not name.startswith(".")
            if wanted and os.path.isfile(path):  # noqa: PTH113
                yield path


def read_file(path: Path, losses: Losses, *, keep_fields: bool = True) -> Steps[list[Object]]:
    """The objects in a file. Raises ConfigError."""
    try:
        text = read_text(path)
    except OSError as error:
        raise _unreadable(str(path), error) from None
    return (yield from read_objects(text, str(path), losses, keep_fields=keep_fields))


def read_objects(
    text: str, name: str, losses: Losses, *, keep_fields: bool = True
) -> Steps[list[Object]]:
    """The objects in the text of the file `name`. Raises ConfigError.

    Without `keep_fields` an object knows only the line where it starts, and is far smaller.
    """
    items = []
    try:
        for documents in parse(text, must_be_json=name.lower().endswith(".json")):
            yield
            for item in decode(documents, name, losses) if documents else ():
                if item.origin and not keep_fields:
                    item.origin.forget_fields()
                items.append(item)
                yield
    except Malformed as error:
        if not losses.lenient:
            raise ConfigError(name, error.line, error.message) from None
        losses.faults.append(ConfigError(name, error.line, error.message))
    return items


def _unreadable(name: str, error: OSError) -> ConfigError:
    cause = f"cannot read the manifests: {error.strerror}"
    return ConfigError(name, 0, cause, "check the path and its permissions")
