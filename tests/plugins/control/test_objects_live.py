"""The objects on a real API server: their schema, their status, and pods that come late."""
# ruff: noqa: F811

import asyncio
import http.client
import subprocess
from contextlib import AsyncExitStack
from itertools import cycle

import pytest

from corepy.kube import ApiError
from corepy.testing import Harness
from tests.lab import objects, sandbox
from tests.plugins.control.walks import look_up
from tests.support.dns_objects import dns_fault, dns_record
from tests.support.needs import needs
from tests.support.objects_cluster import cluster  # noqa: F401
from tests.support.server import COREPY
from tests.support.watching import until

REAL, REPLICAS = ["192.0.2.1"], "/apis/corepy.test/v1/dnsreplicas"
UNUSED = (f"10.244.19.{number}" for number in range(1, 255))
"""The pods of earlier tests stay, with their addresses."""


@pytest.fixture
async def replica(cluster):
    async with AsyncExitStack() as servers:
        yield lambda: servers.enter_async_context(Harness(cluster.corefile))


async def condition(api, item, reason):
    """The Active condition, once it has this reason for the object's present generation."""

    def current():
        stored = api.get(item)
        wanted = reason, stored["metadata"]["generation"]
        conditions = stored.get("status", {}).get("conditions", [])
        return next(
            (c for c in conditions if (c["reason"], c["observedGeneration"]) == wanted), None
        )

    return await until(current)


async def test_active_means_that_every_replica_acts(cluster, api, namespace, replica):
    api.create(objects.pod(f"{namespace}/web", "10.244.1.1"))
    servers = [await replica(), await replica()]
    # Each learns of the other through a watch, which lags while its definition is new.
    writers = [server.plugin("control")._follower._writer for server in servers]
    await until(lambda: all(len(writer._alive()) == 2 for writer in writers))
    api.create(record := dns_record(f"{namespace}/x", "api.test A 10.0.0.1"))
    for address in ("10.0.0.1", "10.0.0.2"):
        api.patch(record, {"spec": {"records": [f"api.test A {address}"]}})
        assert (await condition(api, record, "Applied"))["status"] == "True"
        assert len(api.get(record)["status"]["replicas"]) == 2
        for server in servers:
            assert (await server.ask("api.test", client="10.244.1.1")).values == [address]
    version = api.get(record)["metadata"]["resourceVersion"]
    async with Harness(cluster.corefile) as late:
        assert (await late.ask("api.test", client="10.244.1.1")).values == ["10.0.0.2"]
        assert await late.reload()
        assert len(api.call("GET", REPLICAS)["items"]) == 3
    assert len(api.call("GET", REPLICAS)["items"]) == 2
    assert api.get(record)["metadata"]["resourceVersion"] == version
    api.delete(record)
    for server in servers:

        async def is_real(server=server):
            return (await server.ask("api.test", client="10.244.1.1")).values == REAL

        await until(is_real)


@needs("kubectl")
async def test_the_fault_command_takes_fractions_of_a_second(cluster, namespace, replica):
    server = await replica()
    command = [*COREPY, "fault", "db.*", "--delay=300ms", "--duration=90.5s", f"-n{namespace}"]
    command.append(f"--kubeconfig={cluster.admin_kubeconfig}")
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    faults = [f for f in server.plugin("control").faults if f.scope.namespace == namespace]
    assert [(fault.spec.delay, fault.spec.duration) for fault in faults] == [(0.3, 90.5)]


async def test_a_silent_replica_is_waited_for_until_it_counts_as_gone(
    api, namespace, replica, monkeypatch
):
    monkeypatch.setattr("corepy_plugins.control.objects.status.RENEW_SECONDS", 0.1)
    silent = {"apiVersion": "corepy.test/v1", "kind": "DNSReplica", "metadata": {"name": "silent"}}
    api.create(silent | {"spec": {"renewTime": "2020-01-01T00:00:00Z", "pod": f"{namespace}/dns"}})
    api.create(objects.pod(f"{namespace}/dns", "10.244.9.1"))
    serving = objects.endpoint_slice(f"{namespace}/dns", "dns:53", [objects.endpoint("10.244.9.1")])
    api.create(serving)
    await replica()
    api.create(fault := dns_fault(f"{namespace}/x", name="db.*", drop=True))
    pending = await condition(api, fault, "Pending")
    assert (pending["status"], pending["message"]) == ("False", "waiting for the replicas silent")
    for limit in ("ALIVE_SECONDS", "_DELETE_SECONDS"):
        monkeypatch.setattr(f"corepy_plugins.control.objects.replicas.{limit}", 0.5)
    await asyncio.sleep(1)
    await condition(api, fault, "Pending")  # it is silent, but it still gets queries
    api.delete(serving)
    await condition(api, fault, "Applied")
    await until(lambda: len(api.call("GET", REPLICAS)["items"]) == 1)


