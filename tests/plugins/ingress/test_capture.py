"""`ingress` breaks no name that worked, and gives each asker the right one of several claims."""

import random

import pytest

from corepy import Plugin
from corepy.testing import Harness
from tests.lab.objects import service
from tests.plugins.ingress.objects import (
    BY_NGINX,
    BY_PROXY,
    NGINX,
    OUTSIDE,
    PROXY,
    alias,
    answers,
    listening,
    made_in,
    named,
    pod,
    with_spec,
)
from tests.support.dns_objects import (
    http_proxy,
    ingress,
    ingress_route,
    istio_gateway,
    route,
    virtual_service,
    write_manifests,
)
from tests.support.editing import until_answered
from tests.support.forwarding import receive_as_a_socket_does

NEWS = "edition.news.test"
TO_NEWS = alias("shop/news", NEWS)
TRAEFIK = service("edge/traefik", "10.96.0.83", "web:80", {"app": "traefik"})
ENVOY = service("projectcontour/envoy", "10.96.0.84", "http:80", {"app": "envoy"})
ISTIO = service("edge/istio", "10.96.0.85", "http2:80", {"istio": "gateway"})


def fronting(key, **backends):
    """An Ingress with a rule for each Service, whose value is the host."""
    rules = [
        {"host": host, "http": {"paths": [{"backend": {"service": {"name": name}}}]}}
        for name, host in backends.items()
    ]
    return with_spec(ingress(key, class_name="nginx"), rules=rules)


def leading(item, **backend):
    return with_spec(item, rules=[{"backendRefs": [backend]}])


def main(hostname):
    return listening("edge/main", {"hostname": hostname})


OUT = {"kind": "Hostname", "group": "networking.istio.io", "name": NEWS}
CIRCLES = {
    "an Ingress": [TO_NEWS, fronting("shop/a", news=NEWS)],
    "through two aliases": [
        TO_NEWS,
        alias("shop/first", "news.shop.svc.cluster.local"),
        fronting("shop/a", first=NEWS),
    ],
    "a default backend": [
        TO_NEWS,
        with_spec(fronting("shop/a", web=NEWS), defaultBackend={"service": {"name": "news"}}),
    ],
    "other Ingresses of that controller": [
        TO_NEWS,
        fronting("shop/a", news=NEWS),
        fronting("qa/b", web=NEWS, all="*.news.test"),
    ],
    "an annotated alias": [named(TO_NEWS, NEWS)],
    "an IngressRoute": [TO_NEWS, ingress_route("shop/a", f"Host(`{NEWS}`)", to="news")],
    "an HTTPProxy": [TO_NEWS, http_proxy("shop/a", NEWS, to="news")],
    "a route and its listener": [main(NEWS), leading(route("shop/a", NEWS, "edge/main"), **OUT)],
    "a route with the listener's host": [
        TO_NEWS,
        main("*.news.test"),
        leading(with_spec(route("shop/a", "", "edge/main"), hostnames=[]), name="news"),
    ],
    "a narrower listener of that Gateway": [
        listening("edge/main", {"hostname": NEWS}, {"port": 81}),
        with_spec(
            leading(route("shop/a", "*.news.test"), **OUT),
            parentRefs=[{"namespace": "edge", "name": "main", "port": 81}],
        ),
    ],
    "Istio's egress task": [
        istio_gateway("shop/out", NEWS, istio="gateway"),
        virtual_service("shop/a", NEWS, "out", "mesh", to=NEWS),
    ],
    "Istio's wildcard egress": [
        istio_gateway("shop/out", "*.news.test", istio="gateway"),
        virtual_service("shop/a", "*.news.test", "out", to="www.news.test"),
    ],
    "Istio's egress gateway, with no route yet": [
        service("edge/out", "10.96.0.86", "http2:80", {"istio": "egressgateway"}),
        istio_gateway("shop/out", NEWS, istio="egressgateway"),
    ],
    "a status with the same name": [ingress("shop/a", NEWS, class_name="acme", at=NEWS)],
}


@pytest.mark.parametrize("case", CIRCLES)
@pytest.mark.replay("either")
async def test_a_claim_that_would_send_its_proxy_to_itself_claims_nothing(running, caplog, case):
    async with running(TRAEFIK, ENVOY, ISTIO, *CIRCLES[case]) as server:
        assert (await server.ask(NEWS)).values == OUTSIDE
    assert "plugin/ingress" not in caplog.text


async def test_a_circle_costs_no_other_name(running):
    expected = {NEWS: OUTSIDE, "a.test": BY_NGINX, "b.test": BY_NGINX, "app.news.test": BY_NGINX}
    async with running(
        TO_NEWS,
        alias("shop/to-a", "a.test"),
        fronting("shop/a", news="*.news.test", web="a.test", **{"to-a": "b.test"}),
        fronting("shop/b", web="app.news.test"),
    ) as server:
        assert await answers(server, expected) == expected


