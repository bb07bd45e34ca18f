"""What enters the replay table, and what takes it out."""

import pytest

from corepy import Cell, Plugin, Version, now
from corepy.server import replay
from corepy.testing import Harness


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
        self.zones = directive.zones()

    async def serve(self, request, next):
        if request.name.startswith("allowed."):
            request.allow_replay(self)
        return await next(request)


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
    assert await calls_for(server, "a.quiet.test") == 10
    assert await calls_for(server, "allowed.quiet.test") == 1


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