async def test_a_bad_object_says_why_and_the_one_that_acts_stays(api, namespace, replica):
    api.create(objects.pod(f"{namespace}/web", "10.244.2.1"))
    servers = [await replica(), await replica()]
    api.create(good := dns_record(f"{namespace}/z", "api.test A 10.0.0.1"))
    await condition(api, good, "Applied")
    api.create(bad := dns_record(f"{namespace}/a", "api.test A 10.0.0"))
    assert "'10.0.0' is not an IP address" in (await condition(api, bad, "Invalid"))["message"]
    api.patch(bad, {"spec": {"records": ["api.test CNAME db.test"]}})
    assert f"DNSRecord {namespace}/z" in (await condition(api, bad, "Conflict"))["message"]
    for server in (*servers, await replica()):
        assert (await server.ask("api.test", client="10.244.2.1")).values == ["10.0.0.1"]
    api.delete(good)
    await condition(api, bad, "Applied")


async def test_a_restart_does_not_revive_a_fault_that_has_ended(api, namespace, replica):
    api.create(objects.pod(f"{namespace}/web", "10.244.3.1"))
    await replica()
    api.create(fault := dns_fault(f"{namespace}/x", name="db.*", rcode=2, duration="1s"))
    await condition(api, fault, "Expired")
    assert (await (await replica()).ask("db.test", client="10.244.3.1")).values == REAL


@pytest.mark.parametrize("library", ["glibc", "go"])
async def test_the_replicas_share_a_count_and_a_restart_adds_nothing(
    api, namespace, replica, library
):
    address = f"10.244.5.{len(library)}"
    api.create(objects.pod(f"{namespace}/web", address))
    api.create(objects.service(f"{namespace}/db", "", "sql:5432"))
    servers = [await replica(), await replica()]
    api.create(fault := dns_fault(f"{namespace}/x", name="db", rcode=2, count=3))

    async def failures(turns, times):
        found = [await look_up(turns, "db", library, address, namespace) for _ in range(times)]
        return [outcome == "SERVFAIL" for outcome in found]

    await condition(api, fault, "Applied")
    # The turns are uneven, so that a retry goes to the other replica too.
    assert await failures(cycle([*servers, servers[0]]), 2) == [True, True]
    assert await failures(cycle([await replica(), *servers]), 3) == [True, False, False]
    assert (await condition(api, fault, "UsedUp"))["message"] == "it has hit 3 of 3 look-ups"
    assert await failures(cycle([await replica()]), 1) == [False]
    await until(lambda: api.get(fault)["status"].get("firstHitAt"))
    api.patch(fault, {"spec": {"count": 1}})
    await condition(api, fault, "Applied")
    assert not {"usage", "firstHitAt"} & api.get(fault)["status"].keys()
    assert await failures(cycle(servers), 2) == [True, False]


async def test_a_replica_that_cannot_write_counts_by_itself(
    api, namespace, replica, monkeypatch, caplog
):
    async def refuse(*args, **options):
        raise ApiError(503, "the API server is away")

    api.create(objects.pod(f"{namespace}/web", "10.244.6.1"))
    server = await replica()
    api.create(fault := dns_fault(f"{namespace}/x", name="db.test", rcode=2, count=2))
    await condition(api, fault, "Applied")
    with monkeypatch.context() as patch:
        patch.setattr(type(server.plugin("kubernetes").client), "request", refuse)
        found = [(await server.ask("db.test", client="10.244.6.1")).rcode for _ in range(3)]
    assert found == ["SERVFAIL", "SERVFAIL", "NOERROR"]
    assert caplog.text.count("this replica counts by itself: the API server is away") == 1


@pytest.mark.replay("either")
async def test_only_so_many_queries_wait_for_a_shared_count(api, namespace, replica, monkeypatch):
    async def slow(*args, **options):
        await may_write.wait()
        return await request(*args, **options)

    monkeypatch.setattr("corepy_plugins.control.objects.usage._MAX_WAITING", 4)
    monkeypatch.setattr("corepy_plugins.control.objects.usage.WRITE_SECONDS", 60)
    api.create(objects.pod(f"{namespace}/web", address := next(UNUSED)))
    server, may_write = await replica(), asyncio.Event()
    api.create(fault := dns_fault(f"{namespace}/x", name="*.db.test", rcode=2, count=100))
    await condition(api, fault, "Applied")
    await until(lambda: server.plugin("kubernetes").pod_at(address))
    client = type(server.plugin("kubernetes").client)
    request = client.request
    monkeypatch.setattr(client, "request", slow)
    asked = [asyncio.create_task(server.ask(f"n{n}.db.test", client=address)) for n in range(20)]
    try:
        # At most 4 are in the write, and 4 wait for the next.
        await until(lambda: sum(task.done() for task in asked) >= 12)
        assert sum(not task.done() for task in asked) >= 4
    finally:
        may_write.set()
    assert {reply.rcode for reply in await asyncio.gather(*asked)} == {"SERVFAIL"}


