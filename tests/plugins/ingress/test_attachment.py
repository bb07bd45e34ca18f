"""Which routes a Gateway takes, in the Gateway API and in Istio, and Traefik's rules."""

import pytest

from corepy_plugins.ingress.traefik import MAX_DEPTH, may_match, named_keys, parse_rule
from tests.lab.objects import namespace, service
from tests.plugins.ingress.objects import (
    BY_PROXY,
    OUTSIDE,
    answers,
    listening,
    made_in,
    with_metadata,
    with_spec,
)
from tests.support.dns_objects import (
    GATEWAY_API,
    http_proxy,
    ingress_route,
    istio_gateway,
    route,
    virtual_service,
)

pytestmark = pytest.mark.replay("either")
HOST, MAIN = "git.corp.test", {"namespace": "edge", "name": "main"}
SHOP = with_metadata(namespace("shop"), labels={"team": "a"})
OTHER = service("edge/other", "10.96.0.82", "http:80", {f"{GATEWAY_API}/gateway-name": "other"})
REFUSED = [{"type": "Accepted", "status": "False", "reason": "NotAllowedByListeners"}]


def main(*listeners, **spec):
    return listening("edge/main", *listeners or [{}], **spec)


def web(host=HOST, kind="HTTPRoute", **reference):
    return with_spec(route("shop/web", host, kind=kind), parentRefs=[MAIN | reference])


def allowing(**namespaces):
    return {"allowedRoutes": {"namespaces": namespaces}}


def judged(item, reference, conditions=REFUSED):
    return item | {"status": {"parents": [{"parentRef": reference, "conditions": conditions}]}}


def more(*listeners, namespace="shop"):
    return listening(f"{namespace}/more", *listeners, kind="ListenerSet", parentRef=MAIN)


def taking_sets(how, **rest):
    return main({"hostname": "a.test"}, allowedListeners={"namespaces": {"from": how, **rest}})


TEAM_A = {"matchLabels": {"team": "a"}}
BY_NAME = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["shop"]}
ON_SET = web(kind="GRPCRoute") | {
    "spec": {"hostnames": [HOST], "parentRefs": [{"kind": "ListenerSet", "name": "more"}]}
}
ATTACHED = {
    "a wildcard route on an exact listener": [main({"hostname": HOST}), web("*.corp.test")],
    "a section": [main({"hostname": "a.test"}, {}), web(sectionName="l1")],
    "a port": [main({"hostname": "a.test"}, {"port": 81}), web(port=81)],
    "a selected namespace": [main(allowing(**{"from": "Selector"}, selector=TEAM_A)), web()],
    "a namespace by name": [
        main(allowing(**{"from": "Selector"}, selector={"matchExpressions": [BY_NAME]})),
        web(),
    ],
    "another section is refused": [main(), judged(web(), MAIN | {"sectionName": "x"})],
    "no word yet": [main(), judged(web(), MAIN, [{"type": "Accepted", "status": "Unknown"}])],
    "a protocol of the controller's own": [main({"protocol": "acme.test/x"}), web()],
    "a ListenerSet's listener": [taking_sets("All"), more({"hostname": HOST})],
    "a selected ListenerSet": [taking_sets("Selector", selector=TEAM_A), more({"hostname": HOST})],
    "a route on a ListenerSet": [taking_sets("All"), more({}), ON_SET],
}
NOT_ATTACHED = {
    "takes this host": [main({"hostname": "app.corp.test"}), web("*.corp.test")],
    "is called l7": [main(), web(sectionName="l7")],
    "asks for takes this host": [main({"hostname": "a.test"}, {}), web(sectionName="l0")],
    "has the port 443": [main(), web(port=443)],
    "for the namespace shop": [main({"allowedRoutes": {}}), web()],
    "has allowedRoutes": [
        main(allowing(**{"from": "Selector"}, selector={"matchLabels": {"team": "b"}})),
        web(),
    ],
    "takes a TLSRoute": [main(), web(kind="TLSRoute")],
    "takes a HTTPRoute": [
        main({"allowedRoutes": {"namespaces": {"from": "All"}, "kinds": [{"kind": "GRPCRoute"}]}}),
        web(),
    ],
    "its attachment to Gateway edge/main says Accepted: False (NotAllowedByListeners)": [
        main(),
        judged(web(), MAIN | {"group": GATEWAY_API, "kind": "Gateway"}),
    ],
    "of Gateway edge/main says": [main() | {"status": {"conditions": REFUSED}}, web()],
    "the listener l0": [
        main() | {"status": {"listeners": [{"name": "l0", "conditions": REFUSED}]}},
        web(),
    ],
    "the listener l0 of": [
        main({"hostname": HOST})
        | {"status": {"listeners": [{"name": "l0", "conditions": REFUSED}]}}
    ],
    "no Gateway in its parentRefs": [main(), web(group="networking.istio.io")],
    "allowedListeners of Gateway edge/main refuse": [main(), more({"hostname": HOST})],
    "refuse ListenerSet shop/more": [taking_sets("Same"), more({}), ON_SET],
    "the Gateway of ListenerSet shop/more does not exist": [more({"hostname": HOST})],
}

MESH = service("mesh/proxy", "10.96.0.90", "http2:80", {"istio": "ingressgateway"})


