"""HTTP listeners that plugins, server blocks and reloads share."""

import asyncio
import errno
import resource
import socket
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from corepy import Plugin, format_address

if TYPE_CHECKING:
    from aiohttp import web

Address = tuple[str, int]
HttpHandler = Callable[["web.BaseRequest"], Awaitable["web.StreamResponse"]]
Routes = Mapping[str, HttpHandler]

MAX_CONNECTIONS = 256
_KEEP_ALIVE_SECONDS = 75


async def serve_http(plugin: Plugin, address: Address, routes: Routes) -> Address:
    """In `start`: serve paths until the plugin stops. A path that ends in / is a prefix.

    In a reload the old plugin answers until the new one is active. Returns the bound address.
    """
    try:
        site = await plugin.block.share(("http", address), lambda: _listening(address))
    except OSError as error:
        cause = f"cannot listen on {format_address(*address)}: {error.strerror}"
        fix = "stop the program that has it, or use another address"
        raise plugin.directive.error(cause, fix) from None
    await plugin.block.share(object(), lambda: site.serving(plugin, routes))
    return site.address


def text_response(text: str, status: int = 200) -> "web.Response":
    from aiohttp import web

    return web.Response(text=text, status=status)


class _Site:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._routes: dict[object, tuple[Plugin, Routes]] = {}

    @asynccontextmanager
    async def serving(self, plugin: Plugin, routes: Routes) -> AsyncIterator[None]:
        self._routes[key := object()] = plugin, routes
        try:
            yield
        finally:
            del self._routes[key]

    async def handle(self, request: "web.BaseRequest") -> "web.StreamResponse":
        found = [
            (plugin.block.configuration is plugin.block.host.configuration, len(path), handler)
            for plugin, routes in self._routes.values()
            for path, handler in routes.items()
            if request.path == path or (path.endswith("/") and request.path.startswith(path))
        ]
        if not found:
            return text_response("404 page not found\n", 404)
        return await max(found, key=lambda match: match[:2])[2](request)


def listening_socket(host: str, port: int) -> socket.socket:
    if host in ("", "::") and socket.has_dualstack_ipv6():
        try:
            return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
        except OSError as error:
            if error.errno != errno.EADDRNOTAVAIL:
                raise
    host = "127.0.0.1" if host == "localhost" else host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family)


def _make_room(connections: list["web.RequestHandler"]) -> None:
    """Close the oldest connections of the client address that has most."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    limit = MAX_CONNECTIONS if files < 0 else min(MAX_CONNECTIONS, max(2, files // 32))
    clients = {
        connection: (connection.transport.get_extra_info("peername") or [""])[0]
        for connection in (connections if len(connections) > limit else ())
        if connection.transport
    }
    while len(clients) > limit:
        ((greediest, _),) = Counter(clients.values()).most_common(1)
        oldest = next(connection for connection, client in clients.items() if client == greediest)
        del clients[oldest]
        oldest.force_close()


@asynccontextmanager
async def _listening(address: Address) -> AsyncIterator[_Site]:
    from aiohttp import web

    with listening_socket(*address) as sock:
        site = _Site(sock.getsockname()[:2])
        server = web.Server(site.handle, access_log=None, keepalive_timeout=_KEEP_ALIVE_SECONDS)

        def accept() -> asyncio.Protocol:
            # Idle clients must not use up the descriptors, nor lock the kubelet out.
            _make_room(server.connections)
            return server()

        listener = await asyncio.get_running_loop().create_server(accept, sock=sock)
        try:
            yield site
        finally:
            listener.close()
            server.pre_shutdown()
            await server.shutdown(1)
