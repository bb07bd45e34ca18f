"""Asking over TCP and TLS."""

import asyncio
import ssl
from math import inf
from time import monotonic
from typing import cast

from corepy import format_address

from .channel import Address, Channel, Channels, Failure, Pool, describe
from .settings import Link
from .targets import Endpoint

MAX_CONNECTIONS = 64
"""Up to this many, each query has a connection to itself, for many servers answer in order."""


class TcpChannel(Channel, asyncio.Protocol):
    def __init__(self, pool: "TcpPool") -> None:
        super().__init__(pool.channels)
        self._pool = pool
        self._transport: asyncio.Transport | None = None
        self._unsent: list[bytes] = []
        self._received = bytearray()
        self._has_answered = False
        self._local: Address | None = None
        self.expires = self._too_old = monotonic() + pool.link.max_age
        self._connecting = pool.channels.loop.create_task(self._connect())

    @property
    def local_address(self) -> Address | None:
        return self._local

    @property
    def activity(self) -> str:
        if self._local is None:
            return f"dial tcp {self._pool.endpoint}"
        return f"read tcp {format_address(*self._local)}->{self._pool.endpoint}"

    async def _connect(self) -> None:
        endpoint, link = self._pool.endpoint, self._pool.link
        context = link.https if endpoint.https else link.tls
        try:
            await self.channels.loop.create_connection(
                lambda: self,
                endpoint.host,
                endpoint.port,
                local_addr=(link.source_address, 0) if link.source_address else None,
                ssl=context if endpoint.server_name else None,
                server_hostname=endpoint.server_name,
            )
        except ssl.SSLCertVerificationError as error:
            cause = f"failed to verify certificate of {endpoint}: {error.verify_message}"
            self.abort(Failure(f"tls: {cause}"))
        except OSError as error:
            self.abort(Failure(f"{self.activity}: connect: {describe(error)}"))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if local := transport.get_extra_info("sockname"):
            self._local = local[:2]
        self._flush()

    def send(self, message: bytes) -> None:
        self.expires = self._too_old
        self._unsent.append(len(message).to_bytes(2) + message)
        self._flush()

    def _flush(self) -> None:
        # If it is closing, `connection_lost` is about to fail what waits.
        if self._transport and not self._transport.is_closing():
            self._transport.write(b"".join(self._unsent))
            self._unsent.clear()

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        while len(received) >= (end := 2 + int.from_bytes(received[:2])):
            message = bytes(received[2:end])
            del received[:end]
            if self.accept(message):
                self._has_answered = True
                continue
            # Nobody can forge a message here, so no better one will follow.
            if message[:2] in self.waiting:
                self.fail(message[:2], Failure(f"{self.activity}: bad reply"))
            self.retired = True
        self._close_if_unneeded()

    def _close_if_unneeded(self) -> None:
        if self.retired:
            self.retire()
        elif not self.waiting:
            self._become_idle()

    def _become_idle(self) -> None:
        now = monotonic()
        self.expires = min(self._too_old, now + self._pool.link.expire)
        if self.expires <= now or self._pool.has_too_many_idle():
            self.retire()
        else:
            self.channels.sweep_by(self.expires)

    def connection_lost(self, error: Exception | None) -> None:
        cause = describe(error) if error else "unexpected EOF" if self._received else "EOF"
        stale = self._has_answered and not self._received
        self.abort(Failure(f"{self.activity}: {cause}", stale))

    def disconnect(self) -> None:
        self._pool.connections.remove(self)
        self._connecting.cancel()
        if self._transport:
            self._transport.abort()


class TcpPool(Pool):
    queries_per_connection = 1
    """With more waiting on each, a new connection is opened."""

    def __init__(self, channels: Channels, endpoint: Endpoint, link: Link) -> None:
        super().__init__(channels, endpoint, link, endpoint.protocol)
        self.connections: list[TcpChannel] = []

    def pick(self) -> Channel:
        usable = [channel for channel in self.connections if not channel.retired]
        best = min(usable, key=lambda channel: len(channel.waiting), default=None)
        is_busy = best is not None and len(best.waiting) >= self.queries_per_connection
        if best is None or (is_busy and len(self.connections) < MAX_CONNECTIONS):
            self.misses.inc()
            self.connections.append(best := self.connect())
        else:
            self.hits.inc()
        return best

    def connect(self) -> TcpChannel:
        return TcpChannel(self)

    def has_too_many_idle(self) -> bool:
        limit = self.link.max_idle_conns or inf
        return len(self.connections) > limit and (
            sum(not channel.waiting for channel in self.connections) > limit
        )
