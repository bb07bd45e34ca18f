"""A small cluster under a node's search domain, and the walks that its pods' resolvers make."""

from contextlib import asynccontextmanager
from itertools import count

import pytest

from corepy.testing import Harness
from tests.lab.objects import endpoint, endpoint_slice, pod, service
from tests.support.dns_objects import write_manifests

SHOP, OTHER, NO_POD = "10.244.0.1", "10.244.0.2", "10.244.0.3"
ZK_0, ZK_1, STUB, OTHER_STUB, OTHER_ZK = (f"10.96.0.{n}" for n in range(10, 15))
PAY, GITHUB, GIT = "192.0.2.1", "192.0.2.2", "192.0.2.3"
UPSTREAM = [f"api.pay.example. A {PAY}", f"api.github.com. A {GITHUB}", f"git.home.test. A {GIT}"]
CLUSTER = [
    pod("shop/web", SHOP, {"app": "web"}),
    pod("other/web", OTHER),
    service("shop/zk", "None", "client:2181"),
    endpoint_slice(
        "shop/zk", "client:2181", [endpoint(ZK_0, hostname="zk-0"), endpoint(ZK_1, hostname="zk-1")]
    ),
    service("shop/stub", STUB, "http:80"),
    service("shop/pay", "", "", type="ExternalName", externalName="api.pay.example"),
    service("other/stub", OTHER_STUB, "http:80"),
    service("other/zk", OTHER_ZK, "client:2181"),
]
COREFILE = """. {
    control 127.0.0.1:0 {
        objects
    }
    cache 300
    kubernetes cluster.local {
        manifests cluster.yaml
    }
    forward . 192.0.2.53
}"""
_ids = count(1)


@pytest.fixture
def running(tmp_path, monkeypatch):
    (tmp_path / "resolv.conf").write_text("search home.test\n")
    monkeypatch.setattr(
        "corepy_plugins.shared.search_domains.RESOLV_CONF", tmp_path / "resolv.conf"
    )

    @asynccontextmanager
    async def start(*objects, corefile=COREFILE, upstream=None):
        write_manifests(tmp_path, *CLUSTER, *objects)
        corefile = corefile.replace("192.0.2.53", str(upstream)) if upstream else corefile
        records = None if upstream else UPSTREAM
        async with Harness(corefile, folder=tmp_path, upstream=records) as server:
            yield server

    return start


def steps(name, namespace):
    path = [f"{namespace}.svc.cluster.local", "svc.cluster.local", "cluster.local", "home.test"]
    return [name] if name.endswith(".") else [*(f"{name}.{domain}" for domain in path), name]


async def ask(server, name, client=SHOP, type="A", **how):
    """The data at the end of the answer, or else the response code, or DROPPED."""
    try:
        reply = await server.ask(name, type, client=client, **how)
    except TimeoutError:
        return "DROPPED"
    return reply.values[-1] if reply.values else reply.rcode


async def walk(server, name, client=SHOP, type="A"):
    """As musl: the first outcome that is not NXDOMAIN."""
    for step in steps(name, "other" if client == OTHER else "shop"):
        if (found := await ask(server, step, client, type)) != "NXDOMAIN":
            break
    return found


async def look_up(servers, name, library, client=SHOP, namespace="shop"):
    """With A and AAAA, and the retries of glibc or Go. Each query goes to the next of `servers`."""
    how, outcome = {"udp_size": 1232} if library == "go" else {}, "NXDOMAIN"
    for step in steps(name, namespace):
        ids, found = {"A": next(_ids), "AAAA": next(_ids)}, {}
        for _ in range(2):
            for type, id in ids.items():
                if found.get(type) in (None, "SERVFAIL", "DROPPED"):
                    id = next(_ids) if library == "go" else id
                    found[type] = await ask(next(servers), step, client, type, id=id, **how)
        if found["A"][0].isdigit():
            return found["A"] if found["AAAA"] == "NOERROR" else found
        outcome = outcome if found["A"] == "NXDOMAIN" else found["A"]
    return outcome
