"""The plugin in a running server, with objects from a manifest."""

import dns.query
import dns.zone
import pytest

from corepy import Plugin
from corepy.testing import Harness
from tests.lab.objects import endpoint, endpoint_slice, namespace, pod, service
from tests.support.server import free_port
from tests.support.store import alias, manifest, put
from tests.support.upstream import failing

WEB = "web.shop.svc.cluster.local."
CLUSTER = [
    namespace("shop"),
    service("shop/web", "10.96.0.5", "http:80"),
    service("shop/db", "None", "sql:5432"),
    endpoint_slice("shop/db", "sql:5432", [endpoint("10.244.0.7", hostname="db-0")]),
    alias("shop/out", "example.com"),
    pod("shop/client", "10.244.0.9", {"role": "buyer"}),
]


class Labels(Plugin):
    """Notes the metadata of each query."""

    name = "labels"

    def observe(self, request, response, sent):
        known = request.trace.metadata or ()
        self.seen = {label.removeprefix("kubernetes/"): request.metadata(label) for label in known}


def corefile(options="", others="", source="manifests cluster.json"):
    return f". {{\n kubernetes cluster.local in-addr.arpa {{\n{source}\n{options}\n}}\n{others}\n}}"


def unreachable():
    return f"endpoint http://127.0.0.1:{free_port()}\nstartup_timeout 10ms"


@pytest.fixture
def server(tmp_path):
    manifest(tmp_path, *CLUSTER)
    return lambda *parts, **source: Harness(corefile(*parts, **source), Labels, folder=tmp_path)


async def test_an_alias_is_completed_by_the_whole_server(server, upstream):
    outside = upstream()
    async with server("", f"forward . {outside}") as running:
        assert (await running.ask("out.shop.svc.cluster.local")).values == [
            "example.com.",
            "192.0.2.1",
        ]
        outside.script = failing("SERVFAIL")
        assert (await running.ask("out.shop.svc.cluster.local")).values == ["example.com."]


async def test_aliases_that_loop_between_two_zones_end(tmp_path):
    manifest(tmp_path, alias("shop/a", "b.shop.svc.two"), alias("shop/b", "a.shop.svc.one"))
    text = ". {\n kubernetes one two {\n manifests cluster.json\n }\n}"
    async with Harness(text, folder=tmp_path) as running:
        assert (await running.ask("a.shop.svc.one")).values == [
            "b.shop.svc.two.",
            "a.shop.svc.one.",
        ]


async def test_a_minimum_ttl_that_the_cache_is_given_applies(server):
    async with server("ttl 5", "cache {\n denial 1024 60 40\n}") as running:
        reply = await running.ask("absent.shop.svc.cluster.local")
        assert reply.authority[0].split()[1] == "40"


async def test_the_cache_does_not_raise_a_short_ttl(server):
    async with server("ttl 2", "cache 30") as running:
        for _ in range(3):
            assert int((await running.ask(WEB)).answer[0].split()[1]) <= 2
            assert int((await running.ask(f"x.{WEB}")).authority[0].split()[1]) <= 2


async def test_a_change_moves_the_serial_but_leaves_other_denials_as_they_are(server):
    async with server() as running:
        denial, soa = await running.ask(f"x.{WEB}"), await running.ask("cluster.local", "SOA")
        for _ in range(3):
            assert await running.ask("cluster.local", "SOA") == soa
        put(running.plugin("kubernetes").store, service("shop/new", "10.96.0.6", ":80"))
        assert await running.ask(f"x.{WEB}") == denial
        assert await running.ask("cluster.local", "SOA") != soa


async def test_before_the_first_sync_nothing_is_denied(server, upstream):
    outside = upstream()
    async with server(
        "fallthrough", f"cache\nforward . {outside}", source=unreachable()
    ) as running:
        plugin = running.plugin("kubernetes")
        assert not plugin.ready()
        assert plugin.transfer("cluster.local.") is None
        assert (await running.ask("example.com")).values == ["192.0.2.1"]
        assert (await running.ask("static.cluster.local")).values == ["192.0.2.1"]
        outside.script = failing("NXDOMAIN")
        for name in [WEB, "other.cluster.local"] * 3:
            assert (await running.ask(name)).rcode == "SERVFAIL"
        plugin.store.mark_synced()
        assert plugin.ready()
        for name in [WEB, "other.cluster.local"]:
            assert (await running.ask(name)).rcode == "NXDOMAIN"


async def test_a_reload_keeps_the_store_unless_it_must_hold_other_objects(server):
    async with server() as running:
        store = running.plugin("kubernetes").store
        assert await running.reload(corefile("ttl 9\nnamespaces shop\npods insecure"))
        assert running.plugin("kubernetes").store is store
        assert (await running.ask(WEB)).answer == [f"{WEB} 9 IN A 10.96.0.5"]
        assert await running.reload(corefile("labels app=none"))
        assert (await running.ask(WEB)).rcode == "NXDOMAIN"


