"""Pipelined queries over TCP, with bounds on what any client can hold."""

import asyncio
from collections.abc import Iterable
from time import monotonic
from typing import cast

from ..plugin.trace import Peer
from ..report.metrics import Counter
from .binding import MAX_QUERY_SIZE, Binding, LocalAddress
from .pipeline import Pipeline

MAX_CONNECTIONS = 2000
MAX_RUNNING = 128
"""Queries of one connection. Further ones wait their turn."""
WRITE_BUFFER = 32 * 1024
_SWEEP_SECONDS = 0.25
_CLOSED = Counter(
    "corepy_tcp_connections_closed_total", "TCP connections that the server ended.", ["reason"]
)


class Connections:
    """All TCP clients of the process, oldest first."""

    def __init__(self) -> None:
        self.open: dict[Connection, None] = {}
        self._sweep: asyncio.TimerHandle | None = None

    def add(self, connection: "Connection") -> None:
        if len(self.open) >= MAX_CONNECTIONS:
            # Turning the newcomer away would let idle clients lock everyone else out.
            idle = (other for other in self.open if not other.running)
            next(idle, next(iter(self.open))).abort("limit")
        self.open[connection] = None
        if self._sweep is None:
            self._schedule()

    def _schedule(self) -> None:
        self._sweep = asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._time_out)

    def _time_out(self) -> None:
        time = monotonic()
        for connection in [c for c in self.open if c.deadline <= time]:
            connection.abort("timeout")
        self._sweep = None
        if self.open:
            self._schedule()


class Connection(asyncio.Protocol):
    def __init__(self, binding: Binding, pipeline: Pipeline, connections: Connections) -> None:
        self.binding, self._pipeline, self._connections = binding, pipeline, connections
        self.running = 0
        self.deadline = monotonic() + binding.router.timeouts.read
        self._queries_left = binding.router.timeouts.max_queries or -1
        self._unread = b""
        self._writable: asyncio.Future[None] | None = None
        self._held_back = self._ending = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._peer, name = (
            transport.get_extra_info("peername"),
            transport.get_extra_info("sockname"),
        )
        if not self._peer or not name:
            self._transport.abort()
            return
        self._transport.set_write_buffer_limits(WRITE_BUFFER)
        self._local = self.binding.local_address("tcp", name[0])
        self._connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.open.pop(self, None)
        self._unread = b""
        self._release_writers()

    def data_received(self, data: bytes) -> None:
        buffer = self._unread + data if self._unread else data
        receive, peer, local = self._pipeline.receive, self._peer, self._local
        at, size, out, out_size = 0, len(buffer), [], 0
        while at + 2 <= size and self.running < MAX_RUNNING and self._writable is None:
            if not self._queries_left:
                at = size
                break
            length = buffer[at] << 8 | buffer[at + 1]
            if length > MAX_QUERY_SIZE:
                self.abort("size")
                return
            if at + 2 + length > size:
                break
            at += 2 + length
            self._queries_left -= 1
            reply = receive(buffer[at - length : at], peer, local, self)
            if reply is None:
                self.running += 1
            elif reply:
                out.append(len(reply).to_bytes(2) + reply)
                out_size += len(reply)
                if out_size > WRITE_BUFFER:
                    self._write(b"".join(out))
                    out, out_size = [], 0
        self._unread = buffer[at:]
        if out:
            self._write(b"".join(out))
        if self.running >= MAX_RUNNING or self._writable is not None:
            self._held_back = True
            self._transport.pause_reading()
        if not self._queries_left and not self._ending:
            self.end()
        elif at:
            self._set_deadline()

    def eof_received(self) -> bool:
        self.end()
        return True

    def end(self) -> None:
        """Close once the queries that are running have been answered."""
        self._ending = True
        self._go_on()

    def abort(self, reason: str) -> None:
        _CLOSED.labels(reason).inc()
        self._connections.open.pop(self, None)
        self._transport.abort()

    def deliver(self, packet: bytes, peer: Peer, local: LocalAddress) -> None:
        self.running -= 1
        if packet:
            self._write(len(packet).to_bytes(2) + packet)
        self._go_on()

    async def deliver_stream(self, packets: Iterable[bytes]) -> None:
        for packet in packets:
            if self._transport.is_closing():
                return
            self._write(len(packet).to_bytes(2) + packet)
            await (self._writable or asyncio.sleep(0))

    def pause_writing(self) -> None:
        self._writable = asyncio.get_running_loop().create_future()
        self.deadline = monotonic() + self.binding.router.timeouts.write

    def resume_writing(self) -> None:
        self._release_writers()
        self._go_on()

    def _release_writers(self) -> None:
        writable, self._writable = self._writable, None
        if writable and not writable.done():
            writable.set_result(None)

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def _go_on(self) -> None:
        if self._writable is not None or self._transport.is_closing():
            return
        if self._held_back and self.running <= MAX_RUNNING // 2:
            self._held_back = False
            self._transport.resume_reading()
            self.data_received(b"")
        self._set_deadline()
        if self._ending and not self.running and not self._held_back:
            self._transport.close()

    def _set_deadline(self) -> None:
        if self._writable is None:
            timeouts = self.binding.router.timeouts
            wait = timeouts.read if self._unread else timeouts.idle
            self.deadline = float("inf") if self.running else monotonic() + wait
