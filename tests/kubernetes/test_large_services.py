"""A Service with more endpoints than a reply has room for."""

import json

import pytest

from corepy import Plugin
from corepy.testing import Harness
from corepy_plugins.kubernetes import catalog
from tests.lab import objects

NAME = "big.shop.svc.cluster.local"
COREFILE = """. {
    loadbalance
    cache 30
    k8s_external example.test {
        headless
    }
    kubernetes cluster.local {
        manifests cluster.yaml
        zonal
    }
}"""


def address(number):
    return f"10.200.{number // 250}.{number % 250 + 1}"


def serving(folder, count, *plugins):
    alias = objects.service("shop/alias", "", "", type="ExternalName", externalName=NAME)
    items = [objects.service("shop/big", "None", "http:80"), alias]
    for first in range(0, count, 100):
        pods = [
            objects.endpoint(address(n), f"big-{n}") | {"zone": "ab"[n % 2]}
            for n in range(first, min(first + 100, count))
        ]
        items.append(objects.endpoint_slice("shop/big", "http:80", pods))
        items[-1]["metadata"]["name"] = f"big-{first}"
    (folder / "cluster.yaml").write_text("\n---\n".join(map(json.dumps, items)))
    names = "".join(f"{plugin.name}\n" for plugin in plugins)
    return Harness(COREFILE.replace("cache", names + "cache"), *plugins, folder=folder)


@pytest.mark.parametrize("name", [NAME, "big.shop.example.test"])
@pytest.mark.parametrize("type", ["A", "SRV"])
async def test_every_endpoint_gets_its_turn_in_truncated_replies(tmp_path, name, type):
    seen = set()
    async with serving(tmp_path, 150) as server:
        for _ in range(300):
            reply = await server.ask(name, type, udp_size=1232)
            assert "tc" in reply.flags
            assert len(reply.values) == len(set(reply.values)) >= 19
            seen.update(reply.values)
        whole = await server.ask(name, type, tcp=True)
    assert "tc" not in whole.flags
    assert seen == set(whole.values)
    assert len(seen) == 150


@pytest.mark.parametrize(
    ("name", "type"),
    [
        (NAME, "A"),
        (NAME, "SRV"),
        (f"_http._tcp.{NAME}", "SRV"),
        (f"a.pin._zone.{NAME}", "A"),
        (f"nowhere.prefer._zone.{NAME}", "SRV"),
        ("alias.shop.svc.cluster.local", "A"),
    ],
)
async def test_only_the_endpoints_that_can_fit_are_read(tmp_path, monkeypatch, name, type):
    made, target = [], catalog.Target
    monkeypatch.setattr(catalog, "Target", lambda *parts: made.append(parts) or target(*parts))
    async with serving(tmp_path, 1000) as server:
        reply = await server.ask(name, type)
    assert "tc" in reply.flags
    assert len(reply.answer) >= 7
    assert len(made) < 100


@pytest.mark.parametrize("count", [17, 29, 30, 31, 32, 33, 50, 51])
@pytest.mark.replay("either")
async def test_near_the_limit_a_reply_is_whole_or_says_that_it_is_not(tmp_path, count):
    async with serving(tmp_path, count) as server:
        short, whole = await server.ask(NAME), await server.ask(NAME, tcp=True)
        weights = {x.split()[1] for x in (await server.ask(NAME, "SRV")).values}
        assert (await server.ask(NAME, "AAAA")).rcode == "NOERROR"
    assert sorted(whole.values) == sorted(map(address, range(count)))
    assert (len(short.values), "tc" in short.flags) == (min(count, 29), count > 29)
    assert weights == {str(100 // count)}


async def test_a_topology_zone_keeps_to_its_endpoints(tmp_path):
    async with serving(tmp_path, 300) as server:
        some = await server.ask(f"b.pin._zone.{NAME}")
        none = await server.ask(f"c.pin._zone.{NAME}")
    assert some.values
    assert set(some.values) <= set(map(address, range(1, 300, 2)))
    assert (none.rcode, none.values) == ("NOERROR", [])


@pytest.mark.replay("either")
async def test_tcp_is_filled_to_its_limit(tmp_path):
    async with serving(tmp_path, 5000) as server:
        addresses, locations = [await server.ask(NAME, x, tcp=True) for x in ("A", "SRV")]
    assert (len(set(addresses.values)), "tc" in addresses.flags) == (4093, True)
    # How many fit depends on the random first endpoint: a record has up to 60 bytes.
    assert (len(set(locations.values)) > 1090, "tc" in locations.flags) == (True, True)


@pytest.mark.replay("either")
async def test_a_reply_made_from_a_sample_is_not_cached_as_the_whole(tmp_path):
    class Flatten(Plugin):
        name, before = "flatten", "k8s_external"

        async def serve(self, request, next):
            if request.name != "flat.test.":
                return await next(request)
            found = (await request.lookup(NAME)).records()[0]
            return request.reply(record._replace(name=request.name) for record in found)

    async with serving(tmp_path, 150, Flatten) as server:
        assert "tc" in (await server.ask("flat.test")).flags
        assert len((await server.ask("flat.test", tcp=True)).values) == 150
