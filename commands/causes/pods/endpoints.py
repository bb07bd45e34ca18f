"""Why ENDPOINT.SERVICE.NAMESPACE.svc does not exist, where the Service does."""

from collections.abc import Iterator

from corepy import nearest
from corepy.kube.model import Metadata, Pod, PodAddress, PodSpec, PodStatus, Service, key
from corepy_plugins.kubernetes import addresses
from corepy_plugins.kubernetes.catalog import ignore

from ..cause import Cause, blame, label_text, listed
from ..zone import ClusterZone
from . import hostnames, readiness


def endpoint_causes(cluster: ClusterZone, service: Service, label: str) -> Iterator[Cause]:
    pod = find_pod(cluster, service.namespace, label, service)
    causes = list(_pod_causes(cluster, service, pod, label)) if pod else []
    yield from causes or [_no_such_endpoint(cluster, service, label)]
    backends = cluster.catalog.store.backends.get(service.key)
    if not (backends and any(backends.ready())):
        yield readiness.no_endpoints(cluster.facts, service)


def find_pod(
    cluster: ClusterZone, namespace: str, label: str, service: Service | None
) -> Pod | None:
    """The pod that `label` most likely means: by hostname, name or address."""
    inventory, address = cluster.inventory, addresses.from_dashed(label)
    own = [*inventory.selected_by(service), *_listed_pods(cluster, service)] if service else []
    for pod in own:
        if label in (pod.spec.hostname, pod.name) or address in pod.addresses:
            return pod
    called = cluster.facts.pods_called
    if other := called.get((namespace, label)) or (address and called.get((namespace, address))):
        return other
    if not cluster.options.endpoint_pod_names or any(pod.spec.hostname for pod in own):
        # Nobody can know the made-up name of a Deployment's pod, so any name of its form will do.
        for pod in filter(cluster.facts.made_up, own):
            owner = cluster.facts.owner_of(pod)
            if owner and not owner.stateful and label.startswith(f"{owner.name}-"):
                return pod
    return None


def _listed_pods(cluster: ClusterZone, service: Service) -> Iterator[Pod]:
    """What the Service's slices tell of pods that were not read."""
    for part in cluster.inventory.slices.get(service.key, ()):
        for endpoint in part.endpoints or ():
            name = endpoint.pod_name or endpoint.hostname or listed(endpoint.addresses)
            if key(service.namespace, name) not in cluster.inventory.pods:
                labels, hostname = service.spec.selector, endpoint.hostname
                yield Pod(
                    kind="Pod" if endpoint.pod_name else "Endpoint",
                    metadata=Metadata(name=name, namespace=service.namespace, labels=labels),
                    spec=PodSpec(hostname=hostname, subdomain=service.name if hostname else ""),
                    status=PodStatus(pod_ips=[PodAddress(ip=ip) for ip in endpoint.addresses]),
                    origin=part.origin,
                )


def _pod_causes(cluster: ClusterZone, service: Service, pod: Pod, label: str) -> Iterator[Cause]:
    if service.spec.selector and not service.selects(pod.metadata.labels):
        if cluster.inventory.selected_by(service):
            yield _not_selected(cluster, service, pod)
        elif other := hostnames.headless_for(cluster.facts, pod):
            yield hostnames.subdomain_mismatch(cluster.facts, pod, other)
        return
    if cause := _naming_fault(cluster, service, pod, label):
        yield cause
    ready = {
        address
        for part in cluster.inventory.slices.get(service.key, ())
        for endpoint in part.endpoints or ()
        for address in endpoint.addresses
        if endpoint.ready
    }
    if pod.finished or not (pod.ready or ready.intersection(pod.addresses)):
        yield readiness.not_ready(service, pod)


def _naming_fault(cluster: ClusterZone, service: Service, pod: Pod, label: str) -> Cause | None:
    facts, pod_names = cluster.facts, cluster.options.endpoint_pod_names
    if pod.spec.hostname and pod.spec.subdomain == service.name:
        return None if label == pod.spec.hostname else hostnames.shadowed(facts, pod, service)
    named = pod_names and len(pod.name) < 64
    if addresses.from_dashed(label) in pod.addresses:
        if not named:
            return None
        message = "with endpoint_pod_names, a pod is published by its name, not by its address"
        fix = f"ask for {pod.name}.{service.name}"
        return cluster.blame_option("address-not-published", "endpoint_pod_names", message, fix)
    if named and label == pod.name:
        return None
    subdomain = hostnames.subdomain_of(facts, pod)
    if subdomain in ("", service.name) and (stale := hostnames.stale_pod(facts, pod)):
        return stale
    if hostnames.is_stateful(facts, pod) or label == pod.spec.hostname:
        return hostnames.subdomain_mismatch(facts, pod, service)
    return hostnames.pod_name_not_published(facts, pod, service, pod_names)


def _not_selected(cluster: ClusterZone, service: Service, pod: Pod) -> Cause:
    selector, labels = service.spec.selector, pod.metadata.labels
    lacking = {name: value for name, value in selector.items() if labels.get(name) != value}
    message = f"{service.name} does not select {pod.name}, which lacks {label_text(lacking)}"
    fix = "give the pod these labels, or change the selector"
    if (other := hostnames.headless_for(cluster.facts, pod)) and other.name == pod.spec.subdomain:
        fix = f"ask under {other.name}, which selects it; or {fix}"
    return blame("pod-not-selected", service, ("spec", "selector"), message, fix)


def _no_such_endpoint(cluster: ClusterZone, service: Service, label: str) -> Cause:
    absent = key(service.namespace, label) not in cluster.inventory.pods
    if absent and cluster.facts.knows("Pod", service.namespace):
        workload = cluster.facts.workloads_called.get(
            key(service.namespace, label.rpartition("-")[0])
        )
        if workload and (cause := hostnames.missing_ordinal(workload, label)):
            return cause
    served = cluster.catalog.service(service.key, ignore)
    ready = cluster.catalog.backends(served, ignore).ready() if served else ()
    known = [endpoint.label(cluster.options.endpoint_pod_names) for endpoint, _ in ready]
    message = f"{service.name} has no endpoint named {label}"
    message += f"; it has {listed(known)}" if known else ""
    pods = cluster.inventory.selected_by(service)
    if any(cluster.facts.made_up(pod) and not pod.spec.hostname for pod in pods):
        message += " (made up from the manifests: a cluster gives other names)"
    near = nearest(label, known)
    fix = f"did you mean {near}.{service.name}?" if near else "ask for an endpoint that it has"
    return blame("no-such-endpoint", service, (), message, fix)