async def test_a_fresh_replica_blocks_the_name_that_an_invalid_edit_lost(api, namespace, replica):
    api.create(objects.pod(f"{namespace}/web", "10.244.7.1"))
    first = await replica()
    api.create(record := dns_record(f"{namespace}/x", "api.test A 10.0.0.1"))
    api.create(fault := dns_fault(f"{namespace}/x", name="db.test", rcode="NXDOMAIN"))
    for item, typo in (record, {"records": ["api..test A 10.0.0.1"]}), (fault, {"name": "db:1"}):
        await condition(api, item, "Applied")
        api.patch(item, {"spec": typo})
        assert "its names get SERVFAIL" in (await condition(api, item, "Invalid"))["message"]
    for server in (first, await replica()):
        for name in ("api.test", "db.test"):
            assert (await server.ask(name, client="10.244.7.1")).rcode == "SERVFAIL"


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (dns_record("default/x"), "at least 1 items"),
        (dns_record("default/x", *["a TXT " + "x" * 300] * 900), "over 256 KiB"),
        (dns_fault("default/x", name="a"), "exactly one of"),
        (dns_fault("default/x", name="a", drop=True, delay=1), "exactly one of"),
        (dns_fault("default/x", drop=True), "the name is missing"),
        (dns_fault("default/x", name="a", delay="soon"), "spec.delay"),
        (dns_fault("default/x", name="a", drop=True, probability=2), "spec.probability"),
        (dns_fault("default/x", name="a", drop=True, seed=1), "without a probability"),
    ],
)
def test_the_schema_refuses(api, item, cause):
    with pytest.raises(http.client.HTTPException, match=cause):
        api.create(item)


@needs("kubectl")
async def test_kubectl_waits_and_lists(cluster, api, namespace, replica):
    def kubectl(words):
        command = ["kubectl", "--kubeconfig", cluster.admin_kubeconfig, "-n", namespace]
        cache = f"--cache-dir={cluster.work}/kubectl"
        return asyncio.to_thread(
            subprocess.check_output, [*command, cache, *words.split()], text=True
        )

    await replica()
    api.create(dns_fault(f"{namespace}/slow", name="db.*", delay="2s"))
    api.create(dns_fault(f"{namespace}/sealed", outside=True, rcode=3, **{"except": ["a.test"]}))
    api.create(dns_record(f"{namespace}/pay", "api.test A 10.0.0.1"))
    await kubectl("wait --for condition=Active --timeout 60s dnsfaults,dnsrecords --all")
    rows = [
        " ".join(row.split()) for row in (await kubectl("get dnsfaults,dnsrecords")).splitlines()
    ]
    for start in (
        "slow True Applied db.* 2s",
        "sealed True Applied 3 true",
        'pay True Applied ["api',
    ):
        assert any(f"/{start}" in row for row in rows), rows


@pytest.mark.parametrize(
    ("rule", "rcode", "values"),
    [
        (lambda key: dns_record(key, "api.test A 10.0.0.1"), "NOERROR", ["10.0.0.1"]),
        (lambda key: dns_fault(key, name="api.test", rcode="REFUSED"), "REFUSED", []),
        (
            lambda key: dns_fault(key, outside=True, answer=["::1", "10.0.0.1", "10.0.0.2"]),
            "NOERROR",
            ["10.0.0.1", "10.0.0.2"],
        ),
    ],
)
async def test_a_new_pods_first_query_waits_for_its_address(
    api, namespace, replica, monkeypatch, rule, rcode, values
):
    monkeypatch.setattr("corepy_plugins.control.rules.waiting.MAX_POD_WAIT", 60)
    server, address = await replica(), f"10.244.4.{len(values) + 1}"
    api.create(item := rule(f"{namespace}/x"))
    await condition(api, item, "Applied")
    name = "new.test" if item["spec"].get("outside") else "api.test"
    first = asyncio.create_task(server.ask(name, client=address))
    assert (await server.ask("other.svc.cluster.local", client=address)).rcode == "NXDOMAIN"
    await asyncio.sleep(0.1)
    assert not first.done()
    api.create(objects.pod(f"{namespace}/job", address))
    assert ((await first).rcode, (await first).values) == (rcode, values)
    entries = server.plugin("control")._state.journal.entries()
    assert [entry.client.pod for entry in entries] == ["job", "job"]