async def test_a_wildcard_directly_over_a_public_suffix_claims_nothing(running):
    expected = {"example.com": OUTSIDE, "a.b.co.uk": OUTSIDE, "a.test": BY_NGINX}
    async with running(ingress("shop/a", "*.com", "*.test"), main("*.co.uk")) as server:
        assert await answers(server, expected) == expected
        assert {x.name for x in server.plugin("ingress").diagnosis_records()} == {"*.test."}


def database(namespace, last, year):
    item = service(f"{namespace}/db", f"10.96.0.{last}", "sql:5432")
    return made_in(year, named(item, "db.localtest.me", "external-dns.kubernetes.io"))


async def test_the_askers_own_namespace_wins_and_then_the_oldest_claim(running, tmp_path):
    pods = [pod(f"{x}/app", f"10.244.0.{at}") for at, x in enumerate(["one", "two", "three"], 1)]
    first, second = database("two", 2, 2021), database("one", 1, 2022)

    async def seen():
        clients = ["10.244.0.1", "10.244.0.2", "10.244.0.3", "192.0.2.1"]
        replies = [await server.ask("db.localtest.me", client=x) for x in clients * 3]
        assert [x.values for x in replies] == [x.values for x in replies[:4]] * 3
        return [int(x.values[0].rpartition(".")[2]) for x in replies[:4]]

    async with running(*pods, first) as server:
        assert await seen() == [2, 2, 2, 2]
        write_manifests(tmp_path, *pods, first, second)
        await until_answered(server, "db.localtest.me", ["10.96.0.1"], client="10.244.0.1")
        assert await seen() == [1, 2, 2, 2]
        oldest = made_in(2020, ingress("shop/db", "db.localtest.me"))
        write_manifests(tmp_path, NGINX, *pods, first, second, oldest)
        await until_answered(server, "db.localtest.me", BY_NGINX)
        assert await seen() == [1, 2, 80, 80]


async def test_claims_that_agree_leave_the_answer_fit_for_the_cache(running, monkeypatch):
    async with running(ingress("one/a", "a.test"), ingress("two/a", "a.test")) as server:
        assert (await server.ask("a.test")).values == BY_NGINX
        monkeypatch.delattr(server.plugin("ingress"), "directory")
        assert (await server.ask("a.test", client="10.244.0.2")).values == BY_NGINX


class World(Plugin):
    """The names outside the cluster."""

    name = "world"
    before = "forward"
    replayable = True
    NAMES = (
        "example.com api.example.com a.b.example.co.uk web.dev git.corp.test nas.lan.home.test "
        "printer.home.test wiki.lab.acme host.docker.internal kind-worker"
    )

    async def serve(self, request, next):
        if request.name[:-1] not in (names := self.NAMES.split()):
            return request.deny(". 30 SOA ns. admin. 1 30 30 30 30")
        return request.reply(f"{request.name} 30 A 192.0.2.{names.index(request.name[:-1])}")


def in_world(folder, directive):
    text = f". {{\ncache\n{directive}\nkubernetes cluster.local {{\nmanifests cluster.yaml\n}}\n"
    return Harness(text + "world\n}", World, folder=folder)


def tried(name, domains, ndots):
    searched = [f"{name}.{domain}" for domain in domains]
    return [name, *searched] if name.count(".") >= ndots else [*searched, name]


async def look_up(server, name, domains, ndots=5, client="10.244.0.1"):
    """As a pod's resolver does it: the name that had an answer, and the addresses."""
    for whole in tried(name, domains, ndots):
        if found := (await server.ask(whole, client=client)).values:
            return whole, found
    return None


CLUSTER = ["shop.svc.cluster.local", "svc.cluster.local", "cluster.local"]
API = service("shop/api", "10.96.1.1", "http:80")


async def test_a_wildcard_over_the_nodes_search_domain(tmp_path, node_searches):
    node_searches("home.test")
    own = named(service("shop/db", "10.96.1.2", "sql:1"), "db.acme")
    write_manifests(tmp_path, PROXY, API, own, main("*.home.test"), pod("shop/a", "10.244.0.1"))
    async with in_world(tmp_path, "ingress") as server:
        for name, addresses in {
            "api.shop.svc.cluster.local": ["10.96.1.1"],
            "api.example.com": ["192.0.2.1"],
            "db.acme": ["10.96.1.2"],
            "app.home.test": BY_PROXY,
            "pr-1.preview.home.test": BY_PROXY,
        }.items():
            assert await look_up(server, name, [*CLUSTER, "home.test"]) == (name, addresses)


