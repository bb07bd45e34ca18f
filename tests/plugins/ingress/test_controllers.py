"""Finding each controller's Service, among objects shaped like those that it installs."""

import pytest

from corepy.testing import Harness
from tests.lab.objects import service
from tests.support.dns_objects import (
    balancer,
    gateway,
    gateway_class,
    http_proxy,
    ingress,
    ingress_class,
    ingress_route,
    istio_gateway,
    route,
    virtual_service,
    write_manifests,
)

HOST, WEB = "app.localtest.me", "http:80 https:443"
APP = "app.kubernetes.io/"
ENVOY = "gateway.envoyproxy.io/owning-gateway"
GATEWAY_NAME = "gateway.networking.k8s.io/gateway-name"


def chart(name, instance=None, component=None):
    labels = {f"{APP}name": name, f"{APP}instance": instance or name}
    return labels | ({f"{APP}component": component} if component else {})


def front(key, last, ports, labels=None, selector=None, at=None):
    """A Service whose cluster IP ends in `last`."""
    made = service(key, f"10.96.1.{last}", ports, labels, selector=selector or labels or {})
    return made | ({"status": balancer(at)} if at else {})


def balanced(item):
    return item | {"spec": item["spec"] | {"type": "LoadBalancer"}}


def nginx(class_name="nginx", release="ingress-nginx", base=0, at=None):
    labels, name = chart("ingress-nginx", release, "controller"), f"{release}/{release}"
    backend = chart("ingress-nginx", release, "default-backend")
    return [
        ingress_class(class_name, "k8s.io/ingress-nginx", labels),
        front(f"{name}-controller", base + 1, WEB, labels, at=at),
        front(f"{name}-controller-internal", base + 2, WEB, labels),
        front(f"{name}-controller-admission", base + 3, "https-webhook:443", labels),
        front(f"{name}-controller-metrics", base + 4, "metrics:10254", labels),
        front(f"{name}-defaultbackend", base + 5, "http:80", backend),
    ]


def traefik(at=None):
    labels = chart("traefik", "traefik-kube-system")
    return [
        ingress_class("traefik", "traefik.io/ingress-controller", labels, default=True),
        gateway_class("traefik", "traefik.io/gateway-controller"),
        front("kube-system/traefik", 20, "web:80 websecure:443", labels, at=at),
    ]


CONTOUR = [
    front("projectcontour/contour", 30, "xds:8001", selector={"app": "contour"}),
    front("projectcontour/envoy", 31, WEB, selector={"app": "envoy"}),
    front("shop/envoy", 32, WEB, selector={"app": "envoy"}),
]
CONTOUR_CHART = [
    ingress_class("public", "projectcontour.io/edge/contour"),
    front("edge/contour", 33, "tcp-xds:8001", chart("contour", component="contour")),
    front("edge/contour-envoy", 34, WEB, chart("contour", component="envoy")),
]
ISTIO_PORTS = "status-port:15021 http2:80 https:443"
ISTIO = [
    front("istio-system/istiod", 40, "grpc-xds:15010 https-webhook:443", {"istio": "pilot"}),
    front("istio-system/istio-ingressgateway", 41, ISTIO_PORTS, {"istio": "ingressgateway"}),
    front("istio-system/istio-egressgateway", 42, ISTIO_PORTS, {"istio": "egressgateway"}),
    gateway_class("istio", "istio.io/gateway-controller"),
]
ENVOY_GATEWAY = [
    gateway_class("eg", "gateway.envoyproxy.io/gatewayclass-controller"),
    front("envoy-gateway-system/envoy-gateway", 50, "grpc:18000", chart("gateway-helm", "eg")),
    *(
        front(
            f"envoy-gateway-system/envoy-{namespace}-edge-5e1f0c2a",
            last,
            "http-80:80",
            {f"{APP}name": "envoy", f"{ENVOY}-name": "edge", f"{ENVOY}-namespace": namespace},
        )
        for namespace, last in (("infra", 51), ("elsewhere", 52))
    ),
]
KONG = [
    ingress_class("kong", "ingress-controllers.konghq.com/kong", chart("kong")),
    front("kong/kong-kong-proxy", 60, "kong-proxy:80 kong-proxy-tls:443", chart("kong")),
    front("kong/kong-kong-manager", 61, "kong-manager:8002", chart("kong")),
    front("kong/kong-kong-validation-webhook", 62, "webhook:443", chart("kong")),
]
UNLISTED = [
    ingress_class("acme", "acme.example/controller", chart("acme-proxy")),
    front("acme/proxy", 70, WEB, chart("acme-proxy")),
]
DATABASE = front("shop/postgres", 80, "sql:5432", at="172.18.0.2")


