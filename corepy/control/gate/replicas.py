"""Whether the servers that were read are all that answered in a period, and saw all of it."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ...kube.discovery import SERVER, find_dns, find_service
from ...kube.errors import ApiError
from ..summary import EndedPod, Gap, Summary

if TYPE_CHECKING:
    from ..cluster import ClusterConnection

Object = dict[str, Any]

_FIRST_PODS_SECONDS = 10
"""A pod made later than this after its Deployment takes the place of another."""
_TAKEOVER_SECONDS = 120


def clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


class Replicas:
    """What the API server says of the cluster's DNS. Read it after the summaries."""

    def __init__(
        self, cluster: "ClusterConnection", summaries: dict[str, Summary], namespace: str | None
    ) -> None:
        self._summaries, self._gaps = summaries, list[Gap]()
        api, dns = cluster.api, cluster.run(find_dns(cluster.api))
        service = cluster.run(find_service(api, dns))
        if service is None:
            fix = f"you need the right to list Deployments and Services in {dns.namespace}"
            self._gaps.append(Gap("no-service", f"the DNS Service was not found; {fix}"))
        spec = service["spec"] if service else {"selector": {}}
        self.addresses: set[str] = set(spec.get("clusterIPs", ()))
        """Of the DNS Service."""
        self._selector: dict[str, str] = spec["selector"]
        self._selected = _selector_written(service) if service else 0
        self._home = dns.namespace
        self._pods = {
            pod["metadata"]["name"]: pod
            for pod in cluster.run(api.find("Pod", dns.namespace))
            if self._serves(pod["metadata"].get("labels", {}))
        }
        self._deployed = _made(dns.serving.deployment) if dns.serving else 0
        self._made = self._namespace_made(cluster, namespace) if namespace else 0

    def _serves(self, labels: dict[str, str]) -> bool:
        return self._selector.items() <= labels.items() if self._selector else SERVER in labels

    def _namespace_made(self, cluster: "ClusterConnection", name: str) -> float:
        try:
            return _made(cluster.run(cluster.api.request("GET", f"/api/v1/namespaces/{name}")))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            why = "does not exist" if error.status == 404 else f"cannot be read: {error}"
            self._gaps.append(Gap("no-namespace", f"the namespace {name} {why}"))
            return 0

    def _ended(self) -> list[EndedPod]:
        """Each with the time at which the first replica saw it end."""
        pods = [pod for summary in self._summaries.values() for pod in summary.ended]
        pods.sort(key=lambda pod: -pod.time)
        ours = (x for x in pods if x.namespace == self._home and self._serves(x.labels))
        return list({pod.name: pod for pod in ours}.values())

    def _restarts(self, name: str) -> int:
        statuses = self._pods.get(name, {}).get("status", {}).get("containerStatuses", [])
        return sum(status["restartCount"] for status in statuses)

    def beginning(self) -> float:
        """When the namespace was made, or when corepy had taken over if that is later."""
        first = [
            summary.started
            for name, summary in self._summaries.items()
            if name in self._pods and not self._restarts(name)
            if _made(self._pods[name]) <= self._deployed + _FIRST_PODS_SECONDS
        ]
        if not first:
            return max(self._made, self._deployed)
        # CoreDNS's pods answer until `up` narrows the selector. A later change of it is a gap.
        narrowed = SERVER in self._selector and self._selected <= max(first) + _TAKEOVER_SECONDS
        return max(self._made, min(first), self._selected if narrowed else 0)

    def gaps(self, since: float) -> Iterator[Gap]:
        yield from self._gaps
        if self._selected > since:
            message = f"the DNS Service may have selected other pods until {clock(self._selected)}"
            yield Gap("other-server", message, self._selected)
        whole = [name for name, summary in self._summaries.items() if summary.started <= since]
        for name, summary in self._summaries.items():
            # A replica that has run all along would have seen it take another's place.
            if name not in whole and (self._restarts(name) or not whole):
                how = "restarted" if self._restarts(name) else "started only"
                message = f"the replica {name} {how} at {clock(summary.started)}"
                yield Gap("replica-restarted", message, summary.started)
        ended = self._ended()
        for pod in ended:
            if pod.time > since and SERVER in pod.labels:
                message = f"the replica {pod.name} left at {clock(pod.time)}, with what it saw"
                yield Gap("replica-left", message, pod.time)
            elif pod.time > since:
                message = f"the pod {pod.name} shared the DNS Service until {clock(pod.time)}"
                yield Gap("other-server", message, pod.time)
        for name in self._pods.keys() - self._summaries.keys() - {pod.name for pod in ended}:
            metadata, status = self._pods[name]["metadata"], self._pods[name]["status"]
            if not status.get("podIP") or status.get("phase") in ("Succeeded", "Failed"):
                continue
            if "deletionTimestamp" in metadata and _ending(metadata) < since:
                continue
            if SERVER in metadata.get("labels", {}):
                yield Gap("replica-unreachable", f"the replica {name} is not ready, or is ending")
            else:
                message = f"the pod {name} shares the DNS Service, and was not read"
                yield Gap("other-server", message)


def _made(item: Object) -> float:
    return datetime.fromisoformat(item["metadata"]["creationTimestamp"]).timestamp()


def _selector_written(service: Object) -> float:
    """The latest that it may have changed: when its owner last wrote."""
    times = (
        datetime.fromisoformat(owner["time"]).timestamp()
        for owner in service["metadata"].get("managedFields", ())
        if "time" in owner and "f:selector" in owner.get("fieldsV1", {}).get("f:spec", {})
    )
    return max(times, default=0)


def _ending(metadata: Object) -> float:
    """When the pod was told to end, rounded up."""
    deadline = datetime.fromisoformat(metadata["deletionTimestamp"]).timestamp()
    return deadline - int(metadata.get("deletionGracePeriodSeconds", 0)) + 1
