"""Queries that a delay holds."""

import asyncio
import re

import pytest

from corepy.testing import ControlClient, Harness
from corepy_plugins.control.rules.waiting import MAX_HELD

COREFILE = ". {\n FIRST\n hosts {\n 192.0.2.1 slow.test rare.test other.test\n }\n}"
REAL = ["192.0.2.1"]


async def held(server, name, count=1):
    tasks = [asyncio.create_task(server.ask(name)) for _ in range(count)]
    await server.ask("other.test")
    await asyncio.sleep(0.01)
    return tasks


@pytest.fixture
async def controlled():
    async with Harness(COREFILE.replace("FIRST", "control 127.0.0.1:0")) as server:
        yield server, ControlClient("{}:{}".format(*server.plugin("control").address))


@pytest.mark.parametrize("extent", [{}, {"count": 1}])
async def test_removing_a_delay_releases_its_queries(controlled, extent):
    server, client = controlled
    delay = await asyncio.to_thread(client.fault, "slow.test", delay="5m", **extent)
    [task] = await held(server, "slow.test")
    await asyncio.to_thread(client.fault, "unrelated.test", drop=True)
    assert not task.done()
    await asyncio.to_thread(delay.remove)
    assert (await asyncio.wait_for(task, 15)).values == REAL


@pytest.mark.replay("either")
async def test_a_flood_of_held_queries_starves_nobody(controlled, caplog):
    server, client = controlled
    for name in ("slow.test", "rare.test"):
        await asyncio.to_thread(client.fault, name, delay="5m")
    [rare] = await held(server, "rare.test")
    flood = [task for _ in range(10) for task in await held(server, "slow.test", 830)]
    assert (await server.ask("other.test")).values == REAL
    assert re.search(r"dropping the oldest that wait for the fault \d+ on slow.test.", caplog.text)
    await asyncio.to_thread(client.clear_faults)
    outcomes = await asyncio.wait_for(asyncio.gather(*flood, return_exceptions=True), 30)
    kept = MAX_HELD - 1
    assert all(isinstance(outcome, TimeoutError) for outcome in outcomes[:-kept])
    assert all(outcome.values == REAL for outcome in outcomes[-kept:])
    assert (await rare).values == REAL


async def test_a_reload_releases_only_the_delay_that_it_removes(monkeypatch):
    monkeypatch.setattr("corepy.server.lifecycle.RETIRE_SECONDS", 0.1)

    def corefile(*names):
        lines = "".join(f"name {name} delay 5m\n" for name in names)
        return COREFILE.replace("FIRST", f"faults {{\n{lines}}}" if names else "")

    async with Harness(corefile("slow.test", "rare.test")) as server:
        [slow], [rare] = await held(server, "slow.test"), await held(server, "rare.test")
        assert await server.reload(corefile("rare.test"))
        assert (await asyncio.wait_for(slow, 15)).values == REAL
        assert not rare.done()
        assert await server.reload(corefile())
        assert (await asyncio.wait_for(rare, 15)).values == REAL
