"""The sockets of one address. As it stands it serves plain DNS; other transports extend it."""

import asyncio
import errno
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...corefile.errors import ConfigError
from ...corefile.values import format_address
from ...plugin.base import Interface, T
from ...plugin.trace import Peer
from ...plugin.transport import Transport, load_transport
from ...report.logs import log
from ..binding import LocalAddress, ReplySink
from .connections import ConnectionGroup
from .sockets import WILDCARDS, open_sockets, set_receive_buffer, share_port
from .stream import StreamConnection
from .tcp import TcpConnection
from .udp import RECEIVE_BUFFER, Receive, UdpListener

_BACKLOG = 4096
_FIXES = {
    errno.EADDRINUSE: "stop the program that has it, or use another port",
    errno.EACCES: "ports under 1024 need root or NET_BIND_SERVICE; try -dns.port 1053",
    errno.EADDRNOTAVAIL: "bind an address that this machine has",
}


class Listener(Transport):
    """Binds early, so that a failure changes nothing, and reads only after `update`."""

    def __init__(self, connections: ConnectionGroup) -> None:
        self.connections, self.binding = connections, connections.binding
        self._sets: list[list[socket.socket]] = []
        """More than one with `multisocket`."""
        self._udp: dict[socket.socket, UdpListener] = {}
        self._tcp: dict[socket.socket, asyncio.Server] = {}

    def plugin(self, name: str) -> Any:
        """The plugin of this name in the first block on this address that has one, or None."""
        return next(filter(None, (b.plugin(name) for b in self.binding.router.blocks)), None)

    def find(self, interface: Interface[T]) -> T | None:
        """Like `Block.find`, in the first block on this address that has such a plugin."""
        return next(filter(None, (b.find(interface) for b in self.binding.router.blocks)), None)

    def configure(self) -> None:
        """Read the settings of the blocks, at the start and after each reload."""

    def connect(self) -> StreamConnection:
        """The protocol for a client's TCP connection."""
        return TcpConnection(self.connections)

    def receive(
        self, data: bytes, peer: Peer, local: LocalAddress, client: ReplySink
    ) -> bytes | None:
        """Take a datagram. What is returned, or later given to `client`, is sent back."""
        return self.connections.pipeline.receive(data, peer, local, client)

    def bind(self, ours: Sequence["Listener"]) -> None:
        binding = self.binding
        # A wildcard and a specific address on one port can coexist only with SO_REUSEPORT, as can
        # a scheme and the one that it replaces. It is set only where needed, for it also hides
        # that another process has the port.
        rivals = [other for other in ours if self._overlaps(other)]
        for rival in rivals:
            rival._share_port()
        try:
            self._open(shared=bool(rivals or binding.router.socket_count))
        except OSError as error:
            cause = f"cannot listen on {format_address(binding.host, binding.port)}"
            fix = _FIXES.get(error.errno or 0, "")
            raise ConfigError(binding.router.place, 0, f"{cause}: {error.strerror}", fix) from None
        binding.port = self._sets[0][0].getsockname()[1]

    def _open(self, shared: bool) -> None:
        readers: dict[socket.socket, UdpListener] = {}

        def prepare(sock: socket.socket) -> None:
            if shared:
                share_port(sock)
            if sock.type == socket.SOCK_DGRAM:
                readers[sock] = UdpListener(sock, self.binding, self.connections.pipeline)

        sockets = open_sockets(self.binding.host, self.binding.port, self.socket_kinds, prepare)
        self._sets.append(sockets)
        self._udp |= {sock: readers[sock] for sock in sockets if sock in readers}

    def _overlaps(self, other: "Listener") -> bool:
        hosts = {self.binding.host, other.binding.host}
        return (
            other.binding.port == self.binding.port
            and (len(hosts) == 1 or not hosts.isdisjoint(WILDCARDS))
            and not set(other.socket_kinds).isdisjoint(self.socket_kinds)
        )

    def sockets(self) -> list[socket.socket]:
        return [sock for sockets in self._sets for sock in sockets]

    def _share_port(self) -> None:
        for sock in self.sockets():
            if sock.fileno() >= 0:
                share_port(sock)

    async def update(self) -> None:
        """Serve as the binding's router now says."""
        self.configure()
        self._resize(self.binding.router.socket_count)
        on_top: Receive | None = self.receive
        if self.binding.router.proxy_headers:
            on_top = self._receive_proxied
        elif type(self).receive is Listener.receive:
            on_top = None
        for sock, udp in self._udp.items():
            udp.on_top = on_top
            set_receive_buffer(sock, RECEIVE_BUFFER // len(self._sets))
            udp.start()
        loop = asyncio.get_running_loop()
        for sock in self.sockets():
            if sock.type == socket.SOCK_STREAM and sock not in self._tcp:
                self._tcp[sock] = await loop.create_server(
                    self.connect, sock=sock, backlog=_BACKLOG
                )

    def _resize(self, count: int) -> None:
        while len(self._sets) > max(count, 1):
            self._close_sockets(self._sets.pop())
        try:
            if count:
                self._share_port()
            while len(self._sets) < count:
                self._open(shared=True)
        except OSError as error:
            message = "%s has only %d of its %d sockets: %s"
            log.error(message, self.binding.label, len(self._sets), count, error.strerror)

    def _receive_proxied(
        self, data: bytes, peer: Peer, local: LocalAddress, client: ReplySink
    ) -> bytes | None:
        source = peer
        if headers := self.binding.router.proxy_headers:
            try:
                data, source = headers.read_datagram(data, peer)
            except ValueError:
                return b""
        return self.receive(data, source, local, _Proxy(client, peer))

    def stop_accepting(self) -> None:
        """Queries that are running can still be answered."""
        self.stop_reading()
        while self._tcp:
            self._tcp.popitem()[1].close()
        for connection in [*self.connections.waiting, *self.connections.open]:
            connection.end()

    def stop_reading(self) -> None:
        """Take no more datagrams."""
        for udp in self._udp.values():
            udp.stop_reading()

    def close(self) -> None:
        self.stop_accepting()
        while self._sets:
            self._close_sockets(self._sets.pop())

    def _close_sockets(self, sockets: list[socket.socket]) -> None:
        for sock in sockets:
            if udp := self._udp.pop(sock, None):
                udp.stop_reading()
                udp.flush()
            if server := self._tcp.pop(sock, None):
                server.close()
            with suppress(OSError):
                sock.close()


@dataclass(frozen=True)
class _Proxy:
    """Sends a reply back through the proxy that brought the query."""

    client: ReplySink
    address: Peer

    def deliver(self, packet: bytes, peer: Peer, local: LocalAddress) -> None:
        self.client.deliver(packet, self.address, local)

    async def deliver_stream(self, packets: Iterable[bytes]) -> None:
        await self.client.deliver_stream(packets)


def listener_class(scheme: str) -> type[Listener]:
    transport = load_transport(scheme)
    return transport if issubclass(transport, Listener) else Listener
