"""The EndpointSlices that the EndpointSlice and mirroring controllers would make."""

from collections.abc import Iterable, Iterator

from ..model import (
    SERVICE_LABEL,
    Conditions,
    Endpoint,
    Endpoints,
    EndpointSlice,
    Labels,
    Metadata,
    Pod,
    Port,
    Reference,
    Service,
)
from .allocate import family_of

_SKIP_MIRROR = "endpointslice.kubernetes.io/skip-mirror"

_Ports = tuple[tuple[str, str | None, int | None], ...]
"""Name, protocol and number. Endpoints with the same ports and family share a slice."""


def from_pods(service: Service, pods: Iterable[Pod]) -> Iterator[EndpointSlice]:
    members = [
        (_target_ports(service, pod), _endpoint(service, pod, address))
        for pod in pods
        if not pod.finished
        for address in pod.addresses
        if family_of(address) in service.spec.ip_families
    ]
    return _grouped(service, service.metadata.labels, members)


def mirrored(service: Service, legacy: Endpoints) -> Iterator[EndpointSlice]:
    if legacy.metadata.labels.get(_SKIP_MIRROR) == "true":
        return iter(())
    members = [
        (
            tuple((port.name, port.protocol, port.port) for port in subset.ports),
            Endpoint(
                addresses=[address.ip],
                conditions=Conditions(ready=ready),
                hostname=address.hostname,
                target_ref=address.target_ref,
            ),
        )
        for subset in legacy.subsets
        for ready, group in ((True, subset.addresses), (False, subset.not_ready_addresses))
        for address in group
    ]
    return _grouped(service, legacy.metadata.labels, members)


def _endpoint(service: Service, pod: Pod, address: str) -> Endpoint:
    return Endpoint(
        addresses=[address],
        conditions=Conditions(ready=pod.ready or service.spec.publish_not_ready_addresses),
        hostname=pod.spec.hostname if pod.spec.subdomain == service.name else "",
        target_ref=Reference(kind="Pod", name=pod.name),
    )


def _target_ports(service: Service, pod: Pod) -> _Ports:
    """A pod that lacks a named port stays an endpoint, without that port."""
    ports = []
    for port in service.spec.ports:
        target = port.target_port or port.port
        number = pod.spec.port_number(target, port.protocol) if isinstance(target, str) else target
        if number is not None:
            ports.append((port.name, port.protocol, number))
    return tuple(ports)


def _grouped(
    service: Service, labels: Labels, members: list[tuple[_Ports, Endpoint]]
) -> Iterator[EndpointSlice]:
    groups: dict[tuple[str, _Ports], list[Endpoint]] = {}
    for ports, endpoint in members:
        groups.setdefault((family_of(endpoint.addresses[0]), ports), []).append(endpoint)
    headless = {"service.kubernetes.io/headless": ""} if service.headless else {}
    for index, ((family, ports), endpoints) in enumerate(groups.items()):
        metadata = Metadata(
            name=f"{service.name}/{index}",  # No slice in the input can have this name.
            namespace=service.namespace,
            labels=labels | {SERVICE_LABEL: service.name} | headless,
        )
        yield EndpointSlice(
            kind="EndpointSlice",
            metadata=metadata,
            address_type=family,
            endpoints=endpoints,
            ports=[Port(name=name, protocol=protocol, port=port) for name, protocol, port in ports],
        )
