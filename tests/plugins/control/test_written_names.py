"""Rules act on the look-up that a program makes, whatever queries its resolver sends for it."""

from itertools import cycle

import pytest

from corepy.control.fault import read_fault
from corepy.control.record import read_override
from corepy_plugins.control.rules.waiting import HeldQueries
from tests.plugins.control import walks
from tests.plugins.control.walks import (
    GIT,
    GITHUB,
    NO_POD,
    OTHER,
    OTHER_STUB,
    OTHER_ZK,
    PAY,
    STUB,
    ZK_0,
    ZK_1,
    ask,
    look_up,
    steps,
    walk,
)
from tests.support.dns_objects import dns_fault, dns_record
from tests.support.editing import refusal_of

REAL = {
    "zk-0.zk": ZK_0,
    "zk-0.zk.shop.svc": ZK_0,
    "zk-0.zk.shop.svc.cluster.local.": ZK_0,
    "zk-1.zk": ZK_1,
    "stub": STUB,
    "stub.shop": STUB,
    "stub.other": OTHER_STUB,
    "zk.other": OTHER_ZK,
    "api.pay.example": PAY,
    "api.github.com": GITHUB,
    "git": GIT,
    "git.home.test": GIT,
    "nope.zk": "NXDOMAIN",
}
ZK_0_NAMES = ["zk-0.zk", "zk-0.zk.shop.svc", "zk-0.zk.shop.svc.cluster.local."]


async def changed(server):
    """The look-ups from shop that no longer give the real answer. Caches and replay are warm."""
    rounds = [{name: await walk(server, name) for name in REAL} for _ in range(3)]
    assert rounds[0] == rounds[1] == rounds[2]
    return {name: found for name, found in rounds[0].items() if found != REAL[name]}


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("zk-0.zk", ZK_0_NAMES),
        ("stub.other", ["stub.other"]),
        ("stub", ["stub", "stub.shop"]),
        ("git", ["git", "git.home.test"]),
        ("api.pay.example", ["api.pay.example"]),
        ("*.zk", [*ZK_0_NAMES, "zk-1.zk", "nope.zk"]),
        ("svc/zk", [*ZK_0_NAMES, "zk-1.zk"]),
        ("svc/zk.other", ["zk.other"]),
        ("svc/shop", []),
        ("svc/example", []),
        ("zk-0.zk.", []),
        ("*.home.test", ["git", "git.home.test", "nope.zk"]),
    ],
)
async def test_a_fault_hits_the_look_ups_that_it_names(running, pattern, names):
    async with running(dns_fault("shop/x", name=pattern, rcode="REFUSED")) as server:
        assert await changed(server) == dict.fromkeys(names, "REFUSED")
        assert await walk(server, "stub.other", OTHER) == OTHER_STUB
        assert await walk(server, "zk-0.zk.shop", OTHER) == ZK_0


async def test_a_services_fault_covers_its_own_name_and_its_srv_names(running):
    async with running(dns_fault("kube-system/x", name="svc/zk", drop=True)) as server:
        assert await walk(server, "zk") == await walk(server, "zk", OTHER) == "DROPPED"
        for name in ("_client._tcp.zk", "_client._tcp.zk.shop", "zk"):
            assert await walk(server, name, type="SRV") == "DROPPED"
        assert await walk(server, "zk.other") == OTHER_ZK
        assert await ask(server, "zk.shop.svc.example") == "NXDOMAIN"


async def test_a_short_name_that_does_not_exist_fails_at_its_last_step(running):
    async with running(dns_fault("shop/x", name="zk-9.zk", rcode="SERVFAIL")) as server:
        found = [await ask(server, step) for step in steps("zk-9.zk", "shop")]
    assert found == ["NXDOMAIN"] * 4 + ["SERVFAIL"]


@pytest.mark.parametrize(
    ("line", "changes"),
    [
        ("zk-0.zk CNAME zk-1.zk", dict.fromkeys(ZK_0_NAMES, ZK_1)),
        ("api.pay.example CNAME stub", {"api.pay.example": STUB}),
        ("api.pay.example CNAME stub.other", {"api.pay.example": OTHER_STUB}),
        ("api.pay.example CNAME stub.other.svc", {"api.pay.example": OTHER_STUB}),
        ("api.pay.example CNAME api.github.com", {"api.pay.example": GITHUB}),
        ("api.pay.example CNAME stub.", {"api.pay.example": "stub."}),
        ("nope.zk A 10.0.0.1", {"nope.zk": "10.0.0.1"}),
        ("*.zk A 10.0.0.1", dict.fromkeys([*ZK_0_NAMES, "zk-1.zk", "nope.zk"], "10.0.0.1")),
        ("zk-0.zk. A 10.0.0.1", {}),
        ("*.shop A 10.0.0.1", {}),
        ("stub CNAME stub.shop.svc.cluster.local", {}),
    ],
)
async def test_an_override_changes_the_look_ups_that_it_names(running, line, changes):
    async with running(dns_record("shop/x", line)) as server:
        assert await changed(server) == changes
        assert await walk(server, "api.pay.example", OTHER) == PAY


