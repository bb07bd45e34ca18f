import asyncio
from contextlib import asynccontextmanager

import pytest

from corepy import AD, CD, RA, RD, ConfigError, Record, Response, load_configuration
from corepy.testing import Harness
from tests.support.backend import SOA, Backend

ALIAS = "a.test. 60 CNAME b.test."


class Unreplayed(Backend):
    """A repeat that does not reach it came from the cache, and not from the replay table."""

    name = "backend"
    replayable = False


@asynccontextmanager
async def cached(directive, answer=None):
    async with Harness(f". {{\n {directive}\n backend\n}}", Unreplayed) as server:
        backend = server.plugin("backend")
        backend.answer = answer or backend.answer
        yield server, backend


def ttl(reply):
    return int((reply.answer or reply.authority)[0].split()[1])


def address(last, seconds=60):
    return lambda request: request.reply(f"{request.name} {seconds} A 192.0.2.{last}")


def upstream_failure(request):
    query = request.query
    return Response.from_wire(query.data[:2] + b"\x81\x02" + query.data[4:], query)


async def background():
    for _ in range(5):
        await asyncio.sleep(0)


async def test_asked_once_while_the_ttl_counts_down():
    async with cached("cache 3000", address(1, 5000)) as (server, backend):
        seen = []
        for _ in range(4):
            seen.append([ttl(await server.ask("a.test")) for _ in range(4)][-1])
            server.skip(1000)
        assert seen == pytest.approx([3000, 2000, 1000, 3000], abs=20)
        assert len(backend.asked) == 2


@pytest.mark.parametrize(
    ("directive", "answer", "expected_ttl", "kept"),
    [
        ("cache", address(1, 1), 5, True),
        ("cache", address(1, 99999), 3600, True),
        ("cache {\n success 10 100 70\n}", address(1), 70, True),
        ("cache {\n success 10 100 0\n}", address(1, 0), 0, False),
        ("cache 30 other.test", address(1), 60, False),
        ("cache 30 {\n disable success test\n}", address(1), 30, False),
        ("cache {\n denial 10 20\n}", lambda r: r.deny(SOA), 20, True),
        ("cache {\n denial 10 20\n}", lambda r: r.reply(authority=[SOA]), 20, True),
        ("cache {\n disable denial\n}", lambda r: r.deny(SOA), 60, False),
        ("cache", lambda r: r.reply(ALIAS), 60, False),
        ("cache", lambda r: r.reply(ALIAS, authority=[SOA], rcode="NXDOMAIN"), 5, False),
        ("cache", lambda r: r.reply(authority=["a.test. 60 NS ns.test."]), 5, True),
        ("cache", lambda r: r.deny(), None, False),
        ("cache", upstream_failure, None, True),
        ("cache {\n servfail 0\n}", upstream_failure, None, False),
        ("cache", lambda r: r.fail(), None, False),
        ("cache", lambda r: r.fail(error="time-out"), None, False),
        ("cache", lambda r: r.fail("REFUSED"), None, False),
        ("cache", lambda r: 1 / 0, None, False),
    ],
)
async def test_what_is_kept_and_with_which_ttl(directive, answer, expected_ttl, kept):
    async with cached(directive, answer) as (server, backend):
        reply = await server.ask("a.test")
        assert expected_ttl is None or ttl(reply) == expected_ttl
        assert (await server.ask("A.TEST")).rcode == reply.rcode
        assert len(backend.asked) == (1 if kept else 2)


async def test_a_firm_ttl_is_not_raised_and_a_truncated_reply_is_not_kept():
    def answer(request):
        response = address(1, 2)(request)
        response.firm_ttl = response.truncated = True
        return response

    async with cached("cache", answer) as (server, backend):
        assert [ttl(await server.ask("a.test")) for _ in range(2)] == [2, 2]
        assert len(backend.asked) == 2


