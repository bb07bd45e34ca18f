"""Checks that no other test would miss if they were gone."""

import asyncio
from types import SimpleNamespace

import pytest

from corepy import clock, load_configuration
from corepy.control.client import ControlClient, ControlError
from corepy.testing import Harness
from corepy_plugins.control.crds import definitions
from corepy_plugins.control.objects.specs import read_fault, read_records
from corepy_plugins.control.rules.usage import Claim, Sent, Usage
from corepy_plugins.control.rules.waiting import NotPods
from tests.plugins.control.walks import GIT, NO_POD, PAY, SHOP, STUB, ask, walk
from tests.support.dns_objects import dns_fault, dns_record


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"records": ["a A 10.0.0.1"] * 1001}, "the limit is 1000"),
        ({"podSelector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}, "none of In"),
        ({"podSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "needs values"),
    ],
)
def test_a_bad_spec(spec, cause):
    with pytest.raises(ValueError, match=cause):
        read_records({"records": ["a A 10.0.0.1"]} | spec, "shop", "x")


async def test_http_refuses_a_service_without_a_cluster():
    async with Harness(". {\ncontrol 127.0.0.1:0\n}") as server:
        client = ControlClient("{}:{}".format(*server.plugin("control").address))
        with pytest.raises(ControlError, match="only with the kubernetes plugin"):
            await asyncio.to_thread(client.fault, "svc/db", drop=True)


def verdicts(*queries, count=9, retries_anew=False):
    """Each query is a name, a type and a time. All have one written name, and their own id."""
    usage = Usage()
    claims = (
        Claim(SHOP, [0, name], Sent(name, type, id, time), True, retries_anew, 5)
        for id, (name, type, time) in enumerate(queries)
    )
    return [usage.take(claim, count) for claim in claims]


def test_what_belongs_to_one_look_up():
    assert verdicts((1, "A", 0), (1, "AAAA", 1), (2, "A", 5)) == ["begin", "join", "join"]
    for second in [(1, "A", 0), (1, "AAAA", 3), (1, "SRV", 0), (2, "A", 6)]:
        assert verdicts((1, "A", 0), second) == ["begin", "begin"], second
    assert verdicts((1, "A", 0), (2, "A", 0), (1, "AAAA", 0))[-1] == "begin"
    assert verdicts(*[(1, "A", 0)] * 3, retries_anew=True) == ["begin", "join", "begin"]
    assert verdicts((1, "A", 0), (1, "A", 0), (2, "A", 0), count=1)[1:] == ["supersede", "miss"]
    assert verdicts(*((step, "A", 0) for step in range(1, 50))).count("begin") == 2


def test_how_long_an_address_counts_as_no_pod():
    def pod(*ips, host_network=False):
        return SimpleNamespace(ips=ips, host_network=host_network, finished=False)

    known = NotPods()
    assert not known.may_be_new("127.0.0.1")
    waits = 0
    for _ in range(5):
        if known.may_be_new(NO_POD):
            known.add(NO_POD)
            waits += 1
        assert not known.may_be_new(NO_POD)
        known.note_pod(pod())
    assert waits == 3
    known.note_pod(pod(NO_POD))
    assert known.may_be_new(NO_POD)
    known.note_pod(pod(NO_POD, host_network=True))
    assert not known.may_be_new(NO_POD)
    clock.skip(601)
    assert known.may_be_new(NO_POD)


async def test_a_final_dot_means_every_query_that_matches(running):
    async with running(dns_fault("shop/x", name="*.home.test.", rcode="REFUSED")) as server:
        assert await walk(server, "api.pay.example") == "REFUSED"


async def test_what_a_fault_cannot_hit_is_still_replayed(running, replaying):
    faults = [
        dns_fault("kube-system/x", name="api.pay.", drop=True),
        dns_fault("kube-system/y", name="api.*", drop=True, **{"except": ["api.pay.example"]}),
    ]
    async with running(*faults) as server:
        assert [await ask(server, "api.pay.example") for _ in range(3)] == [PAY] * 3
        last = server.plugin("control")._state.journal.entries()[-1]
        assert (last.duration is None) == replaying


async def test_a_services_fault_takes_its_name_even_if_it_is_gone_and_no_outside_name(running):
    record = dns_record("shop/y", "gone.shop.svc.example. A 10.0.0.1")
    async with running(dns_fault("shop/x", name="svc/gone", rcode="REFUSED"), record) as server:
        assert await walk(server, "gone") == "REFUSED"
        assert await walk(server, "gone.shop.svc.example.") == "10.0.0.1"


async def test_a_denial_is_authoritative_and_the_trace_says_what_each_fault_does(running):
    faults = {
        "a": ({"rcode": "NXDOMAIN"}, "answers it with NXDOMAIN"),
        "b": ({"delay": 2}, "delays it by 2s"),
        "c": ({"drop": True, "outside": True}, "drops it if it would leave the cluster"),
    }
    items = [dns_fault(f"shop/{x}", name=f"{x}.test", **faults[x][0]) for x in faults]
    async with running(*items) as server:
        assert "aa" in (await server.ask("a.test", client=SHOP)).flags
        for name, (_, effect) in faults.items():
            trace = await server.trace(f"{name}.test", client=SHOP)
            assert trace.hops[0].notes == [f"the DNSFault shop/{name} {effect}"]
        assert not any(fault.hits for fault in server.plugin("control").faults if fault.spec.delay)


async def test_a_hermetic_fault_denies_a_step_without_asking_for_it(running):
    async with running(dns_fault("shop/x", outside=True, drop=True)) as server:
        assert await ask(server, "a.example.home.test") == "NXDOMAIN"
        assert await ask(server, "a.example.home.test", NO_POD) == "NXDOMAIN"
        assert await ask(server, "git.home.test", NO_POD) == GIT
        entries = server.plugin("control")._state.journal.entries()
        assert [entry.exchange.plugin for entry in entries[:2]] == ["control", "forward"]


async def test_a_broken_fault_with_no_readable_name_blocks_nothing(running):
    async with running(dns_fault("shop/x", name="https://a.test", drop=True)) as server:
        assert await walk(server, "api.pay.example") == PAY


async def test_a_step_that_fails_gets_an_exact_override_and_no_wildcard(running):
    corefile = """. {
        control 127.0.0.1:0 {
            objects
        }
        template ANY ANY home.test {
            rcode SERVFAIL
        }
        kubernetes cluster.local {
            manifests cluster.yaml
        }
    }
    refused.test {
        template ANY ANY {
            rcode REFUSED
        }
    }"""
    lines = "a.example A 10.0.0.1", "*.home.test A 10.0.0.2", "c.test CNAME x.refused.test."
    async with running(dns_record("shop/x", *lines), corefile=corefile) as server:
        assert await ask(server, "a.example.home.test") == "10.0.0.1"
        assert await ask(server, "b.example.home.test") == "SERVFAIL"
        reply = await server.ask("c.test", client=SHOP)
        assert (reply.rcode, reply.values) == ("NOERROR", ["x.refused.test."])


async def test_a_query_for_the_cname_itself_does_not_follow_it(running):
    async with running(dns_record("shop/x", "a.test CNAME gone.example.")) as server:
        assert (await server.ask("a.test", "CNAME", client=SHOP)).rcode == "NOERROR"


async def test_objects_that_an_earlier_release_stored_in_kube_system_act_on_every_client(running):
    line = "api.pay.example. 5 IN CNAME stub.shop.svc.cluster.local."
    fault = dns_fault("kube-system/y", name="api.github.com", rcode="REFUSED", duration="5m0s")
    async with running(dns_record("kube-system/x", line), fault) as server:
        for client in (SHOP, NO_POD):
            assert await walk(server, "api.pay.example", client) == STUB
            assert await walk(server, "api.github.com", client) == "REFUSED"


async def test_an_object_does_not_stop_a_new_replicas_query_to_itself():
    fault = read_fault({"name": "*", "drop": True}, "kube-system", "x")
    for client, is_taken in [(SHOP, False), (NO_POD, True)]:
        request = SimpleNamespace(client=client, origin=SimpleNamespace(address=SHOP))
        assert fault._takes_address(request) == is_taken


def test_check_needs_no_token_file(tmp_path):
    corefile = ". {\ncontrol {\ntoken_file absent\n}\n}"
    assert load_configuration(tmp_path / "Corefile", corefile, checking=True).plugins


def test_the_schema_keeps_the_type_of_a_plain_field():
    schema = definitions()[1]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    fields = schema["properties"]["spec"]["properties"]
    assert (fields["count"]["type"], fields["delay"].get("type")) == ("integer", None)


async def test_only_a_query_that_depends_on_its_pod_waits_and_one_that_is_dropped_stays_so(running):
    async def give_up(request):
        return False

    lines = "api.pay.example A 10.0.0.1", "stub A 10.0.0.2"
    async with running(dns_record("kube-system/x", *lines)) as server:
        server.plugin("control")._unknown = SimpleNamespace(may_be_new=bool, wait=give_up)
        assert await ask(server, "api.pay.example", NO_POD) == "10.0.0.1"
        assert await ask(server, "stub.shop.svc.cluster.local", NO_POD) == "DROPPED"


async def test_the_watch_for_a_reload_ends_with_the_last_delay(running):
    async with running(dns_fault("shop/x", name="stub", delay="1ms")) as server:
        assert await walk(server, "stub") == STUB
        await asyncio.wait_for(server.plugin("control")._reload_watch, 30)


async def test_a_fault_on_an_overridden_name_is_no_blocked_leak(running):
    fault = dns_fault("shop/x", name="*.example", rcode="REFUSED")
    async with running(fault, dns_record("shop/y", "a.example A 10.0.0.1")) as server:
        assert await ask(server, "a.example") == await ask(server, "b.example") == "REFUSED"
        client = ControlClient("{}:{}".format(*server.plugin("control").address))
        assert [query.outside for query in await asyncio.to_thread(client.queries)] == [False, True]
