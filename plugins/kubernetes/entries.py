"""What the store keeps of each object: checked, in lower case, and as small as it can be."""

from collections.abc import Iterable
from functools import lru_cache
from sys import intern

import msgspec

from corepy.kube.model import SERVICE_LABEL as SERVICE_LABEL
from corepy.kube.model import key as key

from . import addresses, names, objects

FINISHED_PHASES = ("Succeeded", "Failed", "Unknown")
_MAX_LABEL = 63


class _Entry(msgspec.Struct, frozen=True, gc=False):
    pass


class Port(_Entry, frozen=True):
    name: str
    protocol: str
    number: int | None


class Service(_Entry, frozen=True):
    namespace: str
    name: str
    headless: bool
    cluster_ips: tuple[str, ...]
    ports: tuple[Port, ...]
    external_name: str | None
    """For type ExternalName, a result of `addresses.host`, or "" if it is no host at all."""
    external_hosts: tuple[str, ...]
    """External IPs, then the load balancer's addresses and names."""

    @property
    def key(self) -> str:
        return key(self.namespace, self.name)


class Endpoint(_Entry, frozen=True):
    service: str
    """The key of the Service that it belongs to."""
    host: str
    """An IP address or, in a slice of type FQDN, a name."""
    hostname: str
    pod: str
    zone: str
    ready: bool

    @property
    def namespace(self) -> str:
        return self.service.rpartition(".")[2]

    def label(self, pod_names: bool) -> str:
        """Its own name under the Service's. `pod_names` is the option `endpoint_pod_names`."""
        if self.hostname:
            return self.hostname
        if pod_names and len(self.pod) <= _MAX_LABEL and names.fits(self.pod + "."):
            return self.pod
        return addresses.dashed(self.host)[:_MAX_LABEL]


class Slice(_Entry, frozen=True):
    service: str
    ports: tuple[Port, ...]
    endpoints: tuple[Endpoint, ...]


class Pod(_Entry, frozen=True):
    namespace: str
    name: str
    ips: tuple[str, ...]
    """The primary address first."""
    labels: dict[str, str]
    host_network: bool
    terminating: bool


def service(item: objects.Service) -> Service:
    spec = item.spec or objects.ServiceSpec()
    ips = spec.cluster_ips or (spec.cluster_ip or "",)
    balancer = item.status and item.status.load_balancer
    ingress = [x.ip or x.hostname or "" for x in (balancer and balancer.ingress) or ()]
    is_alias = spec.type == "ExternalName"
    return Service(
        namespace=intern(item.metadata.namespace),
        name=item.metadata.name,
        headless=ips[0] == "None" and not is_alias,
        cluster_ips=() if is_alias else _distinct(map(addresses.canonical, ips)),
        ports=_ports(spec.ports),
        external_name=(addresses.host(spec.external_name or "") or "") if is_alias else None,
        external_hosts=_distinct(map(addresses.host, [*(spec.external_ips or ()), *ingress])),
    )


def endpoint_slice(item: objects.EndpointSlice) -> Slice | None:
    """None if the slice belongs to no Service."""
    owner = (item.metadata.labels or {}).get(SERVICE_LABEL)
    if not owner:
        return None
    owner = key(item.metadata.namespace, owner)
    endpoints = [
        Endpoint(
            owner,
            host,
            (found.hostname or "").lower(),
            (found.target_ref and found.target_ref.name) or "",
            intern(found.zone.lower()) if found.zone else "",
            # The API asks that unknown readiness be read as ready.
            found.conditions is None or found.conditions.ready is not False,
        )
        for found in item.endpoints or ()
        for address in found.addresses or ()
        if (host := addresses.host(address))
    ]
    return Slice(owner, _ports(item.ports), tuple(endpoints))


def pod(item: objects.Pod) -> Pod | None:
    """None if the pod holds no address: a finished pod's may belong to another by now."""
    status = item.status or objects.PodStatus()
    given = [status.pod_ip, *(x.ip for x in status.pod_ips or ())]
    ips = _distinct(addresses.canonical(ip or "") for ip in given)
    if not ips or status.phase in FINISHED_PHASES:
        return None
    return Pod(
        namespace=intern(item.metadata.namespace),
        name=item.metadata.name,
        ips=ips,
        labels={name: value or "" for name, value in (item.metadata.labels or {}).items()},
        host_network=bool(item.spec and item.spec.host_network),
        terminating=item.metadata.deletion_timestamp is not None,
    )


def _distinct(hosts: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, hosts)))


@lru_cache(maxsize=1024)  # Most objects have the same few ports, so they share one tuple.
def _ports(ports: tuple[objects.Port, ...] | None) -> tuple[Port, ...]:
    """An object with no ports still has addresses, so it gets one port with no number."""
    if not ports:
        return (Port("", "", None),)
    return tuple(
        Port(
            (port.name or "").lower(),
            (port.protocol or "TCP").lower(),
            port.port if port.port is not None and 0 <= port.port <= 0xFFFF else None,
        )
        for port in ports
    )
