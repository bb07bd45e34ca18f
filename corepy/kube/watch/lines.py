"""Cutting a watch's stream into lines of bounded size."""

from collections.abc import Iterator

MAX_LINE = 16 << 20
"""The API server accepts objects of up to 3 MiB."""


class LineSplitter:
    def __init__(self, limit: int = MAX_LINE) -> None:
        self._limit = limit
        self._parts: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> Iterator[bytes | None]:
        """The lines that this chunk completes, with None in place of one that was too long."""
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            self._keep(ending)
            line = b"".join(self._parts) if self._size <= self._limit else None
            self._parts, self._size = [], 0
            yield line
        self._keep(rest)

    def _keep(self, part: bytes) -> None:
        self._size += len(part)
        if self._size > self._limit:
            self._parts.clear()
        elif part:
            self._parts.append(part)