async def test_a_short_target_of_the_clusters_rule_is_in_each_clients_namespace(running):
    async with running(dns_record("kube-system/x", "api.pay.example CNAME stub")) as server:
        for _ in range(3):
            found = [await ask(server, "api.pay.example", client) for client in (walks.SHOP, OTHER)]
            assert found == [STUB, OTHER_STUB]
        assert await ask(server, "api.pay.example", type="CNAME") == "stub.shop.svc.cluster.local."


@pytest.mark.parametrize("home", ["shop", "kube-system"])
async def test_a_wildcard_under_the_nodes_search_domain_captures_no_other_name(running, home):
    async with running(dns_record(f"{home}/x", "*.home.test. A 10.0.0.1")) as server:
        assert await changed(server) == dict.fromkeys(
            ["git", "git.home.test", "nope.zk"], "10.0.0.1"
        )
        assert await walk(server, "stub.other.svc.cluster.local") == OTHER_STUB
        assert await walk(server, "app.home.test") == "10.0.0.1"
        assert await ask(server, "api.github.com.home.test", NO_POD) == "NXDOMAIN"


@pytest.fixture
def waits(monkeypatch):
    """The delays that queries would have waited out."""
    seconds = []

    async def wait(self, cause, request, time):
        seconds.append(time)
        return True

    monkeypatch.setattr(HeldQueries, "wait", wait)
    return seconds


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        *(({"name": "*"}, name) for name in (*REAL, "pay", "alias.test")),
        ({"name": "zk-0.zk"}, "zk-0.zk"),
        ({"name": "api.*"}, "api.pay.example"),
        ({"name": "svc/stub.other"}, "stub.other"),
        ({"name": "*.cluster.local"}, "stub.other"),
        ({"outside": True}, "api.pay.example"),
        ({"outside": True}, "pay"),
    ],
    ids=str,
)
@pytest.mark.replay("either")
async def test_a_delay_comes_once_in_a_look_up(running, waits, fields, name):
    alias = dns_record("shop/y", "alias.test CNAME pay")
    async with running(dns_fault("shop/x", delay=1, **fields), alias) as server:
        assert await walk(server, name) == REAL.get(name, PAY)
    assert waits == [1]


