"""The informer's parts that need no server."""

import asyncio
import json
import logging

import hypothesis
import msgspec
import pytest
from hypothesis import strategies

from corepy import Cell
from corepy.kube import Source
from corepy.kube.client.proxy import proxy_for
from corepy.kube.client.replies import Page, refusal
from corepy.kube.client.throttle import Throttle
from corepy.kube.watch.lines import LineSplitter
from corepy.kube.watch.mirror import Mirror
from corepy_plugins.kubernetes.source import resources_of
from corepy_plugins.kubernetes.store import ANY_KEY, Store
from tests.lab import objects


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("10.96.0.1", "", False),
        ("10.96.0.1", "a.test, 10.96.0.0/12", True),
        ("10.96.0.1", "10.97.0.0/16,fd00::/8,0.1", False),
        ("10.96.0.1", "10.96.0.1:443", True),
        ("10.96.0.1:6443", "10.96.0.1:443", False),
        ("[fd00:96::1]", "fd00:96::/112", True),
        ("[fd00:96::1]", "[fd00:96::1]:443", True),
        ("api.corp.test", "CORP.test", True),
        ("api.corp.test", "*.corp.test", True),
        ("corp.test", ".corp.test", False),
        ("mycorp.test", "corp.test", False),
        ("corp.test", "*", True),
        ("127.0.0.1:6443", "", True),
    ],
)
def test_no_proxy(host, no_proxy, direct):
    environment = {"HTTPS_PROXY": "proxy.test:3128", "no_proxy": no_proxy}
    expected = None if direct else "http://proxy.test:3128"
    assert proxy_for(f"https://{host}", environment) == expected


def test_throttle_lets_a_burst_through_and_then_spaces_requests():
    throttle = Throttle(Source(qps=2, burst=3))
    assert [throttle.reserve(1e9) for _ in range(5)] == [0, 0, 0, 0.5, 1]
    assert [throttle.reserve(2e9) for _ in range(4)] == [0, 0, 0, 0.5]
    unlimited = Throttle(Source())
    assert not any(unlimited.reserve(1e9) for _ in range(100))


@pytest.mark.parametrize(("asked", "waited"), [(0, 1), (7, 7), (10**9, 300)])
def test_retry_after_in_a_status(asked, waited):
    status = json.dumps({"code": 429, "details": {"retryAfterSeconds": asked}})
    assert refusal(status.encode()).retry_after == waited


@hypothesis.given(strategies.lists(strategies.text("ab\n", max_size=12).map(str.encode)))
def test_lines_do_not_depend_on_chunks(chunks):
    splitter = LineSplitter(limit=4)
    whole = b"".join(chunks).split(b"\n")[:-1]
    lines = [line for chunk in chunks for line in splitter.feed(chunk)]
    assert lines == [line if len(line) <= 4 else None for line in whole]


async def listing(*items):
    page = {"metadata": {"resourceVersion": "7"}, "items": items}
    yield msgspec.json.decode(json.dumps(page), type=Page)


def mirror_of(store):
    slices = resources_of(store, endpoints=True, pods=False)[1]
    return Mirror(slices, logging.getLogger("test"), Cell())


async def relist_with(mirror, pages):
    await mirror.take(await mirror.compare(pages))


def slice_of(name, suffix="a"):
    return objects.endpoint_slice(f"shop/{name}", "http:80", [objects.endpoint("10.0.0.1")], suffix)


async def test_relist_touches_nothing_that_is_unchanged():
    mirror = mirror_of(store := Store())
    await relist_with(mirror, listing(slice_of("web"), slice_of("db")))
    entry, version = store.slices.entries["web-a.shop"], store.versions[ANY_KEY].number
    await relist_with(mirror, listing(slice_of("web"), slice_of("db")))
    assert store.slices.entries["web-a.shop"] is entry
    assert store.versions[ANY_KEY].number == version


async def test_relist_yields_and_never_leaves_a_service_without_endpoints(monkeypatch):
    monkeypatch.setattr("corepy.steps.TURN_SECONDS", 0)
    mirror, names = mirror_of(store := Store()), [f"app{number}" for number in range(20)]
    await relist_with(mirror, listing(*(slice_of(name, "old") for name in names)))
    relist = asyncio.create_task(relist_with(mirror, listing(*(slice_of(name) for name in names))))
    turns = 0
    while not relist.done():
        assert len(store.backends) == len(names)
        turns += 1
        await asyncio.sleep(0)
    assert turns > 3 * len(names)
    assert set(store.slices.entries) == {f"{name}-a.shop" for name in names}
