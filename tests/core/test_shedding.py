"""Which queries are refused at the edge, once a plugin has said that it is overloaded."""

import asyncio

import pytest

from corepy import Plugin
from corepy.server import pipeline, shedding
from corepy.testing import Harness
from tests.support.backend import Backend
from tests.support.forwarding import counted

COREFILE = ". {\n busy\n template IN A plugin.test\n}\nblock.test {\n busy\n}"


class Busy(Plugin):
    name, before = "busy", "template"

    async def serve(self, request, next):
        return request.overloaded("too many") if "flood" in request.name else request.reply()


@pytest.fixture
async def server(monkeypatch):
    """One whose last read of its socket left queries waiting."""
    monkeypatch.setattr(shedding, "OVERLOAD_SECONDS", 1000)
    async with Harness(COREFILE, Busy) as harness:
        shedder(harness).behind = True
        yield harness


def shedder(server):
    return server._server.pipeline.shedder


async def is_shed(server, name="other.test", *, after="flood.test", **how):
    if after:
        assert (await server.ask(after)).rcode == "REFUSED"
    before = counted("corepy_queries_shed_total")
    refused = (await server.ask(name, **how)).rcode == "REFUSED"
    assert counted("corepy_queries_shed_total") - before == refused
    return refused


@pytest.mark.parametrize("how", [{}, {"udp_size": 1232}])
async def test_it_takes_an_overloaded_plugin_to_shed_a_query(server, how):
    assert not await is_shed(server, after=None, **how)
    assert await is_shed(server, **how)


async def test_nothing_is_shed_while_the_server_keeps_up(server):
    shedder(server).behind = False
    assert not await is_shed(server)


@pytest.mark.parametrize("zone", ["plugin.test", "block.test"])
async def test_a_claimed_zone_is_never_shed_and_is_no_cause_to_shed_others(server, zone):
    assert not await is_shed(server, after=f"flood.{zone}")
    assert not await is_shed(server, f"a.{zone}")


async def test_only_the_client_that_was_turned_away_is_shed(server):
    assert not await is_shed(server, client="127.0.0.2")


async def test_tcp_is_not_shed(server):
    assert not await is_shed(server, tcp=True)


async def test_shedding_ends_by_itself(server, monkeypatch):
    monkeypatch.setattr(shedding, "OVERLOAD_SECONDS", 0)
    assert not await is_shed(server)


async def test_shedding_ends_with_a_reload(server):
    assert await is_shed(server)
    assert await server.reload()
    assert not await is_shed(server, after=None)


@pytest.mark.parametrize(
    ("padding", "half", "served"), [(8000, 4096, [245, 245, 32]), (0, 2, [6, 4, 1])]
)
async def test_waiting_queries_are_bounded_in_bytes_and_shared(monkeypatch, padding, half, served):
    if not padding:  # A small query counts only once half of all places are taken.
        monkeypatch.setattr(pipeline, "_HALF_FULL", half)
        monkeypatch.setattr(shedding, "MAX_CLIENT_BYTES", 4 * 512)
        monkeypatch.setattr(shedding, "MAX_HELD_BYTES", 9 * 512)
    monkeypatch.setattr(pipeline, "DEADLINE", 60)
    go = asyncio.Event()

    async def answer(request):
        await go.wait()
        return request.deny()

    async with Harness(". {\n backend\n}", Backend) as server:
        server.plugin("backend").answer = answer
        how = {"options": [(12, bytes(padding))]}
        floods = [
            asyncio.gather(*(server.ask(f"{n:03}", client=client, **how) for n in range(300)))
            for client in ("127.0.0.1", "127.0.0.2", "127.0.0.3")
        ]
        await asyncio.sleep(0)
        go.set()
        replies = await asyncio.gather(*floods)
        assert [sum(reply.rcode != "REFUSED" for reply in each) for each in replies] == served
        assert (await server.ask("a", **how)).rcode == "NXDOMAIN"
        await asyncio.sleep(0)
        assert (shedder(server)._held, shedder(server)._held_bytes) == ({}, 0)


async def test_only_so_many_clients_are_remembered(server):
    most = 0
    for number in range(4100):
        await server.ask("flood.test", client=f"10.0.{number >> 8}.{number & 255}")
        most = max(most, len(shedder(server)._clients))
    assert most == 4096
    assert await is_shed(server)
