"""The rules of Ingresses and other routes, and the Services behind them."""
# ruff: noqa: RUF012 - msgspec copies an empty default for each instance

import json
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec import field

from corepy.kube.model import FieldPath, Other, Service, ServicePort, key
from corepy.kube.model.base import Part

from ...sources.facts import Facts
from ...sources.similar import is_numbered, is_typo
from ..cause import Cause, blame, listed, not_read
from .ports import behind


class _Port(Part):
    name: str | int = ""
    number: int = 0


class _Service(Part):
    name: str = ""
    port: _Port = field(default_factory=_Port)


class _Backend(Part):
    service: _Service | None = None
    service_name: str = ""
    service_port: int | str = 0


class _Path(Part):
    path: str = "/"
    path_type: str = ""
    backend: _Backend = field(default_factory=_Backend)


class _Http(Part):
    paths: list[_Path] = []


class _IngressRule(Part):
    host: str = ""
    http: _Http = field(default_factory=_Http)


class _Ingress(Part):
    rules: list[_IngressRule] = []
    default_backend: _Backend | None = None
    backend: _Backend | None = None
    """The default before networking.k8s.io/v1."""


class _PathMatch(Part):
    type: str = "PathPrefix"
    value: str = "/"


class _Match(Part):
    path: _PathMatch = field(default_factory=_PathMatch)


class _BackendRef(Part):
    group: str = ""
    kind: str = "Service"
    name: str = ""
    namespace: str = ""
    port: int = 0
    weight: int = 1


class _RouteRule(Part):
    matches: list[_Match] = []
    backend_refs: list[_BackendRef] = []


class _Route(Part):
    hostnames: list[str] = []
    rules: list[_RouteRule] = []


class _ClientConfig(Part):
    service: _BackendRef | None = None


class _Webhook(Part):
    client_config: _ClientConfig = field(default_factory=_ClientConfig)


class _Destination(Part):
    host: str = ""
    port: _Port = field(default_factory=_Port)


class _IstioBackend(Part):
    destination: _Destination = field(default_factory=_Destination)


class _IstioRule(Part):
    route: list[_IstioBackend] = []


class _Target(Part):
    target_port: int | str = 0


class _OpenShiftRoute(Part):
    to: _BackendRef = field(default_factory=_BackendRef)
    port: _Target = field(default_factory=_Target)


@dataclass(frozen=True)
class Rule:
    item: Other
    hosts: list[str]
    path: str
    match: str
    """Exact, Prefix, or any other word if only the controller knows how the path is matched."""
    field: FieldPath
    service: str
    """Its key. It is empty if the backend is no Service, as for a redirect."""
    port: int | str | None
    """None if the route may leave it open, and does."""

    def takes(self, path: str) -> bool:
        if self.match == "Exact":
            return path == self.path
        if self.match == "Prefix":
            return f"{path}/".startswith(self.path.rstrip("/") + "/")
        return path.startswith(self.path)


def rules_of(facts: Facts) -> Iterator[Rule]:
    for item in facts.of_kind("Ingress"):
        if item.api_version.startswith(("networking.k8s.io/", "extensions/")):
            yield from _of_ingress(item, facts.read(item, ("spec",), _Ingress) or _Ingress())
    for item in facts.of_kind("HTTPRoute"):
        if item.api_version.startswith("gateway.networking.k8s.io/"):
            yield from _of_route(item, facts.read(item, ("spec",), _Route) or _Route())


