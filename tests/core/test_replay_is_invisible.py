"""The same seeded history, with replay on and off, leaves the same replies, logs and counts."""

import asyncio
import random
import re
from types import SimpleNamespace

import msgspec
import pytest
import yaml

from corepy import Counter, clock, collect_metrics
from corepy.kube import model
from corepy.testing import ControlClient, Harness
from corepy_plugins.cache import Cache
from corepy_plugins.kubernetes import Kubernetes
from corepy_plugins.kubernetes import store as store_module
from corepy_plugins.log import line
from tests.lab import objects
from tests.support import dns_objects
from tests.support.backend import SOA, Backend
from tests.support.server import free_port

COREFILE = """
(common) {
    log . "{combined} {/view/name}"
    errors
    prometheus 127.0.0.1:0
    control 127.0.0.1:%(control)d {
        objects
    }
    loadbalance
    cache %(ttl)d
}
viewed.test {
    view inside {
        expr incidr(client_ip(), '10.1.0.0/16')
    }
    metadata
    import common
    hosts /dev/null {
        10.9.9.9 a.viewed.test
    }
}
. {
    import common
    python user.py
    user
    %(watchers)s
    ingress {
        service shop/web
    }
    acl guarded.test {
        block net 10.2.0.0/16
    }
    rewrite name alias.test web.shop.svc.cluster.local
    autopath @kubernetes
    kubernetes cluster.local in-addr.arpa {
        manifests cluster.yaml
        pods verified
        fallthrough in-addr.arpa
        ttl %(ttl)d
    }
    outside
}
"""
USER_PLUGIN = """
from corepy import Plugin

class User(Plugin):
    name = "user"
    zones = ["user.test"]
    seen = 0

    async def serve(self, request, next):
        self.seen += 1
        return request.reply(f"{request.name} 0 TXT {self.seen}")

class Watcher(Plugin):
    name = "watcher"

    async def serve(self, request, next):
        request.set_metadata("watcher/client", request.client)
        response = await next(request)
        if request.client == "10.2.0.1":
            for record in response.answer:
                record.ttl = 1
        return response

class Front(Watcher):
    name, before = "front", "loadbalance"

class Back(Plugin):
    name, backend = "back", True

    async def serve(self, request, next):
        return await next(request)
"""
NAMES = [
    *("web.shop.svc.cluster.local", "db.shop.svc.cluster.local", "db-0.db.shop.svc.cluster.local"),
    *("out.shop.svc.cluster.local", "WEB.shop.svc.cluster.local", "shop.svc.cluster.local"),
    *("x.example.shop.svc.cluster.local", "1.0.96.10.in-addr.arpa", "1.0.244.10.in-addr.arpa"),
    *("x.example", "missing.example", "alias.test", "a.guarded.test", "a.viewed.test", "user.test"),
    *("dev.example", "mocked.example", "via.example"),
]
MANIFESTS = [
    objects.namespace("shop"),
    dns_objects.ingress("shop/web", "dev.example"),
    dns_objects.dns_record("shop/mock", "mocked.example. 5 IN A 192.0.2.50"),
    dns_objects.dns_record("qa/mock", "mocked.example. 5 IN CNAME web.shop.svc.cluster.local."),
    dns_objects.dns_record("kube-system/via", "via.example. 5 IN CNAME mocked.example."),
    dns_objects.dns_fault("qa/outage", name="db*", rcode="SERVFAIL"),
]
CLIENTS = ["10.1.0.1", "10.2.0.1", "10.3.0.1"]


class Outside(Backend):
    name = "outside"
    after = "kubernetes"

    def __init__(self, directive):
        super().__init__(directive)
        self.answer = lambda request: (
            request.deny(SOA)
            if request.name.startswith("missing.") or request.type != "A"
            else request.reply(f"{request.name} 20 A 192.0.2.{n}" for n in (1, 2, 3))
        )


def change_cluster(store, chance):
    hosts = chance.sample(range(1, 5), chance.randrange(4))
    pods = [objects.endpoint(f"10.244.0.{n}", hostname=f"db-{n - 1}") for n in hosts]
    targets = ["x.example", "alias.test", "mocked.example"]
    external = {"type": "ExternalName", "externalName": chance.choice(targets)}
    table, item = chance.choice(
        [
            (store.services, objects.service("shop/web", f"10.96.0.{chance.randint(1, 2)}", ":80")),
            (store.services, objects.service("shop/db", "None", ":80")),
            (store.services, objects.service("shop/out", "", "", **external)),
            (store.slices, objects.endpoint_slice("shop/db", ":80", pods)),
            (store.pods, objects.pod("shop/client", chance.choice(CLIENTS))),
            (store.pods, objects.pod("qa/client", chance.choice(CLIENTS))),
        ]
    )
    if chance.random() < 0.25:
        table.delete(item["metadata"]["namespace"], item["metadata"]["name"])
    else:
        table.put(msgspec.convert(item, getattr(model, item["kind"])))


