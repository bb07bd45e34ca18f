"""Choosing among upstreams, and their health."""

import asyncio
import time

import dns.flags
import pytest

from corepy.testing import Harness
from tests.support.backend import Backend
from tests.support.forwarding import counted, forward, soon
from tests.support.upstream import answering, failing, silent


def failed_checks(server):
    return counted("coredns_proxy_healthcheck_failures_total", "forward", str(server))


async def answerers(corepy, count):
    return "".join([(await corepy.ask("a.test")).values[0][-1] for _ in range(count)])


async def test_policies(upstream):
    servers = [upstream(answering(f"192.0.2.{n}")) for n in (1, 2, 3)]
    async with Harness(forward(*servers, options="policy sequential")) as corepy:
        assert await answerers(corepy, 6) == "111111"
        await corepy.reload(forward(*servers, options="policy round_robin"))
        assert await answerers(corepy, 6) == "123123"
        await corepy.reload(forward(*servers))
        order = await answerers(corepy, 90)
        assert set(order) == set("123") and order != order[:3] * 30


async def test_failover_ends_with_the_last_reply(upstream):
    servers = [upstream(failing(rcode)) for rcode in ("SERVFAIL", "REFUSED")]
    corefile = forward(*servers, options="policy sequential; failover SERVFAIL REFUSED")
    async with Harness(corefile) as corepy:
        assert (await corepy.ask("a.test")).rcode == "REFUSED"
        assert [len(server.queries) for server in servers] == [1, 1]
        servers[1].script = answering("192.0.2.2")
        assert (await corepy.ask("a.test")).values == ["192.0.2.2"]


@pytest.mark.parametrize(("options", "attempts"), [("", 2), ("max_connect_attempts 3", 3)])
async def test_attempts_are_capped(upstream, options, attempts):
    server = upstream(silent)
    async with Harness(forward(server, options=f"read_timeout 20ms; {options}")) as corepy:
        assert (await corepy.ask("a.test")).rcode == "SERVFAIL"
    await soon(lambda: len(server.asked()) == attempts)


async def test_without_a_cap_it_tries_until_the_upstream_is_there(upstream):
    (server := upstream()).stop()
    async with Harness(forward(server, options="max_connect_attempts 0")) as corepy:
        asking = asyncio.create_task(corepy.ask("a.test"))
        await asyncio.sleep(0.2)
        server.start()
        assert (await asking).values == ["192.0.2.1"]


@pytest.mark.replay("either")
async def test_a_long_read_timeout_outlasts_the_servers_deadline(upstream):
    server = upstream(lambda asked: time.sleep(5) or asked.reply("192.0.2.1"))
    async with Harness(forward(server, options="read_timeout 15s")) as corepy:
        assert (await corepy.ask("a.test")).values == ["192.0.2.1"]


async def test_an_unreachable_upstream_is_passed_over(upstream):
    # An IPv4 socket cannot be bound to an IPv6 address, so the first fails before sending.
    servers = upstream(), upstream(host="::1")
    for tcp in (False, True):
        corefile = forward(*servers, options="policy sequential; source_address ::1")
        async with Harness(corefile) as corepy:
            assert (await corepy.ask("a.test", tcp=tcp)).values == ["192.0.2.1"]
    assert not servers[0].queries


@pytest.mark.parametrize(
    ("options", "probe"),
    [
        ("", (".", "udp", True)),
        ("force_tcp; health_check 1s no_rec domain Probe.test", ("probe.test.", "tcp", False)),
    ],
)
async def test_an_error_starts_a_health_check(upstream, options, probe):
    server = upstream(lambda asked: asked.reply(rcode="REFUSED") if asked.type == "NS" else None)
    async with Harness(forward(server, options=f"read_timeout 50ms; {options}")) as corepy:
        assert not server.queries
        await corepy.ask("a.test")
        await soon(lambda: server.asked(probe[0]))
    asked = server.asked(probe[0])[0]
    assert (asked.name, asked.transport, bool(asked.message.flags & dns.flags.RD)) == probe
    assert failed_checks(server) == 0


@pytest.mark.replay("either")
async def test_a_down_upstream_is_skipped_across_a_reload_until_it_responds(upstream):
    first, second = upstream(), upstream(answering("192.0.2.2"))
    first.stop()
    async with Harness(forward(first, second, options="policy sequential; health_check 10ms")) as c:
        assert await answerers(c, 1) == "2"
        await soon(lambda: failed_checks(first) > 2)
        first.script = lambda asked: None if asked.type == "NS" else asked.reply("192.0.2.1")
        first.start()
        assert await c.reload()
        assert await answerers(c, 3) == "222"

        bare_refusal = b"\x80\x05" + bytes(8)
        first.script = lambda a: a.wire[:2] + bare_refusal if a.type == "NS" else a.reply("0.0.0.1")
        async with asyncio.timeout(15):
            while await answerers(c, 1) != "1":
                await asyncio.sleep(0.02)


@pytest.mark.parametrize(
    ("options", "rcode"), [("", "NOERROR"), ("failfast_all_unhealthy_upstreams", "SERVFAIL")]
)
async def test_when_all_are_down(upstream, options, rcode):
    (server := upstream(lambda asked: None if asked.type == "NS" else asked.reply())).stop()
    async with Harness(forward(server, options=f"health_check 10ms; {options}")) as corepy:
        await corepy.ask("a.test")
        await soon(lambda: failed_checks(server) > 2)
        server.start()
        before = counted("coredns_forward_healthcheck_broken_total")
        assert (await corepy.ask("a.test")).rcode == rcode
        assert counted("coredns_forward_healthcheck_broken_total") == before + 1


@pytest.mark.parametrize("count", [1, 2])
async def test_when_all_are_down_a_query_gets_one_attempt(upstream, count):
    servers = [upstream(silent) for _ in range(count)]
    for server in servers:
        server.stop()
    async with Harness(forward(*servers, options="health_check 10ms; read_timeout 50ms")) as corepy:
        await corepy.ask("a.test")
        await soon(lambda: all(failed_checks(server) > 2 for server in servers))
        for server in servers:
            server.start()
        assert (await corepy.ask("b.test")).rcode == "SERVFAIL"
        await soon(lambda: any(server.asked("b.test.") for server in servers))
    assert sum(len(server.asked("b.test.")) for server in servers) == 1


async def test_max_fails_0_turns_health_checks_off(upstream):
    server = upstream(silent)
    async with Harness(forward(server, options="max_fails 0; read_timeout 50ms")) as corepy:
        await corepy.ask("a.test")
    assert {asked.type for asked in server.queries} == {"A"}


async def test_an_upstream_whose_reply_was_passed_over_is_asked_again(upstream):
    class Behind(Backend):
        name, after = "backend", "forward"

    first = upstream(failing("NXDOMAIN"))
    second = f"forward other.test {upstream()}"
    corefile = f". {{\n forward . {first} {{\n next NXDOMAIN\n}}\n {second}\n backend\n}}"
    async with Harness(corefile, Behind) as corepy:
        for _ in range(3):
            assert (await corepy.ask("a.test")).values == ["192.0.2.1"]
        first.script = answering("192.0.2.9")
        assert (await corepy.ask("a.test")).values == ["192.0.2.9"]
