"""What goes to an upstream, and what comes back."""

import asyncio
import struct
import threading
from itertools import pairwise

import dns.edns
import dns.message
import dns.rrset
import pytest

from corepy import Plugin
from corepy.testing import Harness
from tests.support.forwarding import counted, forward, soon
from tests.support.upstream import SOA, answering, failing, silent

MANY = [f"198.51.100.{n}" for n in range(250)]


def truncating(asked):
    return asked.reply(flags="TC") if asked.transport == "udp" else asked.reply(*MANY)


async def test_messages_are_relayed_whole(upstream):
    def script(asked):
        reply = asked.reply(r"\# 4 0a000001", flags="AD")
        reply.use_edns(ednsflags=0x8000, options=[dns.edns.GenericOption(65002, b"back")])
        return reply

    server = upstream(script)
    query = dns.message.make_query("MiXed.test", "TYPE65280", "CH", flags=0x0110)
    query.use_edns(ednsflags=0x8000, options=[dns.edns.GenericOption(65001, b"there")])
    async with Harness(forward(server)) as corepy:
        [wire] = await corepy.send(query.to_wire())
    [asked] = server.asked()
    assert asked.wire[2:] == query.to_wire()[2:]
    assert wire[:2] == query.to_wire()[:2]
    assert wire[2:] == script(asked).to_wire()[2:]


@pytest.mark.replay("either")
async def test_ids_and_ports_vary(upstream):
    server = upstream()
    async with Harness(forward(server)) as corepy:
        for _ in range(1100):
            await corepy.ask("a.test")
    ids = [asked.message.id for asked in server.asked()]
    assert len({(b - a) % 65536 for a, b in pairwise(ids)}) > 1000
    ports = [asked.peer[1] for asked in server.asked()]
    assert len(set(ports[:16])) == 16
    assert len(set(ports[-16:]) - set(ports[:16])) > 12


@pytest.mark.parametrize(
    ("options", "tcp", "transports", "whole"),
    [
        ("", False, ["udp"], False),
        ("", True, ["tcp"], True),
        ("force_tcp", False, ["tcp"], True),
        ("prefer_udp", True, ["udp", "tcp"], True),
        ("prefer_udp", False, ["udp", "tcp"], True),
        ("prefer_udp; force_tcp", False, ["tcp"], True),
    ],
)
async def test_transports(upstream, options, tcp, transports, whole):
    server = upstream(truncating)
    async with Harness(forward(server, options=options)) as corepy:
        reply = await corepy.ask("a.test", tcp=tcp, udp_size=8192)
    assert [asked.transport for asked in server.asked()] == transports
    assert (len(reply.values), "tc" in reply.flags) == ((250, False) if whole else (0, True))


async def test_an_oversized_datagram_is_read_whole(upstream):
    server = upstream(answering(*MANY))
    async with Harness(forward(server, options="prefer_udp")) as corepy:
        assert sorted((await corepy.ask("a.test", tcp=True)).values) == sorted(MANY)
        assert "tc" in (await corepy.ask("a.test")).flags
    assert {asked.transport for asked in server.asked()} == {"udp"}


