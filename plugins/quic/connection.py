"""A client of DNS over QUIC (RFC 9250): one query on each stream."""

import asyncio
from time import monotonic

from aioquic.quic import events

from corepy import Connection, ConnectionGroup, Counter, QueryQueue, WireError, parse_query

from .session import Session

NO_ERROR, PROTOCOL_ERROR, EXCESSIVE_LOAD = 0x0, 0x2, 0x4
_CODES = {"protocol": PROTOCOL_ERROR, "size": PROTOCOL_ERROR, "shutdown": NO_ERROR}
_TCP_KEEPALIVE = 11
_MAX_UNACKNOWLEDGED = 32 * 1024
_RESPONSES = Counter(
    "coredns_dns_quic_responses_total", "DoQ responses by QUIC error code.", ("server", "status")
)


class WorkerPool:
    """Bounds the queries that run on all connections of a listener together."""

    def __init__(self) -> None:
        self.size = self.running = 0
        self.waiting: dict[DoqConnection, None] = {}

    def wake(self) -> None:
        for connection in list(self.waiting):
            if self.running >= self.size:
                return
            connection.go_on()


class DoqConnection(Connection):
    overhead = 80 * 1024

    def __init__(self, group: ConnectionGroup, session: Session, pool: WorkerPool) -> None:
        super().__init__(group)
        self._session, self._pool = session, pool
        self._queries = QueryQueue(self)
        self._incoming: dict[int, bytes | None] = {}
        """Streams that the client has not ended, with the start of a query. None: it is whole."""
        self._has_asked = False
        self._counted = self._unacknowledged = 0
        self._code = NO_ERROR
        self._writable = asyncio.Event()
        session.on_event, session.after_datagram = self._handle, self.go_on

    def _handle(self, event: events.QuicEvent) -> None:
        if self.closed:
            return
        if isinstance(event, events.StreamDataReceived):
            self._take(event.stream_id, event.data, event.end_stream)
        elif isinstance(event, events.StreamReset):
            if self._incoming.pop(event.stream_id, b"") is not None:
                self._session.send(event.stream_id, b"", True)
        elif isinstance(event, events.ConnectionTerminated):
            self._close()

    def _take(self, stream: int, data: bytes, ended: bool) -> None:
        if not (self.awaits_query() or self.is_stalled()):
            self.active = monotonic()
        start = self._incoming.pop(stream, b"")
        rest = None
        if start is None:
            if data:
                self.abort("protocol")
        elif (length := int.from_bytes((start + data)[:2])) > self.binding.max_query_size:
            self.abort("size")
        elif len(message := start + data) < 2 + length and not ended:
            rest = message
        elif len(message) == 2 + length and _is_allowed(message[2:]):
            self._has_asked = True
            self._queries.add(message[2:], _Stream(self, stream))
        else:
            self.abort("protocol")
        if not (ended or self.closed):
            self._incoming[stream] = rest

    def send(self, stream: int, reply: bytes, last: bool) -> bool:
        """False if the client no longer wants it."""
        data = len(reply).to_bytes(2) + reply if reply else b""
        if not self._session.send(stream, data, last):
            return False
        self._unacknowledged += len(data)
        if last:
            _RESPONSES.labels(self.local.server, "0x0").inc()
        return True

    async def drained(self) -> None:
        self._writable.clear()
        self.go_on()
        await (self._writable.wait() if self.is_stalled() else asyncio.sleep(0))

    def allowance(self) -> int:
        return min(super().allowance(), self._counted + self._pool.size - self._pool.running)

    def finish_query(self, reply: bytes) -> None:
        super().finish_query(reply)
        self._count_running()
        self._pool.wake()

    def _count_running(self) -> None:
        self._pool.running += self.running - self._counted
        self._counted = self.running

    def go_on(self) -> None:
        if self.closed:
            return
        if (unacknowledged := self._session.unacknowledged()) < self._unacknowledged:
            self.active = monotonic()
        self._unacknowledged = unacknowledged
        self._run_queries()
        if self.closed:
            return
        self._session.transmit()
        if not self.is_stalled():
            self._writable.set()
        if self.ending and not (self.is_busy() or self._unacknowledged):
            self._close()
        self.account()

    def _run_queries(self) -> None:
        pool, before = self._pool, len(self._queries)
        self._queries.run()
        self._count_running()
        # One that has had a turn goes to the back of the line.
        if len(self._queries) < before:
            pool.waiting.pop(self, None)
        if self._queries and pool.running >= pool.size:
            pool.waiting[self] = None
        else:
            pool.waiting.pop(self, None)

    def buffered(self) -> int:
        started = sum(len(start) for start in self._incoming.values() if start)
        return started + self._queries.size + self._session.buffered()

    def is_busy(self) -> bool:
        return self.running > 0 or bool(self._queries)

    def is_stalled(self) -> bool:
        return self._unacknowledged > _MAX_UNACKNOWLEDGED

    def awaits_query(self) -> bool:
        return not self._has_asked or any(start is not None for start in self._incoming.values())

    def abort(self, reason: str) -> None:
        self._code = _CODES.get(reason, EXCESSIVE_LOAD)
        if self._code == PROTOCOL_ERROR and not self.closed:
            _RESPONSES.labels(self.local.server, "0x2").inc()
        super().abort(reason)

    def _close(self) -> None:
        self.group.remove(self)
        self.disconnect()

    def disconnect(self) -> None:
        self._session.discard(self._code)
        self._pool.waiting.pop(self, None)
        self._queries.clear()
        self._incoming.clear()
        self._unacknowledged = 0
        self._writable.set()


class _Stream:
    def __init__(self, connection: DoqConnection, stream: int) -> None:
        self._connection, self._stream = connection, stream
        self._has_parts = False

    def answer(self, reply: bytes) -> None:
        # The stream of a dropped query stays open, so that the client runs into its time-out.
        if reply or self._has_parts:
            self._connection.send(self._stream, reply, True)

    def reject(self) -> None:
        self._connection.abort("protocol")

    async def answer_in_part(self, reply: bytes) -> bool:
        self._has_parts = True
        if wanted := self._connection.send(self._stream, reply, False):
            await self._connection.drained()
        return wanted


def _is_allowed(query: bytes) -> bool:
    """RFC 9250 forbids an id other than 0, and the option that keeps TCP alive."""
    try:
        edns = parse_query(query).edns
    except WireError:
        edns = None
    return query[:2] == b"\0\0" and not (edns and _TCP_KEEPALIVE in dict(edns.options))
