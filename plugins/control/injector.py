"""What `control` and `faults` share: their place in the chain, and how faults meet a query."""

import asyncio
from collections.abc import Awaitable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from corepy import Handler, Plugin, Read, Request, Response, Version

from ..shared.outside import LEFT, keep_inside
from .rules.fault import Fault, FaultSet, concerning, silence
from .rules.waiting import HeldQueries, UnknownClients

if TYPE_CHECKING:
    from corepy.kube import ClientPod, Cluster

NO_PODS = "a client's namespace is known only with the kubernetes plugin; add it, or use client"
FAULTED = Version(), 0
"""Among a request's reads if a fault has hit it."""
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
    _reload_watch: asyncio.Task[None] | None = None

    @property
    def faults(self) -> FaultSet:
        raise NotImplementedError

    def find_pods(self) -> None:
        """Turn on the Pod informer of this block's kubernetes plugin, or else of another's."""
        if not any(plugin.name == "kubernetes" for plugin in self.block.configuration.plugins):
            return  # and leave corepy.kube unloaded
        from corepy.kube import Cluster

        clusters = self.block.find_all(Cluster) or self.block.configuration.find_all(Cluster)
        self.cluster = clusters[0]
        self.cluster.need_pods()

    async def start(self) -> None:
        self.held = await self.block.share(HeldQueries, lambda: nullcontext(HeldQueries(self.log)))
        if self.cluster and self.cluster.live and not self.block.checking:
            not_pods = await self.block.share(
                UnknownClients, lambda: nullcontext(dict[str, float]())
            )
            self._unknown = UnknownClients(self.cluster.pod_at, self.held, not_pods)

    # The client

    def pod_of(self, request: Request) -> "ClientPod | None":
        return self.cluster.client_pod(request) if self.cluster else None

    def may_be_new(self, request: Request) -> bool:
        return not (self._unknown is None or request.traced) and self._unknown.may_be_new(request)

    async def once_known(self, request: Request, then: Handler) -> Response:
        """Wait for the client's pod. `then` must not wait again if there is none."""
        if self._unknown and not await self._unknown.wait(request):
            return silence(request)
        return await then(request)

    def _covering(self, faults: list[Fault], request: Request, wait: bool) -> list[Fault] | None:
        """Those that act on this client, or None if that depends on a pod that may yet appear."""
        pod, found = self.pod_of(request), []
        for fault in faults:
            if fault.takes_address(request):
                if fault.scope.covers(pod):
                    found.append(fault)
                elif wait and pod is None and self.may_be_new(request):
                    return None
        if self.block.checking or request.traced:
            return [
                f
                for f in found
                if (f.spec.rcode or f.spec.drop) and f.spec.probability in (None, 1)
            ]
        return found

    # Faults

    def inflict(
        self, faults: list[Fault], next: Handler, request: Request, wait: bool = True
    ) -> Awaitable[Response]:
        # Hit or missed, the outcome is this query's alone. A look-up's would reach a cache.
        request.forbid_caching()
        covering = self._covering(faults, request, wait)
        if covering is None:
            return self.once_known(request, partial(self.inflict, faults, next, wait=False))
        return self._strike(covering, request, next) if covering else next(request)

    async def _strike(self, faults: list[Fault], request: Request, onward: Handler) -> Response:
        """Wait out every delay that hits. Then the oldest other fault that hits decides."""
        delays = [
            (fault, fault.spec.delay) for fault in faults if fault.spec.delay and fault.strikes()
        ]
        others = (fault for fault in faults if not fault.spec.delay)
        hit = next((fault for fault in others if request.traced or fault.strikes()), None)
        if delays or hit:
            request.reads.append(FAULTED)
        for fault, seconds in delays:
            if self._reload_watch is None or self._reload_watch.done():
                self._reload_watch = self.block.spawn(self._release_after_reload())
            if not fault.removed and not await self.held.wait(fault, request, seconds):
                return silence(request)
        if hit is None or hit.removed:
            return await onward(request)
        request.trace.answerer = self.name
        return hit.response(request)

    async def guard_exit(self, next: Handler, request: Request) -> Response:
        """Apply the faults with `outside`. Only the rest of the chain knows if a name is."""
        faults, known = concerning(self.faults.outside, request), len(request.reads)
        stopped = False

        def stop() -> bool:
            nonlocal stopped
            covering = self._covering(faults, request, True) if faults else []
            stopped = covering is None or any(not fault.spec.delay for fault in covering)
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
            if faults:
                return await self.inflict(faults, unharmed, request)
        return response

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
        faults = concerning(self.faults.plain, request) + concerning(self.faults.outside, request)
        pod = self.pod_of(request)
        acting = [f for f in faults if f.scope.covers(pod) and f.takes_address(request)]
        return "; ".join(fault.effect() for fault in acting) or None
