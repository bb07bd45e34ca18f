"""Stored replies, bounded in number and in size."""

import asyncio
from collections.abc import Sequence
from itertools import islice

import msgspec

from corepy import CD, Body, Cell, Read, Request, Response, unchanged

_IN = 1
BYTES_PER_ENTRY = 1024
"""On average, with what Python adds. A table of large replies holds fewer than its capacity."""
_ENTRY_OVERHEAD, _RECORD_OVERHEAD = 600, 40
_BATCHES = 16
"""Entries that go one by one cost more, and leave scattered holes in memory."""

Key = str


def key_of(request: Request, dnssec_ok: bool) -> Key:
    """Name, type, class, DO and CD. One string takes less memory and time than a tuple."""
    query = request.query
    if query.qclass == _IN and not (dnssec_ok or query.flags & CD):
        return query.name + request.type
    return f"{query.name}{request.type} {query.qclass} {dnssec_ok} {query.flags & CD}"


class Entry(msgspec.Struct, eq=False, gc=False):
    rcode: str
    flags: int
    body: Body
    options: tuple[tuple[int, bytes], ...] | None
    reads: Sequence[Read]
    stored: float
    ttl: int
    firm_ttl: bool
    error: str | None
    udp_size: int
    relayed: bool
    answerer: str
    weight: int = 0
    hits: Cell | None = None
    last_hit: float = 0
    refresh: "asyncio.Task[Response | None] | None" = None
    no_refresh_until: float = 0


class Table:
    """When it is full, the sixteenth of its entries that were stored first go."""

    def __init__(self, capacity: int) -> None:
        self.entries: dict[Key, Entry] = {}
        self._capacity, self._free = capacity, capacity * BYTES_PER_ENTRY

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
        if entries.setdefault(key, entry) is not entry:
            self.remove(key)
            entries[key] = entry
        body = entry.body
        weight = len(body.data) + len(body.ttl_offsets) * _RECORD_OVERHEAD + _ENTRY_OVERHEAD
        entry.weight, free = weight, self._free - weight
        while free < 0 or len(entries) > self._capacity:
            for oldest in list(islice(entries, len(entries) // _BATCHES + 1)):
                free += entries.pop(oldest).weight
                evicted += 1
        self._free = free
        return evicted

    def remove(self, key: Key) -> None:
        if entry := self.entries.pop(key, None):
            self._free += entry.weight
