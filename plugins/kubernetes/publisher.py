"""What the cluster zone and k8s_external's zones have in common: turning targets into records."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from corepy import Record, Zones
from corepy.kube.hosts import fits

from . import addresses, names
from .catalog import Catalog, Reader, Sample, Target, ignore
from .entries import Service
from .store import ANY_KEY

_SOA_TIMERS = 7200, 1800, 86400  # refresh, retry, expire
_MAX_SOA_TTL = 300


class Answer(msgspec.Struct, frozen=True, gc=False):
    records: Sequence[Record] = ()
    additional: Sequence[Record] = ()
    follow: str | None = None
    """The last record is a CNAME to this name outside the zone, which is yet to be resolved."""
    glue: Sequence[str] = ()
    """SRV targets outside the zone, whose addresses belong in the additional section."""
    rcode: str = "NOERROR"
    truncated: bool = False
    """There are more records than these, which already are more than the client takes."""


NO_NAME = Answer(rcode="NXDOMAIN")
NO_DATA = Answer()


class Publisher(ABC):
    """The records of some zones. It does no I/O, so commands use it as the server does."""

    def __init__(
        self, catalog: Catalog, zones: Iterable[str], ttl: int, server: str, mailbox: str
    ) -> None:
        """`server` and `mailbox` are the SOA's names, without the zone."""
        self.catalog, self.zones, self.ttl = catalog, Zones(zones), ttl
        self._server, self._mailbox = server, mailbox
        # As in CoreDNS, k8s_external's own `ttl` is not for CNAME and SRV records.
        self._service_ttl = catalog.options.ttl
        self._primary = addresses.primary_zone(self.zones)

    def service_zone(self) -> str | None:
        """A zone in which no name at or below SERVICE.NAMESPACE.svc exists without that Service."""
        return None

    def lookup(self, name: str, type: str = "A") -> Answer | None:
        """The answer for a lower-case name with its final dot; None if it is in no zone of ours."""
        zone = self.zones.match(name)
        return self.resolve(zone, name, type, ignore) if zone else None

    @abstractmethod
    def resolve(self, zone: str, name: str, type: str, read: Reader, room: int = 0) -> Answer:
        """The answer for a name in `zone`: whole, or as far as it can fill `room` bytes."""

    @abstractmethod
    def _name_servers(self, zone: str, read: Reader) -> list[Record]:
        """The address records of the zone's name servers."""

    @abstractmethod
    def _questions(self, zone: str) -> Iterator[tuple[str, str]]:
        """The names and types below the apex that may have records, each once."""

    def published(self, zone: str) -> Iterator[Record]:
        """Every record of a zone, SOA first: just what queries for them get."""
        yield from self.resolve(zone, zone, "SOA", ignore).records
        servers = self.resolve(zone, zone, "NS", ignore)
        yield from (*servers.records, *servers.additional)
        glue = set(servers.additional)
        for name, type in self._questions(zone):
            if fits(name) and self.zones.match(name) == zone:
                records = self.resolve(zone, name, type, ignore).records
                yield from (x for x in records if x[:2] == (name, type) and x not in glue)

    def transfer(self, zone: str) -> Iterator[Record] | None:
        """None before the first sync too: a secondary would take a part for the whole."""
        return self.published(zone) if zone in self.zones and self.catalog.store.synced else None

    def soa(self, zone: str, serial: int) -> Record:
        server, mailbox = names.under(self._server, zone), names.under(self._mailbox, zone)
        ttl = min(self.ttl, _MAX_SOA_TTL)
        return Record.of_soa(zone, ttl, server, mailbox, serial, *_SOA_TIMERS, self.ttl)

    def _apex(self, zone: str, type: str, read: Reader) -> Answer:
        store = self.catalog.store
        if type == "SOA":
            read(store.versions[ANY_KEY])
            return Answer([self.soa(zone, store.serial)])
        if type == "NS":
            glue = self._name_servers(zone, read)
            servers = dict.fromkeys(x.name for x in glue) or [names.under(self._server, zone)]
            return Answer([Record.of_target(zone, "NS", self.ttl, x) for x in servers], glue)
        return NO_DATA

    def _own_addresses(self, zone: str, name: str, type: str, read: Reader) -> Answer:
        found = (x._replace(name=name) for x in self._name_servers(zone, read) if x.type == type)
        return Answer(list(dict.fromkeys(found)))

    def _pointers(self, name: str, type: str, labels: Iterable[str]) -> Answer:
        """The answer for a reverse name whose address has these names in the primary zone."""
        hosts = sorted(filter(fits, {names.under(x, self._primary) for x in labels}))
        if hosts and type == "PTR":
            return Answer([Record.of_target(name, type, self.ttl, host) for host in hosts])
        return NO_DATA if hosts else NO_NAME

    def _hosts(self, name: str, type: str, targets: list[Target]) -> Answer:
        """An answer of type A, AAAA or CNAME. A name is an alias only if it has no address."""
        hosts = dict.fromkeys([target.host for target in targets])
        found = [Record.of_address(name, self.ttl, x) for x in hosts if not addresses.is_name(x)]
        if found or not hosts:
            return Answer(
                [record for record in found if record.type == type],
                truncated=isinstance(targets, Sample),
            )
        alias = min(hosts)
        record = Record.of_target(name, "CNAME", self._service_ttl, alias)
        return Answer([record], follow=None if type == "CNAME" else alias)

    def _locations(self, name: str, parent: str, targets: list[Target]) -> Answer:
        """An SRV answer. `parent` is the Service's own name, and holds its endpoints' names."""
        truncated = isinstance(targets, Sample)
        weight = max(1, 100 // (getattr(targets, "total", len(targets)) or 1))
        ports: dict[tuple[str, int], None] = {}
        additional: dict[Record, None] = {}
        outside: dict[str, None] = {}
        for target in targets:
            host = self._host_name(parent, target)
            if target.port is None or not fits(host):
                continue
            ports[host, target.port] = None
            if addresses.is_name(target.host):
                outside[host] = None
            elif not truncated:
                additional[Record.of_address(host, self.ttl, target.host)] = None
        ttl = self._service_ttl
        records = [Record.of_target(name, "SRV", ttl, x, 0, weight, port) for x, port in ports]
        return Answer(records, list(additional), glue=list(outside), truncated=truncated)

    def _host_name(self, parent: str, target: Target) -> str:
        if addresses.is_name(target.host):
            return target.host
        if target.endpoint is None:
            return parent
        return f"{target.endpoint.label(self.catalog.options.endpoint_pod_names)}.{parent}"

    def _service_questions(
        self, zone: str, name: str, service: Service, with_endpoints: bool
    ) -> Iterator[tuple[str, str]]:
        """Those for the Service called `name`, its named ports and its endpoints."""
        is_alias = self.resolve(zone, name, "CNAME", ignore).records
        yield from ((name, type) for type in (["CNAME"] if is_alias else ["A", "AAAA", "SRV"]))
        backends = self.catalog.backends(service, ignore)
        ports = {*service.ports, *(port for part in backends.slices for port in part.ports)}
        for labels in sorted({f"_{port.name}._{port.protocol}" for port in ports if port.name}):
            yield f"{labels}.{name}", "SRV"
        if with_endpoints:
            pod_names = self.catalog.options.endpoint_pod_names
            for label in sorted({endpoint.label(pod_names) for endpoint, _ in backends.ready()}):
                yield from ((f"{label}.{name}", type) for type in ("A", "AAAA", "CNAME"))

    @staticmethod
    def _reverse_questions(hosts: Iterable[str]) -> Iterator[tuple[str, str]]:
        found = sorted({host for host in hosts if not addresses.is_name(host)})
        return ((addresses.reverse_name(address), "PTR") for address in found)
