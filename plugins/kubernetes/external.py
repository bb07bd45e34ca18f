"""The records that `k8s_external` serves: Services under their external addresses."""

from collections.abc import Iterable, Iterator

from corepy import Record
from corepy.kube import model

from . import addresses, names
from .catalog import Catalog, Limit, Reader, Target, host_targets
from .entries import Service
from .names import Query
from .publisher import NO_DATA, NO_NAME, Answer, Publisher


class ExternalRecords(Publisher):
    """[ENDPOINT. | _PORT._PROTOCOL.] SERVICE.NAMESPACE.ZONE, and the name server ns1.APEX.ZONE."""

    def __init__(
        self, catalog: Catalog, zones: Iterable[str], ttl: int, apex: str, headless: bool
    ) -> None:
        super().__init__(catalog, zones, ttl, f"ns1.{apex}", f"hostmaster.{apex}")
        self._apex_labels, self._headless = apex, headless

    def resolve(self, zone: str, name: str, type: str, read: Reader, room: int = 0) -> Answer:
        if name == zone:
            return self._apex(zone, type, read)
        if name == names.under(self._server, zone):
            return self._own_addresses(zone, name, type, read)
        if address := addresses.from_reverse(name):
            services = self.catalog.services_at(address, read, external=True)
            return self._pointers(name, type, (service.key for service in services))
        apex = names.under(self._apex_labels, zone)
        if f".{name}".endswith(f".{apex}"):
            return NO_DATA if name == apex else NO_NAME
        query = names.parse_labels("svc", names.labels_under(name, zone))
        if query is None or addresses.is_reverse(name):
            return NO_NAME
        if not query.service:
            return NO_DATA if self.catalog.exposes(query.namespace, read) else NO_NAME
        service = self.catalog.service(model.key(query.namespace, query.service), read)
        limit = Limit(type, room, len(zone)) if room else None
        if service is None or not (targets := self._targets(service, query, read, limit)):
            return NO_NAME
        if type in ("A", "AAAA", "CNAME"):
            return self._hosts(name, type, targets)
        if type == "SRV":
            return self._locations(name, names.under(service.key, zone), targets)
        return NO_DATA

    def _targets(
        self, service: Service, query: Query, read: Reader, limit: Limit | None = None
    ) -> list[Target]:
        if self._shows_endpoints(service) and (service.headless or query.endpoint):
            return self.catalog.endpoint_targets(service, query, read, limit)
        return host_targets(service.external_hosts, service, query)

    def _shows_endpoints(self, service: Service) -> bool:
        return self._headless and not service.external_hosts

    def _name_servers(self, zone: str, read: Reader) -> list[Record]:
        hosts = self.catalog.own_addresses
        if services := self.catalog.own_services(read):
            hosts = [x.host for service in services for x in self._targets(service, Query(), read)]
        name = names.under(self._server, zone)
        return [
            Record.of_address(name, self.ttl, host)
            for host in dict.fromkeys(hosts)
            if not addresses.is_name(host)
        ]

    def _questions(self, zone: str) -> Iterator[tuple[str, str]]:
        yield from ((names.under(self._server, zone), type) for type in ("A", "AAAA"))
        if addresses.is_reverse(zone):
            yield from self._reverse_questions(self.catalog.store.external_at)
            return
        for service in self.catalog.services():
            with_endpoints = service.headless and self._shows_endpoints(service)
            if with_endpoints or service.external_hosts:
                name = names.under(service.key, zone)
                yield from self._service_questions(zone, name, service, with_endpoints)
