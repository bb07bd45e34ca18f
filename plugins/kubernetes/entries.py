"""What the store keeps of each object: checked, in lower case, and as small as it can be."""

import re
from collections.abc import Iterable
from functools import lru_cache
from sys import intern

import msgspec

from corepy.kube import hosts, model
from corepy.kube.hosts import canonical, fits
from corepy.kube.model import key
from corepy.kube.model.services import ServicePort

from . import addresses

FINISHED_PHASES = ("Succeeded", "Failed", "Unknown")
POD_NDOTS = 5
_MAX_LABEL = 63
_MOST_SHARED = 16
"""Ports. A longer list would take much memory after its object has gone."""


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
    """For type ExternalName, a result of `hosts.host`, or "" if it is no host at all."""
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
        if pod_names and len(self.pod) <= _MAX_LABEL and fits(self.pod + "."):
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
    workload: str
    """What made it, such as `Deployment/web`, or else `Pod/NAME`."""
    dns_policy: str = ""
    searches: tuple[str, ...] = ()
    """Those of its `dnsConfig`, each with its final dot."""
    nameservers: tuple[str, ...] = ()
    ndots: int = POD_NDOTS
    scheduled: bool = True
    finished: bool = False
    """It has ended or was deleted, so its addresses may be another's by now."""


def service(item: model.Service) -> Service:
    spec, is_alias = item.spec, item.is_alias
    ips = spec.cluster_ips or [spec.cluster_ip]
    ingress = [x.ip or x.hostname for x in item.status.load_balancer.ingress]
    return Service(
        namespace=intern(item.namespace),
        name=item.name,
        headless=ips[0] == "None" and not is_alias,
        cluster_ips=() if is_alias else _distinct(map(canonical, ips)),
        ports=_ports(spec.ports),
        external_name=(hosts.host(spec.external_name) or "") if is_alias else None,
        external_hosts=_distinct(map(hosts.host, [*spec.external_ips, *ingress])),
    )


def endpoint_slice(item: model.EndpointSlice) -> Slice | None:
    """None if the slice belongs to no Service."""
    if not item.service_name:
        return None
    owner = key(item.namespace, item.service_name)
    endpoints = [
        Endpoint(owner, host, x.hostname.lower(), x.pod_name, intern(x.zone.lower()), x.ready)
        for x in item.endpoints or ()
        for address in x.addresses
        if (host := hosts.host(address))
    ]
    return Slice(owner, _ports(item.ports or ()), tuple(endpoints))


def pod(item: model.Pod) -> Pod:
    ips = _distinct(map(canonical, [item.status.pod_ip, *item.addresses]))
    has_node = any((x.type, x.status) == ("PodScheduled", "True") for x in item.status.conditions)
    return Pod(
        namespace=intern(item.namespace),
        name=item.name,
        ips=ips,
        dns_policy=intern(item.spec.dns_policy),
        searches=_distinct(map(hosts.host, item.spec.searches)),
        labels=item.metadata.labels,
        host_network=item.spec.host_network,
        terminating=item.metadata.deletion_timestamp is not None,
        workload=intern(_workload(item)),
        nameservers=tuple(item.spec.nameservers),
        ndots=_ndots(item),
        scheduled=has_node or bool(ips),
        finished=item.status.phase in FINISHED_PHASES,
    )


def _ndots(item: model.Pod) -> int:
    for option in item.spec.dns_config.options if item.spec.dns_config else ():
        if option.name == "ndots" and re.fullmatch("[0-9]{1,9}", str(option.value)):
            return int(str(option.value))
    return 1 if item.spec.dns_policy in ("None", "Default") else POD_NDOTS


def _workload(item: model.Pod) -> str:
    owners = (x for x in item.metadata.owner_references if x.kind != "Node")  # A static pod's.
    owner = next(owners, model.Reference(kind="Pod", name=item.name))
    revision = "-" + item.metadata.labels.get("pod-template-hash", "")
    if owner.kind == "ReplicaSet" and owner.name.endswith(revision):
        return f"Deployment/{owner.name.removesuffix(revision)}"
    return f"{owner.kind}/{owner.name}"


def _distinct(hosts: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, hosts)))


def _ports(ports: Iterable[model.Port | ServicePort]) -> tuple[Port, ...]:
    """An object with no ports still has addresses, so it gets one port with no number."""
    found = tuple(
        Port(
            port.name.lower(),
            (port.protocol or "TCP").lower(),
            port.port if port.port is not None and 0 <= port.port <= 0xFFFF else None,
        )
        for port in ports
    )
    return found if len(found) > _MOST_SHARED else _shared(found or (Port("", "", None),))


@lru_cache(maxsize=1024)
def _shared(ports: tuple[Port, ...]) -> tuple[Port, ...]:
    """Most objects have the same few ports, so they share one tuple."""
    return ports
