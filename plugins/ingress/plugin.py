"""The directive, and the answers."""

import re
from collections.abc import Awaitable, Iterator, Sequence

from corepy import Directive, Handler, Plugin, Record, Request, Response, Zones, provides
from corepy.kube import Cluster
from corepy.kube.hosts import canonical

from ..shared.interfaces import DevNames
from ..shared.outside import stayed_inside
from .claims import NotFoundError
from .directory import Directory, Target, Verdict
from .documents import Place
from .finder import Settings

HOST_NAME = "host.docker.internal."
_DEFAULT_TTL, _MAX_TTL = 5, 3600
_SERVICE = re.compile(r"([a-z0-9-]{1,63})/([a-z0-9-]{1,63})")
_OWN_TYPES = frozenset({"A", "AAAA", "ANY", "CNAME", "HTTPS", "SVCB"})
"""Those that could lead a client elsewhere. All others are the real zone's."""
_MAX_LOGGED = 1024
_NEW_POD_SECONDS = 2
"""A new pod can ask before the API server knows its address. Resolvers give up after 5 s."""


@provides(DevNames)
class Ingress(Plugin):
    """ingress [ZONES...] { service NAMESPACE/NAME [CLASS]; host ADDRESS...; external; ttl N }"""

    name = "ingress"
    before = "kubernetes"
    replayable = True
    in_diagnosis = "run"
    zones: Zones

    def __init__(self, directive: Directive) -> None:
        self.zones = directive.zones(default=self.block.zones)
        self._ttl, self._external = _DEFAULT_TTL, False
        self._services: dict[str, Place] = {}
        self._host: list[str] = []
        for option in directive.known_options("external", "host", "service", "ttl"):
            if option.name == "ttl":
                option.expect(1, usage="SECONDS")
                self._ttl = option.integer(high=_MAX_TTL)
            elif option.name == "external":
                option.expect(0)
                self._external = True
            elif option.name == "host":
                self._read_host(option)
            else:
                self._read_service(option)
        self._logged: set[str] = set()

    def _read_host(self, option: Directive) -> None:
        addresses = []
        for word in option.expect(1, None, "ADDRESS..."):
            if not (address := canonical(word)):
                fix = "give the address at which pods reach the machine, such as 172.18.0.1"
                raise option.error(f"{word!r} is not an IP address", fix)
            addresses.append(address)
        self._host = self._host or addresses  # `corepy up` puts its line after the user's.
        if not self.zones.covers(HOST_NAME):
            self.zones = Zones([*self.zones, HOST_NAME])

    def _read_service(self, option: Directive) -> None:
        service, class_name = (*option.expect(1, 2, "NAMESPACE/NAME [CLASS]"), "")[:2]
        if not (found := _SERVICE.fullmatch(service)):
            fix = "write it as ingress-nginx/ingress-nginx-controller"
            raise option.error(f"{service!r} is not NAMESPACE/NAME", fix)
        if class_name in self._services:
            which = f"for the class {class_name}" if class_name else "without a class"
            raise option.error(f"there is already a Service {which}", "keep one of them")
        self._services[class_name] = found[1], found[2]

    def link(self) -> None:
        clusters = self.block.find_all(Cluster) or self.block.configuration.find_all(Cluster)
        if not clusters:
            fix = "add it to a block, with manifests if there is no cluster"
            raise self.directive.error("it needs the kubernetes plugin", fix)
        self._kubernetes = clusters[0]
        if not self._external:
            self._kubernetes.need_pods()
        settings = Settings(self._services, self._external)
        self.directory = Directory(self.block, self._kubernetes, settings)

    def serve(self, request: Request, next: Handler) -> Awaitable[Response]:
        if request.type not in _OWN_TYPES:
            return next(request)
        if verdict := self.directory.verdict(request, request.name):
            if verdict.targets:
                return self._answer_claim(request, verdict)
            self._log_once(verdict)
        if request.name == HOST_NAME and self._host:
            return self._answer_host(request, next)
        return next(request)

    async def _answer_claim(self, request: Request, verdict: Verdict) -> Response:
        kubernetes = self._kubernetes
        if verdict.depends_on_asker and kubernetes.live and not self._external:
            await request.trace.need_task()
            await kubernetes.wait_for_pod(request.client, _NEW_POD_SECONDS)
        return await self._answer(request, self._target(request, verdict).destination.hosts)

    def _target(self, request: Request, verdict: Verdict) -> Target:
        if self._external or not verdict.depends_on_asker:
            return verdict.targets[0]
        request.forbid_caching()
        pod = self._kubernetes.client_pod(request)
        return verdict.target_for(pod.namespace if pod else None)

    async def _answer_host(self, request: Request, next: Handler) -> Response:
        """Docker Desktop and Podman answer this name themselves, and know better."""
        for type in ("A", "AAAA"):
            response = await next(request.replace(type=type))
            if response.rcode == "NOERROR" and response.records()[0]:
                return response if type == request.type else await next(request)
            if response.rcode != "NOERROR":
                break
        stayed_inside(request)
        return await self._answer(request, self._host)

    def publishes(self, request: Request) -> bool:
        verdict = self.directory.verdict(request, request.name)
        return bool(verdict.targets if verdict else request.name == HOST_NAME and self._host)

    def _records(self, name: str, hosts: Sequence[str]) -> list[Record]:
        hosts = ["127.0.0.1" if host == "localhost." else host for host in hosts]
        addresses = dict.fromkeys(host for host in hosts if not host.endswith("."))
        records = [Record.of_address(name, self._ttl, address) for address in addresses]
        return records or [Record.of_target(name, "CNAME", self._ttl, hosts[0])]

    async def _answer(self, request: Request, hosts: Sequence[str]) -> Response:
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

    def _log_once(self, verdict: Verdict) -> None:
        first = verdict.refusals[0]
        if not isinstance(first.error, NotFoundError) or self.block.checking:
            return
        if (line := str(first)) not in self._logged and self._kubernetes.ready():
            if len(self._logged) >= _MAX_LOGGED:
                self._logged.clear()
            self._logged.add(line)
            self.log.warning("%s", line)

    # For `corepy explain` and `corepy records`

    def diagnosis_note(self, request: Request) -> str | None:
        verdict = self.directory.verdict(request, request.name)
        if not (verdict and verdict.targets):
            if request.name == HOST_NAME and self._host and request.type in _OWN_TYPES:
                return "this is the machine that runs the cluster, unless the upstream answers too"
            return str(verdict.refusals[0]) if verdict else None
        target = self._target(request, verdict)
        if request.type not in _OWN_TYPES:
            return f"{target}, but {request.type} queries are passed on"
        return "; ".join([str(target), *verdict.remarks(target)])

    def diagnosis_records(self) -> Iterator[Record]:
        for name in filter(self.zones.covers, self.directory.names()):
            if (verdict := self.directory.verdict(None, name)) and verdict.targets:
                yield from self._records(name, verdict.targets[0].destination.hosts)
