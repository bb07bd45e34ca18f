"""What the options let clients see of a store. Each method tells `read` what it looked at.

A reply costs what is sent: of a large Service, only the endpoints that can fit are read.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from random import randrange

import msgspec

from corepy import Version

from . import addresses
from .entries import Endpoint, Port, Service
from .names import Query
from .options import Options
from .store import NO_BACKENDS, Backends, Store, endpoints_key

_ADDRESS_RECORD = {"A": 16, "AAAA": 28}
_SRV_RECORD = 20
"""Without the labels of its target, which is never compressed."""
_LEAST_WEIGHT_AT = 51
"""From so many targets on, each has the weight 1, so the rest need no counting."""
Reader = Callable[[Version], None]
"""`Request.depend_on`, or `ignore`."""
_FEW = 16


class Target(msgspec.Struct, frozen=True, gc=False):
    """One host and port that a name leads to."""

    host: str
    port: int | None = None
    endpoint: Endpoint | None = None


class Limit(msgspec.Struct, gc=False):
    """What a client asks for, and the bytes that it takes."""

    type: str
    room: int
    zone: int
    """The length of the zone's name."""


class Sample(list[Target]):
    """More targets than a reply has room for, from a random one on. There are others."""

    total = 0
    """How many there are, as far as an SRV record's weight depends on it."""


def within(
    limit: Limit, targets: Callable[[bool], Iterator[Target]], pod_names: bool
) -> list[Target]:
    """Enough targets for the same reply as all would give, apart from what is cut off it."""
    if limit.type == "SRV":
        if sample := _locations(limit, targets(True), pod_names):
            sample.total = len(list(islice(targets(False), _LEAST_WEIGHT_AT)))
            return sample
        return list(targets(False))
    if sample := _addresses(limit, targets(True)):
        return sample
    # An address of another family only shows that the name exists and is no alias.
    wanted, other = list[Target](), list[Target]()
    for target in targets(False):
        if addresses.is_name(target.host) or _type_of(target.host) == limit.type:
            wanted.append(target)
        elif not other:
            other.append(target)
    return wanted + other


def _type_of(address: str) -> str:
    return "AAAA" if ":" in address else "A"


def _addresses(limit: Limit, targets: Iterator[Target]) -> Sample | None:
    if limit.type not in _ADDRESS_RECORD:
        return None
    most, ipv6 = limit.room // _ADDRESS_RECORD[limit.type], limit.type == "AAAA"
    found: dict[str, Target] = {}
    for target in targets:
        host = target.host
        if (":" in host) is ipv6 and host[-1] != ".":
            found[host] = target
            if len(found) > most:
                return Sample(found.values())
    return None


def _locations(limit: Limit, targets: Iterator[Target], pod_names: bool) -> Sample | None:
    room, sample = limit.room, Sample()
    seen: set[tuple[str, int]] = set()
    for target in targets:
        endpoint = target.endpoint
        if endpoint and target.port is not None and not addresses.is_name(target.host):
            # Endpoints that share a name, as the two families of one pod do, share a record.
            record = endpoint.label(pod_names), target.port
            if record not in seen:
                seen.add(record)
                sample.append(target)
                room -= _SRV_RECORD + len(record[0]) + len(endpoint.service) + limit.zone
                if room < 0:
                    return sample
    return None


def ignore(version: Version) -> None:
    """The reader of a caller that keeps no answers."""


class Catalog:
    def __init__(self, store: Store, options: Options, own_addresses: Sequence[str] = ()) -> None:
        self.store, self.options, self.own_addresses = store, options, own_addresses
        self._versions = store.versions

    def exposes(self, namespace: str, read: Reader) -> bool:
        chosen = self.options.namespaces
        if chosen and namespace not in chosen:
            return False
        read(self._versions[namespace])
        return namespace in self.store.namespaces.entries

    def service(self, key: str, read: Reader) -> Service | None:
        read(self._versions[key])
        service = self.store.services.entries.get(key)
        return service if service and self.exposes(service.namespace, read) else None

    def services(self) -> Iterator[Service]:
        """All of them, in order. The store may change between two steps."""
        keys = sorted(self.store.services.entries, key=lambda key: key.split(".")[::-1])
        return filter(None, (self.service(key, ignore) for key in keys))

    def backends(self, service: Service, read: Reader) -> Backends:
        if not self.options.endpoints:
            return NO_BACKENDS
        read(self._versions[endpoints_key(service.key)])
        return self.store.backends.get(service.key, NO_BACKENDS)

    def endpoint_targets(
        self, service: Service, query: Query, read: Reader, limit: Limit | None = None
    ) -> list[Target]:
        """The Service's ready endpoints, narrowed to the query's endpoint, port or topology zone.

        With a `limit`, those of a large Service may be only a `Sample`.
        """
        backends = self.backends(service, read)
        if query.endpoint:
            found = backends.labelled(query.endpoint, self.options.endpoint_pod_names)
            return [
                Target(endpoint.host, port.number, endpoint)
                for endpoint, ports in found
                if endpoint.ready
                for port in _asked_for(ports, query)
            ]
        groups = [(part.endpoints, _asked_for(part.ports, query)) for part in backends.slices]
        if limit and sum([len(x) * len(ports) for x, ports in groups]) > _FEW:
            return within(
                limit, partial(_targets, groups, query.topology), self.options.endpoint_pod_names
            )
        return list(_targets(groups, query.topology))

    def services_at(self, address: str, read: Reader, external: bool = False) -> list[Service]:
        """Those with this cluster IP, or this external address."""
        read(self._versions[address])
        index = self.store.external_at if external else self.store.services_at
        return [x for x in index.get(address, ()) if self.exposes(x.namespace, read)]

    def endpoints_at(self, address: str, read: Reader) -> tuple[Endpoint, ...]:
        """The ready ones, in hidden namespaces too."""
        read(self._versions[address])
        return self.store.endpoints_at.get(address, ()) if self.options.endpoints else ()

    def own_services(self, read: Reader) -> list[Service]:
        """The Services that lead to this server, such as kube-dns, in hidden namespaces too."""
        keys = {x.service for own in self.own_addresses for x in self.endpoints_at(own, read)}
        for key in keys:
            read(self._versions[key])
        return list(filter(None, map(self.store.services.entries.get, sorted(keys))))


def _targets(
    groups: list[tuple[tuple[Endpoint, ...], Sequence[Port]]], zone: str, rotated: bool = False
) -> Iterator[Target]:
    """Each is made when it is asked for. If `rotated`, any endpoint may be the first."""
    if rotated:
        at, first = 0, randrange(sum([len(endpoints) for endpoints, _ in groups]))
        while first >= len(groups[at][0]):
            at, first = at + 1, first - len(groups[at][0])
        split, ports = groups[at]
        groups = [(split[first:], ports), *groups[at + 1 :], *groups[:at], (split[:first], ports)]
    return (
        Target(endpoint.host, port.number, endpoint)
        for endpoints, ports in groups
        for endpoint in endpoints
        if endpoint.ready and (not zone or endpoint.zone == zone)
        for port in ports
    )


def host_targets(hosts: Iterable[str], service: Service, query: Query) -> list[Target]:
    """Addresses of the Service itself, with each of its ports that the query asks for."""
    ports = _asked_for(service.ports, query)
    return [Target(host, port.number) for host in hosts for port in ports]


def _asked_for(ports: Sequence[Port], query: Query) -> Sequence[Port]:
    if not query.port and not query.protocol:
        return ports
    return [x for x in ports if query.port in ("", x.name) and query.protocol in ("", x.protocol)]
