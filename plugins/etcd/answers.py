"""The records that SkyDNS services give to one query."""

from collections import Counter
from time import time

from corepy import Record, Request, Zones, normalize_name

from .services import Directory, Service

MAX_CHAIN = 11
"""CNAMEs in a row."""
MAX_FOLLOWED = 128
"""Names that one query follows, as CNAME targets and for additional records."""
NEGATIVE_TTL = 30


class Answers:
    def __init__(self, directory: Directory, zone: str, request: Request) -> None:
        self._directory, self._zone, self._request = directory, zone, request
        self._below, self._holds = zone.lstrip("."), Zones([zone]).covers
        self._followed = 0
        self.additional: list[Record] = []
        self.truncated = False

    def soa(self) -> Record:
        names = f"ns.dns.{self._below}", f"hostmaster.{self._below}"
        timers = 7200, 1800, 86400, NEGATIVE_TTL
        return Record.of_soa(self._zone, NEGATIVE_TTL, *names, int(time()), *timers)

    async def find(self) -> list[Record] | None:
        """None if the name does not exist."""
        name, kind = self._request.name, self._request.type
        if kind in ("A", "AAAA", "TXT"):
            return await self._resolve(name, kind, ())
        if kind == "SOA":
            return [self.soa()]
        if kind in ("CNAME", "PTR"):
            if (services := await self._directory.find(name, exact=True)) is None:
                # The keys below it make the name exist, and an alias there is its CNAME.
                if (below := await self._services(name, "A")) is None:
                    return None
                services = [s for s in below if s.is_alias and _is_cname_of(name, s)]
                if kind == "PTR" or name == self._zone:
                    return []
            named = (s for s in services[: 1 if kind == "CNAME" else None] if not s.address)
            return _distinct([Record.of_target(name, kind, s.ttl, s.host) for s in named])
        if kind in ("SRV", "MX") or (kind, name) == ("NS", self._zone):
            services = await self._directory.find(f"ns.dns.{self._below}" if kind == "NS" else name)
            return None if services is None else await self._point_to(services, kind)
        return None if await self._services(name, "A") is None else []

    async def _services(self, name: str, kind: str) -> list[Service] | None:
        if name == self._zone and kind != "TXT":
            services = await self._directory.find(f"apex.dns.{self._below}")
            if services is not None:
                return services
        return await self._directory.find(name, text=kind == "TXT")

    async def _resolve(self, name: str, kind: str, chain: tuple[str, ...]) -> list[Record] | None:
        if (services := await self._services(name, kind)) is None:
            return None
        records = []
        for service in services:
            if service.is_alias:
                records += await self._follow(name, service, kind, chain)
            elif kind == "TXT" and not service.address:
                records.append(Record.of_text(name, service.ttl, service.text))
            elif service.address and (record := service.address_record(name)).type == kind:
                records.append(record)
        return _distinct(records)

    async def _follow(
        self, name: str, service: Service, kind: str, chain: tuple[str, ...]
    ) -> list[Record]:
        target = normalize_name(service.host)
        if not _is_cname_of(name, service) or target in chain:
            return []
        if len(chain) >= MAX_CHAIN or not self._may_follow():
            return []
        alias = Record.of_target(name, "CNAME", service.ttl, service.host)
        if not self._holds(target):
            return [alias, *await self._ask_server(target, kind)]
        records = await self._resolve(target, kind, (*chain, target))
        return [alias, *records] if records else []

    def _may_follow(self) -> bool:
        self._followed += 1
        return self._followed <= MAX_FOLLOWED

    async def _ask_server(self, name: str, kind: str) -> list[Record]:
        reply = await self._request.lookup(name, kind)
        self.truncated |= reply.truncated and kind == self._request.type
        return reply.records()[0]

    async def _point_to(self, services: list[Service], kind: str) -> list[Record]:
        """SRV, MX or NS records, with their targets' addresses as additional ones."""
        totals: Counter[int] = Counter()
        for service in services:
            totals[service.priority] += _weight(service)
        records, seen = [], set()
        for service in services:
            numbers: tuple[int, ...] = ()
            if kind == "SRV":
                share = max(100 * _weight(service) // totals[service.priority], 1)
                numbers = service.priority, share, service.port
            elif kind == "MX":
                numbers = (service.priority,)
            if (kind == "MX" and not service.mail) or (kind == "SRV" and service.port == -1):
                continue
            if not (service.address or service.is_alias):
                continue
            target, numbers = service.target, tuple(number & 0xFFFF for number in numbers)
            if not service.address or (target, numbers[-1:]) not in seen:
                name = self._request.name
                records.append(Record.of_target(name, kind, service.ttl, target, *numbers))
            if service.address:
                self.additional.append(service.address_record(target))
            elif (target, ()) not in seen and self._may_follow():
                self.additional += await self._addresses_of(normalize_name(target))
            seen |= {(target, ()), (target, numbers[-1:])}
        self.additional = _distinct(self.additional)
        return _distinct(records)

    async def _addresses_of(self, name: str) -> list[Record]:
        if self._holds(name):
            return await self._resolve(name, "A", ()) or []
        return [*await self._ask_server(name, "A"), *await self._ask_server(name, "AAAA")]


def _is_cname_of(name: str, alias: Service) -> bool:
    """A name's records include those of the names below it, so such a target would be a loop."""
    return not f".{normalize_name(alias.host)}".endswith("." + name.lstrip("."))


def _weight(service: Service) -> int:
    return service.weight if service.weight > 0 else 100


def _distinct(records: list[Record]) -> list[Record]:
    """The first of those that differ only in their TTL."""
    first: dict[tuple[str, str, bytes], Record] = {}
    for record in records:
        first.setdefault((record.name, record.type, record.rdata), record)
    return list(first.values())
