"""Carrying TCP and UDP from a socket in the command's network to a port outside."""

import asyncio
import socket
import struct
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

DRAIN_SECONDS = 2
MAX_UDP_CLIENTS = 512
"""For each port. Beyond that, the one that was quiet for longest gets no more replies."""
_CHUNK = 1 << 16
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


class Relay:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._sending: set[asyncio.Task[None]] = set()

    def serve(self, sock: socket.socket, target: str | None, port: int) -> asyncio.Task[None]:
        """Until it is cancelled. Without a target, traffic goes to the address that it was for."""
        serve = self._accept if sock.type == socket.SOCK_STREAM else self._pass_datagrams
        return _keep(self._tasks, serve(sock, target, port))

    async def drain(self) -> None:
        """Deliver what the command sent just before it ended."""
        await asyncio.sleep(0.01)
        if self._sending:
            await asyncio.wait(self._sending, timeout=DRAIN_SECONDS)

    async def _accept(self, listener: socket.socket, target: str | None, port: int) -> None:
        with listener:
            while True:
                try:
                    client, _ = await self._loop.sock_accept(listener)
                except OSError:  # out of descriptors
                    await asyncio.sleep(0.1)
                else:
                    _keep(self._tasks, self._pass_stream(client, target, port))

    async def _pass_stream(self, client: socket.socket, target: str | None, port: int) -> None:
        host = target or client.getsockname()[0]
        with client, suppress(OSError), socket.socket(family_of(host)) as server:
            server.setblocking(False)
            try:
                await _keep(self._sending, self._loop.sock_connect(server, (host, port)))
                async with asyncio.TaskGroup() as both:
                    sending = both.create_task(self._copy(client, server))
                    self._sending.add(sending)
                    sending.add_done_callback(self._sending.discard)
                    both.create_task(self._copy(server, client))
            except* OSError:
                for sock in (client, server):
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)

    async def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := await self._loop.sock_recv(source, _CHUNK):
            await self._loop.sock_sendall(sink, data)
        sink.shutdown(socket.SHUT_WR)

    async def _pass_datagrams(self, sock: socket.socket, target: str | None, port: int) -> None:
        host = target or sock.getsockname()[0]
        clients: dict[Any, socket.socket] = {}

        def forget(client: Any) -> None:
            with clients.pop(client) as outside:
                self._loop.remove_reader(outside.fileno())

        def answer(outside: socket.socket, client: Any) -> None:
            with suppress(OSError):
                sock.sendto(outside.recv(_CHUNK), client)

        def forward() -> None:
            with suppress(OSError):
                data, client = sock.recvfrom(_CHUNK)
                if not (outside := clients.pop(client, None)):
                    if len(clients) >= MAX_UDP_CLIENTS:
                        forget(next(iter(clients)))
                    kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
                    outside = socket.socket(family_of(host), kind)
                    outside.connect((host, port))
                    self._loop.add_reader(outside.fileno(), answer, outside, client)
                clients[client] = outside
                outside.send(data)

        with sock:
            self._loop.add_reader(sock.fileno(), forward)
            try:
                await asyncio.Event().wait()
            finally:
                self._loop.remove_reader(sock.fileno())
                for client in list(clients):
                    forget(client)


def _keep(tasks: set[asyncio.Task[None]], work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
    return task
