"""From plain manifests to what a cluster would hold. The objects given are never changed."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from corepy import ConfigError

from ...steps import Steps
from ..model import (
    Endpoints,
    EndpointSlice,
    Metadata,
    Namespace,
    Object,
    Other,
    Pod,
    PodAddress,
    PodCondition,
    PodStatus,
    Service,
    Workload,
    dotted,
)
from . import slices
from .allocate import POD_RANGES, SERVICE_RANGES, Allocator, family_of
from .inventory import Inventory
from .pods import pods_of

MAX_PODS = 150_000
"""Kubernetes' own limit for a cluster."""
_NAME_LABEL = "kubernetes.io/metadata.name"
_DUAL_STACK = ("PreferDualStack", "RequireDualStack")
_READY = [PodCondition(type="Ready", status="True")]

T = TypeVar("T", bound=Object)


def derive(given: Iterable[Object], namespace: str = "default") -> Steps[Inventory]:
    """`namespace` is for objects that name none. Raises ConfigError past MAX_PODS."""
    distinct: dict[tuple[type, str, str, str], Object] = {}
    allocator = Allocator()
    for item in given:
        item = _in_namespace(item, namespace)
        # As with `kubectl apply`, the last of two objects with one name wins.
        group = item.api_version.rpartition("/")[0] if isinstance(item, Other) else ""
        distinct[type(item), group, item.kind, item.key] = item
        allocator.reserve(_addresses_in(item))
        yield
    items, inventory = list(distinct.values()), Inventory()
    for item in _contents(items, inventory, allocator):
        inventory.add(item)
        yield
    return inventory


def _contents(items: list[Object], so_far: Inventory, allocator: Allocator) -> Iterator[Object]:
    """Each step reads what the steps before it have put in the inventory."""
    yield from (item for item in items if isinstance(item, EndpointSlice | Workload | Other))
    yield from _namespaces(items)
    yield from (_with_cluster_ips(service, allocator) for service in _sorted(items, Service))

    dual = any("IPv6" in service.spec.ip_families for service in so_far.services.values())
    families = ["IPv4", "IPv6"] if dual else ["IPv4"]
    written = [pod for pod in _sorted(items, Pod) if not is_helm_test(pod)]
    yield from (_started(pod, allocator, families) for pod in written)
    for pod in _missing_pods(_sorted(items, Workload), written, so_far):
        if pod.key not in so_far.pods:
            yield _started(pod, allocator, families)

    legacy = {item.key: item for item in items if isinstance(item, Endpoints)}
    for item in legacy.values():
        yield Other(kind=item.kind, api_version="v1", metadata=item.metadata, origin=item.origin)
    for key, service in so_far.services.items():
        if key not in so_far.slices and not service.is_alias:
            yield from _slices_of(service, so_far.selected_by(service), legacy.get(key))


def _sorted(items: list[Object], kind: type[T]) -> list[T]:
    """So that the order of files cannot decide who gets a contested address."""
    return sorted((item for item in items if isinstance(item, kind)), key=lambda item: item.key)


def _in_namespace(item: Object, namespace: str) -> Object:
    namespace = "" if isinstance(item, Namespace) else item.namespace or namespace
    return replace(item, metadata=replace(item.metadata, namespace=namespace))


def _addresses_in(item: Object) -> Iterator[str]:
    match item:
        case Service():
            yield from (item.spec.cluster_ip, *item.spec.cluster_ips)
        case Pod():
            yield from item.addresses
        case EndpointSlice():
            yield from (ip for each in item.endpoints or () for ip in each.addresses)
        case Endpoints():
            for subset in item.subsets:
                yield from (x.ip for x in subset.addresses + subset.not_ready_addresses)


