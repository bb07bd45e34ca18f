"""A host and port that the server is bound to, apart from its sockets."""

from collections.abc import Iterable
from typing import Protocol

from ..plugin.request import Origin, Request
from ..plugin.trace import Peer
from ..plugin.transport import Address
from ..wire.codes import MAX_MESSAGE
from ..wire.fit import fit
from ..wire.response import Response
from .chain import tell_observers
from .replay import Replays
from .router import Router

MAX_QUERY_SIZE = 8192
MAX_LOCAL_ADDRESSES = 1024

Datagram = tuple[bytes, Peer, bytes]
"""The payload, the peer, and the in_pktinfo or in6_pktinfo structure."""


class LocalAddress(Origin, eq=False):
    """One transport on one of the local addresses of a binding."""

    binding: "Binding"
    stream: bool
    source: bytes = b""
    """For UDP, what makes a reply leave from this address."""
    replays: Replays = {}  # noqa: RUF012 - msgspec makes a new one for each instance


class ReplySink(Protocol):
    """Where replies go that were not ready at once."""

    def deliver(self, packet: bytes, peer: Peer, local: LocalAddress) -> None:
        """Called once for each query. An empty packet means that there is no reply."""

    async def deliver_stream(self, packets: Iterable[bytes]) -> None:
        """Send messages at the pace at which the client reads them."""


class Binding:
    """It outlives reloads, which only swap its router."""

    def __init__(self, address: Address, router: Router) -> None:
        self.scheme, self.host, self.port = address
        self.router = router
        self._local_addresses: dict[tuple[str, str], LocalAddress] = {}

    @property
    def label(self) -> str:
        """CoreDNS's name for the listener, such as dns://:53."""
        return str(Address(self.scheme, self.host, self.port))

    @property
    def max_query_size(self) -> int:
        """On a connection. Updates come in batches, which are larger than any question."""
        return MAX_MESSAGE if self.router.takes_dns_updates else MAX_QUERY_SIZE

    def local_address(self, transport: str, address: str) -> LocalAddress:
        if (transport, address) not in self._local_addresses:
            if len(self._local_addresses) >= MAX_LOCAL_ADDRESSES:
                self._local_addresses.clear()
            self._local_addresses[transport, address] = LocalAddress(
                transport, address, self.port, self.label, self._resolve, self, transport == "tcp"
            )
        return self._local_addresses[transport, address]

    async def _resolve(self, request: Request) -> Response:
        router = self.router
        if router.needs_task:  # A reload may have come since the query began.
            await request.trace.need_task()
        response = await router.route(request)
        if request.trace.observers:
            tell_observers(request, response, fit(request.query, response, True))
        return response
