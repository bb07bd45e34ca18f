"""One upstream server: its sockets and its health."""

import asyncio
import logging
from collections.abc import Callable
from functools import cached_property
from time import monotonic

from corepy import RD, TYPES, Counter, Distribution, Histogram, Query, Response, make_query

from .channel import Channel, Channels, Failure, Outcome, Reader, describe
from .replies import read_check_reply, read_datagram_reply, read_stream_reply
from .settings import Endpoint, Link
from .tcp import TcpPool
from .udp import UdpPool

CHECK_SECONDS = 1
"""For the reply to a health check, and as much again for making a connection."""
_DURATIONS = Histogram(
    "coredns_proxy_request_duration_seconds",
    "The time that each upstream took to reply.",
    ("proxy_name", "to", "rcode"),
)
_FAILED_CHECKS = Counter(
    "coredns_proxy_healthcheck_failures_total", "Health checks that failed.", ("proxy_name", "to")
)


class Upstream:
    def __init__(self, endpoint: Endpoint, link: Link, log: logging.Logger) -> None:
        self.address = str(endpoint)
        self.always_streams = link.force_tcp or endpoint.server_name is not None
        self.down = False
        self.endpoint, self._link, self._log = endpoint, link, log
        self._channels = Channels(self._start_checking)
        self._durations: dict[str, Distribution] = {}
        self._checking: asyncio.Task[None] | None = None
        self._closed = False

    @cached_property
    def _udp(self) -> UdpPool:
        return UdpPool(self._channels, self.endpoint, self._link)

    @cached_property
    def _tcp(self) -> TcpPool:
        if self.endpoint.https:
            from .https import HttpsPool

            return HttpsPool(self._channels, self.endpoint, self._link)
        return TcpPool(self._channels, self.endpoint, self._link)

    @staticmethod
    def reader(stream: bool) -> Reader:
        return read_stream_reply if stream else read_datagram_reply

    def ask(
        self,
        query: Query,
        stream: bool,
        deadline: float,
        read: Reader | None = None,
        sent_on: Callable[[Channel], None] | None = None,
    ) -> asyncio.Future[Outcome]:
        """Send the query once, with a new id. The outcome is there by the deadline."""
        try:
            channel = self._tcp.pick() if stream else self._udp.pick()
        except OSError as error:
            self._start_checking()
            failed: asyncio.Future[Outcome] = self._channels.loop.create_future()
            failed.set_result(Failure(f"dial udp {self.address}: connect: {describe(error)}"))
            return failed
        if self._closed:
            channel.retired = True
        if sent_on:
            sent_on(channel)
        return channel.ask(query, deadline, read or self.reader(stream))

    def record(self, rcode: str, seconds: float) -> None:
        if (durations := self._durations.get(rcode)) is None:
            durations = self._durations[rcode] = _DURATIONS.labels("forward", self.address, rcode)
        durations.observe(seconds)

    def _start_checking(self) -> None:
        if self._checking is None and self._link.max_fails and not self._closed:
            self._checking = self._channels.loop.create_task(self._check_until_healthy())

    async def _check_until_healthy(self) -> None:
        link, stream, fails = self._link, self.always_streams, 0
        probe = make_query(link.check_domain, TYPES["NS"], flags=RD if link.check_recurses else 0)
        seconds = 2 * CHECK_SECONDS if stream else CHECK_SECONDS
        while True:
            outcome = await self.ask(probe, stream, monotonic() + seconds, read_check_reply)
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
