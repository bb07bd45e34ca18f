"""Pipelined queries, each behind its length, as TCP and TLS carry them."""

import ssl
from collections.abc import Iterable
from time import monotonic

from ..plugin.trace import Peer
from .binding import LocalAddress
from .connections import MIN_RUNNING, WRITE_BUFFER, ConnectionGroup
from .stream import StreamConnection

MAX_CONNECTIONS = 2000
"""Of the whole process, with those of other transports."""


class TcpConnection(StreamConnection):
    def __init__(self, group: ConnectionGroup, context: ssl.SSLContext | None = None) -> None:
        super().__init__(group, context)
        self._receive = group.pipeline.receive
        self._queries_left = self._max_queries = self.binding.router.timeouts.max_queries or -1
        self._unread = b""
        self._held_back = False

    def buffered(self) -> int:
        return StreamConnection.buffered(self) + len(self._unread)

    def release(self) -> None:
        super().release()
        self._unread = b""

    def is_busy(self) -> bool:
        return self.running > 0 or self._held_back

    def awaits_query(self) -> bool:
        return bool(self._unread) or self._queries_left == self._max_queries

    def take(self, data: bytes) -> None:
        buffer = self._unread + data if self._unread else data
        receive, peer, local = self._receive, self.peer, self.local
        at, size, out, out_size, allowed = 0, len(buffer), [], 0, MIN_RUNNING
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
            if self.stalled or (
                self.running >= allowed and self.running >= (allowed := self.allowance())
            ):
                self._held_back = True
                self.read_on(False)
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
                    self.write(b"".join(out))
                    out, out_size = [], 0
        if at or not self._unread:
            self.active = monotonic()
        self._unread = buffer[at:]
        if out:
            self.write(b"".join(out))
        if not self._queries_left and not self.ending:
            self.end()
        # What is left out here is small, and the next sweep counts it.
        elif at < size or self.running > 1 or self.stalled or out_size > 4096:
            self.account()

    def proceed(self) -> None:
        if not self._held_back:
            self.read_on(True)
        elif self.running <= self.allowance() // 2:
            self._held_back = False
            self.read_on(True)
            self.take(b"")

    def deliver(self, packet: bytes, peer: Peer, local: LocalAddress) -> None:
        self.finish_query(packet)
        if packet:
            self.write(len(packet).to_bytes(2) + packet)
        if self._held_back or self.ending or self.claimed or len(packet) > 4096:
            self.go_on()

    async def deliver_stream(self, packets: Iterable[bytes]) -> None:
        for packet in packets:
            if self.closed:
                return
            self.write(len(packet).to_bytes(2) + packet)
            self.account()
            await self.drained()
