"""Room for new DNS pods where CoreDNS's rules allow only one on a node, as on RKE2 and k0s.

Such a rule keeps corepy's pods away from CoreDNS's and the other way round, for both have the
labels that NetworkPolicies select. Neither may stop first. So a pod that the scheduler refuses
for that reason is bound to the node of a pod that it replaces.
"""

import re
from collections import Counter

from corepy.kube import ApiError
from corepy.kube.discovery import SERVER, DnsDeployment

from ...cluster import Cluster, Object, Ref
from ...errors import CommandError

_KEPT_APART = re.compile(r"anti-affinity|topology spread")


class Placement:
    def __init__(self, cluster: Cluster, target: DnsDeployment) -> None:
        self._cluster, self._namespace = cluster, target.namespace
        labels = dict(target.deployment["spec"]["template"]["metadata"]["labels"])
        self._is_corepy = labels.pop(SERVER, None) == "up"
        others = f"{SERVER}!=up" if self._is_corepy else f"{SERVER}=up"
        self._replaced = ",".join([*(f"{key}={value}" for key, value in labels.items()), others])

    async def place(self, pods: list[Object], replicas: int) -> int:
        """Returns how many of CoreDNS's pods would have no node without corepy either."""
        if not (refused := list(filter(_is_kept_apart, pods))):
            return 0
        replaced = await self._cluster.find("Pod", self._namespace, labelSelector=self._replaced)
        nodes = sorted({pod["spec"].get("nodeName", "") for pod in replaced} - {""})
        # A pod that its kubelet has turned down counts too, so that no node is tried for ever.
        taken = Counter(pod["spec"].get("nodeName") for pod in pods)
        most = replicas if self._is_corepy else 1
        for done, pod in enumerate(refused):
            node = min(nodes, key=lambda name: taken[name], default=None)
            if node is None or taken[node] >= most:
                return 0 if self._is_corepy else len(refused) - done
            await self._bind(Ref("Pod", self._namespace, pod["metadata"]["name"]), node)
            taken[node] += 1
        return 0

    async def _bind(self, ref: Ref, node: str) -> None:
        body = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": ref.name}}
        try:
            target = {"target": {"kind": "Node", "name": node}}
            await self._cluster.request("POST", f"{ref.path}/binding", body=body | target)
        except ApiError as error:
            if error.status == 403:
                raise CommandError(f"cannot place {ref} on {node}: {error}") from None


def _is_kept_apart(pod: Object) -> bool:
    return not pod["spec"].get("nodeName") and any(
        condition["type"] == "PodScheduled" and _KEPT_APART.search(condition.get("message", ""))
        for condition in pod["status"].get("conditions", [])
    )
