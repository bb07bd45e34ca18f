"""Stored replies, bounded in number and in size."""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence

import msgspec

from corepy import Body, Cell, Read, Response, unchanged

BYTES_PER_ENTRY = 2048
"""On average: a table full of huge replies holds fewer than its capacity."""

Key = tuple[str, int, int, bool, int]
"""Name, type, class, DO and CD."""


class Entry(msgspec.Struct, eq=False, gc=False):
    rcode: str
    flags: int
    qname: bytes
    body: Body
    options: tuple[tuple[int, bytes], ...] | None
    reads: Sequence[Read]
    stored: float
    ttl: int
    hits: Cell | None = None
    last_hit: float = 0
    refresh: "asyncio.Task[Response | None] | None" = None
    no_refresh_until: float = 0


class Table:
    """When it is full, the entry that was stored first goes."""

    def __init__(self, capacity: int) -> None:
        self.entries: OrderedDict[Key, Entry] = OrderedDict()
        self._capacity, self._bytes = capacity, 0

    def find(self, key: Key, oldest_expiry: float) -> Entry | None:
        entry = self.entries.get(key)
        if entry is None:
            return None
        if entry.stored + entry.ttl > oldest_expiry and (not entry.reads or unchanged(entry.reads)):
            return entry
        self.remove(key)
        return None

    def put(self, key: Key, entry: Entry) -> int:
        """Return how many entries had to go."""
        entries, evicted = self.entries, 0
        if key in entries:
            self.remove(key)
        entries[key] = entry
        self._bytes += len(entry.body.data)
        while len(entries) > self._capacity or self._bytes > self._capacity * BYTES_PER_ENTRY:
            self._bytes -= len(entries.popitem(last=False)[1].body.data)
            evicted += 1
        return evicted

    def remove(self, key: Key) -> None:
        if entry := self.entries.pop(key, None):
            self._bytes -= len(entry.body.data)
