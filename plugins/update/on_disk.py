"""A zone's journal as a file. Every call that can wait for the disk runs in a thread."""

import asyncio
import errno
import fcntl
import logging
import os
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Self

from corepy import run_between_queries

from .changes import Entry
from .journal import line_of, read_journal, write_journal
from .store import Store, StoreError

SLACK = 256 << 10
"""A journal is written anew when it has twice its shortest size and so many bytes more."""


class DiskStore(Store):
    """Opening it raises OSError, or ConfigError for a damaged journal."""

    def __init__(self, origin: str, path: Path, log: logging.Logger) -> None:
        super().__init__(origin)
        self._path, self._log = path, log
        self._size = self._limit = 0
        """With a limit of 0, the next write makes a new file."""

    async def __aenter__(self) -> Self:
        self._file = await asyncio.to_thread(self._open)
        try:
            text = await asyncio.to_thread(self._file.readall)
            steps = read_journal(text, self.changes.origin, str(self._path), self._log.warning)
            self.changes = await run_between_queries(steps)
        except BaseException:
            self._file.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        async with self._turn:
            self._file.close()

    async def _write(self, entry: Entry) -> None:
        """The first write of a process makes a new file, which drops a line that broke off."""
        line = line_of(entry)
        try:
            if self._size + len(line) <= self._limit and self._is_in_place(self._file):
                await asyncio.to_thread(self._append, line)
            else:
                # The entry has a line of its own, so that it can be taken back.
                text = await run_between_queries(write_journal(self.changes))
                await asyncio.to_thread(self._replace, text)
                await asyncio.to_thread(self._append, line)
        except OSError as error:
            self._limit = 0
            raise StoreError(f"cannot write {self._path}: {error.strerror}") from None

    def _open(self) -> FileIO:
        folder = self._path.parent
        for missing in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
            missing.mkdir(exist_ok=True)
            _sync_folder(missing.parent)
        if not os.access(folder, os.W_OK):
            raise OSError(errno.EACCES, "its folder is not writable")
        while not self._is_in_place(file := _locked(self._path)):
            file.close()  # its holder replaced it before we had the lock
        return file

    def _is_in_place(self, file: FileIO) -> bool:
        """Writes to a file that was deleted or replaced would succeed, and be lost."""
        try:
            return os.path.samestat(os.fstat(file.fileno()), self._path.stat())
        except FileNotFoundError:
            return False

    def _append(self, line: bytes) -> None:
        try:
            _write_through(self._file, line)
        except OSError:
            with suppress(OSError):
                self._file.truncate(self._size)
                os.fsync(self._file.fileno())
            raise
        self._size += len(line)

    def _replace(self, text: bytes) -> None:
        if not self._is_in_place(self._file):
            lost, self._file = self._file, self._open()
            lost.close()
        draft = self._path.with_name(f"{self._path.name}.new")
        file = _locked(draft)
        try:
            file.truncate(0)
            os.fchmod(file.fileno(), os.fstat(self._file.fileno()).st_mode)
            _write_through(file, text)
            draft.replace(self._path)
        except OSError:
            file.close()
            draft.unlink(missing_ok=True)
            raise
        self._file.close()
        self._file, self._size, self._limit = file, len(text), 2 * len(text) + SLACK
        _sync_folder(self._path.parent)


def _locked(path: Path) -> FileIO:
    file = FileIO(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600))
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise OSError(errno.EBUSY, "another server is using it") from None
    file.seek(0)
    return file


def _write_through(file: FileIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
    os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
