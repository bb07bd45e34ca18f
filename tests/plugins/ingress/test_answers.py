"""Which names `ingress` answers, with what, and how fresh."""

import pytest

from corepy.testing import Harness
from tests.lab.objects import endpoint, endpoint_slice, service
from tests.lab.sandbox import COREDNS_READS, wait_for
from tests.plugins.ingress.objects import (
    BY_NGINX,
    BY_PROXY,
    NGINX,
    OUTSIDE,
    OUTSIDE_RECORDS,
    PROXY,
    answers,
    listening,
    named,
)
from tests.support.cluster import start_cluster
from tests.support.dns_objects import (
    GATEWAY_API,
    balancer,
    gateway,
    ingress,
    istio_gateway,
    route,
)
from tests.support.editing import refusal_of, until_answered
from tests.support.relay import Gateway
from tests.support.watching import definition


async def test_each_kind_of_object_with_its_own_wildcards(running):
    secure = ingress("shop/tls", "plain.test")
    secure["spec"]["tls"] = [{"hosts": ["secure.test", "*.certified.test"]}]
    expected = {
        "Web.test": BY_NGINX,
        "secure.test": BY_NGINX,
        "a.certified.test": OUTSIDE,
        "a.one.test": BY_NGINX,
        "a.b.one.test": OUTSIDE,
        "one.test": OUTSIDE,
        "a.deep.test": BY_PROXY,
        "a.b.c.deep.test": BY_PROXY,
        "deep.test": OUTSIDE,
        "exact.deep.test": BY_NGINX,
        "http.test": BY_PROXY,
        "a.b.grpc.test": BY_PROXY,
        "tls.test": BY_PROXY,
        "db.test": ["10.96.0.9"],
        "a.b.db.test": ["10.96.0.9"],
        "peers.test": ["peers.shop.svc.cluster.local.", "10.244.0.9"],
        "unclaimed.test": OUTSIDE,
    }
    async with running(
        ingress("shop/web", "web.test", "*.one.test", "exact.deep.test"),
        secure,
        listening("edge/main", {"hostname": "*.deep.test"}, {}, {"protocol": "TLS"}),
        route("shop/a", "http.test", "edge/absent", "edge/main"),
        route("edge/b", "*.grpc.test", "main", kind="GRPCRoute"),
        route("edge/c", "tls.test", "main", kind="TLSRoute", version="v1alpha2"),
        named(service("shop/db", "10.96.0.9", "sql:5432"), "DB.test., *.db.test"),
        named(service("shop/peers", "None", "sql:5432"), "peers.test"),
        endpoint_slice("shop/peers", "sql:5432", [endpoint("10.244.0.9")]),
    ) as server:
        assert await answers(server, expected) == expected


async def test_a_route_goes_to_the_gateway_that_listens_for_its_host(running):
    other = service("edge/x", "10.96.0.82", "http:80", {f"{GATEWAY_API}/gateway-name": "x"})
    gateways = gateway("edge/x", "any", "x.test"), gateway("edge/main", "any")
    async with running(other, *gateways, route("edge/r", "a.test", "x", "main")) as server:
        assert (await server.ask("a.test")).values == BY_PROXY


async def test_a_route_inside_a_mesh_claims_nothing(running, caplog):
    mesh = route("shop/r", "a.test")
    mesh["spec"]["parentRefs"] = [{"group": "", "kind": "Service", "name": "web"}]
    async with running(mesh) as server:
        assert (await server.ask("a.test")).values == OUTSIDE
    assert "Gateway" not in caplog.text


async def test_other_types_leak_no_address_and_let_cert_manager_check(running):
    async with running(gateway("edge/main", "any", "*.dev.test")) as server:
        for type in ("AAAA", "HTTPS", "CNAME"):
            reply = await server.ask("app.dev.test", type)
            assert (reply.rcode, reply.values) == ("NOERROR", [])
        for type in ("TXT", "SOA", "NS"):
            assert (await server.ask("app.dev.test", type)).values == [OUTSIDE_RECORDS[type]]
        for type in ("TXT", "CNAME"):
            reply = await server.ask("_acme-challenge.app.dev.test", type)
            assert reply.values == [OUTSIDE_RECORDS[type]]


async def test_the_cluster_zone_and_other_zones_cannot_be_claimed(running):
    hosts = "main.edge.svc.cluster.local", "*.shop.svc.cluster.local", "a.test", "a.example"
    objects = ingress("shop/web", *hosts), gateway("edge/main", "any", "*.local")
    async with running(*objects, directive="ingress local test") as server:
        assert (await server.ask(hosts[0])).values == BY_PROXY
        assert (await server.ask("x.shop.svc.cluster.local")).rcode == "NXDOMAIN"
        assert await answers(server, hosts[2:]) == {"a.test": BY_NGINX, "a.example": OUTSIDE}


async def test_service_lines_say_it_outright(running, caplog):
    lines = "service edge/both\n service edge/main inner\n service edge/absent lost\n ttl 1"
    async with running(
        service("edge/both", "10.96.0.83 fd00:96::83", "tcp:8080"),
        ingress("shop/a", "a.test", class_name="nginx"),
        ingress("shop/b", "b.test", class_name="inner"),
        ingress("shop/c", "c.test", class_name="lost"),
        directive=f"ingress {{\n{lines}\n}}",
    ) as server:
        expected = {"a.test": ["10.96.0.83"], "b.test": BY_PROXY, "c.test": OUTSIDE}
        assert await answers(server, expected) == expected
        reply = await server.ask("a.test", "AAAA")
        assert reply.answer == ["a.test. 1 IN AAAA fd00:96::83"]
    assert "the Service edge/absent, which is absent" in caplog.text


