"""Reading files as people save them."""

import codecs
import glob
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