async def test_do_and_cd_are_kept_apart_and_ad_goes_only_to_those_who_ask():
    def validating(request):
        response = address(1)(request)
        response.flags = response.flags & (RD | CD) | RA | request.query.flags & AD
        return response

    async with cached("cache", validating) as (server, backend):
        assert (await server.ask("a.test")).flags == {"rd", "ra"}
        assert (await server.ask("a.test", flags=AD)).flags == {"ra", "ad"}
        assert (await server.ask("a.test", flags=CD)).flags == {"ra", "cd"}
        await server.ask("a.test", dnssec_ok=True)
        assert len(backend.asked) == 3


async def test_types_and_classes_are_kept_apart():
    class AnyClass(Unreplayed):
        name = "backend"

        def link(self):
            self.block.any_class = True

    questions = [("A", "IN"), ("TXT", "IN"), ("TXT", "CH"), ("A", "CH")]
    async with Harness(". {\n cache\n backend\n}", AnyClass) as server:
        backend = server.plugin("backend")
        backend.answer = lambda request: request.deny(SOA)
        for kind, klass in questions * 2:
            await server.ask("a.test", kind, klass=klass)
    assert [(request.type, request.klass) for request in backend.asked] == questions


async def test_a_change_behind_the_cache_shows_at_once():
    async with cached("cache {\n serve_stale\n}", lambda r: r.deny(SOA)) as (server, backend):
        assert {(await server.ask("a.test")).rcode for _ in range(5)} == {"NXDOMAIN"}
        backend.change(address(2))
        assert (await server.ask("a.test")).values == ["192.0.2.2"]


async def test_keepttl():
    async with cached("cache {\n keepttl\n}") as (server, backend):
        await server.ask("a.test")
        server.skip(30)
        assert (ttl(await server.ask("a.test")), len(backend.asked)) == (60, 1)


async def test_a_popular_name_is_prefetched():
    async with cached("cache {\n prefetch 5 1h 50%\n}", address(1, 1000)) as (server, backend):
        for name in ["rare.test"] + ["popular.test"] * 6:
            await server.ask(name)
        server.skip(600)
        backend.answer = address(2, 1000)
        for expected in (["192.0.2.1"], ["192.0.2.2"]):
            assert (await server.ask("popular.test")).values == expected
            assert (await server.ask("rare.test")).values == ["192.0.2.1"]
            await background()


async def test_serve_stale_immediate():
    async with cached("cache {\n serve_stale 10m immediate 30s\n}") as (server, backend):
        await server.ask("a.test")
        for answer in (lambda r: r.fail(), lambda r: r.fail(), address(2)):
            backend.answer = answer
            server.skip(70)
            assert (await server.ask("a.test")).answer == ["a.test. 30 IN A 192.0.2.1"]
            await background()
        assert (await server.ask("a.test")).values == ["192.0.2.2"]
        backend.answer = lambda request: request.fail()
        server.skip(700)
        assert (await server.ask("a.test")).rcode == "SERVFAIL"


async def test_serve_stale_verify_with_a_time_out_and_a_recheck():
    async with cached("cache {\n serve_stale 1h verify 0 0s 2m\n}") as (server, backend):
        await server.ask("a.test")
        backend.answer = lambda request: request.fail()
        server.skip(70)
        assert [ttl(await server.ask("a.test")) for _ in range(3)] == [0, 0, 0]
        assert len(backend.asked) == 2
        backend.answer = lambda request: request.deny(SOA)
        server.skip(130)
        assert (await server.ask("a.test")).rcode == "NXDOMAIN"
    async with cached("cache {\n serve_stale 1h verify 10ms\n}") as (server, backend):
        await server.ask("a.test")
        backend.answer = lambda request: asyncio.Event().wait()
        server.skip(70)
        assert (await server.ask("a.test")).answer == ["a.test. 0 IN A 192.0.2.1"]


async def test_prefer_positive():
    directive = "cache {\n serve_stale 1h verify\n serve_stale_policy prefer_positive\n}"
    async with cached(directive) as (server, backend):
        await server.ask("a.test")
        server.skip(70)
        for answer in (lambda r: r.deny(SOA), lambda r: r.reply()):
            backend.answer = answer
            assert [(await server.ask("a.test")).values for _ in range(2)] == [["192.0.2.1"]] * 2