def other_backends(facts: Facts) -> Iterator[Rule]:
    """Those that no URL leads to: of other routes, and what the API server calls."""
    for item in facts.of_kind("GRPCRoute", "TCPRoute", "TLSRoute", "UDPRoute"):
        if item.api_version.startswith("gateway.networking.k8s.io/"):
            yield from _of_route(item, facts.read(item, ("spec",), _Route) or _Route())
    yield from _of_istio(facts)
    yield from _of_openshift(facts)
    for item in facts.of_kind("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        for at, hook in enumerate(facts.read(item, ("webhooks",), list[_Webhook]) or ()):
            if to := hook.client_config.service:
                where = ("webhooks", at, "clientConfig", "service")
                yield Rule(item, [], "", "", where, key(to.namespace, to.name), to.port or 443)


def _of_openshift(facts: Facts) -> Iterator[Rule]:
    for item in facts.of_kind("Route"):
        route = facts.read(item, ("spec",), _OpenShiftRoute)
        if route and route.to.name and item.api_version.startswith("route.openshift.io/"):
            # A number there is the pods' port, so only a name is the Service's.
            port = route.port.target_port if isinstance(route.port.target_port, str) else None
            yield Rule(item, [], "", "", ("spec", "to"), key(item.namespace, route.to.name), port)


def _of_istio(facts: Facts) -> Iterator[Rule]:
    for item in facts.of_kind("VirtualService"):
        for way in ("http", "tcp", "tls") if "istio.io/" in item.api_version else ():
            for at, each in enumerate(facts.read(item, ("spec", way), list[_IstioRule]) or ()):
                for index, to in enumerate(x.destination for x in each.route):
                    where = ("spec", way, at, "route", index, "destination")
                    service, port = _in_mesh(to.host, item), to.port.number or None
                    yield Rule(item, [], "", "", where, service, port)


def _in_mesh(host: str, item: Other) -> str:
    """Istio completes only a name with no dot. Any other may be that of a ServiceEntry."""
    name, _, namespace = host.removesuffix(".svc.cluster.local").partition(".")
    is_whole = host.endswith(".svc.cluster.local") and namespace and "." not in namespace
    return key(namespace or item.namespace, name) if name and (is_whole or name == host) else ""


def _of_ingress(item: Other, spec: _Ingress) -> Iterator[Rule]:
    def rule(hosts: list[str], path: _Path, where: FieldPath) -> Rule:
        new, old = path.backend.service, path.backend
        name = new.name if new else old.service_name
        port = str(new.port.name) or new.port.number if new else old.service_port
        # AWS's controller reads such a backend as the name of an annotation.
        service = key(item.namespace, name) if name and port != "use-annotation" else ""
        return Rule(item, hosts, path.path, path.path_type, where, service, port)

    for at, each in enumerate(spec.rules):
        for index, path in enumerate(each.http.paths):
            yield rule([each.host], path, ("spec", "rules", at, "http", "paths", index, "backend"))
    for name, backend in (("defaultBackend", spec.default_backend), ("backend", spec.backend)):
        if backend:
            fallback = _Path(path="", path_type="Prefix", backend=backend)
            yield rule([x.host for x in spec.rules], fallback, ("spec", name))


def _of_route(item: Other, spec: _Route) -> Iterator[Rule]:
    for at, each in enumerate(spec.rules):
        for path in [x.path for x in each.matches] or [_PathMatch()]:
            for index, to in enumerate(each.backend_refs or [_BackendRef(kind="")]):
                is_service = (to.group, to.kind) == ("", "Service") and to.weight
                service = key(to.namespace or item.namespace, to.name) if is_service else ""
                where, match = ("spec", "rules", at, "backendRefs", index), path.type
                yield Rule(
                    item,
                    spec.hostnames,
                    path.value,
                    match.removeprefix("Path"),
                    where,
                    service,
                    to.port,
                )


def for_host(facts: Facts, host: str) -> list[Rule]:
    """Those with the host itself, or else with the nearest wildcard."""
    rules, labels = list(rules_of(facts)), host.removesuffix(".").split(".")
    for at in range(len(labels)):
        wanted = "*." * bool(at) + ".".join(labels[at:])
        # An Ingress's wildcard stands for one label.
        found = [x for x in rules if wanted in x.hosts and (at < 2 or x.item.kind != "Ingress")]
        if found:
            return found
    return []


def for_path(rules: list[Rule], path: str) -> list[Rule]:
    """Of the best match. There are several if it has several backends."""
    taking = [x for x in rules if x.takes(path)]
    best = max(((len(x.path), x.match == "Exact") for x in taking), default=None)
    return [x for x in taking if (len(x.path), x.match == "Exact") == best]


def backend_of(facts: Facts, rule: Rule) -> tuple[Service, ServicePort | None] | Cause:
    """An ExternalName has no port."""
    name, _, namespace = rule.service.rpartition(".")
    if not facts.knows("Service", namespace):
        return not_read(f"the Services of namespace {namespace} could not be read", str(rule.item))
    if (service := facts.inventory.services.get(rule.service)) is None:
        return _missing(facts, rule, name, namespace)
    ports = service.spec.ports
    port = next((x for x in ports if rule.port in (x.port, x.name)), None)
    if port or service.is_alias or not ports or rule.port is None:
        return service, port
    message = f"its backend {name} has no port {rule.port}, only "
    if not rule.port:
        message = f"it gives no port of its backend {name}, which has "
    message += listed(f"{x.port} ({x.name})" if x.name else str(x.port) for x in ports)
    if rule.item.kind == "Route":
        fix = "write the name of one of these, or the number of the pods' port"
        return blame(
            "wrong-port", rule.item, ("spec", "port", "targetPort"), message, fix, mild=True
        )
    meant = behind(facts, service, rule.port) if isinstance(rule.port, int) else None
    fix = f"write the port {(meant or ports[0]).port}" if meant or len(ports) == 1 else ""
    if isinstance(rule.port, str) and rule.port.isdecimal():
        message, fix = f"its port is the name {rule.port}, and not a number", "write it as a number"
    # ingress-nginx takes a target port too.
    is_target = rule.port in [x.target_port for x in ports if x.target_port]
    mild = is_target or not facts.together(rule.item, service)
    return blame(
        "wrong-port", rule.item, rule.field, message, fix or "write one of these", mild=mild
    )


def _missing(facts: Facts, rule: Rule, name: str, namespace: str) -> Cause:
    meant = _meant(facts, rule, name, namespace)
    is_operated = any(name.startswith(x.name) for x in facts.operated.get(namespace, ()))
    if meant and is_operated and not (facts.live or is_typo(name, meant.name)):
        meant = None  # Operators name Services after their resources.
    if not (meant or facts.live or _is_of_release(facts, rule, name, namespace)):
        message = f"the backend {name} of {rule.item} is not in the manifests"
        return blame("not-checked", rule.item, rule.field, message, "add its manifest")
    message = f"its backend is {name}, but there is no such Service in namespace {namespace}"
    fix = f"did you mean {meant.name}?" if meant else "create the Service, or correct the name"
    is_slip = meant and is_typo(name, meant.name) and _takes(meant, rule)
    is_whole = facts.live and rule.item.kind != "VirtualService"  # It may name a ServiceEntry.
    sure = is_whole or (is_slip and facts.together(rule.item, meant))
    return blame("no-such-backend", rule.item, rule.field, message, fix, mild=not sure).about(name)


def _is_of_release(facts: Facts, rule: Rule, name: str, namespace: str) -> bool:
    """Unlike a setting, a route is always in use, and a chart makes what has its release's name."""
    if not facts.release or facts.operated.get(namespace) or "Webhook" in rule.item.kind:
        return False
    release = name.partition("-")[0]
    has_others = any(x.startswith(release) for x in facts.services_in.get(namespace, ()))
    return has_others and rule.item.name.partition("-")[0] == release


def _meant(facts: Facts, rule: Rule, name: str, namespace: str) -> Service | None:
    known, services = facts.service_names, facts.inventory.services
    names = [x for x in (*known.typos(name), *known.relatives(name)) if not is_numbered(name, x)]
    near = [*filter(None, (services.get(key(namespace, x)) for x in names))]
    same = (x for x in near if x.name in (f"{name}-svc", f"{name}-service"))
    if fitting := next((x for x in near if _takes(x, rule)), None) or next(same, None):
        return fitting
    # Otherwise, the one Service that was written with the route, if the route has no use for it.
    alone = facts.alone_beside(rule.item, Service)
    if not alone or alone.namespace != namespace:
        return None
    if alone.name in json.dumps(facts.read(rule.item, ("spec",), dict) or {}).split('"'):
        return None
    is_its_own = rule.item.name.startswith(alone.name) or alone.name.startswith(rule.item.name)
    return alone if alone in near or (is_its_own and _takes(alone, rule)) else None


def _takes(service: Service, rule: Rule) -> bool:
    return rule.port is None or any(rule.port in (x.port, x.name) for x in service.spec.ports)
