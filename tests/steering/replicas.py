"""Two servers in this process, and a resolver that spreads each walk over both."""

import asyncio
import itertools
from contextlib import AsyncExitStack, asynccontextmanager

import yaml

from corepy import format_address
from corepy.control.gate import judge
from corepy.testing import ControlClient, Harness
from tests.lab import objects

WEB, NEIGHBOUR, EAGER = "10.244.0.2", "10.244.0.3", "10.244.0.4"
NODE_DOMAIN = "corp.test"
COREFILE = """. {
    control 127.0.0.1:0
    cache 30
    kubernetes cluster.local {
        manifests app.yaml
    }
    %s
    forward . 192.0.2.53
}"""
UPSTREAM = [
    "api.example.com. 60 IN CNAME cdn.example.net.",
    "cdn.example.net. 60 IN A 192.0.2.1",
    "api.pay.example. 60 IN A 192.0.2.4",
    "wiki.corp.test. 60 IN A 192.0.2.5",
]


def manifests():
    eager = objects.pod("shop/eager", EAGER)
    eager["spec"]["dnsConfig"] = {"options": [{"name": "ndots", "value": "1"}]}
    peers = [
        objects.endpoint("10.244.1.1", hostname="zk-0"),
        objects.endpoint("10.244.1.2", hostname="zk-1", ready=False),
    ]
    return [
        objects.pod("shop/web", WEB),
        objects.pod("noisy/web", NEIGHBOUR),
        eager,
        objects.service("shop/stub", "10.96.0.7", "http:80"),
        objects.service("data/db", "10.96.0.8", "sql:5432"),
        objects.service("shop/zk", "None", "peer:2888"),
        objects.endpoint_slice("shop/zk", "peer:2888", peers),
        objects.service("shop/pay", "", "", type="ExternalName", externalName="api.pay.example"),
        objects.service("shop/old", "", "", type="ExternalName", externalName="gone.example.com"),
    ]


class Replicas:
    def __init__(self, servers):
        self.servers, self._turns = servers, itertools.cycle([*servers, servers[0]])
        self.addresses = [format_address(*x.plugin("control").address) for x in servers]
        self.client = ControlClient(self.addresses)

    async def look_up(self, name, client=WEB):
        """As glibc does, but with no retry. Gives the addresses."""
        home = "noisy" if client == NEIGHBOUR else "shop"
        path = [f"{home}.svc.cluster.local", "svc.cluster.local", "cluster.local", NODE_DOMAIN]
        walk = [] if name.endswith(".") else [f"{name}.{domain}" for domain in path]
        first = name.count(".") >= (1 if client == EAGER else 5)
        for step in [name, *walk] if first else [*walk, name]:
            replies = [await next(self._turns).ask(step, x, client=client) for x in ("A", "AAAA")]
            if found := [x for reply in replies for x in reply.values if not x.endswith(".")]:
                return found
        return []

    async def call(self, method, *arguments, **keywords):
        return await asyncio.to_thread(getattr(self.client, method), *arguments, **keywords)

    async def judge(self, namespace="shop", since=None):
        return await asyncio.to_thread(judge, self.client, namespace, since)


@asynccontextmanager
async def running(folder, *plugins, more="", count=2, upstream=UPSTREAM, items=()):
    (folder / "app.yaml").write_text(yaml.safe_dump_all([*manifests(), *items]))
    async with AsyncExitStack() as stack:
        servers = [
            Harness(COREFILE % more, *plugins, folder=folder, upstream=upstream)
            for _ in range(count)
        ]
        yield Replicas([await stack.enter_async_context(server) for server in servers])
