"""A reload costs what the Corefile has, and queries get turns all through it.

Work is counted in function calls, which the machine's load does not change.
"""

import asyncio
import sys

import pytest

from corepy.testing import Harness

MOST_IN_A_TURN = 50_000
"""Calls, which take well under 50 ms."""
BODIES = {
    "prometheus": "prometheus 127.0.0.1:0\nhealth 127.0.0.1:0\nready 127.0.0.1:0\nwhoami",
    "kubernetes": "kubernetes {\nmanifests cluster.yaml\n}\ncache\nreload",
}


async def work_of_a_reload(body, blocks):
    """All calls, and the most between two turns of the event loop."""
    calls, most = 0, 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event in ("call", "c_call")

    async def take_turns():
        nonlocal most
        while True:
            before = calls
            await asyncio.sleep(0)
            most = max(most, calls - before)

    text = "".join(f"z{n}.test {{\nbind 127.0.0.1\n{body}\n}}\n" for n in range(blocks))
    async with Harness(text) as server:
        observer = asyncio.create_task(take_turns())
        sys.setprofile(count)
        try:
            assert await server.reload()
            await asyncio.sleep(0)
        finally:
            sys.setprofile(None)
            observer.cancel()
    return calls, most


@pytest.mark.parametrize("plugin", BODIES)
async def test_a_reload_of_500_blocks(plugin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("corepy.steps.TURN_SECONDS", 0)  # or the number of turns depends on load
    (tmp_path / "cluster.yaml").write_text("apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n")
    few, _ = await work_of_a_reload(BODIES[plugin], 50)
    many, most = await work_of_a_reload(BODIES[plugin], 500)
    assert many < 11 * few
    assert most < MOST_IN_A_TURN
