"""The records of the cluster zone and its reverse zones: the Kubernetes DNS specification."""

from collections.abc import Iterator, Sequence

from corepy import Record
from corepy.kube import model

from . import addresses, names
from .catalog import Catalog, Limit, Reader, Sample, Target, host_targets
from .entries import Service
from .names import Query
from .options import Options
from .publisher import NO_DATA, NO_NAME, Answer, Publisher
from .store import Store, pod_key

SCHEMA_VERSION = "1.1.0"
MAX_ALIASES = 11
"""In a chain of ExternalName Services."""
_VERSION_LABEL, _VERSION_TTL = "dns-version", 28800
_SERVER = "ns.dns"


class Records(Publisher):
    """`Records(store, options).lookup("web.shop.svc.cluster.local.", "A")`"""

    def __init__(self, store: Store, options: Options, own_addresses: Sequence[str] = ()) -> None:
        catalog = Catalog(store, options, own_addresses)
        super().__init__(catalog, options.zones, options.ttl, _SERVER, "hostmaster")
        self._store, self._options = store, options

    def service_zone(self) -> str | None:
        zone = self._primary
        return None if addresses.is_reverse(zone) or zone in self._options.multicluster else zone

    def resolve(
        self,
        zone: str,
        name: str,
        type: str,
        read: Reader,
        room: int = 0,
        aliases: tuple[str, ...] = (),
    ) -> Answer:
        """`aliases` are the names whose CNAME records led here."""
        if name == zone:
            return self._apex(zone, type, read)
        if type == "SOA":  # As in CoreDNS, even if the name does not exist.
            return NO_DATA
        query = names.parse(name, zone, self._options.zonal, zone in self._options.multicluster)
        if query is None or (name.endswith(".arpa.") and addresses.is_reverse(name)):
            return self._other_name(zone, name, type, read)
        if not query.service:
            return NO_DATA if self._has_children(query, read) else NO_NAME
        if query.kind == "svc":
            targets = self._service(query, read, Limit(type, room, len(zone)) if room else None)
        else:
            targets = self._pod(query, read)
        if targets is None:
            return NO_NAME
        if type in ("A", "AAAA", "CNAME"):
            answer = self._hosts(name, type, targets)
            return (
                self._follow(zone, answer, type, read, room, aliases) if answer.follow else answer
            )
        if type == "SRV":
            parent = names.under(f"{query.service}.{query.namespace}.{query.kind}", zone)
            inside = [target for target in targets if not addresses.is_name(target.host)]
            return self._locations(name, parent, targets if isinstance(targets, Sample) else inside)
        return NO_DATA

    def _has_children(self, query: Query, read: Reader) -> bool:
        """For svc.ZONE, pod.ZONE and the namespaces in them."""
        if not query.namespace:
            return True
        disabled = query.kind == "pod" and self._options.pods == "disabled"
        return not disabled and self.catalog.exposes(query.namespace, read)

    def _service(self, query: Query, read: Reader, limit: Limit | None) -> list[Target] | None:
        """None if the name does not exist."""
        catalog = self.catalog
        service = catalog.service(model.key(query.namespace, query.service), read)
        if service is None:
            return None
        if query.topology:
            return self._in_topology(service, query, read, limit) if service.headless else None
        if service.external_name is not None:
            narrowed = query.endpoint or query.port or query.protocol
            usable = addresses.is_name(service.external_name) and not narrowed
            return [Target(service.external_name)] if usable else None
        if service.headless or query.endpoint:
            return catalog.endpoint_targets(service, query, read, limit) or None
        if self._options.ignore_empty_service and not any(catalog.backends(service, read).ready()):
            return None
        return host_targets(service.cluster_ips, service, query) or None

    def _in_topology(
        self, service: Service, query: Query, read: Reader, limit: Limit | None
    ) -> list[Target]:
        near = self.catalog.endpoint_targets(service, query, read, limit)
        if near or not query.prefer:
            return near
        return self.catalog.endpoint_targets(service, Query(), read, limit)

    def _pod(self, query: Query, read: Reader) -> list[Target] | None:
        address = addresses.from_dashed(query.service)
        if address is None or not self._has_children(query, read):
            return None
        if self._options.pods == "verified":
            read(self._store.versions[pod_key(address)])
            pods = self._store.pods_at.get(address, ())
            if not any(pod.namespace == query.namespace for pod in pods):
                return None
        return [Target(address, 0)]

    def _follow(
        self, zone: str, alias: Answer, type: str, read: Reader, room: int, aliases: tuple[str, ...]
    ) -> Answer:
        """Complete a CNAME into this zone. As in CoreDNS, one that leads nowhere is left out."""
        target, aliases = alias.follow or "", (*aliases, alias.records[0].name)
        if target in aliases or len(aliases) > MAX_ALIASES:
            return NO_DATA
        if self.zones.match(target) != zone or (zone == "." and not names.parse(target, zone)):
            return alias
        rest = self.resolve(zone, target, type, read, room, aliases)
        if not rest.records:
            return NO_DATA
        return Answer([*alias.records, *rest.records], follow=rest.follow, truncated=rest.truncated)

    def _other_name(self, zone: str, name: str, type: str, read: Reader) -> Answer:
        if name == names.under(_SERVER, zone):
            return self._own_addresses(zone, name, type, read)
        if name == names.under(_VERSION_LABEL, zone):
            version = Record.of_text(name, _VERSION_TTL, SCHEMA_VERSION)
            return Answer([version]) if type == "TXT" else NO_DATA
        if name.endswith(".arpa.") and (address := addresses.from_reverse(name)):
            return self._pointers(name, type, self._labels_of(address, read))
        return NO_NAME

    def _labels_of(self, address: str, read: Reader) -> list[str]:
        catalog, pod_names = self.catalog, self._options.endpoint_pod_names
        if services := catalog.services_at(address, read):
            return [f"{service.key}.svc" for service in services]
        return [
            f"{endpoint.label(pod_names)}.{endpoint.service}.svc"
            for endpoint in catalog.endpoints_at(address, read)
            if catalog.exposes(endpoint.namespace, read)
        ]

    def _name_servers(self, zone: str, read: Reader) -> list[Record]:
        found: list[tuple[str, str]] = []
        for service in self.catalog.own_services(read):
            parent = names.under(f"{service.key}.svc", zone)
            found += [(parent, address) for address in service.cluster_ips]
            if service.headless:
                targets = self.catalog.endpoint_targets(service, Query(), read)
                found += [(self._host_name(parent, x), x.host) for x in targets]
        found = found or [(names.under(_SERVER, zone), x) for x in self.catalog.own_addresses]
        return [
            Record.of_address(name, self.ttl, host)
            for name, host in dict.fromkeys(found)
            if not addresses.is_name(host)
        ]

    def _questions(self, zone: str) -> Iterator[tuple[str, str]]:
        yield from ((names.under(_SERVER, zone), type) for type in ("A", "AAAA"))
        if addresses.is_reverse(zone):
            yield from self._reverse_questions(
                [*self._store.services_at, *self._store.endpoints_at]
            )
            return
        yield names.under(_VERSION_LABEL, zone), "TXT"
        for service in self.catalog.services():
            name = names.under(f"{service.key}.svc", zone)
            yield from self._service_questions(zone, name, service, with_endpoints=True)
