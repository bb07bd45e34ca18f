"""Finished replies, looked up by the bytes of their query."""

from itertools import islice
from typing import Any, TypeVar

import msgspec

from ..plugin.freshness import Read
from ..plugin.request import Request
from ..plugin.trace import ReplayHook
from ..report.metrics import Cell
from ..wire.body import Run
from ..wire.codes import COOKIE, HEADER_SIZE
from ..wire.response import Response

MAX_BYTES = 24 << 20
MAX_MESSAGE = 4096
_ENTRY_OVERHEAD = 450
_HOOK_OVERHEAD = 600
_MAX_SIGHTINGS = 65536
_MAX_SHARED = 4096

T = TypeVar("T")


class Replay(msgspec.Struct, gc=False):
    reply: bytes
    """All but the id."""
    reads: tuple[Read, ...]
    until: float
    counts: tuple[tuple[Cell, float], ...]
    hooks: tuple[ReplayHook, ...]
    runs: tuple[Run, ...]
    checked: int = -1
    """The number of ANY_CHANGE when the reads were last found unchanged."""


Replays = dict[bytes, Replay]
"""The replays for one transport and local address, by the query's bytes after the id."""


class ReplayTable:
    """Decides what enters the tables, and keeps their total size bounded."""

    def __init__(self) -> None:
        self._tables: dict[int, Replays] = {}
        self._bytes = 0
        self._shared: dict[Any, Any] = {}
        self._sightings: set[int] = set()

    def wants(self, request: Request, response: Response) -> bool:
        """A name that exists, at once. Any other is often a one-off, and has to come twice."""
        if response.rcode == "NOERROR":
            return True
        fingerprint = hash(request.query.data[2:])
        if fingerprint in self._sightings:
            return True
        if len(self._sightings) >= _MAX_SIGHTINGS:
            self._sightings.clear()
        self._sightings.add(fingerprint)
        return False

    def admit(self, table: Replays, request: Request, response: Response, sent: bytes) -> None:
        query, trace = request.query, request.trace
        if trace.unreplayable or not sent or max(len(sent), len(query.data)) > MAX_MESSAGE:
            return
        if query.edns and any(code == COOKIE for code, _ in query.edns.options):
            return
        runs: tuple[Run, ...] = ()
        if trace.shuffled and (body := response.body).runs:
            front = HEADER_SIZE + len(query.qname) + 4
            if not sent.startswith(body.data, front):
                return  # truncated or repacked: the runs are no longer where the body says
            runs = tuple((front - 2 + start, size, count) for start, size, count in body.runs)
        key, reads = query.data[2:], tuple(dict.fromkeys(trace.reads))
        if stale := table.get(key):
            self._bytes -= _weight(key, stale)
        counts, runs = self._share(trace.counts), self._share(runs)
        table[key] = replay = Replay(sent[2:], reads, trace.until, counts, trace.hooks, runs)
        self._tables[id(table)] = table
        self._bytes += _weight(key, replay)
        if self._bytes > MAX_BYTES:
            self._evict_oldest()

    def _share(self, value: T) -> T:
        """Many entries have equal parts. One copy stays in the processor's cache."""
        if len(self._shared) >= _MAX_SHARED:
            self._shared.clear()
        shared: T = self._shared.setdefault(value, value)
        return shared

    def _evict_oldest(self) -> None:
        for number, table in list(self._tables.items()):
            for key in list(islice(table, len(table) // 16 + 1)):
                self._bytes -= _weight(key, table.pop(key))
            if not table:
                del self._tables[number]

    def clear(self) -> None:
        for table in self._tables.values():
            table.clear()
        self._tables.clear()
        self._shared.clear()
        self._bytes = 0


def _weight(key: bytes, replay: Replay) -> int:
    return len(key) + len(replay.reply) + _ENTRY_OVERHEAD + _HOOK_OVERHEAD * len(replay.hooks)
