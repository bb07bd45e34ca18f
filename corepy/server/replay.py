"""Finished replies, looked up by the bytes of their query."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from random import random
from typing import Any, TypeVar

import msgspec

from ..plugin.freshness import ANY_CHANGE, Read, unchanged
from ..plugin.request import Request
from ..plugin.trace import Journal, Peer, ReplayHook
from ..report.logs import log
from ..report.metrics import Cell
from ..wire.body import Run
from ..wire.codes import COOKIE, HEADER_SIZE
from ..wire.edns import Edns
from ..wire.query import BadQueryError, Query, parse_query
from ..wire.response import Response

MAX_BYTES = 20 << 20
MAX_MESSAGE = 4096
HOOK_FAILED = "a plugin's on_replay hook failed"
_ENTRY_OVERHEAD = 450
_PARSED_OVERHEAD = 300
_HOOK_OVERHEAD = 600
_READ_OVERHEAD = 64
_RECORD_OVERHEAD = 48
_MAX_SIGHTINGS = 32768
_MAX_SHARED = 4096

T = TypeVar("T")


class Recording(msgspec.Struct, gc=False):
    """For how long an outcome holds, and what each replay of it must repeat."""

    reads: tuple[Read, ...]
    until: float
    counts: tuple[tuple[Cell, float], ...]
    hooks: tuple[ReplayHook, ...]
    weight: int
    checked: int
    """The number of ANY_CHANGE when the reads were last found unchanged."""

    def recheck(self) -> bool:
        if unchanged(self.reads):
            self.checked = ANY_CHANGE.number
        return self.checked == ANY_CHANGE.number

    def call_hooks(self, peer: Peer, query: bytes) -> None:
        for hook in self.hooks:
            try:
                hook(peer, query)
            except Exception:
                log.exception(HOOK_FAILED)


class Replay(Recording, gc=False):
    """Of a whole query."""

    reply: bytes
    """All but the id."""
    runs: tuple[Run, ...]
    is_for: Callable[[str], bool] | None
    """See `Trace.replay_for`."""
    exchange: object
    """See `Trace.journaled`."""

    def varied(self) -> bytes:
        """The reply, with each run begun at a random record."""
        reply = self.reply
        for start, size, count in self.runs:
            cut, end = start + int(random() * count) * size, start + count * size
            reply = reply[:start] + reply[cut:end] + reply[start:cut] + reply[end:]
        return reply


class PartialReplay(Recording, gc=False):
    """Of the rest of a chain."""

    response: Response
    answerer: str
    shuffled: bool


class Parsed(msgspec.Struct, gc=False):
    """The fields of a `Query` that its repeats share."""

    flags: int
    name: str
    qname: bytes
    qtype: int
    qclass: int
    edns: Edns | None
    weight: int


Replays = dict[bytes, Replay]
"""The replays for one transport and local address, by the query's bytes after the id."""


class ReplayTable:
    """Decides what enters the tables, and keeps their total size bounded."""

    def __init__(self) -> None:
        self._tables: dict[int, dict[Any, Any]] = {}
        self._bytes = 0
        self._shared: dict[Any, Any] = {}
        self._sightings: set[int] = set()
        self._journal: Journal | None = None
        self.parsed: dict[bytes, Parsed] = {}
        """Queries that meet a plugin each time, by their bytes after the id."""

    def journal(self, replays: list[tuple[Any, Peer]]) -> None:
        try:
            if self._journal:
                self._journal(replays)
        except Exception:
            log.exception("the journal failed to take replayed queries")

    def seen_before(self, key: object) -> bool:
        """A name that does not exist is often a one-off, so it has to come twice."""
        sightings, fingerprint = self._sightings, hash(key)
        if fingerprint in sightings:
            return True
        if len(sightings) >= _MAX_SIGHTINGS:
            sightings.clear()
        sightings.add(fingerprint)
        return False

    def admit(self, table: Replays, request: Request, response: Response, sent: bytes) -> None:
        query, trace = request.query, request.trace
        if not sent or not _fits(request, len(sent)):
            return
        runs: tuple[Run, ...] = ()
        if trace.shuffled and (body := response.body).runs:
            front = HEADER_SIZE + len(query.qname) + 4
            if not sent.startswith(body.data, front):
                return  # truncated or repacked: the runs are no longer where the body says
            runs = tuple((front - 2 + start, size, count) for start, size, count in body.runs)
        exchange = None
        if trace.journaled:
            self._journal, exchange = trace.journaled
        size = len(sent) + _HOOK_OVERHEAD * (bool(trace.replay_for) + bool(trace.journaled))
        recording = self._recording(request, size)
        replay = Replay(*recording, sent[2:], self._share(runs), trace.replay_for, exchange)
        self._put(table, query.data[2:], replay)

    def admit_partial(
        self, table: dict[bytes, PartialReplay], key: bytes, request: Request, response: Response
    ) -> None:
        """`response` is a copy that nobody else holds."""
        trace, body = request.trace, response.body
        response.body = body
        size = len(body.data) + sum([len(data) for _, data in response.options or ()])
        if response.more is None and _fits(request, size):
            size += _ENTRY_OVERHEAD + _RECORD_OVERHEAD * len(body.ttl_offsets)
            recording = self._recording(request, size)
            self._put(
                table, key, PartialReplay(*recording, response, trace.answerer, trace.shuffled)
            )
            if not (trace.depth or request.options):
                self._admit_parsed(key, request.query)

    def _admit_parsed(self, key: bytes, query: Query) -> None:
        """A plugin may have made the query, and no client may get past the parser by that."""
        with suppress(BadQueryError):
            if key not in self.parsed and parse_query(query.data) == query:
                weight = _PARSED_OVERHEAD + len(query.name) + 2 * len(key)
                fields = query.flags, query.name, query.qname, query.qtype, query.qclass, query.edns
                self._put(self.parsed, key, Parsed(*fields, weight))

    def _recording(
        self, request: Request, size: int
    ) -> tuple[
        tuple[Read, ...], float, tuple[tuple[Cell, float], ...], tuple[ReplayHook, ...], int, int
    ]:
        trace = request.trace
        reads = tuple(dict.fromkeys(trace.reads))
        size += len(request.query.data) + _ENTRY_OVERHEAD
        size += _HOOK_OVERHEAD * len(trace.hooks) + _READ_OVERHEAD * len(reads)
        return reads, trace.until, self._share(trace.counts), trace.hooks, size, -1

    def _put(self, table: dict[Any, Any], key: object, recording: Recording | Parsed) -> None:
        if stale := table.get(key):
            self._bytes -= stale.weight
        table[key] = recording
        self._tables[id(table)] = table
        self._bytes += recording.weight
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
                self._bytes -= table.pop(key).weight
            if not table:
                del self._tables[number]

    def clear(self) -> None:
        for table in self._tables.values():
            table.clear()
        self._tables.clear()
        self._shared.clear()
        self._bytes, self._journal = 0, None


def has_cookie(request: Request) -> bool:
    """Then its bytes never come again."""
    return any(code == COOKIE for code, _ in request.options)


def _fits(request: Request, reply_size: int) -> bool:
    small = max(reply_size, len(request.query.data)) <= MAX_MESSAGE
    return small and not request.trace.unreplayable and not has_cookie(request)
