"""One upstream server: its sockets and its health."""

import asyncio
import logging
from functools import cached_property
from time import monotonic

from corepy import (
    RA,
    RD,
    TC,
    TYPES,
    Counter,
    Distribution,
    Histogram,
    Query,
    Response,
    WireError,
    answers_question,
    make_query,
)

from .channel import Channels, Failure, Outcome, Reader, describe
from .settings import Endpoint, Link
from .tcp import TcpPool
from .udp import UdpPool

CHECK_SECONDS = 1
"""For the reply to a health check, and as much again for making a connection."""
_HEADER_SIZE = 12
_DURATIONS = Histogram(
    "coredns_proxy_request_duration_seconds",
    "The time that each upstream took to reply.",
    ("proxy_name", "to", "rcode"),
)
_FAILED_CHECKS = Counter(
    "coredns_proxy_healthcheck_failures_total", "Health checks that failed.", ("proxy_name", "to")
)


def _read_reply(message: bytes, query: Query) -> Response:
    try:
        return Response.from_wire(message, query)
    except WireError:
        # Some servers truncate in the middle of a record.
        if answers_question(message, query) and (flags := int.from_bytes(message[2:4])) & TC:
            return Response("NOERROR", flags & (TC | RD | RA), query.qname)
        raise


def _read_sign_of_life(message: bytes, query: Query) -> Response:
    """A bare header will do: some servers refuse a health check without repeating it."""
    if len(message) < _HEADER_SIZE or message[2] < 0x80:
        raise WireError("this is not a response")
    return Response("NOERROR", 0, query.qname)


class Upstream:
    def __init__(self, endpoint: Endpoint, link: Link, log: logging.Logger) -> None:
        self.address = str(endpoint)
        self.always_streams = link.force_tcp or endpoint.server_name is not None
        self.down = False
        self._endpoint, self._link, self._log = endpoint, link, log
        self._channels = Channels(self._suspect)
        self._durations: dict[str, Distribution] = {}
        self._checking: asyncio.Task[None] | None = None
        self._closed = False

    @cached_property
    def _udp(self) -> UdpPool:
        return UdpPool(self._channels, self._endpoint, self._link)

    @cached_property
    def _tcp(self) -> TcpPool:
        return TcpPool(self._channels, self._endpoint, self._link)

    def ask(
        self, query: Query, stream: bool, deadline: float, read: Reader = _read_reply
    ) -> asyncio.Future[Outcome]:
        """Send the query once, with a new id. The outcome is there by the deadline."""
        try:
            channel = self._tcp.pick() if stream else self._udp.pick()
        except OSError as error:
            self._suspect()
            failed: asyncio.Future[Outcome] = self._channels.loop.create_future()
            failed.set_result(Failure(f"dial udp {self.address}: connect: {describe(error)}"))
            return failed
        if self._closed:
            channel.retired = True
        return channel.ask(query, deadline, read)

    def record(self, rcode: str, seconds: float) -> None:
        if (durations := self._durations.get(rcode)) is None:
            durations = self._durations[rcode] = _DURATIONS.labels("forward", self.address, rcode)
        durations.observe(seconds)

    def _suspect(self) -> None:
        if self._checking is None and self._link.max_fails and not self._closed:
            self._checking = self._channels.loop.create_task(self._check_until_healthy())

    async def _check_until_healthy(self) -> None:
        link, stream, fails = self._link, self.always_streams, 0
        probe = make_query(link.check_domain, TYPES["NS"], flags=RD if link.check_recurses else 0)
        seconds = 2 * CHECK_SECONDS if stream else CHECK_SECONDS
        while True:
            outcome = await self.ask(probe, stream, monotonic() + seconds, _read_sign_of_life)
            if isinstance(outcome, Response):
                break
            if outcome.stale:
                continue
            _FAILED_CHECKS.labels("forward", self.address).inc()
            fails += 1
            if fails > link.max_fails and not self.down:
                self.down = True
                self._log.warning("upstream %s is down: %s", self.address, outcome.cause)
            await asyncio.sleep(link.check_interval)
        if self.down:
            self._log.info("upstream %s is back", self.address)
        self.down, self._checking = False, None

    def close(self) -> None:
        """Queries that are under way still get their replies. Then no socket is left."""
        self._closed = True
        if self._checking:
            self._checking.cancel()
        for channel in list(self._channels.open):
            channel.release()
