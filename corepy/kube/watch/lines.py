"""Cutting a watch's stream into lines of bounded size."""

from collections.abc import Iterator

MAX_LINE = 16 << 20
"""The API server accepts objects of up to 3 MiB."""


class LineSplitter:
    def __init__(self, limit: int = MAX_LINE) -> None:
        self._limit = limit
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> Iterator[bytes | None]:
        """The lines that this chunk completes, with None in place of one that was too long."""
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            line, self._pending = bytes(self._pending) + ending, bytearray()
            yield line if len(line) <= self._limit else None
        self._pending += rest[: self._limit + 1 - len(self._pending)]
