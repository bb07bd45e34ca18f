"""The labels that the plugin publishes through `metadata`."""

from corepy import Request

from . import names
from .entries import Pod


def describe_client(request: Request, pod: Pod) -> None:
    request.set_metadata("kubernetes/client-namespace", pod.namespace)
    request.set_metadata("kubernetes/client-pod-name", pod.name)
    for label, value in pod.labels.items():
        request.set_metadata(f"kubernetes/client-label/{label}", value)


def describe_name(request: Request, zone: str, zonal: bool, multicluster: bool) -> None:
    query = names.parse(request.name, zone, zonal, multicluster)
    if query is None:
        request.set_metadata("kubernetes/parse-error", "invalid query name")
        return
    request.set_metadata("kubernetes/kind", query.kind if query.namespace else "")
    request.set_metadata("kubernetes/namespace", query.namespace)
    request.set_metadata("kubernetes/service", query.service)
    endpoint, _, cluster = query.endpoint.partition(".")
    request.set_metadata("kubernetes/endpoint", endpoint if multicluster else query.endpoint)
    if multicluster:
        request.set_metadata("kubernetes/cluster", cluster)
    request.set_metadata("kubernetes/port-name", query.port)
    request.set_metadata("kubernetes/protocol", query.protocol)
    if zonal:
        request.set_metadata("kubernetes/zone", query.topology)
