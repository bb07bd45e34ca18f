"""The room for objects: over all namespaces, and for those that are too large to keep."""
# ruff: noqa: F811

import asyncio
import random

import pytest

from corepy.kube import ApiError
from corepy.kube.watch.table import table_key
from corepy.kube.watch.watch import Watch
from corepy.testing import Harness
from corepy.wire.text import parse_record
from corepy_plugins.control.objects import limits
from corepy_plugins.control.objects.limits import Outline
from corepy_plugins.control.objects.tracker import Objects
from tests.lab.objects import pod
from tests.plugins.control.test_objects_live import REAL, condition
from tests.plugins.control.test_write_faults import Api, document, loaded_by, writer_of
from tests.plugins.control.walks import PAY, ask
from tests.support.dns_objects import dns_fault, dns_record
from tests.support.objects_cluster import cluster  # noqa: F401
from tests.support.watching import until


def large(key, address="10.0.0.1", first="api.test"):
    """It counts for a little over 200,000 bytes."""
    lines = (f"n{n}.{key.split('/')[1]}.test A {address}" for n in range(199))
    return dns_record(key, f"{first} A {address}", *lines)


@pytest.mark.parametrize("seed", range(4))
async def test_those_that_ask_for_most_give_way_whatever_the_order(monkeypatch, seed):
    monkeypatch.setattr(limits, "MAX_BYTES", 40_000)
    monkeypatch.setattr(limits, "MAX_BLOCK_BYTES", 10_000)
    monkeypatch.setattr(limits, "MAX_TOTAL_BYTES", 80_000)
    counts, objects = {"a": 60, "b": 35, "c": 30, "small": 9}, loaded_by(None)
    items = [
        dns_record(f"{home}/r{n:02}", f"n{n}.test A 10.0.0.1")
        for home, count in counts.items()
        for n in range(count)
    ]
    random.Random(seed).shuffle(items)

    async def in_force(changes):
        for number, change in enumerate(changes):
            objects.update(*change)
            if number % 10 == seed:
                await asyncio.sleep(0)
        await until(lambda: not objects._settling)
        assert all(loaded.is_decided for loaded in objects.all())
        return sorted(loaded.key for loaded in objects.all() if loaded.in_force)

    def first(**counts):
        return [f"{home}/r{n:02}" for home, count in counts.items() for n in range(count)]

    assert await in_force((None, item) for item in items) == first(a=19, b=19, c=19, small=9)
    assert "their present share" in objects.get("DNSRecord", "b", "r20").problem[1]
    blocked = sorted(loaded.key for loaded in objects.all() if loaded.blocks)
    assert blocked == [f"{home}/r{n}" for home in "abc" for n in range(19, 23)]
    gone = [(item, None) for item in items if item["metadata"]["namespace"] in ("b", "c")]
    assert await in_force(gone) == first(a=38, small=9)
    assert await in_force((x.document, None) for x in objects.all()) == []
    assert not any(table.of_objects for table in objects._tables.values())


@pytest.mark.parametrize(
    "item",
    [
        dns_record("shop/x", "api.pay.example TXT " + "x " * 17_000),
        dns_record("shop/x", "api.pay.example A 10.0.0.1", podSelector={"a": "x" * 33_000}),
        dns_fault("shop/x", name="api.pay.example", answer=["TXT " + "x " * 17_000]),
    ],
    ids=["line", "selector", "fault"],
)
@pytest.mark.replay("either")
async def test_what_would_take_long_to_read_is_invalid(running, item, caplog):
    async with running(item) as server:
        assert await ask(server, "api.pay.example") == "SERVFAIL"
    assert "is over 32 KiB" in caplog.text


@pytest.mark.replay("either")
async def test_a_name_of_many_labels_costs_no_more_than_another(running):
    name = "a." * 100 + "test"
    async with running(dns_record("shop/x", f"{name} A 10.0.0.1")) as server:
        assert (await ask(server, name), await ask(server, "api.pay.example")) == ("10.0.0.1", PAY)
        assert len(server.plugin("control")._state.records.index._beginnings) == 8


def test_no_cache_keeps_a_long_line():
    short, long = ("a.test. TXT" + " x" * count for count in (1, 300))
    assert parse_record(short) is parse_record(short)
    assert parse_record(long) is not parse_record(long)


