"""When plugins and what they share are started and stopped."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from corepy import Plugin
from corepy.server import lifecycle
from corepy.testing import Harness

events = []


@asynccontextmanager
async def resource(key):
    events.append(f"open {key}")
    yield
    events.append(f"close {key}")


class Tracked(Plugin):
    name = "tracked"

    def __init__(self, directive):
        self.label, self.key = directive.args
        self.entered, self.released = asyncio.Event(), asyncio.Event()

    async def start(self):
        await self.block.share(self.key, lambda: resource(self.key))
        if self.label == "broken":
            raise OSError("no such luck")

    async def stop(self):
        events.append(f"stop {self.label}")

    async def serve(self, request, next):
        request.extend_deadline(300)
        self.entered.set()
        await self.released.wait()
        return request.reply(f"{request.name} 0 TXT {self.label}")


@pytest.fixture(autouse=True)
def no_events():
    events.clear()


def corefile(words):
    return f". {{\n tracked {words}\n}}"


async def test_a_resource_closes_with_its_last_user_and_a_failed_reload_changes_nothing():
    async with Harness(corefile("first a"), Tracked) as server:
        assert await server.reload(corefile("second a"))
        assert not await server.reload(corefile("broken b"))
        assert server.plugin("tracked").label == "second"
    expected = [
        "open a",
        "stop first",
        "open b",
        "stop broken",
        "close b",
        "stop second",
        "close a",
    ]
    assert events == expected


async def test_a_query_with_more_time_keeps_its_plugins_through_a_reload(monkeypatch):
    monkeypatch.setattr(lifecycle, "RETIRE_SECONDS", 0.01)
    async with Harness(corefile("old a"), Tracked) as server:
        old, reply = server.plugin("tracked"), asyncio.create_task(server.ask("slow.test"))
        await old.entered.wait()
        assert await server.reload(corefile("new a"))
        assert events == ["open a"]
        old.released.set()
        assert (await reply).values == ['"old"']
    assert sorted(events) == ["close a", "open a", "stop new", "stop old"]
