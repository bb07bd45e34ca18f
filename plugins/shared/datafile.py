"""Data files that are read in small steps between queries, and again when they change."""

import asyncio
import logging
from collections.abc import Callable, Generator, Hashable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from errno import ENOENT
from os.path import exists
from pathlib import Path
from time import monotonic
from typing import Generic, TypeVar

from corepy import Block, ConfigError, FileWatch, Steps, run_at_once, run_between_queries

T = TypeVar("T")
Reader = Callable[[Path], bytes]
"""Gives a file's bytes, or raises OSError."""
MAX_SIZE = 64 << 20
CATCH_UP_SECONDS = 1


def lines_of(text: str) -> Generator[str, None, None]:
    """Like splitting at newlines, without the pause and the memory of doing it all at once."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + 65536)
        end = len(text) if end < 0 else end
        yield from text[start:end].split("\n")
        start = end + 1


@dataclass
class LastGood:
    """What was last served, for the next configuration. Its options may differ, so it is bytes."""

    contents: dict[Path, bytes] = field(default_factory=dict)
    """The file, and then those that it includes."""
    watch: FileWatch = field(default_factory=FileWatch)

    def read(self, path: Path) -> bytes:
        if path not in self.contents:
            raise FileNotFoundError(ENOENT, "it was not there at the last good reading")
        return self.contents[path]


async def last_good(block: Block, *key: Hashable) -> LastGood:
    return await block.share((LastGood, *key), lambda: nullcontext(LastGood()))


class DataFile(Generic[T]):
    """A file, with any that it includes. While it is damaged or missing, its last good data stays.

    That holds across reloads too, so such a file does not hold up an edit of the Corefile.
    """

    kept = "its last good data is still served"

    def __init__(self, path: Path, interval: float, block: Block, log: logging.Logger) -> None:
        self.path, self.block, self.log = path, block, log
        self.interval = interval
        """Between two looks at the file; 0 for never."""
        self.good = LastGood()
        self._served: dict[Path, bytes] = {}
        self._attempt: dict[Path, bytes] = {}
        self._watch, self._paths = FileWatch(), {path}
        self._unreadable = self._is_behind = False
        self._trouble = ""
        self._hurry_until = 0.0

    def parse(self, path: Path, read: Reader) -> Steps[T]:
        """Raises ConfigError, or what `read` raises."""
        raise NotImplementedError

    def take(self, data: T, *, edited: bool) -> None:
        """Serve this from now on. It is `edited` unless it is the first reading."""
        raise NotImplementedError

    def check(self) -> None:
        """Read it once, at once. Raises ConfigError or OSError."""
        run_at_once(self._load(edited=False))

    async def start(self, good: LastGood) -> None:
        """Serve the file, or else its last good data. With neither, ConfigError or OSError."""
        self.good, self._watch = good, good.watch.copy()
        self._paths.update(good.contents)
        if not good.contents:
            await run_between_queries(self._load(edited=False))
            return
        patience = FileWatch.UNFINISHED_SECONDS + FileWatch.SETTLE_SECONDS
        trouble: Exception | None = None
        # A file that is gone keeps its data however long the wait.
        if await self._watch.settled(lambda: filter(exists, self._paths), patience):
            try:
                await run_between_queries(self._load(edited=False))
                return
            except (OSError, ConfigError) as error:
                trouble = error
        kept = LastGood(good.contents)  # the old configuration may take an edit meanwhile
        data = await run_between_queries(self.parse(next(iter(kept.contents)), kept.read))
        self._served, self._is_behind = kept.contents, True
        self.take(data, edited=False)
        if trouble:
            self.complain(trouble)

    async def follow(self) -> None:
        """Even without an interval, the reading that a reload had to put off is made up for."""
        while self.interval or self._is_behind:
            is_hurried = self._is_behind or monotonic() < self._hurry_until
            pause = self.interval or CATCH_UP_SECONDS
            await asyncio.sleep(min(pause, CATCH_UP_SECONDS) if is_hurried else pause)
            await self._watch.settled(lambda: self._paths)
            if self._unreadable or self._watch.wait(self._paths) == 0:
                try:
                    await run_between_queries(self._load(edited=True))
                except (OSError, ConfigError) as error:
                    self.complain(error)

    def describe(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"cannot read {self.path}: {error.strerror}"
        return str(error)

    def complain(self, error: Exception, outcome: str = "") -> None:
        """Log it, unless it is what was wrong the last time."""
        if (trouble := self.describe(error)) != self._trouble:
            self._trouble, outcome = trouble, self.kept if self._served else outcome
            level = logging.ERROR if self._served else logging.WARNING
            self.log.log(level, "%s%s", trouble, outcome and f"; {outcome}")

    def _load(self, *, edited: bool) -> Steps[None]:
        self._attempt, self._unreadable = {}, False
        self._paths = {self.path, *self._served, *self.good.contents}
        for path in self._paths:
            self._watch.note(path)
        if not self._is_as_served():
            self._attempt = {}
            data = yield from self.parse(self.path, self._read)
            self._served, self._paths = self._attempt, set(self._attempt)
            if any(b"\n" not in x[-2:] for x in self._served.values()):
                self._hurry_until = monotonic() + self.interval  # its last line may be half written
            self.take(data, edited=edited)
        self.good.contents, self.good.watch = self._served, self._watch.copy()
        self._attempt, self._is_behind, self._trouble = {}, False, ""

    def _is_as_served(self) -> bool:
        with suppress(OSError):
            same = (self._read(path) == data for path, data in self._served.items())
            return self.path in self._served and all(same)
        return False

    def _read(self, path: Path) -> bytes:
        if path not in self._attempt:
            self._paths.add(path)
            self._watch.note(path)
            self.block.configuration.sources.need(path)
            try:
                with path.open("rb") as file:
                    self._attempt[path] = file.read(MAX_SIZE + 1)
            except OSError as error:
                # It may pass with no edit, as when descriptors have run out.
                self._unreadable |= not isinstance(error, FileNotFoundError)
                raise
        return self._attempt[path]
