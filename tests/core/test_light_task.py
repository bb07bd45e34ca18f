"""A query that begins with no asyncio task gets one wherever it needs one."""

import asyncio
import threading
from contextvars import ContextVar

import pytest

from corepy import Plugin
from corepy.testing import Harness
from corepy_plugins.forward import forwarder
from corepy_plugins.loadbalance import Loadbalance
from tests.support.forwarding import counted, forward, receive_as_a_socket_does, soon
from tests.support.upstream import answering, silent

SEEN = ContextVar("seen", default="nothing")
PATIENT = "read_timeout 60s"
WAITING = "corepy_forward_waiting_queries"


@pytest.fixture(autouse=True)
def outside_the_tests_task(monkeypatch):
    receive_as_a_socket_does(monkeypatch)


@pytest.fixture
def held(upstream):
    """An upstream that answers once its `go` is set."""
    go = threading.Event()

    def answer(asked):
        go.wait(30)
        return asked.reply() if asked.type == "NS" else asked.reply("192.0.2.1")

    server = upstream(answer)
    server.go = go
    yield server
    go.set()


def query_tasks():
    return [task for task in asyncio.all_tasks() if task.get_name() == "query"]


class Timed(Plugin):
    name = "timed"
    zones = ("timed.test",)

    async def serve(self, request, next):
        async with asyncio.timeout(30):
            before = SEEN.get()
            SEEN.set(request.name)
            return request.reply(f"{request.name} 0 TXT {before}")


async def test_a_forwarded_query_has_no_task_and_one_that_joins_it_has(held):
    async with Harness(forward(held, options=PATIENT, plugins="cache; loadbalance")) as server:
        tasks = len(asyncio.all_tasks())
        asking = [asyncio.create_task(server.ask("a.test"))]
        await soon(lambda: counted(WAITING) == 1)
        assert len(asyncio.all_tasks()) == tasks + 1
        asking.append(asyncio.create_task(server.ask("a.test")))
        await soon(lambda: counted(WAITING) == 2)
        assert len(query_tasks()) == 1
        held.go.set()
        assert [(await each).values for each in asking] == [["192.0.2.1"]] * 2


async def test_a_users_plugin_has_a_task_and_a_context_of_its_own():
    async with Harness(". {\n timed\n}", Timed) as server:
        answers = [await server.ask(f"{n}.timed.test", "TXT") for n in range(2)]
    assert [answer.values for answer in answers] == [['"nothing"']] * 2


async def test_a_built_in_plugin_that_is_not_listed_has_a_task(upstream):
    async with Harness(forward(upstream(answering("192.0.2.1")), plugins="cancel 30s")) as server:
        assert (await server.ask("a.test")).values == ["192.0.2.1"]


async def test_a_look_up_gets_a_task_for_a_plugin_that_a_reload_has_added(held, monkeypatch):
    async def serve(self, request, next):
        await next(request)
        return request.reply((await request.lookup("timed.test", "TXT")).records()[0])

    monkeypatch.setattr(Loadbalance, "serve", serve)
    async with Harness(forward(held, options=PATIENT, plugins="loadbalance"), Timed) as server:
        asking = asyncio.create_task(server.ask("a.test", "TXT"))
        await soon(lambda: counted(WAITING) == 1)
        reloading = asyncio.create_task(server.reload(". {\n timed\n}"))
        await soon(lambda: server.configuration.blocks[0].plugin("timed"))
        held.go.set()
        assert await reloading
        assert (await asking).values == ['"nothing"']


async def test_the_arbiter_of_a_fault_has_a_task():
    async def arbiter(request, claim):
        async with asyncio.timeout(30):
            return "begin"

    async with Harness(". {\n faults {\n name a.test.\n rcode REFUSED\n count 1\n }\n}") as server:
        [fault] = server.plugin("faults").faults
        fault.arbiter = arbiter
        assert (await server.ask("a.test")).rcode == "REFUSED"


async def test_an_overdue_query_ends_and_its_late_reply_does_no_harm(held, monkeypatch, caplog):
    monkeypatch.setattr("corepy.server.pipeline.DEADLINE", 0)
    monkeypatch.setattr(forwarder, "_MARGIN", -60)
    async with Harness(forward(held, options="read_timeout 4s")) as server:
        assert (await server.ask("a.test")).rcode == "SERVFAIL"
        assert counted(WAITING) == 0
        monkeypatch.setattr("corepy.server.pipeline.DEADLINE", 30)
        held.go.set()
        assert (await server.ask("b.test")).values == ["192.0.2.1"]
    [entry] = [record for record in caplog.records if record.levelname == "ERROR"]
    assert "no response after" in entry.getMessage()
    assert "forwarder.py" in entry.details


@pytest.mark.parametrize("turns", range(1, 5))
async def test_closing_ends_a_query_at_each_stage_of_getting_a_task(upstream, turns):
    async with Harness(forward(upstream(silent))) as server:
        asking = [asyncio.create_task(server.ask("a.test")) for _ in range(2)]
        for _ in range(1 + turns):
            await asyncio.sleep(0)
        assert counted(WAITING) == 2
        server._server.pipeline.close()
        for task in asking:
            task.cancel()
        await soon(lambda: counted(WAITING) == 0 and not query_tasks())


@pytest.mark.parametrize("error", [KeyError, SystemExit, asyncio.CancelledError])
async def test_what_a_plugin_raises_costs_one_query(monkeypatch, error):
    async def serve(self, request, next):
        if request.name == "bad.test.":
            raise error
        return request.reply()

    monkeypatch.setattr(Loadbalance, "serve", serve)
    async with Harness(". {\n loadbalance\n}") as server, asyncio.timeout(4):
        assert (await server.ask("bad.test")).rcode == "SERVFAIL"
        assert (await server.ask("good.test")).rcode == "NOERROR"
