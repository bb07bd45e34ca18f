"""Noticing that files have changed, and that whoever writes them has finished."""

import asyncio
import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from math import inf
from pathlib import Path
from time import monotonic, time_ns
from typing import ClassVar

from .files import file_stamp, find_files

Stamp = tuple[int, ...] | None
_TICK_SECONDS = 0.02
"""Two writes that are this close may leave the same stamp."""


class FileWatch:
    """Tells when changed files may be read. Editors, `cp` and `>` write a file in steps.

    Nothing says that a writer has finished, so a file must have been left alone for a while,
    and for longer if it looks unfinished.
    """

    SETTLE_SECONDS: ClassVar[float] = 0.1
    UNFINISHED_SECONDS: ClassVar[float] = 2
    """For a file that is gone, or that used to end in a newline and now does not."""
    EMPTY_SECONDS: ClassVar[float] = 10
    """The shell empties a file before the program that is to fill it has started."""

    def __init__(self) -> None:
        self._noted: dict[Path, tuple[Stamp, bool]] = {}
        """Each file's stamp at its last reading, and whether a later write must change it."""
        self._first_seen: dict[Path, tuple[Stamp, float]] = {}
        self._had_newline: dict[Path, bool] = {}
        """For each file that has had content."""

    def note(self, path: Path) -> None:
        """Call this before reading, so that an edit in between counts as a change."""
        stamp = file_stamp(path)
        self._noted[path] = stamp, stamp is None or self._age(path, stamp) >= _tick(stamp)
        if stamp and stamp[1]:
            self._had_newline[path] = self._had_newline.get(path) or _ends_in_newline(path)

    def forget(self, path: Path) -> None:
        for known in (self._noted, self._first_seen, self._had_newline):
            known.pop(path, None)

    def copy(self) -> "FileWatch":
        other = FileWatch()
        other._noted, other._had_newline = dict(self._noted), dict(self._had_newline)
        return other

    def wait(self, paths: Iterable[Path]) -> float | None:
        """Seconds until these may be read: 0 for now, and None if none has changed."""
        return max((x for x in map(self._wait, paths) if x is not None), default=None)

    async def settled(self, paths: Callable[[], Iterable[Path]], limit: float = inf) -> bool:
        """Wait while they are being written. False if they still are after `limit` seconds.

        It does not wait at all for a file that needs longer than that.
        """
        deadline = monotonic() + limit
        while wait := self.wait(paths()):
            if monotonic() + wait > deadline:
                return False
            await asyncio.sleep(min(wait, self.SETTLE_SECONDS))
        return True

    def _wait(self, path: Path) -> float | None:
        stamp = file_stamp(path)
        noted, is_certain = self._noted.get(path, (None, True))
        if stamp == noted and is_certain:
            self._first_seen.pop(path, None)
            return None
        if stamp is None:
            needed = self.UNFINISHED_SECONDS
        elif stamp == noted:
            needed = _tick(stamp)
        elif not stamp[1] and path in self._had_newline:
            needed = self.EMPTY_SECONDS
        elif self._had_newline.get(path) and not _ends_in_newline(path):
            needed = self.UNFINISHED_SECONDS
        else:
            needed = max(self.SETTLE_SECONDS, _tick(stamp))
        return max(0, needed - self._age(path, stamp))

    def _age(self, path: Path, stamp: Stamp) -> float:
        """Our own clock counts too, for that of a file server may be ahead."""
        if path not in self._first_seen or self._first_seen[path][0] != stamp:
            self._first_seen[path] = stamp, monotonic()
        observed = monotonic() - self._first_seen[path][1]
        return max(observed, (time_ns() - stamp[-1]) / 1e9) if stamp else observed


def _tick(stamp: tuple[int, ...]) -> float:
    """Some file systems keep whole seconds, and FAT only even ones."""
    return _TICK_SECONDS if stamp[-1] % 10**9 else 2


def _ends_in_newline(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        file.seek(-2, os.SEEK_END)  # a character of UTF-16
        return file.read(2).rstrip(b"\0").endswith((b"\n", b"\r"))
    return False


class Sources:
    """The files and globs that one attempt to load a configuration was made from."""

    def __init__(self) -> None:
        self.corefiles: list[Path] = []
        """The Corefile and its overlay."""
        self.failure = ""
        """Why the attempt failed, if it did."""
        self.retrying = False
        """The next attempt is made although these files have not changed."""
        self._contents: dict[tuple[str, Path], dict[Path, tuple[int, bytes]]] = {}
        """For each pattern, the size and the digest of each of its files."""
        self._stamps: dict[Path, Stamp] = {}
        self._needed: dict[Path, Stamp] = {}
        self._watch, self._torn = FileWatch(), False

    def watch(self, pattern: str, folder: Path) -> None:
        """Call this before reading, so that an edit in between counts as a change."""
        if (pattern, folder) not in self._contents:
            paths = find_files(pattern, folder)
            for path in paths:
                self._watch.note(path)
                self._stamps.setdefault(path, file_stamp(path))
            self._contents[pattern, folder] = {path: _content(path) for path in paths}

    def need(self, path: Path) -> None:
        """A file whose edit is no cause for a reload, but may let a failed one succeed."""
        self._needed.setdefault(path, file_stamp(path))

    def finish(self, failure: str = "") -> None:
        """All is read. A file that was written meanwhile may have given neither of its contents."""
        self.failure, self._torn = failure, _any_changed(self._stamps)

    def loaded(self) -> str:
        """A SHA-512 of the contents when they were read."""
        return hashlib.sha512(ascii(self.digests()).encode()).hexdigest()

    def digests(self) -> dict[str, str]:
        """The SHA-512 of each file when it was read."""
        files = (file for files in self._contents.values() for file in files.items())
        return {str(path): digest.hex() for path, (_, digest) in files}

    async def changed(self) -> bool:
        """Whether the contents differ, once they are no longer being written."""
        return self._differ() and await self._watch.settled(self._paths) and self._differ()

    def needed_changed(self) -> bool:
        return _any_changed(self._needed)

    def only_grew(self) -> bool:
        """Whether each file still begins with all that it had."""
        files = (file for files in self._contents.values() for file in files.items())
        return all(not had[0] or _content(path, had[0]) == had for path, had in files)

    def _differ(self) -> bool:
        return self._torn or any(
            files != {path: _content(path) for path in find_files(*key)}
            for key, files in self._contents.items()
        )

    def _paths(self) -> list[Path]:
        return [*self._stamps, *(path for key in self._contents for path in find_files(*key))]


def _any_changed(stamps: dict[Path, Stamp]) -> bool:
    return any(file_stamp(path) != stamp for path, stamp in stamps.items())


def _content(path: Path, limit: int = 1 << 62) -> tuple[int, bytes]:
    """The size and the digest of a file, or of its first bytes."""
    digest, size = hashlib.sha512(), 0
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                while piece := file.read(min(1 << 20, limit - size)):
                    digest.update(piece)
                    size += len(piece)
            return size, digest.digest()
    return 0, b""