def istio(*hosts):
    return istio_gateway("mesh/edge", *hosts, istio="ingressgateway")


def bound(host=HOST, gateway="mesh/edge", **spec):
    return virtual_service("shop/web", host, gateway, "mesh", **spec)


ATTACHED |= {
    "Istio, any host": [istio("*"), bound()],
    "Istio, from this namespace": [istio("shop/*"), bound("*.corp.test", exportTo=["mesh"])],
    "Istio, the old form of a reference": [istio("*/*"), bound(gateway="edge.mesh.svc.x.local")],
    "Istio, the Gateway's own host": [istio("./*.corp.test")],
}
NOT_ATTACHED |= {
    "only for the mesh": [istio("*"), virtual_service("shop/web", HOST)],
    "is only for the mesh": [istio("*"), virtual_service("shop/web", HOST, "mesh")],
    "no Gateway in its gateways": [istio("*"), bound(gateway="edge")],
    "does not take this host": [istio("app.corp.test"), bound("*.corp.test")],
    "from its namespace": [istio("./*", "qa/*"), bound()],
    "exportTo": [istio("*"), bound(exportTo=["."])],
    "ServiceEntry shop/web has this host": [bound() | {"kind": "ServiceEntry"}],
}


@pytest.mark.parametrize("case", ATTACHED)
async def test_what_a_gateway_takes_resolves_to_it(running, case):
    async with running(SHOP, MESH, *ATTACHED[case]) as server:
        expected = ["10.96.0.90"] if case.startswith("Istio") else BY_PROXY
        assert (await server.ask(HOST)).values == expected


@pytest.mark.parametrize("reason", NOT_ATTACHED)
async def test_what_no_gateway_takes_claims_nothing(running, reason):
    async with running(SHOP, MESH, *NOT_ATTACHED[reason]) as server:
        assert (await server.ask(HOST)).values == OUTSIDE
        verdict = server.plugin("ingress").directory.verdict(None, f"{HOST}.")
        assert reason in str(verdict.refusals[0])


@pytest.mark.parametrize("host", [HOST, "*.corp.test"])
async def test_a_route_with_two_parents_resolves_to_the_one_that_takes_it(running, host):
    refusing = made_in(2020, listening("edge/other", {"hostname": HOST, "allowedRoutes": {}}))
    both = made_in(2021, route("shop/web", host, "edge/other", "edge/main"))
    async with running(OTHER, refusing, main(), both) as server:
        assert (await server.ask(HOST)).values == BY_PROXY


async def test_the_kinds_of_traefik_and_contour_have_wildcards_of_one_label(running):
    traefik = service("edge/traefik", "10.96.0.83", "web:80", {"app": "traefik"})
    envoy = service("projectcontour/envoy", "10.96.0.84", "http:80", {"app": "envoy"})
    expected = {name: ["10.96.0.83"] for name in ("a.test", "x.b.test", "c.test", "old.test")}
    expected |= dict.fromkeys(["x.y.b.test", "not.b.test", "x.y.d.test"], OUTSIDE)
    async with running(
        traefik,
        envoy,
        ingress_route("shop/a", "Host(`a.test`) || Host(`*.b.test`) && !Host(`not.b.test`)"),
        ingress_route("shop/c", "HostSNI(`c.test`)", kind="IngressRouteTCP"),
        ingress_route("shop/a", "Host(`old.test`)", group="traefik.containo.us"),
        http_proxy("shop/d", "*.d.test"),
    ) as server:
        assert await answers(server, expected) == expected
        assert (await server.ask("x.d.test")).values == ["10.96.0.84"]


@pytest.mark.parametrize(
    ("rule", "hosts"),
    [
        ("Host(`a`) && (PathPrefix(`/x`) || Method(`GET`))", "a"),
        ('(host("A.") || HOST(`b`))\n  && !Path(`/)||Host(`)', "a b"),
        ("Host(`a`, `b`,) || HostHeader(`c`)", "a b c"),
        ("Host(`a`) || Host(`b`) && Host(`c`)", "a"),
        ("!Host(`a`)", ""),
        ("Host(`a`) && !Host(`a`)", ""),
        ("!(Host(`a`) || Path(`/`)) && Host(`b`)", "b"),
        ("!(!Host(`a`) || Host(`b`))", "a"),
        ("!!Host(`a`)", "a"),
        ("HostSNI(`*`)", ""),
        ("HostSNI(`*`) && HostSNI(`a`)", "a"),
        ("HostRegexp(`a`) || Header(`Host`, `b`) || Path(`Host(c)`)", ""),
        ("Host(`a`) &&", ""),
        ("Host(`a`) Host(`b`)", ""),
        ("(Host(`a`)", ""),
        ("Host('a')", ""),
        ("Host(`a)", ""),
        ("", ""),
        ("(" * MAX_DEPTH + "Host(`a`)" + ")" * MAX_DEPTH, "a"),
        pytest.param("(" * 5000 + "Host(`a`)" + ")" * 5000, "", id="too deep"),
    ],
)
def test_the_hosts_of_a_traefik_rule(rule, hosts):
    parsed = parse_rule(rule)
    found = [key for key in named_keys(parsed) if may_match(parsed, key)] if parsed else []
    assert sorted(found) == [f"{host}." for host in hosts.split()]
