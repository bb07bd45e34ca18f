"""The cluster zone's records, from a bare store. The lab's scenarios hold CoreDNS's own replies."""

import pytest

from corepy.kube import Selector
from corepy.kube.hosts import canonical
from corepy_plugins.kubernetes import addresses
from corepy_plugins.kubernetes.options import Options
from corepy_plugins.kubernetes.records import MAX_ALIASES, Records
from tests.lab.objects import endpoint, endpoint_slice, namespace, pod, service
from tests.support.store import alias, delete, put, store_of

ZONES = ("k.", "in-addr.arpa.", "ip6.arpa.")
DUAL_POD = pod("shop/dual", "10.1.0.8")
DUAL_POD["status"]["podIPs"].append({"ip": "fd01::8"})
CLUSTER = [
    namespace("shop", {"tier": "public"}),
    namespace("data"),
    service("shop/web", "10.0.0.1 fd02::1", "http:80"),
    endpoint_slice("shop/web", "http:8080", [endpoint("10.1.0.1", "web-a")]),
    service("shop/idle", "10.0.0.2", ":80"),
    service("data/db", "None", "sql:5432"),
    endpoint_slice(
        "data/db",
        "sql:5432",
        [
            endpoint("10.1.0.2", hostname="db-0", zone="eu.west"),
            endpoint("10.1.0.3", hostname="db-1", ready=False),
            endpoint("10.1.0.4", "Not..a\\name"),
        ],
    ),
    service("shop/named", "None", "http:80"),
    endpoint_slice("shop/named", "http:80", [endpoint("b.example"), endpoint("a.example")]),
    service("gone/web", "10.0.0.3", "http:80"),
    alias("shop/out", "Example.COM"),
    alias("shop/in", "web.shop.svc.k"),
    alias("shop/via", "out.shop.svc.k"),
    alias("shop/dangling", "nothing.shop.svc.k"),
    alias("shop/ping", "pong.shop.svc.k"),
    alias("shop/pong", "ping.shop.svc.k"),
    alias("shop/broken", "not a name"),
    DUAL_POD,
    pod("shop/done", "10.1.0.9", phase="Succeeded"),
]


def records_of(*items, own=(), **options):
    options = Options(**{"zones": ZONES, **options})
    store = store_of(*items, labels=options.labels, namespace_labels=options.namespace_labels)
    return Records(store, options, own)


def ask(records, question):
    name, type = question.split()
    name = addresses.reverse_name(name) if canonical(name) else name
    answer = records.lookup(name, type)
    return ", ".join(record.value for record in answer.records) or answer.rcode


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("web.shop.svc.k. A", "10.0.0.1"),
        ("web.shop.svc.k. AAAA", "fd02::1"),
        ("_http._tcp.web.shop.svc.k. SRV", "0 50 80 web.shop.svc.k."),
        ("_._tcp.web.shop.svc.k. SRV", "0 50 80 web.shop.svc.k."),
        ("_http._udp.web.shop.svc.k. SRV", "NXDOMAIN"),
        ("10-1-0-1.web.shop.svc.k. A", "10.1.0.1"),
        ("db.data.svc.k. A", "10.1.0.2, 10.1.0.4"),
        ("db-1.db.data.svc.k. A", "NXDOMAIN"),
        ("db-0\\046db.data.svc.k. A", "NXDOMAIN"),
        ("web.gone.svc.k. A", "NXDOMAIN"),
        ("shop.pod.k. A", "NXDOMAIN"),
        ("nothing.shop.svc.k. SOA", "NOERROR"),
        ("dns-version.k. TXT", '"1.1.0"'),
        # Aliases
        ("out.shop.svc.k. A", "example.com."),
        ("in.shop.svc.k. A", "web.shop.svc.k., 10.0.0.1"),
        ("in.shop.svc.k. CNAME", "web.shop.svc.k."),
        ("via.shop.svc.k. AAAA", "out.shop.svc.k., example.com."),
        ("dangling.shop.svc.k. A", "NOERROR"),
        ("ping.shop.svc.k. A", "NOERROR"),
        ("broken.shop.svc.k. A", "NXDOMAIN"),
        ("named.shop.svc.k. A", "a.example."),
        ("named.shop.svc.k. SRV", "NOERROR"),
        # Reverse names
        ("10.0.0.1 PTR", "web.shop.svc.k."),
        ("fd02::1 PTR", "web.shop.svc.k."),
        ("10.1.0.2 PTR", "db-0.db.data.svc.k."),
        ("10.1.0.3 PTR", "NXDOMAIN"),
        ("10.0.0.3 PTR", "NXDOMAIN"),
        ("0.10.in-addr.arpa. PTR", "NXDOMAIN"),
        ("01.0.0.10.in-addr.arpa. PTR", "NXDOMAIN"),
        ("web.shop.svc.in-addr.arpa. A", "NXDOMAIN"),
    ],
)
def test_with_no_options(question, expected):
    assert ask(records_of(*CLUSTER), question) == expected


