"""DNS pods that are shutting down.

kube-proxy keeps a UDP flow on such a pod for as long as the pod is an endpoint, which is until
after it has exited. A client that draws the source port of an earlier query then reaches nobody.
"""

import asyncio
import time
from contextlib import suppress
from copy import deepcopy

from corepy.kube import ApiError
from corepy.kube.discovery import DnsDeployment

from ...cluster import Cluster, Object, Ref

_LABEL = "k8s-app"
"""The DNS Service selects it."""
_NEW_FLOWS_SECONDS = 1.5
"""By then kube-proxy sends no new flow to the pod, so no policy needs its label."""
PROXY_SECONDS = 3
"""Time for kube-proxy, which writes its rules once a second, to stop using a pod."""
_POLL_SECONDS = 0.25


class StoppingPods:
    def __init__(self, cluster: Cluster, target: DnsDeployment) -> None:
        self._cluster, self._namespace = cluster, target.namespace
        labels = target.deployment["spec"]["template"]["metadata"]["labels"]
        self._selector = f"{_LABEL}={labels[_LABEL]}" if _LABEL in labels else target.selector
        self._since: dict[str, float] = {}

    async def withdraw(self) -> None:
        """Take them out of the Service while they still answer, if another pod is ready."""
        try:
            pods = await self._cluster.find("Pod", self._namespace, labelSelector=self._selector)
        except ApiError:
            return  # it is only a courtesy
        stopping = [pod for pod in pods if "deletionTimestamp" in pod["metadata"]]
        others_serve = any(_is_ready(pod) for pod in pods if pod not in stopping)
        for pod in stopping:
            since = self._since.setdefault(pod["metadata"]["uid"], time.monotonic())
            if others_serve and time.monotonic() >= since + _NEW_FLOWS_SECONDS:
                bare: Object = deepcopy(pod) | {"apiVersion": "v1", "kind": "Pod"}
                if bare["metadata"]["labels"].pop(_LABEL, None):
                    ref = Ref("Pod", self._namespace, pod["metadata"]["name"])
                    with suppress(ApiError):
                        await self._cluster.write(ref, pod, bare)

    async def wait(self) -> None:
        """Until kube-proxy has stopped using those that have been seen, and any that follow."""
        while True:
            await self.withdraw()
            if not self._since or time.monotonic() >= max(self._since.values()) + PROXY_SECONDS:
                return
            await asyncio.sleep(_POLL_SECONDS)


def _is_ready(pod: Object) -> bool:
    conditions = pod.get("status", {}).get("conditions") or ()
    return any(x["type"] == "Ready" and x["status"] == "True" for x in conditions)
