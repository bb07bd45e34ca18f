"""DNSRecord and DNSFault objects, from manifests."""

import asyncio
import random
from contextlib import asynccontextmanager

import pytest

from corepy.control.endpoint import Endpoint
from corepy.testing import Harness
from tests.lab.objects import pod, service
from tests.support.dns_objects import dns_fault, dns_record, write_manifests
from tests.support.editing import refusal_of
from tests.support.watching import until

A, A_CANARY, B, OTHER, NO_POD = (f"10.244.0.{n}" for n in range(1, 6))
CLUSTER = [
    pod("a/web", A, {"app": "web"}),
    pod("a/canary", A_CANARY, {"app": "web", "track": "canary"}),
    pod("b/web", B, {"app": "web"}),
    pod("other/web", OTHER),
    service("a/mock", "10.96.0.7", "http:80"),
    service("other/pay", "", "", type="ExternalName", externalName="api.pay.test"),
]
COREFILE = """. {
    control 127.0.0.1:0 {
        objects
    }
    rewrite name old.pay.test api.pay.test
    autopath @kubernetes
    cache 300
    hosts {
        192.0.2.1 api.pay.test db.test
        fallthrough
    }
    kubernetes cluster.local {
        manifests cluster.yaml
    }
    template ANY ANY missing.test {
        rcode NXDOMAIN
    }
}"""
NAME, REAL = "api.pay.test", "192.0.2.1"


@pytest.fixture
def running(tmp_path):
    @asynccontextmanager
    async def start(*objects):
        write_manifests(tmp_path, *CLUSTER, *objects)
        async with Harness(COREFILE, folder=tmp_path) as server:
            yield server

    return start


async def outcome(server, client, name=NAME, type="A"):
    """The address at the end of the answer, or else the response code."""
    reply = await server.ask(name, type, client=client)
    return next((value for value in reply.values if value[0].isdigit()), reply.rcode)


async def outcomes(server, name=NAME):
    return [await outcome(server, client, name) for client in (A, A_CANARY, B, OTHER, NO_POD)]


async def http(server, method, path, body=None):
    address = "{}:{}".format(*server.plugin("control").address)
    return await asyncio.to_thread(Endpoint(address, address, None, 20).call, method, path, body)


@pytest.mark.parametrize(
    ("rule", "bent"),
    [
        (dns_record("a/pay", f"{NAME}. 300 CNAME mock.a.svc.cluster.local."), "10.96.0.7"),
        (dns_fault("a/pay", name=NAME, rcode="NOERROR"), "NOERROR"),
    ],
    ids=["record", "fault"],
)
async def test_no_way_to_a_name_carries_one_namespaces_answer_to_another(running, rule, bent):
    objects = [rule, dns_record("kube-system/alias", f"alias.test. 300 CNAME {NAME}.")]
    expected = {A: bent, B: REAL, OTHER: REAL, NO_POD: REAL}
    ways = [NAME, "alias.test", "old.pay.test", "pay.other.svc.cluster.local"]
    cases = [(client, name) for client in expected for name in ways]
    cases += [(A, f"{NAME}.a.svc.cluster.local"), (B, f"{NAME}.b.svc.cluster.local")]
    cases += [(OTHER, f"{NAME}.other.svc.cluster.local")]
    async with running() as server:
        for client, name in cases * 2:  # fills the cache and the replay table
            await outcome(server, client, name)
        write_manifests(server.configuration.path.parent, *CLUSTER, *objects)
        await until(lambda: len(server.plugin("control")._state.objects.all()) == 2)
        for client, name in random.Random(1).choices(cases, k=300):
            assert await outcome(server, client, name) == expected[client], (client, name)


@pytest.mark.replay("on")
async def test_names_that_no_scoped_rule_matches_are_still_replayed(running):
    objects = (
        dns_fault("a/x", name="db.*", type="AAAA", rcode="NOERROR"),
        dns_record("a/y", "y. A 1.1.1.1"),
    )
    async with running(*objects) as server:
        for name, type in [("db.test", "A"), ("db.test", "AAAA"), (NAME, "A")]:
            for _ in range(4):
                await outcome(server, A, name, type)
        entries = await http(server, "GET", "/queries?namespace=a&pod=web")
    replayed = {(entry["name"], entry["type"]) for entry in entries if entry["replayed"]}
    assert replayed == {("db.test.", "A"), (f"{NAME}.", "A")}
    assert {entry["workload"] for entry in entries} == {"Pod/web"}


async def test_the_narrowest_scope_wins(running):
    canary = {"matchExpressions": [{"key": "track", "operator": "In", "values": ["canary"]}]}
    async with running(
        dns_record("kube-system/all", f"{NAME} A 10.0.0.1"),
        dns_record(
            "kube-system/web", f"{NAME} A 10.0.0.2", podSelector={"matchLabels": {"app": "web"}}
        ),
        dns_record("a/all", f"{NAME} A 10.0.0.3"),
        dns_record("a/canary", f"{NAME} CNAME mock.a.svc.cluster.local", podSelector=canary),
        dns_record("b/wild", "*.test A 10.0.0.4"),
    ) as server:
        assert await outcomes(server) == ["10.0.0.3", "10.96.0.7", "10.0.0.2", *["10.0.0.1"] * 2]
        assert await outcomes(server, "db.test") == [REAL, REAL, "10.0.0.4", REAL, REAL]