@pytest.mark.parametrize("type", ["A", "AAAA", "TXT", "SRV", "PTR", "MX", "NS", "CNAME", "HTTPS"])
def test_a_name_that_exists_is_not_denied_for_any_type(type):
    records = records_of(*CLUSTER)
    for name in ["k.", "svc.k.", "shop.svc.k.", "dns-version.k.", "ns.dns.k.", "10.0.0.1"]:
        assert ask(records, f"{name} {type}") != "NXDOMAIN", name


PUBLIC = Selector.parse("tier=public")


@pytest.mark.parametrize(
    ("options", "question", "expected"),
    [
        ({"endpoint_pod_names": True}, "web-a.web.shop.svc.k. A", "10.1.0.1"),
        ({"endpoint_pod_names": True}, "10.1.0.4 PTR", "10-1-0-4.db.data.svc.k."),
        ({"pods": "insecure"}, "1-2-3-4.shop.pod.k. SRV", "0 100 0 1-2-3-4.shop.pod.k."),
        ({"pods": "insecure"}, "1-2-3-4.gone.pod.k. A", "NXDOMAIN"),
        ({"pods": "verified"}, "10-1-0-8.shop.pod.k. A", "10.1.0.8"),
        ({"pods": "verified"}, "fd01--8.shop.pod.k. AAAA", "fd01::8"),
        ({"pods": "verified"}, "10-1-0-8.data.pod.k. A", "NXDOMAIN"),
        ({"pods": "verified"}, "10-1-0-9.shop.pod.k. A", "NXDOMAIN"),
        ({"endpoints": False}, "db.data.svc.k. A", "NXDOMAIN"),
        ({"endpoints": False}, "10.1.0.2 PTR", "NXDOMAIN"),
        ({"ignore_empty_service": True}, "idle.shop.svc.k. A", "NXDOMAIN"),
        ({"ignore_empty_service": True}, "web.shop.svc.k. A", "10.0.0.1"),
        ({"namespaces": frozenset(["shop"])}, "10.1.0.2 PTR", "NXDOMAIN"),
        ({"namespace_labels": PUBLIC}, "10.1.0.2 PTR", "NXDOMAIN"),
        ({"namespace_labels": PUBLIC}, "web.shop.svc.k. A", "10.0.0.1"),
        ({"zonal": True}, "eu.west.pin._zone.db.data.svc.k. A", "10.1.0.2"),
        ({"zonal": True}, "us.pin._zone.db.data.svc.k. TXT", "NOERROR"),
        ({"zonal": True}, "us.prefer._zone.db.data.svc.k. A", "10.1.0.2, 10.1.0.4"),
        ({"zonal": True}, "us.near._zone.db.data.svc.k. A", "NXDOMAIN"),
        ({}, "eu.west.pin._zone.db.data.svc.k. A", "NXDOMAIN"),
        ({"zones": (".",)}, "web.shop.svc. A", "10.0.0.1"),
        ({"zones": (".",)}, "out.shop.svc. A", "example.com."),
        ({"zones": (".",)}, "10.0.0.1 PTR", "web.shop.svc."),
        ({"zones": ("home.arpa.",)}, "web.shop.svc.home.arpa. A", "10.0.0.1"),
    ],
)
def test_options(options, question, expected):
    assert ask(records_of(*CLUSTER, **options), question) == expected


def test_a_chain_of_aliases_has_a_limit():
    chain = [alias(f"shop/a{n + 1}", f"a{n}.shop.svc.k") for n in range(MAX_ALIASES + 1)]
    records = records_of(*CLUSTER, service("shop/a0", "10.0.0.7", ":80"), *chain)
    assert ask(records, f"a{MAX_ALIASES}.shop.svc.k. A").endswith("10.0.0.7")
    assert ask(records, f"a{MAX_ALIASES + 1}.shop.svc.k. A") == "NOERROR"


