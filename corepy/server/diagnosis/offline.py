"""Asking a configuration's plugins directly, as a command does that explains a name."""

from time import monotonic
from typing import Self

from ...plugin.base import Configuration, Plugin
from ...plugin.request import Origin, Request
from ...plugin.trace import Trace
from ...plugin.transport import PLAIN
from ...wire.codes import TYPE_NAMES, TYPES
from ...wire.edns import make_edns
from ...wire.query import make_query
from ...wire.response import Response
from ..hooks import start_plugins, stop_plugins
from ..pipeline import DEADLINE
from ..router import build_routers


class Offline:
    """`async with Offline(configuration) as server`: no DNS socket, no replay, no observers."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._started: list[Plugin] = []

    async def __aenter__(self) -> Self:
        try:
            await start_plugins(self._configuration, self._started)
        except BaseException:
            await self.__aexit__()
            raise
        routers = build_routers(self._configuration)
        self._origins: dict[int, Origin] = {}
        for address in sorted(routers, key=lambda address: address.port != 53):
            scheme, host, port = address
            transport, route = "udp" if scheme == PLAIN else "tcp", routers[address].route
            origin = Origin(transport, host or "127.0.0.1", port, str(address), route)
            self._origins.setdefault(port, origin)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await stop_plugins(self._configuration, self._started)

    async def ask(
        self, name: str, type: str = "A", *, client: str = "127.0.0.1", port: int | None = None
    ) -> tuple[Request, Response]:
        """By default on port 53, or else the first. The request tells `zone` and `answerer`."""
        origin = self._origins[port] if port else next(iter(self._origins.values()))
        query, started = make_query(name, TYPES[type], edns=make_edns(65535)), monotonic()
        trace = Trace(started, started + DEADLINE, False)
        kind = TYPE_NAMES[query.qtype]
        request = Request(query.name, kind, query, (client, 0), origin, trace)
        return request, await origin.resolve(request)