async def test_external_answers_with_status_addresses(running, caplog):
    async with running(
        ingress("shop/a", "a.test", at="172.18.0.2"),
        ingress("shop/b", "b.test", at="localhost"),
        ingress("shop/c", "c.test", at="lb.cloud.test"),
        ingress("shop/d", "d.test"),
        gateway("edge/main", "any", at="172.18.0.3"),
        route("edge/e", "e.test", "main"),
        named(service("shop/f", "10.96.0.9", "a:1"), "f.test") | {"status": balancer("172.18.0.4")},
        directive="ingress {\n external\n}",
    ) as server:
        assert await answers(server, [f"{label}.test" for label in "abcdef"]) == {
            "a.test": ["172.18.0.2"],
            "b.test": ["127.0.0.1"],
            "c.test": ["lb.cloud.test.", *OUTSIDE],
            "d.test": OUTSIDE,
            "e.test": ["172.18.0.3"],
            "f.test": ["172.18.0.4"],
        }
        assert (await server.ask("b.test", "AAAA")).values == []
    assert "Service edge/nginx has no external address yet" in caplog.text


async def test_fields_of_the_wrong_type_spoil_no_other_object(running, caplog):
    odd = [
        ingress("shop/a") | {"spec": {"rules": [{"host": 5}, None, {"host": "a..b"}], "tls": "x"}},
        ingress("shop/b") | {"spec": None},
        route("edge/c", "c.test") | {"spec": {"hostnames": "c.test", "parentRefs": ["main"]}},
        gateway("edge/main", {"a": 1}, "*", port="http"),
    ]
    async with running(*odd, ingress("shop/web", "web.test")) as server:
        expected = {"web.test": BY_NGINX, "c.test": OUTSIDE, "test": OUTSIDE}
        assert await answers(server, expected) == expected
    assert "Traceback" not in caplog.text


@pytest.mark.replay("either")
async def test_a_live_cluster_that_gets_the_gateway_api_later(tmp_path, corefile):
    with start_cluster(tmp_path) as cluster:
        source = f"kubeconfig {cluster.admin_kubeconfig}"
        text = corefile.replace("manifests cluster.yaml", source).replace("DIRECTIVE", "ingress")
        api = cluster.api
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "edge"}})
        path = "/apis/networking.k8s.io/v1/namespaces/edge/ingresses"
        async with Harness(text) as server:
            assert server.plugin("kubernetes").ready()
            for name in ("a.test", "a.wild.test") * 3:  # into the cache and the replay table
                assert (await server.ask(name)).values == OUTSIDE
            api.call("POST", path, ingress("edge/web", "a.test", "*.wild.test"))
            api.create(NGINX)
            for name in ("a.test", "a.wild.test"):
                await until_answered(server, name, BY_NGINX)
            api.delete(NGINX)
            await until_answered(server, "a.test", OUTSIDE)
            for kind in ("Gateway", "HTTPRoute"):
                crd = definition(GATEWAY_API, kind)
                crd["metadata"]["annotations"] = {
                    "api-approved.kubernetes.io": "unapproved, a test"
                }
                api.create(crd)
            for item in (PROXY, gateway("edge/main", "any"), route("edge/r", "a.test", "main")):
                wait_for(lambda item=item: api.create(item) is None, item["kind"])
            await until_answered(server, "a.test", BY_PROXY)
            # Istio's Gateway has the same name as a kind that is already followed.
            api.create(definition("networking.istio.io", "Gateway"))
            api.create(service("edge/istio", "10.96.0.85", "http2:80", {"istio": "gateway"}))
            item = istio_gateway("edge/main", "b.test", istio="gateway")
            wait_for(lambda: api.create(item) is None, "Istio's Gateway")
            await until_answered(server, "b.test", ["10.96.0.85"])
            assert (await server.ask("a.test")).values == BY_PROXY


@pytest.mark.replay("either")
async def test_kinds_that_the_cluster_lacks_share_one_request(corefile, cluster):
    token = cluster.token(COREDNS_READS | {"networking.k8s.io": ["ingresses", "ingressclasses"]})
    with Gateway(cluster, token) as relay:
        text = corefile.replace("manifests cluster.yaml", f"endpoint {relay.url}")
        async with Harness(text.replace("DIRECTIVE", "ingress")) as server:
            assert server.plugin("kubernetes").ready()
            asked = [call.resource for call in relay.calls]
    assert 1 <= asked.count("apis") <= 5  # for over ten kinds, which do not start at one moment
    assert not {"traefik.io", "ingressroutes", "virtualservices", "httpproxies"} & set(asked)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("service nginx", "'nginx' is not NAMESPACE/NAME"),
        ("service a/b x\nservice a/c x", "already a Service for the class x"),
        ("external yes", "external"),
        ("host laptop", "'laptop' is not an IP address"),
        ("fallthrough", "fallthrough"),
        ("", "it needs the kubernetes plugin"),
    ],
)
def test_refusals(lines, message):
    assert message in refusal_of(f". {{\n ingress {{\n{lines}\n}}\n}}")


async def test_a_refusal_is_logged_once_and_only_so_many_are_remembered(
    running, caplog, monkeypatch
):
    monkeypatch.setattr("corepy_plugins.ingress.plugin._MAX_LOGGED", 3)
    lost = [ingress(f"shop/n{n}", f"n{n}.test", class_name=f"lost{n}") for n in range(7)]
    async with running(*lost) as server:
        remembered = []
        for number in range(7):
            for type in ("A", "AAAA"):
                await server.ask(f"n{number}.test", type)
            assert sum(f"lost{number}" in line for line in caplog.messages) == 1
            remembered.append(len(server.plugin("ingress")._logged))
    assert max(remembered) == 3
