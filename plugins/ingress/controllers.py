"""What is known of ingress controllers: how their classes and their Services are marked."""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from corepy.kube.hosts import host

from .documents import Json, mapping, place, service_host, text, texts, values

NAME, INSTANCE = "app.kubernetes.io/name", "app.kubernetes.io/instance"
Label = tuple[str, str]
_PORT = "port name"
"""The names of a Service's ports count as labels with this key, which no real label can have."""


class Product(NamedTuple):
    usual_class: str
    """It counts where no IngressClass or GatewayClass has this name."""
    controllers: tuple[str, ...]
    """Beginnings of the controller names in its classes."""
    labels: tuple[Label, ...]
    """Its one Service has one of these, or selects pods by it."""
    stands_in_for: str = ""
    """The usual class of another product, which this one can serve where that is not installed."""


def _named(*names: str) -> tuple[Label, ...]:
    return tuple((key, name) for name in names for key in (NAME, "app"))


PRODUCTS = (
    Product("nginx", ("k8s.io/ingress-nginx",), _named("ingress-nginx", "rke2-ingress-nginx")),
    Product("nginx", ("nginx.org/ingress-controller",), _named("nginx-ingress")),
    Product("traefik", ("traefik.io/",), _named("traefik", "rke2-traefik"), "nginx"),
    Product("contour", ("projectcontour.io/",), (*_named("contour"), ("app", "envoy"))),
    Product(
        "istio",
        ("istio.io/ingress-controller",),
        (("istio", "ingressgateway"), ("istio", "ingress")),
    ),
    Product(
        "kong",
        ("ingress-controllers.konghq.com/", "konghq.com/kic-"),
        (*_named("kong", "ingress-kong", "proxy-kong"), (_PORT, "kong-proxy")),
    ),
    Product(
        "haproxy",
        ("haproxy.org/", "haproxy-ingress.github.io/"),
        _named("kubernetes-ingress", "haproxy-ingress"),
    ),
    Product("cilium", ("cilium.io/ingress-controller",), (("cilium.io/ingress", "true"),)),
)
CLASSES_WITH_A_SERVICE_FOR_EACH_GATEWAY = ("cilium", "istio", "nginx")

_GATEWAY_LABELS = (
    "gateway.networking.k8s.io/gateway-name",
    "istio.io/gateway-name",
    "projectcontour.io/owning-gateway-name",
    "io.cilium.gateway/owning-gateway",
)
_ENVOY = "gateway.envoyproxy.io/owning-gateway"
INDEXED_LABELS = {key for product in PRODUCTS for key, _ in product.labels} - {_PORT}
_PORT_LABELS = {label for product in PRODUCTS for label in product.labels if label[0] == _PORT}
_WEB_PORTS = {80, 443}
_WEB_PORT_NAMES = {"http", "https", "http2", "web", "websecure"}
_SIDE_SERVICE = re.compile(r"admission|webhook|metrics|default-?backend|dashboard|-admin$")


def service_keys(service: Json) -> Iterator[Hashable]:
    """The keys by which a controller's Service is looked for."""
    namespace, name = place(service)
    yield "address", service_host(namespace, name)
    for address in external_addresses(service) + cluster_ips(service):
        yield "address", address
    labels = labels_of(service)
    if owners := set(_owners(labels, namespace)):
        yield from owners
    elif labels.get("app") != "envoy" or "contour" in f"{namespace} {labels.get(NAME)}":
        yield from (("label", key, labels[key]) for key in INDEXED_LABELS & labels.keys())
        ports = {(_PORT, port) for port in texts(service, "spec.ports.name")}
        yield from (("label", *label) for label in ports & _PORT_LABELS)
        if INSTANCE in labels and text(service, "spec.type") == "LoadBalancer":
            yield "balancer of", labels[INSTANCE]


def _owners(labels: dict[str, str], namespace: str) -> Iterator[Hashable]:
    """What the Service was made for. Only Envoy Gateway makes it in another namespace."""
    if gateway := labels.get(f"{_ENVOY}-name"):
        yield "gateway", labels.get(f"{_ENVOY}-namespace", namespace), gateway
    elif merged := labels.get(f"{_ENVOY}class"):
        yield "class", merged
    else:
        yield from (("gateway", namespace, labels[key]) for key in _GATEWAY_LABELS if key in labels)


def labels_of(service: Json) -> dict[str, str]:
    return mapping(service, "spec.selector") | mapping(service, "metadata.labels")


def is_of_other_controller(service: Json, own: list[Label]) -> bool:
    labels = labels_of(service).items()
    known = [label for product in PRODUCTS for label in product.labels if label in labels]
    return bool(known) and not any(label in labels for label in own)


def hosts(item: object, *paths: str) -> list[str]:
    """IP addresses, and names with their final dot."""
    return list(dict.fromkeys(filter(None, map(host, texts(item, *paths)))))


def cluster_ips(service: Json) -> list[str]:
    found = hosts(service, "spec.clusterIPs", "spec.clusterIP")
    return [address for address in found if not address.endswith(".")]


def external_addresses(item: Json) -> list[str]:
    """Those of a Service, an Ingress or a Gateway."""
    balancer = "status.loadBalancer.ingress"
    paths = f"{balancer}.ip", f"{balancer}.hostname", "status.addresses.value", "spec.externalIPs"
    return hosts(item, *paths)


def taking_traffic(services: list[Json], listener_ports: set[int]) -> list[Json]:
    """Without the Services for webhooks, metrics and the like, which have the same labels."""
    by_number, by_name = [], []
    for service in services:
        if _SIDE_SERVICE.search(place(service)[1]):
            continue
        ports = [p for p in values(service, "spec.ports") if "webhook" not in text(p, "name")]
        if any(number in (*_WEB_PORTS, *listener_ports) for number in values(ports, "port")):
            by_number.append(service)
        elif not _WEB_PORT_NAMES.isdisjoint(texts(ports, "name")):
            by_name.append(service)
    return by_number or by_name
