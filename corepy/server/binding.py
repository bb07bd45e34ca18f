"""A host and port that the server is bound to, apart from its sockets."""

from collections.abc import Iterable
from typing import Protocol

from ..corefile.values import format_address
from ..plugin.request import Origin, Request
from ..plugin.trace import Peer
from ..wire.fit import fit
from ..wire.response import Response
from .chain import tell_observers
from .replay import Replays
from .router import Router

MAX_QUERY_SIZE = 8192
MAX_LOCAL_ADDRESSES = 1024


class LocalAddress(Origin, eq=False):
    """One transport on one of the local addresses of a binding."""

    binding: "Binding"
    stream: bool
    source: bytes = b""
    """For UDP, what makes a reply leave from this address."""
    replays: Replays = {}  # noqa: RUF012 - msgspec makes a new one for each instance


class Client(Protocol):
    """Where replies go that were not ready at once."""

    def deliver(self, packet: bytes, peer: Peer, local: LocalAddress) -> None:
        """Called once for each query. An empty packet means that there is no reply."""

    async def deliver_stream(self, packets: Iterable[bytes]) -> None:
        """Send messages at the pace at which the client reads them."""


class Binding:
    """It outlives reloads, which only swap its router."""

    def __init__(self, host: str, port: int, router: Router) -> None:
        self.host, self.port, self.router = host, port, router
        self._local_addresses: dict[tuple[str, str], LocalAddress] = {}

    def local_address(self, transport: str, address: str) -> LocalAddress:
        if (transport, address) not in self._local_addresses:
            if len(self._local_addresses) >= MAX_LOCAL_ADDRESSES:
                self._local_addresses.clear()
            label = "dns://" + format_address(self.host, self.port)
            self._local_addresses[transport, address] = LocalAddress(
                transport, address, self.port, label, self._resolve, self, transport == "tcp"
            )
        return self._local_addresses[transport, address]

    async def _resolve(self, request: Request) -> Response:
        response = await self.router.route(request)
        if request.trace.observers:
            tell_observers(request, response, fit(request.query, response, True))
        return response