def _namespaces(items: list[Object]) -> Iterator[Namespace]:
    written = {item.name: item for item in items if isinstance(item, Namespace)}
    used = {item.namespace for item in items if not isinstance(item, Namespace | Other)}
    for name in sorted({"default", *used, *written}):
        item = written.get(name) or Namespace(kind="Namespace", metadata=Metadata(name=name))
        labels = item.metadata.labels | {_NAME_LABEL: name}
        yield replace(item, metadata=replace(item.metadata, labels=labels))


def _with_cluster_ips(service: Service, allocator: Allocator) -> Service:
    if service.is_alias:
        return service
    spec = service.spec
    written = [ip for ip in spec.cluster_ips or [spec.cluster_ip] if ip not in ("", "None")]
    by_family = {family_of(ip): ip for ip in written}
    families = [*by_family, *spec.ip_families] or ["IPv4"]
    # A dump has both lists, and they show what its cluster could give.
    if spec.ip_family_policy in _DUAL_STACK and not (spec.cluster_ips and spec.ip_families):
        families += ["IPv4", "IPv6"]
    families = list(dict.fromkeys(families))
    ips = ["None"]
    if not service.headless:
        ips = [
            by_family.get(x) or allocator.address(service.key, SERVICE_RANGES[x]) for x in families
        ]
    spec = replace(spec, cluster_ip=ips[0], cluster_ips=ips, ip_families=families)
    return replace(service, spec=spec)


def is_helm_test(item: Object) -> bool:
    """`helm template` prints these, with the chart's labels, but no install creates them."""
    annotations = item.metadata.annotations
    return annotations is not None and "test" in annotations.helm_hook


def _has_pods(workload: Workload, inventory: Inventory, dumped: set[str]) -> bool:
    """Whether pods in the input stand for its own. `dumped` are the keys of those with a status."""
    selector = workload.selector
    for pod in inventory.pods_with(workload.namespace, selector.match_labels):
        has_status = pod.key in dumped
        if workload.owns(pod) and (has_status or not workload.stateful):
            return True
        # Nobody knows the names of a Deployment's pods, so any pod may be written to show a state.
        is_example = has_status and not pod.metadata.owner_references
        if is_example and workload.kind == "Deployment" and selector.matches(pod.metadata.labels):
            return True
    return False


def _missing_pods(
    workloads: list[Workload], written: list[Pod], so_far: Inventory
) -> Iterator[Pod]:
    dumped = {pod.key for pod in written if pod.status != PodStatus()}
    lacking = [x for x in workloads if not (is_helm_test(x) or _has_pods(x, so_far, dumped))]
    if sum(workload.pod_count for workload in lacking) > MAX_PODS:
        largest = max(lacking, key=lambda workload: workload.pod_count)
        assert largest.origin
        path = (*largest.spec_path, "replicas" if largest.has_replicas else "parallelism")
        place = largest.origin.place(*path)
        cause = f"with {largest}, the manifests ask for more than {MAX_PODS:,} pods"
        raise ConfigError(place.file, place.line, cause, f"lower {dotted(path)}")
    return (pod for workload in lacking for pod in pods_of(workload))


def _started(pod: Pod, allocator: Allocator, families: list[str]) -> Pod:
    """Fill in what a running pod's status leaves out. A dump's status leaves out nothing."""
    status = pod.status
    if status.phase not in ("", "Running"):
        return pod
    ips = pod.addresses or [allocator.address(pod.key, POD_RANGES[x]) for x in families]
    status = replace(
        status,
        phase="Running",
        conditions=status.conditions or _READY,
        pod_ip=ips[0],
        pod_ips=[PodAddress(ip=ip) for ip in ips],
    )
    return replace(pod, status=status)


def _slices_of(
    service: Service, pods: list[Pod], legacy: Endpoints | None
) -> Iterator[EndpointSlice]:
    """Endpoints in the input say more than made-up pods do, and less than pods in the input."""
    if legacy and not any(pod.origin for pod in pods):
        return slices.mirrored(service, legacy)
    return slices.from_pods(service, pods)
