"""One `forward` directive at work: it bounds queries, joins them, and fails over."""

import asyncio
from collections.abc import Callable
from copy import copy
from itertools import count
from random import choice
from time import monotonic, time_ns

from corepy import TC, Counter, Gauge, Query, Request, Response

from ..shared.interfaces import ExchangeTap
from ..shared.outside import leave
from ..shared.upstreams import POLICIES
from .channel import Address, Channel, Failure, Outcome
from .replies import HEADER_SIZE, read_datagram_reply
from .settings import MAX_CONCURRENT, Settings
from .shares import Shares
from .upstreams import Upstream, UpstreamList

_MARGIN = 0.25
"""Give up this long before the query's deadline, so that the client gets our error."""
_LONGEST_USUAL_WAIT = 4
_PAUSE = 0.05
_TRANSFERS = frozenset({"AXFR", "IXFR"})
_LONG_TRANSFER = "forward relays no zone transfer of several messages; ask the primary itself"

_WAITING = Gauge("corepy_forward_waiting_queries", "Queries that wait for an upstream.").labels()
_JOINED = Counter(
    "corepy_forward_joined_total", "Queries that shared the reply to an identical one."
).labels()
_REJECTED = Counter(
    "coredns_forward_max_concurrent_rejects_total", "Queries refused because too many waited."
).labels()
_ALL_DOWN = Counter(
    "coredns_forward_healthcheck_broken_total", "Times that a query found every upstream down."
).labels()
_ALL_SHARES = Shares()

Result = tuple[Response, str]
"""A response, and the address of the upstream that was asked last."""
_Joiners = dict[object, list[asyncio.Future[Result | None]]]
"""For each query that is under way, the identical ones that wait for its result."""


class Forwarder:
    def __init__(
        self,
        settings: Settings,
        shared: UpstreamList,
        publishes_metadata: bool,
        is_watched: bool,
        tap: ExchangeTap | None,
    ) -> None:
        self.settings, self._shared = settings, shared
        self._publishes_metadata, self._tap = publishes_metadata, tap
        self._is_watched = is_watched
        self._policy, self._queries = POLICIES[settings.policy], count()
        self._takes_all = "." in settings.zones and not settings.excepted
        self._extra_time = max(0, settings.read_timeout - _LONGEST_USUAL_WAIT)
        self._plain = not (tap or settings.failover or settings.prefer_udp)
        self._waiting, self._shares = 0, Shares()
        self._half = settings.max_concurrent // 2
        self._datagram_joiners: _Joiners = {}
        self._stream_joiners: _Joiners = {}

    def takes(self, name: str) -> bool:
        return self._takes_all or self.settings.takes(name)

    def passes_on(self, response: Response) -> bool:
        """Whether the next `forward` of the block should be asked instead."""
        if response.rcode in self.settings.next_rcodes:
            return response.error is None
        is_nodata = response.rcode == "NOERROR" and not (
            response.body.answers or response.truncated
        )
        return is_nodata and self.settings.next_on_nodata

    async def forward(self, request: Request, has_place: bool = False) -> Response:
        if not has_place:
            if self._is_watched and (stopped := leave(request)):
                return stopped
            if self._waiting >= self._half or _WAITING.value >= MAX_CONCURRENT // 2:
                return await self._forward_if_room(request)
        settings, query = self.settings, request.query
        if self._extra_time:
            request.extend_deadline(self._extra_time)
        stream = request.origin.transport == "tcp" and not settings.prefer_udp
        joiners = self._stream_joiners if stream else self._datagram_joiners
        key: object = query.data[2:] if query.qname.islower() else _in_lower_case(query)
        if request.type == "HINFO":
            key = object()  # `loop`, here or in another server, must see its probe go round
        self._waiting += 1
        _WAITING.value += 1
        try:
            result = await _join(joiners, key) if key in joiners else None
            if result is None:
                joiners[key] = []
                try:
                    order, now = self._shared.upstreams, monotonic()
                    if len(order) > 1 or now >= self._shared.recheck_at:
                        order = self._order(now)
                    upstream, deadline, outcome = order[0], now + settings.read_timeout, None
                    if (
                        self._plain
                        and not (stream or upstream.always_streams or upstream.down)
                        and deadline <= request.trace.deadline - _MARGIN
                    ):
                        # Most queries end here, with one datagram each way.
                        outcome = await upstream.ask(
                            query, False, deadline, read_datagram_reply, request
                        )
                    if isinstance(outcome, Response):
                        upstream.record(outcome.rcode, monotonic() - now)
                        result = outcome, upstream.address
                    else:
                        result = await self._fail_over(request, stream, order, outcome)
                finally:
                    if joined := joiners.pop(key):
                        _share(result, joined)
        finally:
            self._waiting -= 1
            _WAITING.value -= 1
        if request.type in _TRANSFERS and _is_unfinished_transfer(request, result[0]):
            return request.fail(error=_LONG_TRANSFER)
        if (self._publishes_metadata or request.origin.traced) and result[1]:
            request.set_metadata("forward/upstream", result[1])
        return result[0]

    async def _forward_if_room(self, request: Request) -> Response:
        """Only from half a limit on is it worth noting who holds the places."""
        await request.trace.need_task()
        client, is_full = request.peer[0], self._waiting >= self.settings.max_concurrent
        if (is_full or _WAITING.value >= MAX_CONCURRENT) and not (
            self._shares if is_full else _ALL_SHARES
        ).make_room(client):
            return self._refuse(request)
        try:
            async with asyncio.timeout(None) as wait:
                self._shares.add(client, wait)
                _ALL_SHARES.add(client, wait)
                try:
                    return await self.forward(request, has_place=True)
                finally:
                    self._shares.remove(client, wait)
                    _ALL_SHARES.remove(client, wait)
        except TimeoutError:
            _REJECTED.value += 1
            return request.overloaded("too many queries wait, and this client has the most")

    def _refuse(self, request: Request) -> Response:
        _REJECTED.value += 1
        limit = self.settings.max_concurrent
        limit = limit if self._waiting >= limit else MAX_CONCURRENT
        return request.overloaded(f"concurrent queries exceeded maximum {limit}")

    def _order(self, now: float) -> list[Upstream]:
        shared = self._shared
        if now >= shared.recheck_at:
            shared.recheck()
        order = shared.upstreams
        return self._policy(order, next(self._queries)) if len(order) > 1 else order

    async def _fail_over(
        self, request: Request, stream: bool, order: list[Upstream], first: Failure | None
    ) -> Result:
        """`first` is the outcome of an attempt that was already made, at the first upstream."""
        settings, now, give_up = self.settings, monotonic(), request.deadline - _MARGIN
        turn = failures = declines = 0
        error, address, declined = "no time is left to ask an upstream", "", None
        while first or now < give_up:
            upstream = order[turn % len(order)]
            if all_down := upstream.down and not first:
                turn = _next_healthy(order, turn)
                upstream = order[turn % len(order)]
                if all_down := upstream.down:
                    _ALL_DOWN.inc()
                    if settings.failfast:
                        error = error if failures else "no healthy proxies"
                        break
                    upstream = choice(order)
            turn, address = turn + 1, upstream.address
            outcome = first or await self._ask(upstream, request, stream, now, give_up)
            first = None
            if isinstance(outcome, Failure):
                error, failures = outcome.cause, failures + 1
                if all_down or failures >= (settings.max_connect_attempts or 2 * len(order)):
                    break
                if failures >= 2 * len(order):
                    await asyncio.sleep(_PAUSE)  # a refusal can come at once, again and again
            elif outcome.rcode in settings.failover and (declines := declines + 1) < len(order):
                declined = outcome, address
            else:
                return outcome, address
            now = monotonic()
        return declined or (request.fail(error=error), address)

    async def _ask(
        self, upstream: Upstream, request: Request, stream: bool, start: float, give_up: float
    ) -> Outcome:
        """One attempt. It includes replacing a stale connection, and going on to TCP."""
        stream = stream or upstream.always_streams
        while True:
            if (deadline := start + self.settings.read_timeout) > give_up:
                deadline = give_up
            if self._tap is None:
                outcome = await upstream.ask(request.query, stream, deadline, None, request)
            else:
                if self._publishes_metadata:
                    request.set_metadata("forward/upstream", upstream.address)
                outcome = await _ask_and_tap(self._tap, upstream, request, stream, deadline)
            now = monotonic()
            if isinstance(outcome, Failure):
                if not outcome.stale or now >= deadline:
                    return outcome
                continue
            upstream.record(outcome.rcode, now - start)
            if stream or not (outcome.flags & TC and self.settings.prefer_udp):
                return outcome
            stream, start = True, now