@pytest.mark.replay("either")
async def test_capacity():
    async with cached("cache {\n success 1024\n}") as (server, backend):
        for number in [*range(1024), 0, 1024, 1024, 65, 64]:
            await server.ask(f"{number}.test")
        assert [request.name for request in backend.asked[1024:]] == ["1024.test.", "64.test."]


def large(request):
    return request.reply(Record(request.name, "NULL", 60, bytes(40_000)))


async def test_large_replies_fill_it_before_their_number_does():
    async with cached("cache {\n success 1024\n}", large) as (server, backend):
        for number in [*range(30), 29, 10, 0]:  # of 40 kB each, for 1 MiB
            await server.ask(f"{number}.test", "NULL")
        assert [request.name for request in backend.asked[30:]] == ["0.test."]


async def test_an_entry_that_has_ended_gives_its_bytes_back():
    async with cached("cache {\n success 1024\n}", large) as (server, backend):
        for _ in range(15):
            backend.change(large)
            for name in ["a.test", "b.test"] * 2:
                await server.ask(name, "NULL")
        assert len(backend.asked) == 30


def with_an_option(request):
    response = address(1, 20)(request)
    response.options = ((65001, b"for one client"),)
    return response


@pytest.mark.parametrize(
    ("answer", "ttls"),
    [
        (address(1, 20), [20]),
        (address(1, 1), [5]),
        (address(1, 100), [30]),
        (lambda r: r.reply("a.test. 10 A 192.0.2.1", "a.test. 20 A 192.0.2.2"), [10, 10]),
        (lambda r: r.reply("a.test. 20 CNAME b.test.", rcode="NXDOMAIN"), [5]),
        (lambda r: r.reply(authority=["a.test. 20 NS ns.test."]), [5]),
        (lambda r: r.reply("a.test. 20 A 192.0.2.1", rcode="REFUSED"), [5]),
        (with_an_option, [20]),
    ],
)
async def test_a_reply_that_is_never_stored_is_settled_like_any_other(answer, ttls):
    replies = []
    for options in ("", "disable success\n disable denial"):
        async with cached(f"cache 30 {{\n {options}\n}}", answer) as (server, _):
            replies.append(reply := await server.ask("a.test", udp_size=1232))
        assert [int(record.split()[1]) for record in reply.answer + reply.authority] == ttls
    assert replies[0] == replies[1]


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("success 10 0", "out of range"),
        ("prefetch 1 1m 5%", "from 10 to 90"),
        ("servfail 6m", "5m at most"),
        ("disable all", "success, denial"),
        ("serve_stale 1h verfy", "did you mean 'verify'"),
        ("serve_stale_policy prefer_positive", "add serve_stale"),
    ],
)
def test_bad_options(option, words):
    with pytest.raises(ConfigError, match=f"Corefile:3: .*{words}"):
        load_configuration("Corefile", f". {{\n cache {{\n {option}\n }}\n}}")


@pytest.mark.parametrize(("scope", "asked"), [(0, 1), (24, 2)])
async def test_a_reply_for_one_subnet_is_not_given_to_another(scope, asked):
    def answer(request):
        response = address(1)(request)
        response.add_option(8, bytes([0, 1, 24, scope, 10, 0, 0]))
        return response

    async with cached("cache", answer) as (server, backend):
        for last in (0, 1):
            await server.ask("a.test", options=[(8, bytes([0, 1, 24, 0, 10, 0, last]))])
        assert len(backend.asked) == asked


async def test_what_a_resolver_says_without_recursion_is_not_given_to_others(upstream):
    resolver = upstream(lambda q: q.reply("192.0.2.1") if q.message.flags & RD else q.reply())
    async with Harness(f". {{\n cache\n forward . {resolver}\n}}") as server:
        assert (await server.ask("a.test", flags=0)).values == []
        assert (await server.ask("a.test")).values == ["192.0.2.1"]
