"""What a replayed rest of a chain hands to the plugins in front of it."""

import pytest

from corepy import Plugin, now
from corepy.testing import Harness
from tests.support.backend import Backend


class Front(Plugin):
    """It sees every query, until it is told to allow replay."""

    name, allows = "front", False

    async def serve(self, request, next):
        response = await next(request)
        if self.allows:
            request.allow_replay(self)
        return response


class EarlyFront(Front):
    name, before = "front", "loadbalance"


class LateFront(Front):
    name, before = "front", "backend"


@pytest.fixture(autouse=True)
def _replay(monkeypatch):
    monkeypatch.setenv("COREPY_REPLAY", "1")


async def test_a_cache_in_front_learns_what_the_rest_depends_on():
    async with Harness(". {\n cache\n front\n backend\n}", LateFront, Backend) as server:
        backend = server.plugin("backend")
        for _ in range(2):  # the cache's entry ends, and the next is made from a replay
            server.skip(100)
            await server.ask("a.test")
        assert len(backend.asked) == 1
        backend.change(lambda request: request.deny())
        assert (await server.ask("a.test")).rcode == "NXDOMAIN"


async def test_a_replay_of_the_whole_ends_with_that_of_the_rest():
    async with Harness(". {\n front\n backend\n}", LateFront, Backend) as server:
        backend = server.plugin("backend")
        backend.answer = lambda request: request.replay_until(now() + 1000) or request.reply()
        for allows in (False, True, True):
            server.plugin("front").allows = allows
            await server.ask("a.test")
        assert len(backend.asked) == 1
        server.skip(1001)
        await server.ask("a.test")
        assert len(backend.asked) == 2


@pytest.mark.parametrize("allows", [False, True])
async def test_addresses_still_vary_their_order(allows):
    records = [f"a.test. 5 IN A 192.0.2.{n}" for n in range(3)]
    async with Harness(". {\n front\n loadbalance\n backend\n}", EarlyFront, Backend) as server:
        server.plugin("backend").answer = lambda request: request.reply(records)
        await server.ask("a.test")
        server.plugin("front").allows = allows
        assert {(await server.ask("a.test")).answer[0] for _ in range(100)} == set(records)
        assert len(server.plugin("backend").asked) == 1


async def test_a_look_up_that_nests_too_deep_is_not_replayed_to_a_client():
    class Countdown(Plugin):
        name, after, replayable = "countdown", "front", True

        async def serve(self, request, next):
            left = int(request.name.partition(".")[0])
            found = await request.lookup(f"{left - 1}.test") if left else None
            return request.fail(found.rcode if found else "NOERROR")

    async with Harness(". {\n front\n countdown\n}", Front, Countdown) as server:
        for _ in range(3):
            assert (await server.ask("9.test")).rcode == "SERVFAIL"
        assert (await server.ask("1.test")).rcode == "NOERROR"


async def test_a_plugin_observes_the_request_that_it_served():
    served, observed = [], []

    class Timer(Plugin):
        name = "timer"

        async def serve(self, request, next):
            served.append(request)
            return await next(request)

        def observe(self, request, response, sent):
            observed.append(request)

    async with Harness(". {\n front\n timer\n backend\n}", Front, Timer, Backend) as server:
        for _ in range(3):
            await server.ask("a.test")
        assert len(server.plugin("backend").asked) == 1
    assert len(served) == 3
    assert observed == served