@pytest.mark.parametrize("library", ["glibc", "go"])
@pytest.mark.parametrize(
    ("effect", "outcome"),
    [
        ({"rcode": "SERVFAIL"}, "SERVFAIL"),
        ({"rcode": "NXDOMAIN"}, "NXDOMAIN"),
        ({"drop": True}, "DROPPED"),
        ({"answer": ["10.0.0.1"]}, "10.0.0.1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.replay("either")
async def test_a_count_is_of_look_ups(running, library, effect, outcome):
    cases = {"zk-0.zk": "zk-0.zk", "stub.*": "stub.other", "api.pay.example": "api.pay.example"}
    faults = [dns_fault(f"shop/x{len(x)}{x[0]}", name=x, count=2, **effect) for x in cases]
    async with running(*faults) as server:
        for name in cases.values():
            found = [await look_up(cycle([server]), name, library) for _ in range(4)]
            assert found == [outcome] * 2 + [REAL[name]] * 2, name


@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.parametrize(
    ("spared", "name"),
    [
        ("*.github.com", "api.github.com"),
        ("api.github.com.", "api.github.com"),
        ("git", "git"),
        ("stub.other.svc.cluster.local", "stub.other"),
        ("svc/zk", "zk-0.zk.shop"),
    ],
)
@pytest.mark.replay("either")
async def test_no_step_to_a_spared_name_is_dropped(running, outside, spared, name):
    fault = dns_fault("shop/x", name="*", drop=True, outside=outside, **{"except": [spared]})
    async with running(fault) as server:
        assert await walk(server, name) == REAL.get(name, ZK_0)
        assert await walk(server, "api.pay.example") == "DROPPED"


async def test_a_hermetic_namespace_gets_its_overrides_at_once_and_lets_no_step_out(running):
    record = dns_record("shop/y", "api.pay.example CNAME stub", "db A 10.0.0.1")
    async with running(dns_fault("shop/x", outside=True, drop=True), record) as server:
        server._server.host.upstream = lambda request: pytest.fail(request.name)
        assert await walk(server, "api.pay.example") == STUB
        assert await walk(server, "db") == "10.0.0.1"
        assert await walk(server, "api.github.com") == await walk(server, "git") == "DROPPED"


async def test_a_fault_can_give_an_answer(running):
    async with running(
        dns_fault("shop/a", name="zk-0.zk", answer=["zk-1.zk"], duration=60),
        dns_fault("shop/b", name="stub", answer=["10.0.0.1", "fd00::1", '7 TXT "a b"']),
        dns_fault("shop/c", outside=True, answer=["stub.other"], probability=0.5, seed=1),
    ) as server:
        assert await walk(server, "zk-0.zk") == ZK_1
        found = [await walk(server, "stub", type=type) for type in ("A", "AAAA", "TXT", "MX")]
        assert found == ["10.0.0.1", "fd00::1", '"a b"', "NOERROR"]
        reply = await server.ask("stub.shop.svc.cluster.local", client=walks.SHOP)
        assert reply.answer == ["stub.shop.svc.cluster.local. 0 IN A 10.0.0.1"]
        assert {await walk(server, "api.pay.example") for _ in range(20)} == {PAY, OTHER_STUB}
        server.skip(61)
        assert await walk(server, "zk-0.zk") == ZK_0


@pytest.mark.parametrize(
    ("line", "names", "watches_pods"),
    [
        ("name zk-0.zk", ZK_0_NAMES, True),
        ("name stub", ["stub", "stub.shop"], True),
        ("name svc/stub", ["stub", "stub.shop"], True),
        ("name svc/stub.other", ["stub.other"], False),
        ("name * except *.zk,stub.*,git,zk.*,api.github.com,svc/zk", ["api.pay.example"], False),
    ],
)
async def test_the_directive_knows_written_names_too(running, line, names, watches_pods):
    faults = f"faults {{\n{line} rcode REFUSED\n}}"
    corefile = ". {\n" + faults + walks.COREFILE.partition("}")[2]
    async with running(corefile=corefile) as server:
        assert server.plugin("kubernetes").needs_pods == watches_pods
        found = await changed(server)
        assert {name: found.get(name) for name in names} == dict.fromkeys(names, "REFUSED")
        assert found.keys() <= {*names, "zk-0.zk.shop.svc", "git.home.test"}


def test_a_services_fault_needs_a_cluster():
    assert "only with the kubernetes plugin" in refusal_of(". {\nfaults {\nname svc/a drop\n}\n}")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("https://API.pay.example/v1/charge?x=1", "write api.pay.example$"),
        ("postgres://user:pw@db:5432/shop", "write db$"),
        ("zk-0.zk:2181", "write zk-0.zk$"),
        ("*.pay.example/*", r"write \*.pay.example$"),
        (".pay.example", r"write \*.pay.example$"),
        ("bücher.example", "write xn--bcher-kva.example$"),
        ("10.0.0.1", "is an address"),
        ("http://[::1]:80", "is an address"),
        ("deploy/web", "write svc/NAME"),
        ("svc/zk:2181", "write svc/NAME"),
        ("^db\\..+$", r"the only wildcard is \*"),
        ("a.test,b.test", "is not a name"),
    ],
)
def test_a_name_that_can_never_match_is_refused_with_the_one_that_was_meant(text, advice):
    for read in (
        lambda: read_fault({"name": text, "drop": True}),
        lambda: read_override(f"{text} A 10.0.0.1"),
    ):
        with pytest.raises(ValueError, match=advice):
            read()


def test_a_target_that_is_no_name_is_refused():
    with pytest.raises(ValueError, match=r"write stub$"):
        read_override("a.test CNAME http://stub:8080")


@pytest.mark.parametrize("text", ["0/25.2.0.192.in-addr.arpa", "_a._tcp.b", r"a\032b", "."])
def test_odd_names_that_can_be_asked_are_taken(text):
    assert read_fault({"name": text, "drop": True}).name == text


@pytest.mark.parametrize(
    "line", ["a 5 IN CNAME b", "a. 5 IN CNAME b.", "a 5 IN CNAME b.", '*.a 5 IN TXT "b."']
)
def test_a_line_keeps_its_final_dots(line):
    assert read_override(line).line == read_override(f"{line} ; note.").line == line
