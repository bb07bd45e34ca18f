"""Pipelined queries, each behind its length, as TCP and TLS carry them."""

import asyncio
import ssl
from collections.abc import Iterable
from time import monotonic

from ...plugin.trace import Peer
from ..binding import LocalAddress
from .connections import (
    MIN_RUNNING,
    QUERY_BYTES,
    TURN_BYTES,
    UNKNOWN_REPLY_BYTES,
    WRITE_BUFFER,
    ConnectionGroup,
)
from .stream import StreamConnection

MAX_CONNECTIONS = 2000
"""Of the whole process, with those of other transports."""
_SMALL = 4096
"""Replies up to this size are not counted one by one, but by the next sweep."""


class TcpConnection(StreamConnection):
    def __init__(self, group: ConnectionGroup, context: ssl.SSLContext | None = None) -> None:
        StreamConnection.__init__(self, group, context)  # quicker than super()
        self._receive = group.pipeline.receive
        self._queries_left = self._max_queries = self.binding.router.timeouts.max_queries or -1
        self._unread = b""
        self._held_back = self._yielding = False

    def buffered(self) -> int:
        return StreamConnection.buffered(self) + len(self._unread)

    def release(self) -> None:
        super().release()
        self._unread = b""

    def eof_received(self) -> bool:
        if self.running or self.held or self._held_back or self._transport.get_write_buffer_size():
            return super().eof_received()
        return False  # the usual end, at which the transport closes itself

    def connection_lost(self, exc: Exception | None) -> None:
        self.group.remove(self)
        if self.running or self._held_back:
            self.release()

    def is_busy(self) -> bool:
        return self.running > 0 or self._held_back

    def awaits_query(self) -> bool:
        return bool(self._unread) or self._queries_left == self._max_queries

    def take(self, data: bytes) -> None:
        buffer = self._unread + data if self._unread else data
        receive, peer, local = self._receive, self.peer, self.local
        at, size, out, out_size, work, allowed = 0, len(buffer), [], 0, 0, MIN_RUNNING
        while at + 2 <= size:
            if not self._queries_left:
                at = size
                break
            length = buffer[at] << 8 | buffer[at + 1]
            if length > 512 and length > self.binding.max_query_size:
                self.abort("size")
                return
            if at + 2 + length > size:
                break
            if self.running >= allowed:
                allowed = self.allowance()
            if self.running >= allowed or self.stalled or work > TURN_BYTES:
                self._hold_back(until_next_turn=work > TURN_BYTES)
                break
            at += 2 + length
            self._queries_left -= 1
            reply = receive(buffer[at - length : at], peer, local, self)
            if reply is None:
                self.running += 1
                work += QUERY_BYTES + (self.largest_reply or UNKNOWN_REPLY_BYTES)
            elif reply:
                work += QUERY_BYTES + len(reply)
                out.append(len(reply).to_bytes(2) + reply)
                out_size += len(reply)
                if out_size > WRITE_BUFFER:
                    self.write(b"".join(out))
                    out, out_size = [], 0
        if at or not self._unread:
            self.active = monotonic()
        self._unread = buffer[at:]
        if out:
            self.write(b"".join(out))
        if not self._queries_left and not self.ending:
            self.end()
        elif at < size or self.running > 1 or self.stalled or out_size > _SMALL:
            self.account()

    def _hold_back(self, until_next_turn: bool) -> None:
        self._held_back, self._yielding = True, until_next_turn
        self.read_on(False)
        if until_next_turn:
            asyncio.get_running_loop().call_soon(self._next_turn)

    def _next_turn(self) -> None:
        self._yielding = False
        self.go_on()

    def proceed(self) -> None:
        if self._held_back and not self._yielding and self.running < self.allowance():
            self._held_back = False
            self.take(b"")
        if not (self._held_back or self.stalled):
            self.read_on(True)

    def deliver(self, packet: bytes, peer: Peer, local: LocalAddress) -> None:
        self.finish_query(packet)
        if packet:
            self.write(len(packet).to_bytes(2) + packet)
        if self._held_back and not self._yielding:
            self._hold_back(until_next_turn=True)  # one look at the rest serves this turn's replies
        if self.ending:
            self.go_on()
        elif len(packet) > _SMALL or self.stalled or (self.claimed and not self.running):
            self.account()

    async def deliver_stream(self, packets: Iterable[bytes]) -> None:
        for packet in packets:
            if self.closed:
                return
            self.write(len(packet).to_bytes(2) + packet)
            self.account()
            await self.drained()
