"""Why a name that is made of an address does not exist: under pod, or in reverse."""

from collections.abc import Iterator

from corepy.kube.model import key
from corepy_plugins.kubernetes import addresses
from corepy_plugins.kubernetes.names import Query

from . import readiness
from .cause import Cause, blame
from .cluster import Cluster
from .hidden import hidden_namespace, hidden_service


def pod_record_causes(cluster: Cluster, query: Query, type: str) -> Iterator[Cause]:
    address, namespace = addresses.from_dashed(query.service), query.namespace
    missing = f"Pod {namespace}/{query.service}"
    if address is None:
        pod = cluster.inventory.pods.get(key(namespace, query.service))
        example = addresses.dashed(pod.addresses[0]) if pod and pod.addresses else "10-0-0-1"
        message = "a name under pod is a dashed address, not a pod's name"
        yield Cause("no-such-pod", message, f"ask for {example}.{namespace}.pod", missing)
        return
    pods = [x for x in cluster.inventory.pods_with(namespace, {}) if address in x.addresses]
    running = next((pod for pod in pods if not pod.finished), None)
    if cluster.options.pods == "verified" and not cluster.facts.knows("Pod", namespace):
        message = f"pods is verified, and the pods of namespace {namespace} could not be read"
        yield Cause("not-checked", message, "ask for the right to list them", missing)
    elif cluster.options.pods == "verified" and not running:
        message = f"pods is verified, and no running pod in {namespace} has the address {address}"
        yield Cause("no-such-pod", message, "ask under the pod's own namespace", missing)
    elif (
        cluster.options.pods == "verified"
        and running
        and (hidden := hidden_service(cluster, running))
    ):
        yield hidden
    elif type in ("A", "AAAA"):
        fix = f"ask for {'A' if type == 'AAAA' else 'AAAA'}"
        yield Cause("wrong-address-family", f"this name is the address {address}", fix, missing)


def reverse_cause(cluster: Cluster, address: str) -> Cause:
    inventory = cluster.inventory
    pod = next((x for x in inventory.pods.values() if address in x.addresses), None)
    holders = [x for x in inventory.services.values() if address in x.spec.cluster_ips]
    for service in holders or (inventory.selecting(pod) if pod else ()):
        if hidden := hidden_namespace(cluster, service.namespace) or hidden_service(
            cluster, service
        ):
            return hidden
        if not cluster.options.endpoints:
            message = "noendpoints is set, so the addresses of pods have no names"
            return cluster.blame_option(
                "hidden-by-noendpoints", "noendpoints", message, "remove it"
            )
        if pod and not pod.ready:
            return readiness.not_ready(service, pod)
    if pod:
        message = f"{address} belongs to {pod.name}, which is no endpoint of any Service"
        return blame("no-reverse-record", pod, (), message, "add a Service that selects it")
    message = f"no Service or ready endpoint has the address {address}"
    fix = "check the address" + ("" if cluster.facts.live else ": manifests get made-up ones")
    return Cause("no-reverse-record", message, fix, f"Address {address}")
