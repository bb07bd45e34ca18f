"""A reload costs what the Corefile has, and queries get turns all through it.

Work is counted in function calls, which the machine's load does not change.
"""

import asyncio
import gc
import sys
from unittest.mock import Mock

import pytest

from corepy import run_at_once
from corepy.server import memory
from corepy.testing import Harness
from tests.support.server import eventually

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
    print(f"{many / few:.1f} times the calls of 50 blocks, and at most {most} in a turn")
    assert many < 11 * few
    assert most < MOST_IN_A_TURN


USUAL = """. {
    bind 127.0.0.1
    control 127.0.0.1:0 {
        objects
    }
    ingress
    log
    errors
    health 127.0.0.1:0
    ready 127.0.0.1:0
    rewrite name a.test b.test
    hosts {
        192.0.2.1 b.test
        fallthrough
    }
    kubernetes cluster.local {
        manifests cluster.yaml
    }
    prometheus 127.0.0.1:0
    forward . 127.0.0.1:9
    cache 30
    loop
    reload
    loadbalance
}"""


@pytest.mark.parametrize("growth", [2, 0.5])
async def test_the_usual_plugins_are_freed_with_no_full_collection(tmp_path, monkeypatch, growth):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cluster.yaml").write_text("apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n")
    monkeypatch.setattr(memory, "gc", asked := Mock())  # or pytest's own heap would be frozen
    monkeypatch.setattr(memory, "_GROWTH", growth)
    async with Harness(USUAL) as server:
        collector = memory.Collector(server.configuration.host)
        for name in ("a.test", "x.a.svc.cluster.local"):
            await server.ask(name)
        server.plugin("ready")._unready()
        while gc.collect():  # an earlier test's journal takes more than one
            pass
        gc.set_debug(gc.DEBUG_SAVEALL)
        try:
            assert await server.reload()
            await asyncio.sleep(0)
            run_at_once(collector.freeing(collector.after_reload(True), True))
            gc.collect()
            left = {type(x) for x in gc.garbage if type(x).__module__.startswith("corepy")}
        finally:
            gc.set_debug(0)
            gc.garbage.clear()
    assert left == set()
    assert asked.collect.called == (growth < 1)


def test_a_plugin_files_data_is_freed_after_each_reload(serve, tmp_path):
    (tmp_path / "own.py").write_text(
        "import os\nfrom corepy import Plugin\n"
        "class Data:\n    def __del__(self, write=os.write):\n        write(2, b'freed\\n')\n"
        "DATA = Data()\nclass Own(Plugin):\n    name = 'own'\n    def ready(self): return DATA\n"
    )
    good = ". {\nbind 127.0.0.1\npython own.py\nown\nwhoami\n}\n"
    server = serve(good)
    for count, corefile in [(1, good), (1, good.replace("whoami", "whoami x")), (3, good)]:
        assert server.reload(corefile) == (corefile == good)
        eventually(lambda count=count: server.log.count("freed") == count)
    assert server.rcode("a.test") == "NOERROR"
