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
    asked.is_tracked.return_value = False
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
            run_at_once(collector.freeing(collector.after_reload(True)))
            gc.collect()
            left = {type(x) for x in gc.garbage if type(x).__module__.startswith("corepy")}
        finally:
            gc.set_debug(0)
            gc.garbage.clear()
    assert left == set()
    assert asked.unfreeze.called == (growth < 1)


DATA = """
import os

class Data:
    def __del__(self, write=os.write):
        write(2, b"freed\\n")

DATA = Data()
"""
OWN = (
    DATA
    + """
import gc, sys, types
from contextlib import nullcontext
from corepy import Plugin

def watch(phase, info):
    if phase == "start" and len(gc.get_objects()) > 50_000:
        os.write(2, b"walked all\\n")

class Row:
    def method(self): pass

ROWS = [Row() for _ in range(1000)]

def cluster():
    return nullcontext(types.SimpleNamespace(services=[[n] for n in range(60_000)]))

class Own(Plugin):
    name = "own"

    async def start(self):
        self.services = (await self.block.share("cluster", cluster)).services
        self.cycle = self, Data()

    async def serve(self, request, next):
        # With globals of its own, or it would keep this file's.
        gc.callbacks[:] = [types.FunctionType(watch.__code__, {"gc": gc, "os": os})]
        return request.reply()
"""
)
WITH_FILES = ". {\nbind 127.0.0.1\npython *.py\nown\n}\n"


@pytest.fixture
def with_files(serve, tmp_path):
    def start(more=""):
        (tmp_path / "helper.py").write_text(DATA)
        (tmp_path / "own.py").write_text(OWN + more)
        server = serve(WITH_FILES)
        assert server.rcode("a.test") == "NOERROR"
        return server

    return start


def reload_and_free(server, freed, succeeds=True):
    assert server.reload() == succeeds
    eventually(lambda: server.log.count("freed\n") == freed)
    assert server.rcode("a.test") == "NOERROR"  # so that collection is over


def test_plugin_files_are_freed_with_no_walk_of_the_heap(with_files, tmp_path):
    """Each of the two files has its Data, and so has a plugin that has started."""
    server = with_files()
    # The files of a reload that failed stay until they are run again.
    for more, freed in [("", 3), ("1 / 0", 4), ("Own.name = 'x'", 5), ("", 10), ("", 13)]:
        (tmp_path / "own.py").write_text(OWN + more)
        reload_and_free(server, freed, succeeds=not more)
    assert "walked all" not in server.log


def test_a_plugin_file_with_very_many_objects_is_freed_all_the_same(with_files):
    server = with_files("ROWS = [Row() for _ in range(110_000)]")
    for freed in (3, 6):
        reload_and_free(server, freed)


def test_a_plugin_that_cannot_be_freed_costs_ever_fewer_full_collections(with_files):
    server = with_files("sys.kept = [*getattr(sys, 'kept', ()), Own]")
    for number in range(1, 13):
        reload_and_free(server, 2 * number)
    assert server.log.count("walked all") == 3  # at 1, 3 and 7 files