async def test_blocks_share_a_store_even_if_only_one_needs_pods(server, tmp_path):
    text = corefile() + "\n.:5301" + corefile("pods verified")[1:]
    async with Harness(text, folder=tmp_path) as running:
        first, second = running.configuration.plugins
        assert first.store is second.store
        assert (first.pod_at("10.244.0.9"), second.pod_at("10.244.0.9").name) == (None, "client")


async def test_a_reload_whose_informers_never_sync_is_refused(server, monkeypatch):
    monkeypatch.setattr("corepy_plugins.kubernetes.plugin.RELOAD_SECONDS", 0.1)
    async with server() as running:
        assert not await running.reload(corefile(source=unreachable()))
        assert (await running.ask(WEB)).values == ["10.96.0.5"]


async def test_a_reload_may_add_a_cluster_that_is_out_of_reach(server):
    async with server() as running:
        assert await running.reload(corefile() + "\n.:5301" + corefile(source=unreachable())[1:])
        assert (await running.ask(WEB, port=5301)).rcode == "SERVFAIL"


@pytest.mark.parametrize("type", ["A", "SRV"])
@pytest.mark.replay("either")
async def test_a_service_too_large_for_any_message_is_truncated(server, type):
    members = [endpoint(f"10.245.{n // 250}.{n % 250}") for n in range(5000)]
    async with server("", "loadbalance\ncache") as running:
        put(running.plugin("kubernetes").store, endpoint_slice("shop/db", ":1", members, "b"))
        for tcp in False, True:
            reply = await running.ask("db.shop.svc.cluster.local", type, tcp=tcp)
            assert "tc" in reply.flags
            assert len(reply.answer) > (500 if tcp else 2)


async def test_which_pod_has_a_shared_address(server):
    leaving, agents = pod("shop/old", "10.244.0.9"), [pod(f"shop/{x}", "10.0.0.1") for x in "ab"]
    leaving["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    for agent in agents:
        agent["spec"]["hostNetwork"] = True
    async with server("pods verified") as running:
        plugin = running.plugin("kubernetes")
        put(plugin.store, leaving, *agents)
        assert plugin.pod_at("10.244.0.9").name == "client"
        assert plugin.pod_at("10.0.0.1") is None
        assert plugin.pod_at("not an address") is None


async def test_metadata(server):
    async with server("pods verified", "metadata\nlabels") as running:
        await running.ask(f"_http._tcp.{WEB}", "SRV", client="10.244.0.9")
        assert running.plugin("labels").seen == {
            "client-namespace": "shop",
            "client-pod-name": "client",
            "client-label/role": "buyer",
            "kind": "svc",
            "namespace": "shop",
            "service": "web",
            "endpoint": "",
            "port-name": "http",
            "protocol": "tcp",
        }
        await running.ask("other.cluster.local")
        assert running.plugin("labels").seen == {"parse-error": "invalid query name"}


async def test_a_reason_reaches_client_and_log_and_is_never_stale(server):
    async def reason():
        reply = await running.ask("orders.shop.svc.cluster.local", udp_size=1232)
        ((code, data),) = reply.options
        assert (reply.rcode, code) == ("NXDOMAIN", 15)
        assert running.plugin("labels").seen == {"reason": data[2:].decode()}
        return data

    async with server("explain", "cache\nlabels") as running:
        (first,) = {await reason() for _ in range(4)}
        put(running.plugin("kubernetes").store, service("shop/orders", "None", ":80"))
        assert await reason() != first


async def test_without_explain_a_denial_gives_no_reason(server):
    async with server() as running:
        assert not (await running.ask(f"x.{WEB}", udp_size=1232)).options


def test_a_secondary_can_transfer_the_zone(serve, tmp_path):
    many = [service(f"shop/s{n}", f"10.97.{n // 250}.{n % 250}", "http:80") for n in range(600)]
    manifest(tmp_path, *CLUSTER, *many)
    process = serve(corefile("", "bind 127.0.0.1\ntransfer {\n to 127.0.0.1\n}"))
    messages = list(dns.query.xfr("127.0.0.1", "cluster.local", port=process.port, timeout=30))
    zone = dns.zone.from_xfr(iter(messages))
    assert len(messages) > 1
    assert zone.find_rdataset("db-0.db.shop.svc", "A")[0].address == "10.244.0.7"
    assert zone.find_rdataset("_http._tcp.s599.shop.svc", "SRV")[0].port == 80
    assert zone.find_rdataset("ns.dns", "A")[0].address == "127.0.0.1"
