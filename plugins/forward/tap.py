"""Telling `dnstap` of each exchange with an upstream."""

from collections.abc import Callable
from time import time_ns

from corepy import Query, Request, Response

from .channel import Address, Channel, Outcome
from .upstream import Upstream

Tap = Callable[[Request, str, Address | None, Address, int, bytes | None], None]
"""Takes the protocol, our address, the upstream's, the start in nanoseconds, and the reply."""


class _Exchange:
    def __init__(self, upstream: Upstream, stream: bool) -> None:
        self._read = upstream.reader(stream)
        self.channel: Channel | None = None
        self.local: Address | None = None
        self.reply: bytes | None = None

    def sent_on(self, channel: Channel) -> None:
        self.channel, self.local = channel, channel.local_address

    def read(self, message: bytes, query: Query) -> Response:
        response = self._read(message, query)
        self.reply = query.data[:2] + message[2:]
        return response


async def ask_and_tap(
    tap: Tap, upstream: Upstream, request: Request, stream: bool, deadline: float
) -> Outcome:
    exchange, started = _Exchange(upstream, stream), time_ns()
    outcome = await upstream.ask(request.query, stream, deadline, exchange.read, exchange.sent_on)
    # A new connection has its address only by now, and a UDP socket may be closed by now.
    local = exchange.local or (exchange.channel.local_address if exchange.channel else None)
    endpoint = upstream.endpoint
    protocol = endpoint.protocol if stream else "udp"
    tap(request, protocol, local, (endpoint.host, endpoint.port), started, exchange.reply)
    return outcome
