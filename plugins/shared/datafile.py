"""Data files that are read in small steps between queries, and again when they change."""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from pathlib import Path
from time import monotonic
from typing import TypeVar

from corepy import file_stamp

T = TypeVar("T")
Steps = Generator[None, None, T]
"""Work that yields wherever it may be paused. A thread would starve queries of the GIL."""

_TURN_SECONDS = 0.002
_SETTLE_SECONDS = 0.05


def run_at_once(steps: Steps[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result


async def run_between_queries(steps: Steps[T]) -> T:
    turn_ends = monotonic() + _TURN_SECONDS
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result
        if monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = monotonic() + _TURN_SECONDS


def lines_of(text: str) -> Generator[str, None, None]:
    """Like splitting at newlines, without the pause and the memory of doing it all at once."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + 65536)
        end = len(text) if end < 0 else end
        yield from text[start:end].split("\n")
        start = end + 1


class Stamps:
    """How some files looked when they were read."""

    def __init__(self) -> None:
        self._seen: dict[Path, object] = {}

    def note(self, path: Path) -> None:
        """Call this before reading, so that an edit in between counts as a change."""
        self._seen.setdefault(path, file_stamp(path))

    async def follow(self, interval: float, reload: Callable[[], Awaitable[None]]) -> None:
        """Call `reload`, which notes its files anew, once a change has come to rest."""
        while True:
            await asyncio.sleep(interval)
            if (changed := self._now()) == self._seen:
                continue
            await asyncio.sleep(_SETTLE_SECONDS)
            if self._now() == changed:
                self._seen = {}
                await reload()

    def _now(self) -> dict[Path, object]:
        return {path: file_stamp(path) for path in self._seen}
