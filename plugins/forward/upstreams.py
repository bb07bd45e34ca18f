"""Upstream servers: each one's sockets and health, and those that a directive names just now."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from math import inf
from pathlib import Path
from time import monotonic
from typing import Self

from corepy import (
    RD,
    TYPES,
    ConfigError,
    Counter,
    Distribution,
    FileWatch,
    Histogram,
    Query,
    Request,
    Response,
    make_query,
    read_text,
)

from .channel import Channel, Channels, Failure, Pending, Pool, Reader, describe
from .replies import read_check_reply, read_datagram_reply, read_stream_reply
from .settings import Link
from .targets import Endpoint, Target, parse_resolv_conf, resolve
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
RECHECK_SECONDS = 1
"""A query looks whether resolv.conf has changed, unless one did so this recently."""
Resolved = dict[Target, list[Endpoint]]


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
        self._udp: Pool | None = None
        self._tcp: Pool | None = None

    def _add_pool(self, stream: bool) -> Pool:
        parts = self._channels, self.endpoint, self._link
        if not stream:
            self._udp = UdpPool(*parts)
            return self._udp
        if self.endpoint.https:
            from .https import HttpsPool

            self._tcp = HttpsPool(*parts)
        else:
            self._tcp = TcpPool(*parts)
        return self._tcp

    @staticmethod
    def reader(stream: bool) -> Reader:
        return read_stream_reply if stream else read_datagram_reply

    def ask(
        self,
        query: Query,
        stream: bool,
        deadline: float,
        read: Reader | None = None,
        asker: Request | None = None,
        sent_on: Callable[[Channel], None] | None = None,
    ) -> Pending:
        """Send the query once, with a new id. The outcome is there by the deadline."""
        light = asker.trace.light_task if asker else None
        future: Pending = light if light and not light.task else self._channels.loop.create_future()
        try:
            channel = ((self._tcp if stream else self._udp) or self._add_pool(stream)).pick()
        except OSError as error:
            self._start_checking()
            future.set_result(Failure(f"dial udp {self.address}: connect: {describe(error)}"))
            return future
        if self._closed:
            channel.retired = True
        if sent_on:
            sent_on(channel)
        channel.ask(query, deadline, read or self.reader(stream), future)
        return future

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


class UpstreamList:
    """Reloads share it, so only `commit` changes a list that is in use."""

    def __init__(self, targets: Sequence[Target], link: Link, log: logging.Logger) -> None:
        self.upstreams: list[Upstream] = []
        self.recheck_at = inf
        self._link, self._log = link, log
        self._endpoints: Resolved = {target: [] for target in targets}
        self._files, self._watch = [t for t in targets if isinstance(t, Path)], FileWatch()
        self._unread = set(self._files)
        self._known: dict[Endpoint, Upstream] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.recheck_at = inf
        for upstream in self.upstreams:
            upstream.close()

    async def prepare(self, resolvers: Sequence[str]) -> Resolved:
        """Resolve the host names. One without an address is a LookupError."""
        servers = [target for target in self._endpoints if isinstance(target, Endpoint)]
        found = await asyncio.gather(*(resolve(server, resolvers) for server in servers))
        resolved: Resolved = dict(zip(servers, found, strict=True))
        if not self.upstreams:
            self.commit(resolved)
        if not self.upstreams:
            raise LookupError("no nameservers found")
        return resolved

    def commit(self, resolved: Resolved) -> None:
        self._endpoints.update(resolved)
        self.recheck()
        self._arrange()

    def recheck(self) -> None:
        for path in self._files:
            self.recheck_at = monotonic() + RECHECK_SECONDS
            wait = self._watch.wait([path])  # half of an address is another host's
            if wait == 0 or (path in self._unread and not (wait and self._endpoints[path])):
                self._watch.note(path)
                self._read(path, is_retry=wait is None)

    def _read(self, path: Path, is_retry: bool) -> None:
        before = self._endpoints[path]
        self._unread.discard(path)
        try:
            found, problem = parse_resolv_conf(read_text(path)), "it has no nameserver line"
        except ConfigError as error:
            found, problem = [], str(error)
        except OSError as error:
            self._unread.add(path)  # the cause may pass, as when descriptors have run out
            if is_retry:
                return
            found, problem = [], str(error)
        if not found:
            kept = "; its last nameservers stay in use" if before else ""
            self._log.warning("cannot use %s: %s%s", path, problem, kept)
        elif found != before:
            self._endpoints[path] = found
            self._arrange()
            if before:
                self._log.info("%s now names %s", path, ", ".join(map(str, found)))

    def _arrange(self) -> None:
        """Upstreams that stay keep their sockets and their health."""
        old = self._known
        wanted = dict.fromkeys(e for endpoints in self._endpoints.values() for e in endpoints)
        self._known = {e: old.get(e) or Upstream(e, self._link, self._log) for e in wanted}
        self.upstreams = list(self._known.values())
        for endpoint in old.keys() - wanted:
            old[endpoint].close()
