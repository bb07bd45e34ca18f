"""No namespace's rules stall, slow down or crowd out another's. Work is counted in calls."""

import asyncio
import sys
from contextlib import asynccontextmanager, contextmanager
from statistics import median

import pytest

from corepy import TYPES, make_query
from corepy.control.record import read_override
from tests.lab.objects import pod
from tests.plugins.control.test_write_faults import loaded_by
from tests.plugins.control.walks import (
    CLUSTER,
    GITHUB,
    OTHER,
    PAY,
    SHOP,
    ask,
    running,  # noqa: F401
)
from tests.support.dns_objects import dns_fault, dns_record, write_manifests
from tests.support.watching import until

# ruff: noqa: F811
MOST_IN_A_TURN = 50_000
"""Calls, which take well under 50 ms."""


@contextmanager
def counting():
    calls = [0]

    def count(frame, event, argument):
        calls[0] += event in ("call", "c_call")

    sys.setprofile(count)
    try:
        yield calls
    finally:
        sys.setprofile(None)


@asynccontextmanager
async def most_in_a_turn():
    most = [0]

    async def take_turns():
        while True:
            before = calls[0]
            await asyncio.sleep(0)
            most[0] = max(most[0], calls[0] - before)

    with counting() as calls:
        observer = asyncio.create_task(take_turns())
        await asyncio.sleep(0)
        try:
            yield most
            await asyncio.sleep(0)
        finally:
            observer.cancel()


async def test_thousands_of_records_with_a_conflict_cost_little_to_change_or_reload(
    running, monkeypatch
):
    records = [dns_record(f"shop/r{n}", f"n{n}.test A 10.0.0.1") for n in range(3000)]
    async with running(*records, dns_record("shop/z", "n0.test CNAME stub")) as server:
        control = server.plugin("control")
        objects = control._state.objects
        document = objects.all()[7].document
        with counting() as change:
            objects.update(document, document | {"spec": {"records": ["new.test A 10.0.0.2"]}})
        assert await ask(server, "new.test") == "10.0.0.2"
        monkeypatch.setattr("corepy.steps.TURN_SECONDS", 0)  # or the turns depend on load
        async with most_in_a_turn() as most:
            await until(lambda: not objects._settling)
            assert await server.reload()
            await asyncio.gather(*server.plugin("control").block._tasks)
        assert await ask(server, "n0.test") == "10.0.0.1"
    print(f"{change[0]} calls for a change, and at most {most[0]} in a turn")
    assert change[0] < 1000
    assert most[0] < MOST_IN_A_TURN


async def test_large_objects_are_read_between_queries(monkeypatch):
    monkeypatch.setattr("corepy.steps.TURN_SECONDS", 0)
    objects = loaded_by(None)
    lines = [f"n{n}.test TXT {'x' * 40}" for n in range(300)]
    items = [dns_record(f"n{n}/x", *lines) for n in range(3)]
    read_override(lines[0])  # which imports a library
    async with most_in_a_turn() as most:
        for item in items:
            objects.update(None, item)
        await until(lambda: not objects._settling)
    assert [loaded.in_force for loaded in objects.all()] == [True] * 3
    assert most[0] < MOST_IN_A_TURN


@pytest.mark.parametrize(
    "name", ["api.github.com", "stub.shop.svc.cluster.local", "n{}.shop.svc.cluster.local"]
)
async def test_other_namespaces_outside_faults_add_little_to_a_query(running, name):
    async def cost(namespaces):
        faults = [dns_fault(f"n{n}/x", outside=True, drop=True) for n in range(namespaces)]
        packets = [make_query(name.format(n), TYPES["A"]).data for n in range(30)]
        async with running(*faults) as server:
            costs = []
            for packet in packets:
                with counting() as calls:
                    await server.send(packet, client=SHOP)
                costs += calls
        return median(costs)

    none, one, hundred = [await cost(namespaces) for namespaces in (0, 1, 100)]
    print(f"{hundred / none:.2f} times the calls")
    assert hundred < 1.05 * one
    assert hundred < 1.2 * none


@pytest.mark.parametrize(
    ("rule", "bent"),
    [
        (dns_fault("other/x", outside=True, rcode="REFUSED"), "REFUSED"),
        (dns_fault("other/x", name="api.*", rcode="REFUSED"), "REFUSED"),
        (dns_record("other/x", "api.pay.example A 10.0.0.1"), "10.0.0.1"),
    ],
    ids=["outside", "fault", "record"],
)
async def test_a_bystanders_replay_never_reaches_the_namespace_of_the_rule(
    running, tmp_path, rule, bent
):
    async with running(rule) as server:
        for _ in range(4):
            assert [await ask(server, "api.pay.example", x) for x in (SHOP, OTHER)] == [PAY, bent]
        entries = server.plugin("control")._state.journal.entries()
        assert [entry.duration is None for entry in entries[-2:]] == [True, False]
        write_manifests(tmp_path, pod("other/next", SHOP), *CLUSTER[1:], rule)
        await until(lambda: getattr(server.plugin("kubernetes").pod_at(SHOP), "name", "") == "next")
        assert await ask(server, "api.pay.example", SHOP) == bent


async def test_an_override_is_answered_while_a_neighbour_floods_a_silent_upstream(
    running, upstream, monkeypatch
):
    monkeypatch.setattr("corepy_plugins.forward.forwarder.MAX_CONCURRENT", 16)
    silent = upstream(lambda asked: None)
    async with running(
        dns_record("shop/x", f"api.github.com A {GITHUB}"), upstream=silent
    ) as server:
        flood = [asyncio.create_task(ask(server, f"{n}.test", OTHER)) for n in range(200)]
        for _ in range(100):
            flood += [asyncio.create_task(ask(server, f"{len(flood)}.test", OTHER))]
            assert await ask(server, "api.github.com") == GITHUB
        assert "REFUSED" in [task.result() for task in flood if task.done()]
        server._server.pipeline.close()
        for task in flood:
            task.cancel()
