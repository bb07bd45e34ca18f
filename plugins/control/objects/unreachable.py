"""The pods whose queries do not come here from an address of their own, for a rule's status."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from ..journal.pods import is_node_cache, why_unseen
from ..rules.scope import Scope

if TYPE_CHECKING:
    from corepy.kube import ClientPod

_MAX_NAMED = 10


class UnreachablePods:
    def __init__(self, on_change: Callable[[str | None], None]) -> None:
        """`on_change` gets the namespace whose rules it concerns, or None for all."""
        self._on_change = on_change
        self._pods: dict[str, dict[str, ClientPod]] = {}
        self._caches: set[str] = set()

    def note(self, pod: "ClientPod") -> None:
        runs, key = bool(pod.ips) and not pod.finished, f"{pod.namespace}/{pod.name}"
        if (runs and is_node_cache(pod)) != (key in self._caches):
            self._caches ^= {key}
            self._on_change(None)
        pods = self._pods.pop(pod.namespace, {})
        before = pods.pop(pod.name, None)
        if runs and why_unseen(pod):
            pods[pod.name] = pod
        if pods:
            self._pods[pod.namespace] = pods
        if before != pods.get(pod.name):
            self._on_change(pod.namespace)

    def of(self, scope: Scope, own_addresses: Collection[str]) -> list[str]:
        """`own_addresses` are those of the DNS Service."""
        groups = [self._pods.get(scope.namespace, {})] if scope.namespace else self._pods.values()
        found = sorted(
            f"{pod.namespace}/{pod.name}, which {why_unseen(pod)}"
            for pods in groups
            for pod in pods.values()
            if scope.covers(pod) and _escapes(pod, scope, own_addresses)
        )
        if len(found) > _MAX_NAMED:
            found[_MAX_NAMED:] = [f"{len(found) - _MAX_NAMED} more pods"]
        if self._caches:
            found.append(f"the pods behind the node-local cache {min(self._caches)}")
        return found


def _escapes(pod: "ClientPod", scope: Scope, own_addresses: Collection[str]) -> bool:
    if pod.host_network and scope.narrowness:
        return True
    asks_the_node = pod.host_network and pod.dns_policy not in ("ClusterFirstWithHostNet", "None")
    others = [server for server in pod.nameservers if server not in own_addresses]
    return asks_the_node or pod.dns_policy == "Default" or bool(others)
