"""What enters the replay table, and what takes it out."""

import asyncio
from unittest.mock import Mock

import pytest

from corepy import RD, Cell, Plugin, Version, make_edns, make_query, now
from corepy.server import replay
from corepy.testing import Harness
from corepy.wire.codes import QR
from corepy.wire.query import parse_query


class Counted(Plugin):
    name = "counted"
    replayable = True

    def __init__(self, directive):
        self.calls, self.queries, self.version = 0, Cell(), Version()
        self.also = lambda request: None

    async def serve(self, request, next):
        self.calls += 1
        request.count(self.queries)
        request.depend_on(self.version)
        self.also(request)
        if request.name.startswith("absent."):
            return request.deny()
        return request.reply(f"{request.name} 5 A 192.0.2.{self.version.number}")


class Silent(Plugin):
    name = "silent"
    before = "counted"

    def __init__(self, directive):
        self.zones, self.calls = directive.zones(), 0
        self.edit = lambda request, response: None
        self.prepare = lambda request: request

    async def serve(self, request, next):
        self.calls += 1
        if request.name.startswith("allowed."):
            request.allow_replay(self)
        response = await next(self.prepare(request))
        self.edit(request, response)
        return response


@pytest.fixture
async def server():
    async with Harness(". {\n counted\n silent quiet.test\n}", Counted, Silent) as harness:
        yield harness


async def calls_for(server, name="a.test", **how):
    before = server.plugin("counted").calls
    for _ in range(10):
        await server.ask(name, **how)
    return server.plugin("counted").calls - before


async def test_repeats_are_replayed_and_still_counted(server):
    assert await calls_for(server) == 1
    assert server.plugin("counted").queries.value == 10


async def test_a_denial_is_kept_only_when_it_is_asked_for_again(server):
    assert await calls_for(server, "absent.test") == 2


async def test_a_new_version_is_seen_by_the_next_query(server):
    await calls_for(server)
    server.plugin("counted").version.bump()
    assert (await server.ask("a.test")).values == ["192.0.2.1"]


async def test_a_plugin_that_says_nothing_sees_every_query_of_its_zones(server):
    await calls_for(server, "a.quiet.test")
    assert server.plugin("silent").calls == 10
    await calls_for(server, "allowed.quiet.test")
    assert server.plugin("silent").calls == 11


async def test_the_rest_of_the_chain_is_replayed_for_such_a_plugin(server):
    assert await calls_for(server, "a.quiet.test") == 1
    assert server.plugin("counted").queries.value == 10
    server.plugin("counted").version.bump()
    assert (await server.ask("a.quiet.test")).values == ["192.0.2.1"]


async def test_an_edit_to_a_replayed_rest_does_not_reach_the_next_query(server):
    def add(request, response):
        response.answer += [f"{request.name} 5 A {request.client}"]

    server.plugin("silent").edit = add
    for client in ("10.0.0.1", "10.0.0.2", "10.0.0.3"):
        assert (await server.ask("a.quiet.test", client=client)).values == ["192.0.2.0", client]


async def test_the_rest_is_replayed_by_the_question_that_it_got(server):
    asked = []
    server.plugin("counted").also = lambda request: asked.append(request.name)
    server.plugin("silent").prepare = lambda r: r.replace(name=f"{r.client[-1]}.test")
    for client in ("10.0.0.1", "10.0.0.2") * 2:
        await server.ask("a.quiet.test", client=client)
    assert asked == ["1.test.", "2.test."]


@pytest.mark.parametrize(
    "read",
    [lambda r: r.client, lambda r: r.metadata("silent/x"), lambda r: r.set_metadata("a/b", "")],
)
async def test_a_rest_that_uses_the_client_or_metadata_is_run_each_time(server, read):
    server.plugin("counted").also = read
    assert await calls_for(server, "a.quiet.test") == 10


async def test_a_replayed_rest_ends_at_its_time(server):
    server.plugin("counted").also = lambda request: request.replay_until(now() + 1000)
    await calls_for(server, "a.quiet.test")
    server.skip(1001)
    assert await calls_for(server, "a.quiet.test") == 1


