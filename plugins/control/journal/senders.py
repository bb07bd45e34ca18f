"""Who sent a query: the pod that held the address then, even if the watch tells of it later."""

import asyncio
from collections.abc import Callable
from time import time
from typing import TYPE_CHECKING

from corepy import peer_address
from corepy.control.summary import Gap

from .pods import LATE_SECONDS, PodHistory, remember
from .summary import Sender, Summaries

if TYPE_CHECKING:
    from corepy.kube import ClientPod

    from ...shared.lookups import SearchPaths

_FRESH_SECONDS = 0.2
_NAMING_SECONDS = 60
"""For so long, the queries from an address that no pod has share one Sender."""


class Senders:
    pod_at: "Callable[[str], ClientPod | None] | None" = None
    paths: "SearchPaths | None" = None

    def __init__(self, summaries: Summaries) -> None:
        self.current: dict[str, Sender] = {}
        """By the host of a socket address. It is emptied a moment later, for pods change."""
        self.pods = PodHistory()
        self._summaries = summaries
        self._latest: dict[str, tuple[Sender, float, float]] = {}
        """By address: who asked last, since when, and until when."""

    def at(self, host: str) -> Sender:
        if host in self.current:
            return self.current[host]
        if not self.current:
            asyncio.get_running_loop().call_later(_FRESH_SECONDS, self.current.clear)
        address, now = peer_address((host,)), time()
        sender, since, _ = self._latest.get(address) or (None, now, now)
        if pod := self.pod_at and self.pod_at(address):
            sender, since = self._named(Sender(address), pod), now
        elif sender is None or sender.pod or now - since > _NAMING_SECONDS:
            search = tuple(self.paths.of(None)) if self.paths else ()
            sender, since = Sender(address, search=search), now
        if self.pod_at:
            remember(self._latest, address, (sender, since, now + _FRESH_SECONDS))
        self.current[host] = sender
        return sender

    def note_pod(self, pod: "ClientPod") -> None:
        """Called with each change of a pod, before `pod_at` knows of it."""
        since = self.pods.note(pod)
        # A pod that ended long ago may be listed again, when its address is another's.
        if pod.host_network or ((pod.finished or pod.terminating) and since is None):
            return
        for address in pod.ips:
            holder = self.pod_at and self.pod_at(address)
            if not (holder and (holder.namespace, holder.name) == (pod.namespace, pod.name)):
                self._hand_over(address, pod, since or time() - LATE_SECONDS)

    def _hand_over(self, address: str, pod: "ClientPod", since: float) -> None:
        self.current.clear()
        sender, first, last = self._latest.pop(address, None) or (None, 0, 0)
        if not self._summaries.move(address, self._named(Sender(address), pod), since):
            message = f"the first queries of the pod {pod.name} were lost in an overflow"
            self.pods.add_gap(pod.namespace, message, Gap("overflow", message, time()))
        if sender and not sender.pod and first >= since:
            self._named(sender, pod)
        elif sender and sender.namespace not in (None, pod.namespace) and last >= since:
            both = f"{sender.namespace}/{sender.pod} or {pod.namespace}/{pod.name}"
            message = f"{address} changed hands, and some queries from it may be of {both}"
            for namespace in (sender.namespace, pod.namespace):
                self.pods.add_gap(namespace, message, Gap("address-reused", message, last))

    def _named(self, sender: Sender, pod: "ClientPod") -> Sender:
        sender.pod, sender.namespace, sender.workload = pod.name, pod.namespace, pod.workload
        sender.search = tuple(self.paths.of(pod)) if self.paths else ()
        sender.ndots, sender.tallies = pod.ndots, {}
        return sender