def site(class_name=None, **how):
    return ingress("shop/web", HOST, class_name=class_name, **how)


def routed(class_name, **how):
    return [gateway("infra/edge", class_name, **how), route("shop/web", HOST, "infra/edge")]


FOUND = {
    "ingress-nginx on kind": (1, *nginx(), *traefik(), site("nginx", at="localhost")),
    "ingress-nginx, no class": (1, *nginx(), site()),
    "no class and no IngressClass": (1, *nginx()[1:], *CONTOUR[2:], site()),
    "the old annotation": (
        1,
        *nginx(),
        *traefik(),
        site(annotations={"kubernetes.io/ingress.class": "nginx"}),
    ),
    "a host port beside a load balancer": (1, *nginx(), DATABASE, site("nginx", at="172.18.0.2")),
    "another controller at the node's address": (
        1,
        *nginx(),
        *traefik("172.18.0.2"),
        site("nginx", at="172.18.0.2"),
    ),
    "installed twice": (11, *nginx(), *nginx("inner", "inner", 10), site("inner")),
    "Traefik on k3s": (20, *traefik("172.18.0.2"), DATABASE, site(at="172.18.0.2")),
    "the default class": (20, *nginx(), *traefik(), site()),
    "all at localhost": (20, *nginx(at="localhost"), *traefik("localhost"), site(at="localhost")),
    "Traefik's Gateway": (20, *traefik(), *nginx(), *routed("traefik", port=8000)),
    "Contour's quick start": (31, *CONTOUR, *nginx(), site("contour")),
    "Contour, no class": (31, *CONTOUR, site()),
    "Contour's chart": (34, *CONTOUR_CHART, *nginx(), site("public")),
    "Contour's provisioner": (
        35,
        *CONTOUR,
        front("infra/contour-edge", 36, "xds:8001", {GATEWAY_NAME: "edge"}),
        front(
            "infra/envoy-edge", 35, "http-80:80", {"projectcontour.io/owning-gateway-name": "edge"}
        ),
        *routed("contour"),
    ),
    "Istio's Ingress": (41, *ISTIO, site("istio")),
    "Istio's Gateway": (
        43,
        *ISTIO,
        front("infra/edge-istio", 43, "status-port:15021 web:80", {GATEWAY_NAME: "edge"}),
        front("elsewhere/edge-istio", 44, "web:80", {GATEWAY_NAME: "edge"}),
        *routed("istio"),
    ),
    "Istio, deployed by hand": (
        41,
        *ISTIO,
        *routed("istio", at="istio-ingressgateway.istio-system.svc.cluster.local"),
    ),
    "Envoy Gateway": (51, *ENVOY_GATEWAY, *routed("eg")),
    "Envoy Gateway, merged": (
        53,
        front("envoy-gateway-system/envoy-eg-1a2b", 53, "http-80:80", {f"{ENVOY}class": "eg"}),
        *routed("eg"),
    ),
    "Cilium's Gateway": (
        55,
        front(
            "infra/cilium-gateway-edge",
            55,
            "port-80:80",
            {"io.cilium.gateway/owning-gateway": "edge"},
        ),
        *routed("cilium"),
    ),
    "Kong": (60, *KONG, *nginx(), site("kong")),
    "Kong's chart of two charts, pending": (
        63,
        ingress_class("kong", "ingress-controllers.konghq.com/kong", chart("controller", "kong")),
        front("kong/kong-gateway-proxy", 63, "kong-proxy:80", chart("gateway", "kong")),
        site("kong"),
    ),
    "the load balancer of the class's release, pending": (
        64,
        ingress_class("acme", "acme.example/controller", chart("controller", "acme")),
        balanced(front("acme/proxy", 64, WEB, chart("proxy", "acme"))),
        front("acme/console", 65, WEB, chart("console", "acme")),
        site("acme"),
    ),
    "Traefik in place of ingress-nginx": (20, *traefik(), nginx()[0], site("nginx")),
    "Traefik beside ingress-nginx": (1, *traefik(), *nginx(), site("nginx")),
    "an IngressRoute": (20, *traefik(), *nginx(), ingress_route("shop/web", f"Host(`{HOST}`)")),
    "an IngressRoute of one of two Traefiks": (
        21,
        *traefik(),
        ingress_class("inner", "traefik.io/ingress-controller", chart("traefik", "inner")),
        front("inner/traefik", 21, WEB, chart("traefik", "inner")),
        ingress_route("shop/web", f"Host(`{HOST}`)", ingressClassName="inner"),
    ),
    "an IngressRoute of the default Traefik": (
        20,
        *traefik(),
        ingress_class("inner", "traefik.io/ingress-controller", chart("traefik", "inner")),
        front("inner/traefik", 21, WEB, chart("traefik", "inner")),
        ingress_route("shop/web", f"Host(`{HOST}`)"),
    ),
    "an HTTPProxy": (31, *CONTOUR, *traefik(), http_proxy("shop/web", HOST)),
    "a VirtualService": (
        41,
        *ISTIO,
        istio_gateway("shop/edge", "*", istio="ingressgateway"),
        virtual_service("shop/web", HOST, "edge"),
    ),
    "Istio's Gateway with a label of its own": (
        45,
        *ISTIO,
        front("tenant/proxy", 45, "tls:31400", {"tenant": "a"}),
        istio_gateway("shop/edge", HOST, tenant="a"),
    ),
    "an unlisted chart": (70, *UNLISTED, *nginx(), site("acme")),
    "only an address": (
        71,
        front("x/y", 71, WEB, at="lb.cloud.test"),
        site("z", at="lb.cloud.test"),
    ),
    "only a cluster IP": (
        72,
        front("x/y", 72, "tcp:8443"),
        *routed("z", at="10.96.1.72", port=8443),
    ),
}
NOT_FOUND = {
    "of the class acme; add `service NAMESPACE/NAME acme`": [*nginx(), site("acme")],
    "may be behind Service ingress-nginx/": [*nginx(), *KONG, site()],
    "of the class inner": [*nginx(), nginx("inner", "inner")[0], site("inner")],
    "of the class nginx": [DATABASE, site("nginx", at="localhost")],
    "through Gateway infra/edge, but": [*ISTIO, *routed("istio")],
    "no Gateway in its parentRefs exists": [*traefik(), routed("traefik")[1]],
}
IN_STATUS = {
    "a proxy beside the nodes": [
        ingress_class("kind", "kind.sigs.k8s.io/ingress-controller", default=True),
        site(at="172.18.0.5"),
    ],
    "its Gateway": [*routed("cloud-provider-kind", at="172.18.0.5"), *traefik()],
    "a host port, beside Traefik": [*traefik(), DATABASE, site("nginx", at="172.18.0.5")],
    "no class, and not the known controller": [*nginx()[1:], site(at="172.18.0.5")],
    "an HTTPProxy": [http_proxy("shop/web", HOST) | {"status": balancer("172.18.0.5")}],
}


async def ask(folder, objects):
    write_manifests(folder, *objects)
    corefile = """. {
        ingress
        kubernetes cluster.local {
            manifests cluster.yaml
        }
    }"""
    async with Harness(corefile, folder=folder) as server:
        return await server.ask(HOST)


@pytest.mark.parametrize("case", FOUND)
@pytest.mark.replay("either")
async def test_the_service_is_found(tmp_path, case):
    last, *objects = FOUND[case]
    assert (await ask(tmp_path, objects)).values == [f"10.96.1.{last}"]


@pytest.mark.parametrize("reason", NOT_FOUND)
async def test_a_doubt_passes_the_query_on_and_is_logged(tmp_path, caplog, reason):
    assert (await ask(tmp_path, NOT_FOUND[reason])).rcode == "SERVFAIL"
    assert reason in caplog.text


@pytest.mark.parametrize("case", IN_STATUS)
@pytest.mark.replay("either")
async def test_without_a_service_the_address_in_the_status_counts(tmp_path, case):
    assert (await ask(tmp_path, IN_STATUS[case])).values == ["172.18.0.5"]