async def test_the_host_has_a_name_unless_the_upstream_gives_it_one(tmp_path, monkeypatch):
    write_manifests(tmp_path, API)
    directive, name = (
        "ingress test {\nhost 172.18.0.1 fc00::1\nhost 10.0.0.1\n}",
        "host.docker.internal",
    )
    async with in_world(tmp_path, directive) as server:
        assert (await server.ask(name)).values == ["192.0.2.8"]
        assert "fc00::1" not in (await server.ask(name, "AAAA")).values
    monkeypatch.setattr(World, "NAMES", "")
    async with in_world(tmp_path, directive) as server:
        assert (await server.ask(name)).values == ["172.18.0.1"]
        assert (await server.ask(name, "AAAA")).values == ["fc00::1"]
        assert (await server.ask(f"other.{name}")).rcode == "NXDOMAIN"


DOMAINS = ["home.test", "lan.home.test", "corp.test", "test", "example.com", "lab.acme"]
HOSTS = [
    *(f"*.{x}" for x in [*DOMAINS, "com", "co.uk", "dev", "local", "svc.cluster.local"]),
    *["git.corp.test", "api.example.com", "app.home.test", "api.shop.svc.cluster.local"],
]
WRITTEN = [
    *World.NAMES.split(),
    *["api", "api.shop", "api.shop.svc", "api.shop.svc.cluster.local", "no.shop.svc.cluster.local"],
    *["no.shop.svc", "no.example.org", "app.home.test", "a.b.corp.test"],
]


def some_claim(choose, at):
    """Objects, and the host that they validly claim with the depth of its wildcard, if any."""
    host, key = choose(HOSTS), f"{choose(['shop', 'qa'])}/c{at}"
    wall = listening(f"edge/g{at}", {"allowedRoutes": {}})
    label = {"gateway.networking.k8s.io/gateway-name": f"g{at}"}
    proxy = service(f"edge/g{at}", f"10.96.2.{at + 1}", "http:80", label)
    circle = alias(key, host.replace("*", "www"))
    return choose(
        [
            ([ingress(key, host, class_name="nginx")], (host, 1)),
            ([ingress_route(key, f"Host(`{host}`) && Path(`/`)")], (host, 1)),
            ([named(service(key, f"10.96.3.{at + 1}", "a:1"), host)], (host, 99)),
            ([proxy, listening(f"edge/g{at}", {"hostname": host})], (host, 99)),
            ([proxy, listening(f"edge/g{at}", {}), route(key, host, f"edge/g{at}")], (host, 99)),
            ([istio_gateway(key, host, istio="gateway")], (host, 99)),
            ([proxy, wall, route(key, host, f"edge/g{at}")], None),
            ([ingress_route(key, f"!Host(`{host}`)")], None),
            ([virtual_service(key, host)], None),
            ([circle, fronting(key, **{f"c{at}": host})], None),
        ]
    )


def is_covered(name, domains, claim):
    """The name as it was written, or one that a search domain makes of it on purpose."""
    host, depth = claim
    for whole in tried(name, domains, 0):
        stem = whole.removesuffix(host[1:])
        if whole.endswith(".cluster.local") or host in ("*.com", "*.co.uk", "*.dev"):
            continue
        under = host[0] == "*" and stem != whole and stem.count(".") < depth
        if whole == host or (under and (whole == name or "." not in name or "." not in stem)):
            return True
    return False


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.replay("either")
async def test_a_look_up_that_no_valid_claim_covers_is_the_same_without_ingress(
    tmp_path, node_searches, seed
):
    chance, compared, changed = random.Random(seed), 0, 0
    for _ in range(8):
        node, own = (chance.sample(DOMAINS, chance.randint(0, most)) for most in (3, 2))
        node_searches(*node)
        made = [some_claim(chance.choice, at) for at in range(chance.randint(1, 6))]
        pods = pod("shop/a", "10.244.0.1"), pod("shop/b", "10.244.0.2", dnsConfig={"searches": own})
        objects = [item for items, _ in made for item in items]
        write_manifests(tmp_path, NGINX, TRAEFIK, ISTIO, API, *pods, *objects)
        async with in_world(tmp_path, "ingress") as one, in_world(tmp_path, "") as other:
            for name in WRITTEN:
                for client, domains in (("10.244.0.1", node), ("10.244.0.2", node + own)):
                    how = name, CLUSTER + domains, chance.choice([1, 2, 5]), client
                    got, before = await look_up(one, *how), await look_up(other, *how)
                    # Nothing tells wiki.lab.acme from a short name where lab.acme is not searched.
                    unknown = name.endswith(".acme") and "lab.acme" not in domains
                    if unknown or any(is_covered(name, domains, x) for _, x in made if x):
                        changed += got != before
                    else:
                        compared += 1
                        assert got == before, (how, objects)
    assert compared > 150
    assert changed > 10


async def test_a_query_that_may_wait_for_its_pod_gets_a_task(running, monkeypatch):
    receive_as_a_socket_does(monkeypatch)
    claims = database("two", 2, 2021), database("one", 1, 2022)
    async with running(pod("one/app", "10.244.0.1"), *claims) as server:
        monkeypatch.setattr(type(server.plugin("kubernetes")), "live", True)
        assert (await server.ask("db.localtest.me", client="10.244.0.1")).values == ["10.96.0.1"]
