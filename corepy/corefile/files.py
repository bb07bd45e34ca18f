"""Reading files as people save them, and noticing when they change."""

import codecs
import glob
import hashlib
import os
from pathlib import Path

from .errors import ConfigError

MIB = 1 << 20


def read_text(path: str | Path, limit: int = 64 * MIB) -> str:
    """A file's text with plain line ends. An unreadable file is an OSError."""
    with Path(path).open("rb") as file:
        return decode_text(file.read(limit + 1), str(path), limit)


def decode_text(data: bytes, name: str, limit: int = 64 * MIB) -> str:
    """Decode UTF-8 or marked UTF-16. A stray byte, as in a Latin-1 comment, becomes U+FFFD."""
    if len(data) > limit:
        raise ConfigError(name, 0, f"the file is larger than {limit // MIB} MiB", "split it")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise ConfigError(name, line, "this is not text: it has a NUL byte", "save it as UTF-8")
    return text


def is_glob(pattern: str) -> bool:
    return any(char in pattern for char in "*?[")


def find_files(pattern: str, folder: Path) -> list[Path]:
    """The files that a path or a glob names, relative to a folder, in sorted order."""
    if not is_glob(pattern):
        return [folder / pattern]
    found = glob.glob(pattern, root_dir=folder)  # noqa: PTH207 - pathlib refuses absolute globs
    return sorted(folder / name for name in found if os.path.isfile(folder / name))  # noqa: PTH113


def file_stamp(path: Path) -> tuple[int, ...] | None:
    """Differs after an edit, and after a swap of links as in a ConfigMap volume."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Sources:
    """The files and globs that a configuration was made from."""

    def __init__(self) -> None:
        self._digests: dict[tuple[str, Path], bytes] = {}

    def watch(self, pattern: str, folder: Path) -> None:
        """Call this before reading, so that an edit in between counts as a change."""
        if (pattern, folder) not in self._digests:
            self._digests[pattern, folder] = _digest(pattern, folder)

    def loaded(self) -> str:
        """A SHA-512 of the contents when they were read."""
        return hashlib.sha512(b"".join(self._digests.values())).hexdigest()

    def current(self) -> str:
        """The same digest, of the contents now."""
        return hashlib.sha512(b"".join(_digest(*key) for key in self._digests)).hexdigest()


def _digest(pattern: str, folder: Path) -> bytes:
    digest = hashlib.sha512()
    for path in find_files(pattern, folder):
        digest.update(os.fsencode(path) + b"\0")
        try:
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha512").digest())
        except OSError:
            digest.update(b"unreadable")
    return digest.digest()
