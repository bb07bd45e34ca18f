"""Queries that are made to wait. They are few enough to leave the server room for all others."""

import asyncio
import logging
from collections.abc import Callable, Hashable
from time import monotonic
from typing import TYPE_CHECKING

from corepy import Counter, Gauge, RateLimit, Request, now

if TYPE_CHECKING:
    from corepy.kube import ClientPod

MAX_HELD = 1536
"""Of the 8,192 queries that may run at once, `forward` may take 6,144."""
MAX_POD_WAIT = 3
"""Seconds. Resolvers give up after 5."""
_POLL_SECONDS = 0.02
_REMEMBER_SECONDS = 600
_MAX_REMEMBERED = 4096
_ENOUGH_WAITS = 3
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


class NotPods:
    """Addresses that were waited for in vain, such as a node's. It lasts across reloads.

    Such an address may also have been a brief pod's, and go to the next pod that starts. So each
    start earns it another wait, until it has outlasted a few.
    """

    def __init__(self) -> None:
        self._starts = 0
        self._addresses: dict[str, tuple[int, int, float]] = {}
        """The waits so far, the starts by the last of them, and when it last asked."""

    def note_pod(self, pod: "ClientPod") -> None:
        self._starts += not (pod.ips or pod.host_network or pod.finished)
        for address in pod.ips:
            self._addresses.pop(address, None)
            if pod.host_network:
                self.add(address, _ENOUGH_WAITS)

    def add(self, address: str, waits: int = 1) -> None:
        waits += self._addresses.pop(address, (0,))[0]
        self._addresses[address] = waits, self._starts, now()
        if len(self._addresses) > _MAX_REMEMBERED:
            del self._addresses[next(iter(self._addresses))]

    def may_be_new(self, address: str) -> bool:
        if address in _NEVER_PODS:
            return False
        waits, starts, asked = self._addresses.pop(address, (0, 0, 0))
        if not waits or now() - asked > _REMEMBER_SECONDS:
            return True
        self._addresses[address] = waits, starts, now()
        return waits < _ENOUGH_WAITS and starts != self._starts


class UnknownClients:
    """A new pod asks before the API server knows its address. Its queries wait until it does."""

    def __init__(
        self, pod_at: Callable[[str], object], held: HeldQueries, not_pods: NotPods
    ) -> None:
        self._pod_at, self._held, self._not_pods = pod_at, held, not_pods
        self._awaited: dict[str, float] = {}
        """For each address, when the wait for it ends."""

    def may_be_new(self, request: Request) -> bool:
        """Whether a client that is no known pod is worth waiting for."""
        address = request.client
        return address != request.origin.address and self._not_pods.may_be_new(address)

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
                self._not_pods.add(address)
            del self._awaited[address]
            self._held.release(_cause(address))
        if self._awaited:
            asyncio.get_running_loop().call_later(_POLL_SECONDS, self._look)


def _cause(address: str) -> str:
    return f"the pod at {address}"
