"""Data files that are read in small steps between queries, and again when they change."""

import asyncio
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

from corepy import file_stamp

_SETTLE_SECONDS = 0.05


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
        self._failed = self._is_retry = False

    def note(self, path: Path) -> None:
        """Call this before reading, so that an edit in between counts as a change."""
        self._seen.setdefault(path, file_stamp(path))

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """Read a file in this. After an OSError it is tried again, though it has not changed."""
        self.note(path)
        try:
            yield
        except OSError as error:
            self._failed |= not isinstance(error, FileNotFoundError)  # whose return is a change
            raise

    @property
    def failed_again(self) -> bool:
        """The files are as they were and still cannot be read, which has been logged before."""
        return self._is_retry and self._failed

    async def follow(self, interval: float, reload: Callable[[], Awaitable[None]]) -> None:
        """Call `reload`, which reads its files anew, once a change has come to rest."""
        while True:
            await asyncio.sleep(interval)
            if (stamps := self._now()) == self._seen and not self._failed:
                continue
            await asyncio.sleep(_SETTLE_SECONDS)
            if self._now() == stamps:
                self._is_retry, self._failed, self._seen = stamps == self._seen, False, {}
                await reload()

    def _now(self) -> dict[Path, object]:
        return {path: file_stamp(path) for path in self._seen}
