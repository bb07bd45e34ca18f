"""The history of the cluster's pods, as far as it decides whose queries may be missing."""

from collections import Counter
from collections.abc import Iterator
from time import time
from typing import TYPE_CHECKING, TypeVar

from corepy.control.summary import EndedPod, Gap

if TYPE_CHECKING:
    from corepy.kube import ClientPod

K = TypeVar("K")
V = TypeVar("V")
Place = tuple[str, str]
"""A pod's namespace and name."""

LATE_SECONDS = 5
"""How long before the watch tells of a pod it may have sent queries."""
_START_SECONDS = 600
"""A pod that has had no address for so long was deleted by force, or is stuck."""
_MAX_PODS = 4096
_MAX_ENDED = 256
_LABEL_BYTES, _MAX_LABELS_BYTES = 150, 8192
_NODE_CACHES = ("node-local-dns", "nodelocaldns")


def is_node_cache(pod: "ClientPod") -> bool:
    return pod.labels.get("k8s-app") in _NODE_CACHES


def why_unseen(pod: "ClientPod") -> str | None:
    """Why its queries may not come here, or not from an address of its own."""
    if pod.host_network:
        return "is on the host's network"
    if pod.dns_policy == "Default":
        return "asks the node's name server (dnsPolicy: Default)"
    return f"has its own name server, {pod.nameservers[0]}" if pod.nameservers else None


def remember(items: dict[K, V], key: K, value: V) -> V | None:
    """Put it last. If there are too many, the first is taken out and returned."""
    items.pop(key, None)
    items[key] = value
    return items.pop(next(iter(items))) if len(items) > _MAX_PODS else None


def _hints_at_dns(label: tuple[str, str]) -> bool:
    return any("dns" in text or "corepy" in text for text in label)


def _kept_labels(pod: "ClientPod") -> dict[str, str]:
    """As many as fit, first those that the DNS Service is likely to select."""
    kept, room = {}, _MAX_LABELS_BYTES
    for key, value in sorted(pod.labels.items(), key=_hints_at_dns, reverse=True):
        if (room := room - _LABEL_BYTES - len(key) - len(value)) < 0:
            break
        kept[key] = value
    return kept


class PodHistory:
    def __init__(self) -> None:
        self.ended: list[EndedPod] = []
        self._servers: dict[Place, float] = {}
        self._starting: dict[Place, tuple[float, float]] = {}
        """Pods that have a node and no known address: from when to when they may have asked."""
        self._gaps: dict[tuple[str | None, str], Gap] = {}
        """By the namespace that they concern, which is None for all, and their subject."""

    def note(self, pod: "ClientPod") -> float | None:
        """If this is the first news of its address, gives the time since when it may have it."""
        place, now = (pod.namespace, pod.name), time()
        if pod.scheduled:
            self._note_server(pod, place, now)
            self._note_unseen(pod, now)
        if pod.ips:
            return self._starting.pop(place)[0] if place in self._starting else None
        if pod.scheduled and not pod.finished and place not in self._starting:
            remember(self._starting, place, (now - LATE_SECONDS, now + _START_SECONDS))
        if place in self._starting and pod.finished:
            began, ended = self._starting[place]
            self._starting[place] = began, min(ended, now)
        return None

    def _note_server(self, pod: "ClientPod", place: Place, now: float) -> None:
        if not (pod.terminating or pod.finished):
            if pod.ips and any(map(_hints_at_dns, pod.labels.items())):
                remember(self._servers, place, now)
        elif place in self._servers:
            del self._servers[place]
            self.ended.append(EndedPod(*place, _kept_labels(pod), now))
            if len(self.ended) > _MAX_ENDED:  # no namespace may push out the replicas' ends
                [(most, _)] = Counter(x.namespace for x in self.ended).most_common(1)
                self.ended.remove(next(x for x in self.ended if x.namespace == most))

    def _note_unseen(self, pod: "ClientPod", now: float) -> None:
        namespace: str | None = pod.namespace
        subject = f"the pod {pod.namespace}/{pod.name}"
        if is_node_cache(pod):
            namespace, code = None, "node-cache"
            why = "is a node-local cache, which hides who asks; remove it from this cluster"
        elif reason := why_unseen(pod):
            code, why = "unseen-pod", f"{reason}, so its look-ups cannot be seen"
        else:
            return
        known = self._gaps.get((namespace, subject))
        if not pod.finished or (known and known.until is None):
            own = () if pod.host_network or pod.dns_policy == "Default" else tuple(pod.nameservers)
            gap = Gap(code, f"{subject} {why}", now if pod.finished else None, own)
            self.add_gap(namespace, subject, gap)

    def add_gap(self, namespace: str | None, subject: str, gap: Gap) -> None:
        if lost := remember(self._gaps, (namespace, subject), gap):
            del self._gaps[next(iter(self._gaps))]  # room for this one
            message = "more pods were out of sight than the server can remember"
            self._gaps[None, ""] = Gap("overflow", message, lost.until and time())

    def gaps(self, namespace: str | None) -> list[Gap]:
        found = self._gaps.items()
        return [gap for (of, _), gap in found if None in (of, namespace) or of == namespace]

    def without_address(self, namespace: str) -> Iterator[tuple[str, float, float]]:
        """Each pod's name, and from when to when it may have asked."""
        return ((name, *span) for (of, name), span in self._starting.items() if of == namespace)
