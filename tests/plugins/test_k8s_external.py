from ipaddress import ip_address

import pytest

from corepy import ConfigError, load_configuration
from corepy.testing import Harness
from tests.lab.objects import endpoint, endpoint_slice, namespace, service
from tests.support.store import manifest, put, with_ingress

EDGE = service("shop/edge", "10.96.0.1", "https:443")
CLUSTER = [
    namespace("shop"),
    with_ingress(EDGE, {"ip": "203.0.113.1"}, {"ip": "2001:db8::1"}),
    with_ingress(service("shop/elb", "10.96.0.2", "https:443"), {"hostname": "lb.example.com"}),
    service("shop/inner", "10.96.0.3", "http:80"),
    service("shop/db", "None", "sql:5432"),
    endpoint_slice("shop/db", "sql:5432", [endpoint("10.244.0.7", hostname="db-0")]),
    service("shop/dns", "10.96.0.10", "dns:53/UDP", externalIPs=["203.0.113.53"]),
    endpoint_slice("shop/dns", "dns:53/UDP", [endpoint("127.0.0.1")]),
    service("hidden/edge", "10.96.0.4", "http:80", externalIPs=["203.0.113.4"]),
]


@pytest.fixture
def server(tmp_path, upstream):
    manifest(tmp_path, *CLUSTER)
    corefile = f""". {{
        bind 127.0.0.1
        kubernetes cluster.local {{
            manifests cluster.json
            namespaces shop
        }}
        k8s_external out.test 203.0.113.0/24 {{
            OPTIONS
        }}
        forward . {upstream()}
    }}"""
    return lambda options="": Harness(corefile.replace("OPTIONS", options), folder=tmp_path)


@pytest.mark.parametrize(
    ("options", "question", "expected"),
    [
        ("", "edge.shop.out.test A", "203.0.113.1"),
        ("", "edge.shop.out.test AAAA", "2001:db8::1"),
        ("", "edge.shop.out.test TXT", "NOERROR"),
        ("", "_https._tcp.edge.shop.out.test SRV", "0 50 443 edge.shop.out.test."),
        ("", "_http._tcp.edge.shop.out.test SRV", "NXDOMAIN"),
        ("", "elb.shop.out.test A", "lb.example.com., 192.0.2.1"),
        ("", "elb.shop.out.test SRV", "0 100 443 lb.example.com."),
        ("", "inner.shop.out.test A", "NXDOMAIN"),
        ("", "edge.hidden.out.test A", "NXDOMAIN"),
        ("", "shop.out.test A", "NOERROR"),
        ("", "hidden.out.test A", "NXDOMAIN"),
        ("", "a.b.c.edge.shop.out.test A", "NXDOMAIN"),
        ("", "1.113.0.203.in-addr.arpa PTR", "edge.shop.out.test."),
        ("", "4.113.0.203.in-addr.arpa PTR", "NXDOMAIN"),
        ("", "out.test NS", "ns1.dns.out.test."),
        ("", "ns1.dns.out.test A", "203.0.113.53"),
        ("", "dns.out.test A", "NOERROR"),
        ("", "ns2.dns.out.test A", "NXDOMAIN"),
        ("", "db.shop.out.test A", "NXDOMAIN"),
        ("headless", "db.shop.out.test A", "10.244.0.7"),
        ("headless", "db-0.db.shop.out.test A", "10.244.0.7"),
        ("headless", "_sql._tcp.db.shop.out.test SRV", "0 100 5432 db-0.db.shop.out.test."),
        ("apex Infra", "ns1.infra.out.test A", "203.0.113.53"),
        ("fallthrough", "inner.shop.out.test A", "192.0.2.1"),
        ("fallthrough in-addr.arpa", "inner.shop.out.test A", "NXDOMAIN"),
    ],
)
async def test_answers(server, options, question, expected):
    async with server(options) as running:
        reply = await running.ask(*question.split())
    assert (", ".join(reply.values) or reply.rcode) == expected


async def test_an_outside_srv_target_comes_with_its_address(server):
    async with server("ttl 60") as running:
        reply = await running.ask("elb.shop.out.test", "SRV")
    assert reply.answer == ["elb.shop.out.test. 5 IN SRV 0 100 443 lb.example.com."]
    assert reply.additional == ["lb.example.com. 300 IN A 192.0.2.1"]


async def test_a_new_address_shows_at_once(server):
    async with server() as running:
        for address in "203.0.113.8", "203.0.113.9":
            reverse = ip_address(address).reverse_pointer
            for _ in range(3):
                assert (await running.ask(reverse, "PTR")).rcode == "NXDOMAIN"
            put(running.plugin("kubernetes").store, with_ingress(EDGE, {"ip": address}))
            assert (await running.ask(reverse, "PTR")).values == ["edge.shop.out.test."]
            for _ in range(3):
                assert (await running.ask("edge.shop.out.test")).values == [address]


async def test_the_transfer_leaves_out_what_is_hidden(server):
    async with server("headless") as running:
        plugin = running.plugin("k8s_external")
        assert plugin.transfer("shop.out.test.") is None
        found = [f"{record.name} {record.type}" for record in plugin.transfer("out.test.")]
    assert [line.replace(".shop.out.test.", "") for line in found] == [
        *("out.test. SOA", "out.test. NS", "ns1.dns.out.test. A"),
        *("db A", "db SRV", "_sql._tcp.db SRV", "db-0.db A"),
        *("dns A", "dns SRV", "_dns._udp.dns SRV"),
        *("edge A", "edge AAAA", "edge SRV", "_https._tcp.edge SRV"),
        *("elb CNAME", "_https._tcp.elb SRV"),
    ]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("", "needs the kubernetes plugin"),
        ("ttl 4000", "from 0 to 3600"),
        ("apex a..b", "empty label"),
        ("apex .", "empty label"),
        ("headles", "headless"),
    ],
)
def test_refusals(option, message):
    with pytest.raises(ConfigError, match=message):
        load_configuration("Corefile", f". {{\n k8s_external out.test {{\n {option}\n }}\n}}")


async def test_srv_and_cname_records_have_the_clusters_ttl(server):
    async with server("ttl 17") as running:
        for label, type, ttl in (("edge", "A", "17"), ("edge", "SRV", "5"), ("elb", "A", "5")):
            reply = await running.ask(f"{label}.shop.out.test", type)
            assert reply.answer[0].split()[1] == ttl
