"""What `control` and `faults` share: their place in the chain, and how faults meet a query."""

import asyncio
from collections.abc import Awaitable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from corepy import Handler, Plugin, Read, Request, Response

from ..shared.lookups import Lookup, SearchPaths
from ..shared.outside import LEFT, keep_inside
from .rules.bystanders import Bystanders
from .rules.fault import Fault, FaultSet, Reach, reaching, silence
from .rules.index import Bucket, depend_on_pod
from .rules.waiting import HeldQueries, NotPods, UnknownClients

if TYPE_CHECKING:
    from corepy.kube import Cluster

NO_PODS = "a client's namespace is known only with the kubernetes plugin; add it, or use client"
NO_SERVICES = "a Service's names are known only with the kubernetes plugin; add it, or give a name"
_RELOAD_POLL_SECONDS = 0.25


class FaultInjector(Plugin):
    """Stands behind the plugins that only watch, and in front of all that change or answer.

    So it meets the name that the client asked, and again any name that this is changed to.
    """

    replayable = True
    sees_changed_question = True
    judged: ClassVar[Read]
    """Among a request's reads if it left under another name, which this plugin has met."""

    cluster: "Cluster | None" = None
    _unknown: UnknownClients | None = None
    _bystanders: Bystanders | None = None
    _reload_watch: asyncio.Task[None] | None = None

    @property
    def faults(self) -> FaultSet:
        raise NotImplementedError

    def find_cluster(self) -> None:
        """This block's kubernetes plugin, or else another's."""
        # Without one, corepy.kube stays unloaded.
        if any(plugin.name == "kubernetes" for plugin in self.block.configuration.plugins):
            from corepy.kube import Cluster

            clusters = self.block.find_all(Cluster) or self.block.configuration.find_all(Cluster)
            self.cluster = clusters[0]
        self.paths = SearchPaths(self.block, self.cluster)

    async def start(self) -> None:
        self.held = await self.block.share(HeldQueries, lambda: nullcontext(HeldQueries(self.log)))
        self.not_pods = await self.block.share(NotPods, lambda: nullcontext(NotPods()))
        if (cluster := self.cluster) and cluster.needs_pods and not self.block.checking:
            if cluster.live:
                self._unknown = UnknownClients(cluster.pod_at, self.held, self.not_pods)
            may_be_new = self.not_pods.may_be_new if cluster.live else lambda address: False
            self._bystanders = Bystanders(cluster, may_be_new)

    # The client

    def concerning(self, request: Request, buckets: list[Bucket[Any]]) -> list[Bucket[Any]]:
        if buckets and self._bystanders:
            return self._bystanders.leave_out(request, buckets)
        return buckets

    def awaits_pod(self, lookup: Lookup, buckets: list[Bucket[Any]]) -> bool:
        """Whether these rules depend on a pod that may yet appear."""
        request = lookup.request
        if self._unknown is None or request.traced or not buckets:
            return False
        # Under a namespace's domain, even a rule for everyone depends on the client's search path.
        if not (depend_on_pod(buckets) or self.paths.cluster_zones.covers(request.name)):
            return False
        return lookup.pod is None and self._unknown.may_be_new(request)

    async def once_known(self, request: Request, then: Handler) -> Response:
        """Wait for the client's pod. `then` must not wait again if there is none."""
        if self._unknown and not await self._unknown.wait(request):
            return silence(request)
        return await then(request)

    # Faults

    def inflict(
        self, buckets: list[Bucket[Fault]], next: Handler, request: Request, wait: bool = True
    ) -> Awaitable[Response]:
        lookup, buckets = Lookup(request, self.paths), self.concerning(request, buckets)
        if wait and self.awaits_pod(lookup, buckets):
            return self.once_known(request, partial(self.inflict, buckets, next, wait=False))
        faults = self._reaching(lookup, buckets)
        return self._strike(faults, lookup, next) if faults else next(request)

    def _reaching(self, lookup: Lookup, buckets: list[Bucket[Fault]]) -> dict[Fault, Reach]:
        faults = reaching(lookup, buckets)
        if self.block.checking or lookup.request.traced:
            return {x: reach for x, reach in faults.items() if x.is_certain and not x.used_up}
        return faults

    async def _strike(
        self, faults: dict[Fault, Reach], lookup: Lookup, onward: Handler
    ) -> Response:
        """Wait out every delay that hits. Then the oldest other fault that hits decides."""
        request, real, hit = lookup.request, None, None
        delays: list[tuple[Fault, float]] = []
        for fault, reach in faults.items():
            if hit and not fault.spec.delay:
                continue
            if reach is Reach.IF_ANSWERED:
                real = real or await onward(request)
                if real.rcode != "NOERROR" or real.dropped:
                    continue
            if request.traced or await fault.strikes(lookup):
                fault.mark(request)
                if fault.spec.delay:
                    delays.append((fault, fault.spec.delay))
                else:
                    hit = fault
        for fault, seconds in delays:
            if self._reload_watch is None or self._reload_watch.done():
                self._reload_watch = self.block.spawn(self._release_after_reload())
            if not fault.removed and not await self.held.wait(fault, request, seconds):
                return silence(request)
        if hit is None or hit.removed:
            return real or await onward(request)
        request.trace.answerer = self.name
        return await hit.response(lookup)

    async def guard_exit(
        self, next: Handler, request: Request, answered_later: bool = False
    ) -> Response:
        """Apply the faults with `outside`. Only the rest of the chain knows if a name is."""
        known, stopped = len(request.reads), False

        def stop() -> bool:
            nonlocal stopped
            # A copy, so that the cache still keeps the answer for the clients that may have it.
            faults = self._meet(request.detach(), answered_later, True)[1]
            stopped = faults is None or any(not fault.spec.delay for fault in faults)
            return stopped

        async def unharmed(request: Request) -> Response:
            return await next(request) if stopped else response

        keep_inside(request, self.name, stop)
        response = await next(request)
        keep_inside(request, self.name, bool)
        if not request.answerer:
            request.reads.append(LEFT)  # no plugin knows the name
        reads = request.reads[known:]
        if stopped or (LEFT in reads and self.judged not in reads):
            request.reads.append(self.judged)
            return await self._judge(unharmed, answered_later, request)
        return response

    def _meet(
        self, request: Request, answered_later: bool, wait: bool
    ) -> tuple[Lookup, dict[Fault, Reach] | None]:
        """The faults with `outside`, or None if they depend on a pod that may yet appear."""
        lookup = Lookup(request, self.paths)
        buckets = self.concerning(request, self.faults.outside.near(request))
        lookup.answered_later = answered_later
        if wait and self.awaits_pod(lookup, buckets):
            return lookup, None
        return lookup, self._reaching(lookup, buckets)

    async def _judge(
        self, unharmed: Handler, answered_later: bool, request: Request, wait: bool = True
    ) -> Response:
        lookup, faults = self._meet(request, answered_later, wait)
        if faults is None:
            again = partial(self._judge, unharmed, answered_later, wait=False)
            return await self.once_known(request, again)
        passing = [fault for fault, reach in faults.items() if reach is Reach.IF_ANSWERED]
        if any(fault.is_certain and not fault.spec.count for fault in passing):
            # Asking whether this search step exists would let it out. The walk goes on.
            request.trace.answerer = self.name
            return request.deny()
        return await self._strike(faults, lookup, unharmed)

    async def _release_after_reload(self) -> None:
        """A reload that removes a delay ends it. This plugin is stopped only after its queries."""
        while True:
            await asyncio.sleep(_RELOAD_POLL_SECONDS)
            if not (holding := [fault for fault in self.faults if fault in self.held]):
                return
            running = self.block.host.configuration
            if running is not None and running is not self.block.configuration:
                plugins = [p for p in running.plugins if isinstance(p, FaultInjector)]
                kept = [fault.spec for plugin in plugins for fault in plugin.faults]
                for fault in holding:
                    if fault.spec not in kept:
                        self.held.release(fault)

    def diagnosis_note(self, request: Request) -> str | None:
        buckets = self.faults.plain.near(request) + self.faults.outside.near(request)
        found = reaching(Lookup(request, self.paths), buckets)
        return "; ".join(x.effect(reach) for x, reach in found.items() if not x.used_up) or None
