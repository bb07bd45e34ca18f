"""Queries that are made to wait. They are few enough to leave the server room for all others."""

import asyncio
import logging
from collections.abc import Callable, Hashable
from time import monotonic

from corepy import Counter, Gauge, RateLimit, Request, now

MAX_HELD = 1536
"""Of the 8,192 queries that may run at once, `forward` may take 6,144."""
MAX_POD_WAIT = 3
"""Seconds. Resolvers give up after 5."""
_POLL_SECONDS = 0.02
_REMEMBER_SECONDS = 600
_MAX_REMEMBERED = 4096
_NEVER_PODS = ("127.0.0.1", "::1")

_HELD = Gauge("corepy_held_queries", "Queries that wait out a delay, or for their pod.").labels()
_DROPPED = Counter(
    "corepy_held_queries_dropped_total", "Held queries dropped because too many were held."
).labels()


class HeldQueries:
    """Grouped by what they wait for. There is one for the server, across reloads."""

    def __init__(self, log: logging.Logger) -> None:
        self._groups: dict[Hashable, dict[asyncio.Future[bool], None]] = {}
        self._count = 0
        self._log, self._log_limit = log, RateLimit(burst=1, per_second=0.1)

    def __contains__(self, cause: Hashable) -> bool:
        return cause in self._groups

    async def wait(self, cause: Hashable, request: Request, seconds: float) -> bool:
        """Until the time is up or `cause` is released. False if the query is to be dropped."""
        if self._count >= MAX_HELD:
            self._make_room()
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[bool] = loop.create_future()
        self._groups.setdefault(cause, {})[outcome] = None
        self._count += 1
        _HELD.value += 1
        request.extend_deadline(seconds)
        timer = loop.call_later(seconds, self._end, cause, outcome, True)
        try:
            return await outcome
        finally:
            timer.cancel()
            self._end(cause, outcome, False)

    def release(self, cause: Hashable) -> None:
        for outcome in list(self._groups.get(cause, ())):
            self._end(cause, outcome, True)

    def _make_room(self) -> None:
        """The largest group loses its oldest query, whose client has most likely given up."""
        cause = max(self._groups, key=lambda cause: len(self._groups[cause]))
        self._end(cause, next(iter(self._groups[cause])), False)
        _DROPPED.inc()
        if self._log_limit.allows(monotonic()):
            text = "%d queries are held, which is the limit; dropping the oldest that wait for %s%s"
            self._log.warning(text, MAX_HELD, cause, self._log_limit.take_note())

    def _end(self, cause: Hashable, outcome: asyncio.Future[bool], goes_on: bool) -> None:
        group = self._groups.get(cause, {})
        if outcome not in group:
            return
        del group[outcome]
        if not group:
            del self._groups[cause]
        self._count -= 1
        _HELD.value -= 1
        if not outcome.done():
            outcome.set_result(goes_on)


class UnknownClients:
    """A new pod asks before the API server knows its address. Its queries wait until it does."""

    def __init__(
        self, pod_at: Callable[[str], object], held: HeldQueries, not_pods: dict[str, float]
    ) -> None:
        self._pod_at, self._held = pod_at, held
        self._awaited: dict[str, float] = {}
        """For each address, when the wait for it ends."""
        self._not_pods = not_pods
        """Addresses that were waited for in vain, such as a node's, and when they last asked."""

    def may_be_new(self, request: Request) -> bool:
        """Whether a client that is no known pod is worth waiting for."""
        address = request.client
        if address in _NEVER_PODS or address == request.origin.address:
            return False
        asked = self._not_pods.pop(address, None)
        if asked is None or now() - asked > _REMEMBER_SECONDS:
            return True
        self._not_pods[address] = now()
        return False

    async def wait(self, request: Request) -> bool:
        """False if the query is to be dropped."""
        address = request.client
        if not self._awaited:
            asyncio.get_running_loop().call_later(_POLL_SECONDS, self._look)
        self._awaited.setdefault(address, monotonic() + MAX_POD_WAIT)
        return await self._held.wait(_cause(address), request, MAX_POD_WAIT + 1)

    def _look(self) -> None:
        for address, deadline in list(self._awaited.items()):
            if self._pod_at(address) is None and _cause(address) in self._held:
                if monotonic() < deadline:
                    continue
                self._not_pods[address] = now()
                if len(self._not_pods) > _MAX_REMEMBERED:
                    del self._not_pods[next(iter(self._not_pods))]
            del self._awaited[address]
            self._held.release(_cause(address))
        if self._awaited:
            asyncio.get_running_loop().call_later(_POLL_SECONDS, self._look)


def _cause(address: str) -> str:
    return f"the pod at {address}"