async def test_a_client_that_is_no_pod_waits_only_once(api, namespace, replica, monkeypatch):
    server = await replica()
    api.create(item := dns_fault(f"{namespace}/x", name="api.test", drop=True))
    await condition(api, item, "Applied")
    for seconds in (0.1, 600):
        monkeypatch.setattr("corepy_plugins.control.rules.waiting.MAX_POD_WAIT", seconds)
        reply = await asyncio.wait_for(server.ask("api.test", client="172.18.0.2"), 30)
        assert reply.values == REAL


async def test_nothing_is_active_while_coredns_shares_the_service(
    api, namespace, replica, monkeypatch
):
    monkeypatch.setenv("POD_NAMESPACE", namespace)
    monkeypatch.setenv("POD_NAME", "corepy")
    ours, theirs = next(UNUSED), next(UNUSED)
    api.create(objects.pod(f"{namespace}/corepy", ours, {"corepy.test/server": "up"}))
    api.create(objects.pod(f"{namespace}/coredns", theirs))
    api.create(objects.service(f"{namespace}/dns", "", "dns:53/UDP"))
    both = [{"addresses": [ip]} for ip in (ours, theirs)]
    api.create(backends := objects.endpoint_slice(f"{namespace}/dns", "dns:53/UDP", both[:1]))
    await replica()
    api.create(record := dns_record(f"{namespace}/x", "api.test A 10.0.0.1"))
    await condition(api, record, "Applied")
    api.patch(backends, {"endpoints": both})
    assert "coredns answers a share" in (await condition(api, record, "Pending"))["message"]
    api.patch(backends, {"endpoints": both[:1]})
    await condition(api, record, "Applied")


async def test_an_address_that_was_no_pod_is_waited_for_again_when_a_pod_starts(
    api, namespace, replica, monkeypatch
):
    server, address = await replica(), "10.244.8.1"
    api.create(item := dns_fault(f"{namespace}/x", name="api.test", rcode="REFUSED"))
    await condition(api, item, "Applied")
    monkeypatch.setattr("corepy_plugins.control.rules.waiting.MAX_POD_WAIT", 0.1)
    for _ in range(3):  # so that the reply is recorded for replay
        assert (await server.ask("api.test", client=address)).values == REAL
    monkeypatch.setattr("corepy_plugins.control.rules.waiting.MAX_POD_WAIT", 60)
    pod = objects.pod(f"{namespace}/next", address)
    api.create({word: value for word, value in pod.items() if word != "status"})
    await until(lambda: server.plugin("control").not_pods.may_be_new(address))
    first = asyncio.create_task(server.ask("api.test", client=address))
    await asyncio.sleep(0.1)
    api.call("PATCH", f"{sandbox.location(pod)}/status", {"status": pod["status"]})
    assert (await first).rcode == "REFUSED"


async def test_the_status_names_the_pods_that_it_cannot_reach(api, namespace, replica):
    def pod(name, address, labels, **spec):
        item = objects.pod(f"{namespace}/{name}", address, labels)
        item["spec"] |= spec
        api.create(item)
        return item

    async def unreachable(item, count):
        await until(lambda: len(api.get(item)["status"].get("unreachablePods", [])) == count)
        return api.get(item)["status"].get("unreachablePods")

    web = {"app": "web"}
    pod("plain", "10.244.10.1", web)
    host = pod("host", "172.18.0.9", web, hostNetwork=True, dnsPolicy="ClusterFirstWithHostNet")
    await replica()
    api.create(fault := dns_fault(f"{namespace}/x", name="db.test", drop=True))
    api.create(
        record := dns_record(f"{namespace}/x", "a A 10.0.0.1", podSelector={"matchLabels": web})
    )
    cause = f"{namespace}/host, which is on the host's network"
    for item in (fault, record):
        assert (await condition(api, item, "Applied"))["message"].endswith(f"cannot reach {cause}")
    pod("node", "10.244.10.2", {}, dnsPolicy="Default")
    pod("own", "10.244.10.3", {}, dnsPolicy="None", dnsConfig={"nameservers": ["192.0.2.53"]})
    assert "own name server, 192.0.2.53" in (await unreachable(fault, 3))[2]
    assert await unreachable(record, 1) == [cause]
    api.delete(host)
    await unreachable(record, 0)
    assert (await condition(api, record, "Applied"))["message"] == "every replica acts on it"
    cache = pod("cache", "172.18.0.9", {"k8s-app": "node-local-dns"}, hostNetwork=True)
    assert "behind the node-local cache" in (await unreachable(record, 1))[0]
    api.delete(cache)
