"""The directive, and the answers."""

import re
from collections.abc import Awaitable, Iterator
from typing import NamedTuple

from corepy import Directive, Handler, Plugin, Record, Request, Response, Zones

from .claims import ROUTES, Claims
from .controllers import cluster_ips, external_addresses
from .documents import Json, place, title
from .finder import Finder, NotFoundError

_DEFAULT_TTL, _MAX_TTL = 5, 3600
_SERVICE = re.compile(r"([a-z0-9-]{1,63})/([a-z0-9-]{1,63})")
_OWN_TYPES = frozenset({"A", "AAAA", "ANY", "CNAME", "HTTPS", "SVCB"})
"""Those that could lead a client elsewhere. All others are the real zone's."""
_MAX_LOGGED = 1024


class Target(NamedTuple):
    hosts: list[str]
    """IP addresses, or names. With none, the query is passed on."""
    reason: str


class Ingress(Plugin):
    """ingress [ZONES...] { service NAMESPACE/NAME [CLASS]; external; ttl SECONDS }"""

    name = "ingress"
    before = "kubernetes"
    replayable = True
    in_diagnosis = "run"
    zones: Zones

    def __init__(self, directive: Directive) -> None:
        self.zones = directive.zones(default=self.block.zones)
        self._ttl, self._external = _DEFAULT_TTL, False
        self._told: dict[str, tuple[str, str]] = {}
        for option in directive.known_options("external", "service", "ttl"):
            if option.name == "ttl":
                option.expect(1, usage="SECONDS")
                self._ttl = option.integer(high=_MAX_TTL)
            elif option.name == "external":
                option.expect(0)
                self._external = True
            else:
                self._read_service(option)
        self._claims = Claims()
        self._logged: set[str] = set()

    def _read_service(self, option: Directive) -> None:
        service, class_name = (*option.expect(1, 2, "NAMESPACE/NAME [CLASS]"), "")[:2]
        if not (found := _SERVICE.fullmatch(service)):
            fix = "write it as ingress-nginx/ingress-nginx-controller"
            raise option.error(f"{service!r} is not NAMESPACE/NAME", fix)
        if class_name in self._told:
            which = f"for the class {class_name}" if class_name else "without a class"
            raise option.error(f"there is already a Service {which}", "keep one of them")
        self._told[class_name] = found[1], found[2]

    def link(self) -> None:
        blocks = self.block, *self.block.configuration.blocks
        clusters = [found for block in blocks if (found := block.plugin("kubernetes"))]
        if not clusters:
            fix = "add it to a block, with manifests if there is no cluster"
            raise self.directive.error("it needs the kubernetes plugin", fix)
        self._kubernetes = clusters[0]
        zones = [zone for cluster in clusters for zone in cluster.zones]
        self._domain = next(zone for zone in zones if not zone.endswith(".arpa.")).lstrip(".")
        self._cluster_zones = Zones(z for zone in zones for z in _cluster_zones(zone))
        self._finder = Finder(self._kubernetes, self._told, self._claims.update)

    def serve(self, request: Request, next: Handler) -> Awaitable[Response]:
        if request.type in _OWN_TYPES and (target := self._target_of(request)):
            if target.hosts:
                return self._answer(request, target.hosts)
            self._log_once(target.reason)
        return next(request)

    def _target_of(self, request: Request) -> Target | None:
        if self._cluster_zones.covers(request.name):
            return None
        claimants = self._claims.covering(request)
        return self._target(request, request.name, claimants) if claimants else None

    def _target(self, request: Request | None, name: str, claimants: list[Json]) -> Target:
        """The first claim that leads somewhere, or else why the first of all does not."""
        reasons = []
        for claimant in claimants:
            is_route = claimant["kind"] in ROUTES
            gateways = self._finder.gateways_of(request, claimant, name) if is_route else []
            for item in gateways or [claimant]:
                who = f"{title(claimant)} has this host"
                who += f" through {title(item)}" * (item is not claimant)
                try:
                    hosts, where = self._hosts_of(request, item)
                    return Target(hosts, f"{who}, so it resolves to {where}")
                except NotFoundError as error:
                    reasons.append(f"{who}, but the query is passed on: {error}")
        return Target([], reasons[0])

    def _hosts_of(self, request: Request | None, item: Json) -> tuple[list[str], str]:
        if self._external and (addresses := external_addresses(item)):
            return addresses, "the addresses in its status"
        service = self._finder.service_of(request, item)
        if not self._external:
            namespace, name = place(service)
            # A headless or ExternalName Service has only its name.
            own_name = f"{name}.{namespace}.svc.{self._domain}"
            return cluster_ips(service) or [own_name], title(service)
        if addresses := external_addresses(service):
            return addresses, f"the external addresses of {title(service)}"
        raise NotFoundError(f"{title(service)} has no external address yet")

    def _records(self, name: str, hosts: list[str]) -> list[Record]:
        hosts = ["127.0.0.1" if host == "localhost." else host for host in hosts]
        addresses = dict.fromkeys(host for host in hosts if not host.endswith("."))
        records = [Record.of_address(name, self._ttl, address) for address in addresses]
        return records or [Record.of_target(name, "CNAME", self._ttl, hosts[0])]

    async def _answer(self, request: Request, hosts: list[str]) -> Response:
        records, type = self._records(request.name, hosts), request.type
        if (alias := records[0].target) and type in ("A", "AAAA"):
            found = await request.lookup(alias, type)
            rcode = "SERVFAIL" if found.rcode == "SERVFAIL" else "NOERROR"
            response = request.reply(records, found.records()[0], rcode=rcode)
            response.truncated, response.error = found.truncated, found.error
        else:
            response = request.reply(r for r in records if type in (r.type, "ANY"))
        response.firm_ttl = True
        return response

    def _log_once(self, reason: str) -> None:
        if reason not in self._logged and self._kubernetes.ready() and not self.block.checking:
            if len(self._logged) >= _MAX_LOGGED:
                self._logged.clear()
            self._logged.add(reason)
            self.log.warning("%s", reason)

    # For `corepy explain` and `corepy records`

    def diagnosis_note(self, request: Request) -> str | None:
        if (target := self._target_of(request)) is None:
            return None
        if target.hosts and request.type not in _OWN_TYPES:
            return f"{target.reason}, but {request.type} queries are passed on"
        return target.reason

    def diagnosis_records(self) -> Iterator[Record]:
        for key in self._claims.claimed():
            name = key.replace("**", "*")
            served = self.zones.covers(name) and not self._cluster_zones.covers(name)
            if served and (hosts := self._target(None, name, self._claims.of(key)).hosts):
                yield from self._records(name, hosts)


def _cluster_zones(zone: str) -> list[str]:
    """With the root as its zone, the kubernetes plugin's names are those under these two."""
    return ["svc.", "pod."] if zone == "." else [zone]
