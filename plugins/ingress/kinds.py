"""The kinds of object that are read, and the hosts that each claims."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from corepy.kube.hosts import host
from corepy.kube.kinds import group_of

from . import traefik
from .claims import Claim, key_of
from .documents import Json, Place, annotation, place, referred, service_host, text, texts, values

GATEWAY_API, ISTIO = "gateway.networking.k8s.io", "networking.istio.io"
CLASS = "kubernetes.io/ingress.class"
DEFAULT_CLASS = "ingressclass.kubernetes.io/is-default-class"
RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
_HOSTNAMES = "external-dns.kubernetes.io/hostname", "external-dns.alpha.kubernetes.io/hostname"


class Kind(NamedTuple):
    api_version: str
    name: str
    fields: str
    """Those that are kept of an object."""
    claims: Callable[[Json], Iterable[Claim]] = lambda _: ()
    product: str = ""
    """The usual class of the one controller that reads this kind."""

    @property
    def id(self) -> tuple[str, str]:
        return group_of(self.api_version), self.name


def kind_of(item: Json) -> Kind:
    return _BY_ID[group_of(item["apiVersion"]), item["kind"]]


def _claims(item: Json, hosts: Iterable[str], any_depth: bool, **rest: Any) -> Iterator[Claim]:
    keys = {key_of(name, any_depth=any_depth) for name in hosts}
    return (Claim(item, key, **rest) for key in keys if key)


def _services(item: Json, references: Iterable[object]) -> list[str]:
    return [service_host(*referred(reference, item)) for reference in references]


def _service(item: Json) -> Iterable[Claim]:
    hosts = [name for key in _HOSTNAMES for name in annotation(item, key).split(",")]
    return _claims(item, hosts, True, backends=[service_host(*place(item))])


def _ingress(item: Json) -> Iterator[Claim]:
    # A wildcard certificate says nothing of which names the controller serves.
    certified = [name for name in texts(item, "spec.tls.hosts") if "*" not in name]
    backends: dict[str, list[str]] = {name: [] for name in certified}
    for rule in values(item, "spec.rules"):
        found = _services(item, values(rule, "http.paths.backend.service"))
        backends.setdefault(text(rule, "host"), []).extend(found)
    for_all = backends.pop("", []) + _services(item, values(item, "spec.defaultBackend.service"))
    for name, own in backends.items():
        yield from _claims(item, [name], False, backends={*own, *for_all})


def _listeners(item: Json) -> Iterator[Claim]:
    for listener in values(item, "spec.listeners"):
        if text(listener, "protocol") not in ("TCP", "UDP"):  # These ignore their host name.
            yield from _claims(item, texts(listener, "hostname"), True, listener=listener)


def _route(item: Json) -> Iterable[Claim]:
    parents = [referred(parent, item) for parent in values(item, "spec.parentRefs")]
    backends = [
        # Istio's way to name an outside host
        host(text(backend, "name")) or ""
        if text(backend, "kind") == "Hostname"
        else service_host(*referred(backend, item))
        for backend in values(item, "spec.rules.backendRefs")
    ]
    if hosts := texts(item, "spec.hostnames"):
        return _claims(item, hosts, True, backends=backends, gateways=parents)
    return [Claim(item, "", backends, gateways=parents)]


def _traefik_routes(item: Json) -> Iterator[Claim]:
    for route in values(item, "spec.routes"):
        if rule := traefik.parse_rule(text(route, "match")):
            backends = _services(item, values(route, "services"))
            allows = partial(traefik.may_match, rule)
            yield from (Claim(item, k, backends, allows=allows) for k in traefik.named_keys(rule))


def _http_proxy(item: Json) -> Iterable[Claim]:
    services = [*values(item, "spec.routes.services"), *values(item, "spec.tcpproxy.services")]
    hosts = texts(item, "spec.virtualhost.fqdn")
    return _claims(item, hosts, False, backends=_services(item, services))


def _istio_servers(item: Json) -> Iterator[Claim]:
    for server in values(item, "spec.servers"):
        hosts = [name.rpartition("/")[2] for name in texts(server, "hosts")]
        yield from _claims(item, hosts, True, listener=server)


def _virtual_service(item: Json) -> Iterator[Claim]:
    namespace, hosts = place(item)[0], texts(item, "spec.hosts")
    # To Istio, a host without a dot is a Service of the object's namespace.
    backends = [
        host(name) or "" if "." in name else service_host(namespace, name)
        for name in texts(item, *_DESTINATIONS)
    ]
    gateways = [_istio_gateway(x, namespace) for x in texts(item, "spec.gateways") if x != "mesh"]
    dotted = [name for name in hosts if "." in name]
    yield from _claims(item, dotted, True, backends=backends, gateways=gateways)
    if "*" in hosts:
        yield Claim(item, "", backends, gateways=gateways)


def _istio_gateway(reference: str, own: str) -> Place:
    """It is NAME, NAMESPACE/NAME, ./NAME, or in the old form of a Service's name."""
    namespace, slash, name = reference.rpartition("/")
    if not slash and "." in name:
        name, namespace, *_ = name.split(".")
    return own if namespace in ("", ".") else namespace, name


