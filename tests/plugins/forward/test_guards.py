"""Guards that ordinary traffic never meets."""

import asyncio
import threading

import pytest

from corepy import AD, CD, RD, Plugin
from corepy.testing import Harness
from corepy_plugins.forward import channel, udp
from tests.support.forwarding import forward, soon
from tests.support.server import free_port
from tests.support.upstream import silent

pytestmark = pytest.mark.replay("either")


def ports(server):
    return [asked.peer[1] for asked in server.asked()]


def once(fault):
    """A script that does this with bad.test, and answers all else."""
    return lambda asked: fault(asked) if asked.name == "bad.test." else asked.reply("192.0.2.1")


@pytest.mark.parametrize(
    ("fault", "options"),
    [
        (lambda asked: asked.wire[:2] + b"junk", "force_tcp"),
        (silent, "force_tcp; read_timeout 1s"),
        (silent, "max_idle_conns 1; read_timeout 1s"),
    ],
)
async def test_a_socket_that_failed_a_query_takes_no_other(upstream, monkeypatch, fault, options):
    monkeypatch.setattr(udp, "MAX_SECONDS", 60)
    server = upstream(once(fault))
    options += "; max_connect_attempts 1; max_fails 0; expire 60s"
    async with Harness(forward(server, options=options)) as corepy:
        assert (await corepy.ask("bad.test")).rcode == "SERVFAIL"
        assert (await corepy.ask("a.test")).rcode == "NOERROR"
    assert len(set(ports(server))) == 2


async def test_half_a_reply_on_a_kept_connection_counts_as_an_attempt(upstream):
    server = upstream(once(lambda asked: (asked.send(b"\0\xff\0"), asked.hang_up())[1]))
    options = "force_tcp; max_connect_attempts 1; max_fails 0"
    async with Harness(forward(server, options=options)) as corepy:
        await corepy.ask("a.test")
        assert (await corepy.ask("bad.test")).rcode == "SERVFAIL"
    assert len(server.asked("bad.test.")) == 1


async def test_two_waiting_queries_never_have_one_id(upstream, monkeypatch):
    monkeypatch.setattr(channel, "_ids", [b"cc", b"bb", b"aa", b"aa"])
    together = threading.Barrier(2)
    server = upstream(lambda asked: (together.wait(15), asked.reply())[1])
    async with Harness(forward(server, options="max_idle_conns 1; read_timeout 20s")) as corepy:
        await asyncio.gather(corepy.ask("a.test"), corepy.ask("b.test"))
    assert sorted(asked.wire[:2] for asked in server.asked()) == [b"aa", b"bb"]


async def test_a_port_gives_way_after_so_many_queries(upstream, monkeypatch):
    monkeypatch.setattr(udp, "MAX_SECONDS", 60)
    server = upstream()
    async with Harness(forward(server, options="max_idle_conns 1; expire 60s")) as corepy:
        for _ in range(65):
            await corepy.ask("a.test")
    assert len(set(ports(server)[:64])) == 1 and ports(server)[64] != ports(server)[0]


async def test_a_port_gives_way_after_some_time(upstream, monkeypatch):
    monkeypatch.setattr(udp, "MAX_SECONDS", 0.05)
    server = upstream()
    async with Harness(forward(server, options="max_idle_conns 1; expire 60s")) as corepy:
        for _ in range(5):
            await corepy.ask("a.test")
            await asyncio.sleep(0.1)
    assert len(set(ports(server))) > 1


async def test_queries_that_a_refusal_has_failed_are_not_sent_after_it(caplog):
    async with Harness(forward(f"127.0.0.1:{free_port()}", options="max_fails 0")) as corepy:
        replies = await asyncio.gather(*(corepy.ask(f"{n}.test") for n in range(8)))
    assert {reply.rcode for reply in replies} == {"SERVFAIL"} and not caplog.records


@pytest.mark.parametrize(
    ("first", "second"),
    [({}, {"flags": RD | CD}), ({}, {"tcp": True}), ({"type": "HINFO"}, {"type": "HINFO"})],
)
async def test_these_queries_are_not_joined(upstream, first, second):
    go = threading.Event()
    server = upstream(lambda asked: (go.wait(15), asked.reply())[1])
    async with Harness(forward(server, options="read_timeout 20s")) as corepy:
        asking = asyncio.gather(corepy.ask("a.test", **first), corepy.ask("a.test", **second))
        try:
            await soon(lambda: len(server.asked()) == 2, 10)
        finally:
            go.set()
            await asking


async def test_a_query_with_no_time_left_is_not_sent(upstream):
    class Slow(Plugin):
        name = "slow"

        async def serve(self, request, next):
            request.extend_deadline(-4.4)
            return await next(request)

    server = upstream()
    async with Harness(forward(server, plugins="slow"), Slow) as corepy:
        assert (await corepy.ask("a.test")).rcode == "SERVFAIL"
    assert not server.asked()


async def test_a_part_of_a_reply_is_not_authentic(upstream):
    server = upstream(
        lambda asked: asked.reply("192.0.2.1", "192.0.2.2", flags="AD").to_wire()[:-3]
    )
    async with Harness(forward(server)) as corepy:
        reply = await corepy.ask("a.test", flags=RD | AD)
    assert len(reply.values) == 1 and reply.flags & {"ad", "tc"} == {"tc"}


async def test_an_upstream_that_is_dropped_meanwhile_keeps_no_connection(upstream):
    server = upstream()
    async with Harness(forward(server, options="force_tcp; expire 60s")) as corepy:
        corepy.plugin("forward")._forwarders[0]._shared.upstreams[0].close()
        assert (await corepy.ask("a.test")).values == ["192.0.2.1"]
        await soon(lambda: not server.connections, 5)