def bend(control, chance):
    name = chance.choice(NAMES)
    chance.choice(
        [
            lambda: control.add_record(f"{name}. 5 IN A 192.0.2.99"),
            lambda: control.fault(name, rcode="SERVFAIL", probability=0.5, seed=7),
            lambda: control.fault(name, rcode="REFUSED", client="10.3.0.0/16"),
            lambda: control.fault(name, rcode="NXDOMAIN", namespace="shop"),
            control.clear_records,
            control.clear_faults,
        ]
    )()


def counts():
    return {
        (metric.name, labels): series.value
        for metric in collect_metrics()
        if type(metric) is Counter
        for labels, series in metric.series.items()
    }


async def play(seed, watchers, folder):
    chance, replies = random.Random(seed), []
    settings = {"control": free_port(), "ttl": 30, "watchers": watchers}
    control = ControlClient(f"127.0.0.1:{settings['control']}")
    async with Harness(COREFILE % settings, Outside, folder=folder) as server:
        before = counts()
        for _ in range(1200):
            step = chance.random()
            if step < 0.02:
                change_cluster(server.plugin("kubernetes").store, chance)
            elif step < 0.03:
                server.skip(chance.choice([0.25, 1, 7, 40]))
            elif step < 0.035:
                await asyncio.to_thread(bend, control, chance)
            elif step < 0.037:
                assert await server.reload(COREFILE % (settings | {"ttl": chance.choice([3, 30])}))
            else:
                how = chance.choice([{}, {}, {}, {"tcp": True}, {"dnssec_ok": True}])
                name, kind = chance.choice(NAMES), chance.choice(["A", "A", "A", "PTR"])
                for client in chance.choices(CLIENTS, k=chance.randint(1, 3)):
                    got = await server.ask(name, kind, client=client, id=len(replies), **how)
                    replies.append(
                        (
                            name,
                            kind,
                            client,
                            got.rcode,
                            got.flags,
                            sorted(got.answer),
                            got.authority,
                        )
                    )
        journal = await asyncio.to_thread(control.queries)
    counted = {key: value - before.get(key, 0) for key, value in counts().items()}
    journal = [(q.client, q.name, q.rcode, q.plugin, sorted(q.answers)) for q in journal]
    return replies, journal, {key: value for key, value in counted.items() if value}


@pytest.mark.parametrize(
    ("seed", "watchers"), list(enumerate(["", "watcher", "front", "back", "front\nwatcher\nback"]))
)
async def test_replay_changes_nothing(seed, watchers, tmp_path, monkeypatch):
    (tmp_path / "user.py").write_text(USER_PLUGIN)
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump_all(MANIFESTS))
    await asyncio.sleep(0.05)  # a file this new would be read twice, which undoes `change_cluster`
    monkeypatch.setattr(clock, "monotonic", lambda: 0.0)
    monkeypatch.setattr(store_module, "time", SimpleNamespace(time=lambda: 1e9))
    lines, started, outcomes = [], [], []
    monkeypatch.setattr(
        line, "write_line", lambda text: lines.append(re.sub(r"[\d.]+s ", "", text))
    )
    serve = Cache.serve
    monkeypatch.setattr(Cache, "serve", lambda *a: started.append(1) or serve(*a))
    if watchers == "back":  # the cache stands in front of it
        serve_cluster = Kubernetes.serve
        monkeypatch.setattr(Cache, "serve", serve)
        monkeypatch.setattr(Kubernetes, "serve", lambda *a: started.append(1) or serve_cluster(*a))
    for switch in ("1", "0"):
        monkeypatch.setenv("COREPY_REPLAY", switch)
        monkeypatch.setattr(clock, "_skipped", 0.0)
        outcomes.append((*await play(seed, watchers, tmp_path), lines[:], len(started)))
        lines.clear()
        started.clear()
    (*replayed, with_replay), (*plain, without) = outcomes
    for first, second in zip(replayed, plain, strict=True):
        assert first == second
    assert with_replay < 0.9 * without