@pytest.mark.parametrize("flags", ["AD", "TC"])
@pytest.mark.replay("either")
async def test_a_datagram_that_is_cut_anywhere_gives_its_whole_records_and_tc(upstream, flags):
    def script(asked):
        reply = asked.reply(*MANY[:3], flags=flags)
        reply.authority.append(dns.rrset.from_text("other.", 60, "IN", "NS", "ns.other."))
        return reply.to_wire(want_shuffle=False)[:size]

    front = 12 + len(b"\1a\4test\0") + 4
    async with Harness(forward(server := upstream(script), plugins="cache")) as corepy:
        for size in (sizes := range(front, front + 3 * 16 + 22)):
            reply = await corepy.ask("a.test")
            assert (reply.rcode, reply.authority) == ("NOERROR", [])
            assert reply.values == MANY[: min(3, (size - front) // 16)]
            assert "tc" in reply.flags and "ad" not in reply.flags
    assert len(server.asked()) == len(sizes)


async def test_prefer_udp_goes_on_to_tcp_after_a_cut_datagram(upstream):
    def script(asked):
        return asked.reply(*MANY).to_wire(max_size=9999)[
            : 512 if asked.transport == "udp" else None
        ]

    async with Harness(forward(upstream(script), options="prefer_udp")) as corepy:
        assert len((await corepy.ask("a.test", tcp=True)).values) == len(MANY)


def header(asked, flags, questions=0, answers=0, rest=b""):
    return asked.wire[:2] + struct.pack("!5H", flags, questions, answers, 0, 0) + rest


@pytest.mark.parametrize(
    "bare",
    [
        lambda asked: header(asked, 0x8380),
        lambda asked: header(asked, 0x8383),
        lambda asked: header(asked, 0x8380, 1, 250),
        lambda asked: header(asked, 0x8380, 1, 0, asked.wire[12:15]),
        lambda asked: header(asked, 0x8180, 1, 250, asked.wire[12:-1]),
        lambda asked: header(asked, 0x8380)[:-1] + b"\1" + b"\0\0\x29\x10" + bytes(7),
    ],
)
@pytest.mark.parametrize("options", ["", "prefer_udp"])
@pytest.mark.replay("either")
async def test_a_truncated_reply_without_its_question(upstream, bare, options):
    server = upstream(lambda q: bare(q) if q.transport == "udp" else q.reply("192.0.2.1"))
    async with Harness(forward(server, options=options, plugins="cache")) as corepy:
        reply = await corepy.ask("a.test")
        assert (reply.rcode, "tc" in reply.flags) == ("NOERROR", not options)
        assert reply.values == (["192.0.2.1"] if options else [])
        assert (await corepy.ask("a.test", tcp=True)).values == ["192.0.2.1"]
    assert [asked.transport for asked in server.queries] == ["udp", "tcp"]


@pytest.mark.parametrize("tcp", [False, True])
@pytest.mark.parametrize(("code", "rcode"), [(1, "FORMERR"), (4, "NOTIMP"), (5, "REFUSED")])
@pytest.mark.replay("either")
async def test_an_error_without_its_question_is_passed_on(upstream, code, rcode, tcp):
    async with Harness(forward(upstream(lambda asked: header(asked, 0x8000 | code)))) as corepy:
        assert (await corepy.ask("a.test", tcp=tcp)).rcode == rcode


async def test_no_other_bare_header_is_believed(upstream):
    def script(asked):
        return [
            header(asked, 0x8180),
            header(asked, 0x8180, 0, 1),
            header(asked, 0x8183),
            header(asked, 0x8183, 1),
            header(asked, 0x0380),
            header(asked, 0x8380)[:11],
            header(asked, 0x8380, 1, 0, b"\1b"),
            header(asked, 0x8380, 2),
            asked.reply("192.0.2.1"),
        ]

    async with Harness(forward(upstream(script))) as corepy:
        assert (await corepy.ask("a.test")).values == ["192.0.2.1"]


@pytest.mark.parametrize(
    ("kind", "records", "rcode"),
    [
        ("AXFR", "SOA A SOA", "NOERROR"),
        ("AXFR", "SOA A", "SERVFAIL"),
        ("AXFR", "SOA", "SERVFAIL"),
        ("AXFR", "", "NOERROR"),
        ("IXFR", "SOA", "NOERROR"),
    ],
)
@pytest.mark.replay("either")
async def test_half_a_zone_is_not_passed_on(upstream, kind, records, rcode):
    def script(asked):
        reply, data = dns.message.make_response(asked.message), {"SOA": SOA, "A": "192.0.2.1"}
        reply.answer = [dns.rrset.from_text("test.", 60, "IN", t, data[t]) for t in records.split()]
        return reply

    async with Harness(forward(upstream(script))) as corepy:
        assert (await corepy.ask("test", kind, tcp=True)).rcode == rcode


@pytest.mark.parametrize("tcp", [False, True])
async def test_source_address_and_ipv6(upstream, tcp):
    four, six = upstream(), upstream(host="::1")
    async with Harness(forward(four, options="source_address 127.0.0.7")) as corepy:
        await corepy.ask("a.test", tcp=tcp)
    assert four.asked()[0].peer[0] == "127.0.0.7"
    async with Harness(forward(six)) as corepy:
        assert (await corepy.ask("a.test", tcp=tcp)).values == ["192.0.2.1"]


async def test_the_first_matching_directive_takes_the_query(upstream):
    corp, reverse, rest = (upstream(answering(f"192.0.2.{n}")) for n in (1, 2, 3))
    corefile = f""". {{
        forward corp.test {corp} {{
            except lab.corp.test
            except test
        }}
        forward 10.0.0.0/15 {reverse}
        forward test {rest}
    }}"""
    async with Harness(corefile) as corepy:
        for name, last in [("corp.test", 1), ("a.lab.corp.test", 3), ("1.10.in-addr.arpa", 2)]:
            assert (await corepy.ask(name)).values == [f"192.0.2.{last}"]
        assert (await corepy.ask("example.org")).rcode == "SERVFAIL"


@pytest.mark.parametrize(
    ("options", "script", "passed"),
    [
        ("next NXDOMAIN refused", failing("REFUSED"), True),
        ("next NXDOMAIN", failing("REFUSED"), False),
        ("next NXDOMAIN", answering(), False),
        ("next_on_nodata", answering(), True),
        ("next_on_nodata", answering("192.0.2.9"), False),
        ("next_on_nodata", answering(flags="TC"), False),
        ("next SERVFAIL; read_timeout 50ms", silent, False),
    ],
)
async def test_next(upstream, options, script, passed):
    first, second = upstream(script), upstream()
    async with Harness(forward(first, options=f"{options}; }}; forward . {second} {{")) as corepy:
        assert ((await corepy.ask("a.test")).values == ["192.0.2.1"]) == passed


async def test_next_is_ignored_in_the_last_forward(upstream):
    corefile = forward(upstream(failing("NXDOMAIN")), options="next NXDOMAIN", plugins="whoami")
    async with Harness(corefile) as corepy:
        assert (await corepy.ask("a.test")).rcode == "NXDOMAIN"


class Stamp(Plugin):
    """Changes the response in place, as plugins may."""

    name = "stamp"

    async def serve(self, request, next):
        response = await next(request)
        response.add_option(65001, f"{request.metadata('forward/upstream')}".encode())
        return response


def held_until(event):
    return lambda asked: event.wait(15) and asked.reply("192.0.2.1")


async def test_identical_questions_are_joined(upstream):
    server = upstream(held_until(go := threading.Event()))
    names = ["same.test", "SAME.test", "Same.Test"]
    corefile = forward(server, options="read_timeout 20s", plugins="stamp; metadata")
    async with Harness(corefile, Stamp) as corepy:
        same = [corepy.ask(name, udp_size=1232) for name in names]
        asking = asyncio.gather(*same, corepy.ask("same.test", dnssec_ok=True))
        await soon(lambda: len(server.asked()) == 2)
        go.set()
        replies = await asking
    assert len(server.asked()) == 2
    for name, reply in zip(names, replies, strict=False):
        assert reply.answer == [f"{name}. 300 IN A 192.0.2.1"]
        assert reply.options == ((65001, str(server).encode()),)


async def test_a_joined_query_outlives_the_one_that_it_joined(upstream):
    class Impatient(Plugin):
        name = "impatient"

        async def serve(self, request, next):
            try:
                async with asyncio.timeout(0.05 if request.client == "127.0.0.2" else None):
                    return await next(request)
            except TimeoutError:
                return request.fail()

    server = upstream(held_until(go := threading.Event()))
    async with Harness(forward(server, plugins="impatient"), Impatient) as corepy:
        first = asyncio.create_task(corepy.ask("a.test", client="127.0.0.2"))
        others = asyncio.gather(corepy.ask("a.test"), corepy.ask("a.test"))
        assert (await first).rcode == "SERVFAIL"
        go.set()
        assert [reply.values for reply in await others] == [["192.0.2.1"]] * 2


async def test_max_concurrent_refuses_the_rest_and_recovers(upstream):
    server = upstream(held_until(go := threading.Event()))
    rejected = "coredns_forward_max_concurrent_rejects_total"
    async with Harness(forward(server, options="max_concurrent 2")) as corepy:
        before = counted(rejected)
        asking = asyncio.gather(*(corepy.ask(name) for name in ("a.test", "b.test", "a.test")))
        await soon(lambda: counted(rejected) == before + 1)
        go.set()
        assert [reply.rcode for reply in await asking] == ["NOERROR", "NOERROR", "REFUSED"]
        assert (await corepy.ask("c.test")).rcode == "NOERROR"
    assert counted("corepy_forward_waiting_queries") == 0
