"""The UDP and TCP sockets of one address."""

import asyncio
import errno
import socket
from collections.abc import Sequence
from contextlib import suppress

from ..corefile.errors import ConfigError
from ..corefile.values import format_address
from .binding import Binding
from .pipeline import Pipeline
from .tcp import Connection, Connections
from .udp import UdpListener

_BACKLOG = 4096
_TRIES_FOR_ANY_PORT = 20
_FIXES = {
    errno.EADDRINUSE: "stop the program that has it, or use another port",
    errno.EACCES: "ports under 1024 need root or NET_BIND_SERVICE; try -dns.port 1053",
    errno.EADDRNOTAVAIL: "bind an address that this machine has",
}


class Listener:
    """Binds at once, so that a failure comes early, and reads only after `start`."""

    def __init__(
        self,
        binding: Binding,
        pipeline: Pipeline,
        connections: Connections,
        ours: Sequence["Listener"],
    ) -> None:
        self.binding, self._pipeline, self._connections = binding, pipeline, connections
        self._sockets: list[socket.socket] = []
        self._udp: list[UdpListener] = []
        self._tcp: list[asyncio.Server] = []
        # A wildcard and a specific address on one port can coexist only with SO_REUSEPORT. It is
        # set only then, for it would also hide that another process has the port.
        siblings = [
            other
            for other in ours
            if other.binding.port == binding.port
            and {other.binding.host, binding.host} & {"", "0.0.0.0", "::"}
        ]
        for sock in (sock for sibling in siblings for sock in sibling._sockets):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        for tries_left in reversed(range(1 if binding.port else _TRIES_FOR_ANY_PORT)):
            try:
                binding.port = self._bind_all(binding.host, binding.port, bool(siblings))
                return
            except OSError as error:
                self._close_sockets()
                if not tries_left:
                    cause = f"cannot listen on {format_address(binding.host, binding.port)}"
                    fix = _FIXES.get(error.errno or 0, "")
                    place = binding.router.place
                    raise ConfigError(place, 0, f"{cause}: {error.strerror}", fix) from None

    def _bind_all(self, host: str, port: int, reuse_port: bool) -> int:
        hosts = ["0.0.0.0", "::"] if host in ("", "::") else [host]
        for address in hosts:
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                try:
                    port = self._bind(address, port, kind, reuse_port)
                except OSError as error:
                    lacks_ipv6 = error.errno in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
                    if not (lacks_ipv6 and address == "::"):
                        raise
        return port

    def _bind(self, host: str, port: int, kind: int, reuse_port: bool) -> int:
        family, _, _, _, address = socket.getaddrinfo(
            host, port, type=kind, flags=socket.AI_NUMERICHOST
        )[0]
        sock = socket.socket(family, kind)
        try:
            sock.setblocking(False)
            if family == socket.AF_INET6:
                sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            if reuse_port:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            if kind == socket.SOCK_STREAM:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                sock.bind(address)
            else:
                udp = UdpListener(sock, self.binding, self._pipeline)
                sock.bind(address)
                self._udp.append(udp)
        except OSError:
            sock.close()
            raise
        self._sockets.append(sock)
        return int(sock.getsockname()[1])

    async def start(self) -> None:
        for udp in self._udp:
            udp.start()
        loop = asyncio.get_running_loop()
        for sock in self._sockets:
            if sock.type == socket.SOCK_STREAM:
                self._tcp.append(
                    await loop.create_server(self._connect, sock=sock, backlog=_BACKLOG)
                )

    def _connect(self) -> Connection:
        return Connection(self.binding, self._pipeline, self._connections)

    def stop_accepting(self) -> None:
        """Queries that are running can still be answered."""
        for udp in self._udp:
            udp.stop_reading()
        for server in self._tcp:
            server.close()
        self._tcp.clear()
        for connection in list(self._connections.open):
            if connection.binding is self.binding:
                connection.end()

    def close(self) -> None:
        self.stop_accepting()
        for udp in self._udp:
            udp.flush()
        self._close_sockets()

    def _close_sockets(self) -> None:
        for sock in self._sockets:
            with suppress(OSError):
                sock.close()
        self._sockets.clear()
        self._udp.clear()