@pytest.mark.parametrize("early", [(0, 2), (1, 4)])
@pytest.mark.replay("either")
async def test_overlapping_objects_act_alike_in_whatever_order_they_come(running, tmp_path, early):
    objects = [
        dns_record("a/1", f"{NAME} A 10.0.0.1", podSelector={"matchLabels": {"app": "web"}}),
        dns_record("a/2", f"{NAME} A 10.0.0.2", podSelector={"matchLabels": {"track": "canary"}}),
    ]
    for name, rcode, second in [("a", "NOTIMP", 2), ("b", "REFUSED", 1), ("c", "SERVFAIL", 1)]:
        objects.append(fault := dns_fault(f"a/{name}", name="db.*", rcode=rcode))
        fault["metadata"]["creationTimestamp"] = f"2020-01-01T00:00:0{second}Z"
    async with running(*(objects[at] for at in early)) as server:
        write_manifests(tmp_path, *CLUSTER, *objects)
        await until(lambda: len(server.plugin("control")._state.objects.all()) == len(objects))
        assert await outcome(server, A_CANARY) == "10.0.0.1"
        assert await outcome(server, A, "db.test") == "REFUSED"


async def test_a_faults_scope(running):
    async with running(
        dns_fault("a/x", name=NAME, rcode=4, podSelector={"matchLabels": {"track": "canary"}}),
        dns_fault("kube-system/x", name=NAME, rcode="REFUSED", namespace="b"),
        dns_fault("kube-system/y", name="db.*", rcode="SERVFAIL"),
    ) as server:
        assert await outcomes(server) == [REAL, "NOTIMP", "REFUSED", REAL, REAL]
        assert await outcomes(server, "db.test") == ["SERVFAIL"] * 5


async def test_http_records_have_a_namespace_and_http_leaves_objects_alone(running):
    async with running(dns_record("a/x", f"{NAME} A 10.0.0.1")) as server:
        made = await http(
            server, "POST", "/records", {"record": f"{NAME} A 10.0.0.2", "namespace": "b"}
        )
        assert await outcomes(server) == ["10.0.0.1", "10.0.0.1", "10.0.0.2", REAL, REAL]
        listed = {
            "id": None,
            "record": f"{NAME} 5 IN A 10.0.0.1",
            "namespace": "a",
            "object": "a/x",
        }
        assert await http(server, "GET", "/records") == [made, listed]
        await http(server, "DELETE", "/records")
        assert await outcomes(server) == ["10.0.0.1", "10.0.0.1", REAL, REAL, REAL]


async def test_a_reload_keeps_counts_and_one_without_the_option_lifts_all(running):
    objects = dns_fault("a/x", name=NAME, rcode=2, count=2), dns_record("b/x", f"{NAME} A 10.0.0.1")
    async with running(*objects) as server:
        assert await outcome(server, A) == "SERVFAIL"
        assert await server.reload()
        assert await outcomes(server) == ["SERVFAIL", REAL, "10.0.0.1", REAL, REAL]
        assert await server.reload(COREFILE.replace("objects", ""))
        assert await outcomes(server) == [REAL] * 5


async def test_deleting_an_object_releases_its_queries(running, tmp_path):
    async with running(dns_fault("a/slow", name=NAME, delay="5m")) as server:
        slow = asyncio.create_task(outcome(server, A))
        assert await outcome(server, B) == REAL
        assert not slow.done()
        write_manifests(tmp_path, *CLUSTER)
        assert await asyncio.wait_for(slow, 30) == REAL


BAD = {
    "the data is missing": dns_record("a/1", "db.test A 10.0.0.9", "x.test A"),
    "a CNAME stands alone": dns_record("a/z", "db.test A 10.0.0.9", f"{NAME} CNAME x.test"),
    "it is not a list": dns_record("a/2") | {"spec": {"records": "db.test A 10.0.0.9"}},
    "its spec is missing": dns_record("a/3") | {"spec": None},
    "it has no records": dns_record("a/4"),
    "did you mean 'podSelector'": dns_record("a/5", "db.test A 10.0.0.9", podselector={}),
    "unknown field `app`": dns_record("a/6", "db.test A 10.0.0.9", podSelector={"app": "web"}),
    "not a label's key or value": dns_fault(
        "a/7", name="db.*", drop=True, podSelector={"matchLabels": {"app": "web),x in (y"}}
    ),
    "only on the pods of a": dns_fault("a/8", name="db.*", drop=True, namespace="b"),
    "exactly one of": dns_fault("kube-system/9", name="db.*"),
}


async def test_bad_objects_are_logged_and_harm_no_other_namespace(running, caplog):
    async with running(dns_record("a/good", f"{NAME} A 10.0.0.1"), *BAD.values()) as server:
        assert await outcome(server, A) == "10.0.0.1"
        assert await outcomes(server, "db.test") == ["SERVFAIL"] * 2 + [REAL] * 3
    for cause, item in BAD.items():
        place = "{kind} {metadata[namespace]}/{metadata[name]} ".format_map(item)
        assert any(place in line and cause in line for line in caplog.messages), cause
    assert "Traceback" not in caplog.text


def test_the_option_needs_a_cluster():
    assert ":3: " in (refusal := refusal_of(". {\n control {\n objects\n }\n}"))
    assert "needs the kubernetes plugin" in refusal