def test_a_name_that_dns_cannot_carry_does_not_spoil_the_others():
    odd = endpoint_slice("shop/a..b", "http:80", [endpoint("10.1.0.1")])
    long_port = service("shop/long", "10.0.0.9", f"{'p' * 63}:80")
    records = records_of(*CLUSTER, odd, long_port)
    assert ask(records, "10.1.0.1 PTR") == "10-1-0-1.web.shop.svc.k."
    assert not [x for x in records.published("k.") if "ppp" in x.name]


def test_a_large_service_finds_its_endpoints_after_a_change():
    def members(count):
        found = [endpoint(f"10.2.0.{n}", hostname=f"m-{n}") for n in range(count)]
        return endpoint_slice("data/db", "sql:5432", found, "b")

    records = records_of(*CLUSTER, members(200))
    assert ask(records, "m-199.db.data.svc.k. A") == "10.2.0.199"
    assert ask(records, "db.data.svc.k. SRV").startswith("0 1 5432 ")
    put(records.catalog.store, members(199))
    assert ask(records, "m-199.db.data.svc.k. A") == "NXDOMAIN"


@pytest.mark.parametrize(
    ("own", "server", "address"),
    [
        ("10.1.0.1", "web.shop.svc.k.", "10.0.0.1"),
        ("10.1.0.2", "db-0.db.data.svc.k., 10-1-0-4.db.data.svc.k.", "10.1.0.2, 10.1.0.4"),
        ("10.9.9.9", "ns.dns.k.", "10.9.9.9"),
    ],
)
def test_the_name_server_is_the_service_that_leads_here(own, server, address):
    records = records_of(*CLUSTER, own=[own])
    assert (ask(records, "k. NS"), ask(records, "ns.dns.k. A")) == (server, address)


def test_the_serial_grows_with_each_change_that_is_seen():
    records = records_of(*CLUSTER)
    store = records.catalog.store
    first = store.serial
    put(store, *CLUSTER)
    assert store.serial == first
    delete(store, CLUSTER[2])
    assert int(ask(records, "k. SOA").split()[2]) == store.serial > first


def test_the_listing_has_every_record_once():
    records = records_of(*CLUSTER[:7], CLUSTER[10], own=["10.1.0.1"])
    soa, *rest = records.published("k.")
    assert soa.type == "SOA"
    assert [f"{x.name} {x.type} {x.value}" for x in rest] == [
        "k. NS web.shop.svc.k.",
        "web.shop.svc.k. A 10.0.0.1",
        "web.shop.svc.k. AAAA fd02::1",
        "ns.dns.k. A 10.0.0.1",
        "ns.dns.k. AAAA fd02::1",
        'dns-version.k. TXT "1.1.0"',
        "db.data.svc.k. A 10.1.0.2",
        "db.data.svc.k. A 10.1.0.4",
        "db.data.svc.k. SRV 0 50 5432 db-0.db.data.svc.k.",
        "db.data.svc.k. SRV 0 50 5432 10-1-0-4.db.data.svc.k.",
        "_sql._tcp.db.data.svc.k. SRV 0 50 5432 db-0.db.data.svc.k.",
        "_sql._tcp.db.data.svc.k. SRV 0 50 5432 10-1-0-4.db.data.svc.k.",
        "10-1-0-4.db.data.svc.k. A 10.1.0.4",
        "db-0.db.data.svc.k. A 10.1.0.2",
        "idle.shop.svc.k. A 10.0.0.2",
        "idle.shop.svc.k. SRV 0 100 80 idle.shop.svc.k.",
        "out.shop.svc.k. CNAME example.com.",
        "web.shop.svc.k. SRV 0 50 80 web.shop.svc.k.",
        "_http._tcp.web.shop.svc.k. SRV 0 50 80 web.shop.svc.k.",
        "10-1-0-1.web.shop.svc.k. A 10.1.0.1",
    ]


def test_the_listing_of_a_reverse_zone_keeps_to_it_and_to_exposed_namespaces():
    records = records_of(*CLUSTER, namespaces=frozenset(["shop"]))
    found = [x.value for x in records.published("in-addr.arpa.") if x.type == "PTR"]
    assert found == ["web.shop.svc.k.", "idle.shop.svc.k.", "10-1-0-1.web.shop.svc.k."]


def test_the_listing_goes_on_while_the_store_changes():
    records = records_of(*CLUSTER)
    found = []
    for record in records.published("k."):
        found.append(record.name)
        if record.name == "db.data.svc.k.":
            delete(records.catalog.store, service("shop/idle", "", ""))
    assert "web.shop.svc.k." in found
    assert "idle.shop.svc.k." not in found