@pytest.mark.parametrize("text", ['{"generation":1,"spec":{"a":1e999}}', '{"generation":1}', "["])
async def test_a_damaged_last_valid_counts_as_none(text):
    item = limits.outlined(document(status={"lastValid": text + " " * 3000}))
    assert item["status"]["lastValid"].size == 0


@pytest.mark.replay("either")
async def test_a_large_object_is_fetched_when_there_is_room(cluster, api, namespace, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 300_000)
    monkeypatch.setattr(limits, "MAX_BLOCK_BYTES", 300_000)
    api.create(pod(f"{namespace}/web", client := "10.244.30.1"))
    items = [large(f"{namespace}/{x}", first=f"{x}.example") for x in "abc"]

    async def outcomes(server):
        names = ("a.example", "b.example", "api.test")
        return [await ask(server, name, client) for name in names]

    async with Harness(cluster.corefile) as server:
        for item, reason in zip(items, ["Applied", "Conflict", "Conflict"], strict=True):
            api.create(item)
            message = (await condition(api, item, reason))["message"]
        assert message.endswith("all names outside the cluster get SERVFAIL")
        kept = server.plugin("control").loaded_objects()
        assert [type(loaded.document["spec"]) for loaded in kept] == [Outline] * 3
        assert [len(loaded.rules) + len(loaded.blocks) for loaded in kept] == [200, 200, 0]
        versions = [api.get(item)["metadata"]["resourceVersion"] for item in items]
        async with Harness(cluster.corefile) as late:
            assert await outcomes(late) == await outcomes(server) == ["10.0.0.1", "SERVFAIL", *REAL]
        assert [api.get(item)["metadata"]["resourceVersion"] for item in items] == versions
        api.delete(items[0])
        await condition(api, items[1], "Applied")
        assert await ask(server, "b.example", client) == "10.0.0.1"
    api.patch(items[1], {"spec": {"records": ["b..example A 10.0.0.1"]}})
    async with Harness(cluster.corefile) as fresh:
        assert fresh.plugin("control").loaded_objects()[0].blocks[0].anchor == "b.example"
    for item in items[1:]:
        api.delete(item)


@pytest.mark.replay("either")
async def test_the_old_version_acts_until_the_new_is_read(
    cluster, api, namespace, monkeypatch, caplog
):
    async def refuse(*arguments):
        raise ApiError(500, "not now")

    api.create(pod(f"{namespace}/web", client := "10.244.30.2"))
    api.create(item := large(f"{namespace}/x"))
    async with Harness(cluster.corefile) as server:
        await condition(api, item, "Applied")
        with monkeypatch.context() as patch:
            patch.setattr(Objects, "_fetch", refuse)
            api.patch(large(f"{namespace}/x", "10.0.0.2"))
            await until(lambda: "will try again: not now" in caplog.text)
            assert await ask(server, "api.test", client) == "10.0.0.1"
            assert api.get(item)["status"]["observedGeneration"] == 1
        await condition(api, item, "Applied")
        assert await ask(server, "api.test", client) == "10.0.0.2"
    api.delete(item)


async def test_a_replica_that_the_watch_has_not_shown_yet_is_waited_for():
    writer, written = writer_of(api := Api(), document()), []
    api.replicas = [{"metadata": {"name": "new"}, "spec": {"renewTime": "now"}}]

    async def write(loaded, status):
        written.append(status["conditions"][0]["message"])

    writer._write = write
    await writer._report_some()
    assert written == ["waiting for the replicas new"]


@pytest.mark.replay("either")
async def test_a_replica_whose_watch_lags_is_not_ready(cluster, api, namespace, monkeypatch):
    api.create(item := dns_record(f"{namespace}/x", "api.test A 10.0.0.1"))
    held, update = [], Watch._update

    def lagging(watch, key):
        return held.append((watch, key)) if key == table_key(namespace, "x") else update(watch, key)

    monkeypatch.setattr(Watch, "_update", lagging)
    corefile = cluster.corefile.replace("kubeconfig ", "startup_timeout 1s\nkubeconfig ")
    async with Harness(corefile) as server:
        await until(server.plugin("kubernetes").ready)
        await asyncio.sleep(0.2)
        assert not server.plugin("control").ready()
        update(*held[0])
        await until(server.plugin("control").ready)
    api.delete(item)