class StandIn(Forwarder):
    """For a test that has given the upstream's records, and must send nothing."""

    def __init__(
        self, settings: Settings, shared: UpstreamList, answer: Callable[[Request], Response]
    ) -> None:
        super().__init__(settings, shared, False, True, None)
        self._answer = answer

    async def forward(self, request: Request, has_place: bool = False) -> Response:
        return leave(request) or self._answer(request)


def _in_lower_case(query: Query) -> bytes:
    """Its bytes after the id."""
    data, qname = query.data, query.qname
    return data[2:HEADER_SIZE] + qname.lower() + data[HEADER_SIZE + len(qname) :]


async def _join(joiners: _Joiners, key: object) -> Result | None:
    """The result of the identical query that is under way; None if it is cancelled."""
    while key in joiners:
        future: asyncio.Future[Result | None] = asyncio.get_running_loop().create_future()
        joiners[key].append(future)
        if result := await future:
            _JOINED.inc()
            return result
    return None


def _share(result: Result | None, joined: list[asyncio.Future[Result | None]]) -> None:
    for joiner in joined:
        if not joiner.done():
            joiner.set_result(result and (copy(result[0]), result[1]))


def _is_unfinished_transfer(request: Request, response: Response) -> bool:
    """A whole one ends with the SOA that it began with. For IXFR that one alone will do."""
    records = response.records()[0]
    if not records or response.truncated:
        return False
    return records[-1] != records[0] or (len(records) == 1 and request.type == "AXFR")


def _next_healthy(order: list[Upstream], turn: int) -> int:
    turns = range(turn, turn + len(order))
    return next((later for later in turns if not order[later % len(order)].down), turn)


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


async def _ask_and_tap(
    tap: ExchangeTap, upstream: Upstream, request: Request, stream: bool, deadline: float
) -> Outcome:
    exchange, started = _Exchange(upstream, stream), time_ns()
    outcome = await upstream.ask(
        request.query, stream, deadline, exchange.read, request, exchange.sent_on
    )
    # A new connection has its address only by now, and a UDP socket may be closed by now.
    local = exchange.local or (exchange.channel.local_address if exchange.channel else None)
    endpoint = upstream.endpoint
    protocol = endpoint.protocol if stream else "udp"
    tap.tap_forwarded_exchange(
        request, protocol, local, (endpoint.host, endpoint.port), started, exchange.reply
    )
    return outcome