async def test_a_reply_from_before_a_reload_is_not_replayed_after_it():
    release = asyncio.Event()

    class Slow(Plugin):
        name, replayable = "slow", True

        def __init__(self, directive):
            self.address = directive.text(0)

        async def serve(self, request, next):
            await release.wait()
            return request.reply(f"{request.name} 5 A {self.address}")

    async with Harness(". {\n slow 192.0.2.1\n}", Slow) as server:
        old, asking = server.plugin("slow"), asyncio.ensure_future(server.ask("a.test"))
        await asyncio.sleep(0.01)
        reloading = asyncio.ensure_future(server.reload(". {\n slow 192.0.2.2\n}"))
        while server.plugin("slow") is old:
            await asyncio.sleep(0.01)
        release.set()
        assert (await asking).values == ["192.0.2.1"]
        assert await reloading
        assert (await server.ask("a.test")).values == ["192.0.2.2"]


async def test_what_depends_on_the_client_or_has_a_cookie_stays_out(server):
    assert await calls_for(server, options=[(10, bytes(8))]) == 10
    server.plugin("counted").also = lambda request: request.client
    assert await calls_for(server) == 10


async def test_a_replay_ends_at_its_time_and_at_a_reload(server):
    server.plugin("counted").also = lambda request: request.replay_until(now() + 1000)
    await calls_for(server)
    server.skip(1001)
    assert await calls_for(server) == 1
    await server.reload()
    assert await calls_for(server) == 1


async def test_the_switch(monkeypatch):
    monkeypatch.setenv("COREPY_REPLAY", "0")
    async with Harness(". {\n counted\n}", Counted) as server:
        assert await calls_for(server) == 10


async def test_the_table_is_bounded(server, monkeypatch):
    monkeypatch.setattr(replay, "MAX_BYTES", 10_000)
    for number in range(100):
        await calls_for(server, f"{number}.test")
    assert (await calls_for(server, "0.test"), await calls_for(server, "99.test")) == (1, 0)


async def send_as_a_batch(server, *packets):
    """The queries that the plugin `silent` then gets."""
    seen, [binding] = [], server._server.bindings.values()
    server.plugin("silent").prepare = lambda request: seen.append(request.query) or request
    local, pipeline = binding.local_address("udp", "127.0.0.1"), server._server.pipeline
    batch = [(packet, ("127.0.0.1", 4000), b"") for packet in packets]
    pipeline.receive_batch(batch, {b"": local}, Mock(), [])
    await pipeline.settle(pipeline.running())
    return seen


async def test_a_repeat_that_is_not_parsed_again_is_the_same_query(server):
    edns = make_edns(1232, dnssec_ok=True)
    packets = [
        make_query(name, qtype, id=id, **how).data
        for id in (1, 0x1234)
        for name, qtype, how in [("A.quiet.test", 28, {"edns": edns}), ("a.quiet.test", 1, {})]
    ]
    for _ in range(2):
        assert await send_as_a_batch(server, *packets) == list(map(parse_query, packets))
    assert len(server._server.pipeline.replays.parsed) == 2


async def test_a_query_that_a_plugin_made_gets_no_client_past_the_parser(server):
    server.plugin("silent").prepare = lambda request: request.replace(flags=QR | RD)
    assert await calls_for(server, "a.quiet.test") == 1
    assert await send_as_a_batch(server, make_query("a.quiet.test", 1, flags=QR | RD).data) == []


async def test_a_hook_that_raises_costs_no_reply_of_a_batch(server, caplog):
    server.plugin("counted").also = lambda request: request.on_replay(lambda *_: 1 / 0)
    assert await calls_for(server) == 1
    caplog.clear()
    [binding], outbox = server._server.bindings.values(), []
    batch = [(make_query("a.test", 1, id=id).data, ("127.0.0.1", 4000), b"") for id in (1, 2)]
    local = binding.local_address("udp", "127.0.0.1")
    server._server.pipeline.receive_batch(batch, {b"": local}, Mock(), outbox)
    assert [reply[:2] for reply, _, _ in outbox] == [b"\0\1", b"\0\2"]
    assert caplog.messages == [replay.HOOK_FAILED] * 2