def _service_entry(item: Json) -> Iterable[Claim]:
    return _claims(item, texts(item, "spec.hosts"), True)


_DESTINATIONS = [f"spec.{protocol}.route.destination.host" for protocol in ("http", "tls", "tcp")]
_BALANCER = "status.loadBalancer.ingress.ip status.loadBalancer.ingress.hostname"
_CLASSED = f"metadata.annotations.{CLASS} spec.ingressClassName"
_SERVICE = f"""metadata.labels {" ".join(f"metadata.annotations.{key}" for key in _HOSTNAMES)}
    spec.type spec.clusterIP spec.clusterIPs spec.externalIPs spec.externalName spec.selector
    spec.ports.name spec.ports.port {_BALANCER}"""
_INGRESS = f"""{_CLASSED} spec.rules.host spec.rules.http.paths.backend.service.name
    spec.defaultBackend.service.name spec.tls.hosts {_BALANCER}"""
_CLASS = f"""metadata.labels metadata.annotations.{DEFAULT_CLASS}
    metadata.annotations.{RELEASE_NAMESPACE} spec.controller spec.controllerName"""
_LISTENERS = """spec.listeners.name spec.listeners.hostname spec.listeners.port
    spec.listeners.protocol spec.listeners.allowedRoutes status.conditions status.listeners.name
    status.listeners.conditions"""
_GATEWAY = (
    f"{_LISTENERS} spec.gatewayClassName spec.addresses spec.allowedListeners status.addresses"
)
_ROUTE = "spec.hostnames spec.parentRefs spec.rules.backendRefs status.parents"
_TRAEFIK = f"{_CLASSED} spec.routes.match spec.routes.services.name spec.routes.services.namespace"
_HTTP_PROXY = f"""{_CLASSED} spec.virtualhost.fqdn spec.routes.services.name
    spec.tcpproxy.services.name {_BALANCER}"""
_VIRTUAL_SERVICE = f"spec.hosts spec.gateways spec.exportTo {' '.join(_DESTINATIONS)}"

KINDS = (
    Kind("v1", "Service", _SERVICE, _service),
    Kind("networking.k8s.io/v1", "Ingress", _INGRESS, _ingress),
    Kind(f"{GATEWAY_API}/*", "HTTPRoute", _ROUTE, _route),
    Kind(f"{GATEWAY_API}/*", "GRPCRoute", _ROUTE, _route),
    Kind(f"{GATEWAY_API}/*", "TLSRoute", _ROUTE, _route),
    Kind("traefik.io/*", "IngressRoute", _TRAEFIK, _traefik_routes, "traefik"),
    Kind("traefik.io/*", "IngressRouteTCP", _TRAEFIK, _traefik_routes, "traefik"),
    Kind("traefik.containo.us/*", "IngressRoute", _TRAEFIK, _traefik_routes, "traefik"),
    Kind("traefik.containo.us/*", "IngressRouteTCP", _TRAEFIK, _traefik_routes, "traefik"),
    Kind("projectcontour.io/*", "HTTPProxy", _HTTP_PROXY, _http_proxy, "contour"),
    Kind(f"{ISTIO}/*", "VirtualService", _VIRTUAL_SERVICE, _virtual_service, "istio"),
    Kind(f"{GATEWAY_API}/*", "Gateway", _GATEWAY, _listeners),
    Kind(f"{GATEWAY_API}/*", "ListenerSet", f"{_LISTENERS} spec.parentRef", _listeners),
    Kind(f"{ISTIO}/*", "Gateway", "spec.selector spec.servers.hosts", _istio_servers, "istio"),
    Kind(f"{ISTIO}/*", "ServiceEntry", "spec.hosts", _service_entry, "istio"),
    Kind("networking.k8s.io/v1", "IngressClass", _CLASS),
    Kind(f"{GATEWAY_API}/*", "GatewayClass", _CLASS),
    Kind("v1", "Namespace", "metadata.labels"),
)
"""Between claims of the same age, as those of manifests are, the earlier kind wins."""
_BY_ID = {kind.id: kind for kind in KINDS}
