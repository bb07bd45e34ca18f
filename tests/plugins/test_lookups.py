"""Written names, search paths, and when a wildcard may take a name."""

import json

import pytest

from corepy import Plugin
from corepy.testing import Harness
from corepy_plugins.shared.lookups import (
    SearchPaths,
    wildcard_is_too_wide,
    written_name,
    written_names,
)

CLUSTER = ["shop.svc.cluster.local.", "svc.cluster.local.", "cluster.local."]
PODS = {
    "10.244.0.1": {},
    "10.244.0.2": {"dnsConfig": {"searches": ["Own.Test"]}},
    "10.244.0.3": {"dnsPolicy": "None", "dnsConfig": {"searches": ["own.test."]}},
    "10.244.0.4": {"hostNetwork": True},
    "10.244.0.5": {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"},
}


class Wildcard(Plugin):
    name = "wildcard"
    before = "kubernetes"
    replayable = True

    def __init__(self, directive):
        (self.parent,) = directive.expect(1)

    def link(self):
        self.kubernetes = self.block.plugin("kubernetes")
        self.kubernetes.need_pods()
        self.paths = SearchPaths(self.block, self.kubernetes)

    async def serve(self, request, next):
        if request.type == "TXT":
            request.forbid_caching()
            path = self.paths.of(self.kubernetes.client_pod(request))
            return request.reply(f'{request.name} 0 TXT "{" ".join(path)}"')
        if self.paths.wildcard_takes(request, self.parent):
            return request.reply(f"{request.name} 30 A 192.0.2.1")
        return request.deny()


@pytest.fixture
def wildcard(tmp_path, monkeypatch):
    (tmp_path / "resolv.conf").write_text("search home.test lab.acme\n")
    monkeypatch.setattr(
        "corepy_plugins.shared.search_domains.RESOLV_CONF", tmp_path / "resolv.conf"
    )
    pods = [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": f"p{ip[-1]}", "namespace": "shop"},
            "spec": spec,
            "status": {"podIP": ip},
        }
        for ip, spec in PODS.items()
    ]
    (tmp_path / "pods.yaml").write_text("\n---\n".join(map(json.dumps, pods)))
    corefile = ". {{\ncache\nwildcard {}\nkubernetes cluster.local {{\nmanifests pods.yaml\n}}\n"
    corefile += "}}\nstub.acme {{\nwhoami\n}}\n"
    return lambda parent: Harness(corefile.format(parent), Wildcard, folder=tmp_path)


def test_the_written_name_is_what_a_search_domain_leaves():
    name = "zk-0.zk.shop.svc.cluster.local."
    assert written_names(name, CLUSTER) == ["zk-0.zk.", "zk-0.zk.shop.", "zk-0.zk.shop.svc.", name]
    assert written_name(name, CLUSTER) == "zk-0.zk."
    assert written_name("a.myhome.test.", ["home.test.", "."]) == "a.myhome.test."
    assert written_name("home.test.", ["home.test."]) == "home.test."


def test_a_wildcard_directly_over_a_public_suffix_is_too_wide():
    assert all(map(wildcard_is_too_wide, [".", "", "com.", "co.uk.", "za.", "dev."]))
    narrow = ["test.", "localhost.", "home.arpa.", "localtest.me.", "s3.amazonaws.com.", "acme."]
    assert not any(map(wildcard_is_too_wide, narrow))


async def test_a_pod_has_the_path_that_the_kubelet_gives_it(wildcard):
    node = ["home.test.", "lab.acme."]
    paths = [CLUSTER + node, [*CLUSTER, *node, "own.test."], ["own.test."], node, CLUSTER + node]
    async with wildcard("test.") as server:
        for client, path in [*zip(PODS, paths, strict=True), ("192.0.2.9", node)]:
            reply = await server.ask("path.test", "TXT", client=client)
            assert reply.answer[0].split('"')[1].split() == path


@pytest.mark.parametrize(
    ("parent", "name", "taken"),
    [
        ("home.test.", "app.home.test", True),
        ("home.test.", "pr-1.preview.home.test", True),
        ("test.", "app.home.test", True),
        ("dev.home.test.", "web.dev.home.test", True),
        ("localtest.me.", "web.dev.localtest.me", True),
        ("home.test.", "api.shop.svc.cluster.local.home.test", False),
        ("home.test.", "api.shop.svc.home.test", False),
        ("home.test.", "api.example.com.home.test", False),
        ("test.", "api.example.com.home.test", False),
        ("home.test.", "app.home.test.home.test", False),
        ("home.test.", "git.lab.acme.home.test", False),
        ("home.test.", "git.stub.acme.home.test", False),
        ("com.", "example.com", False),
    ],
)
async def test_a_wildcard_leaves_alone_a_look_up_that_only_passes_it(wildcard, parent, name, taken):
    async with wildcard(parent) as server:
        assert bool((await server.ask(name, client="10.244.0.1")).answer) == taken


async def test_a_search_domain_of_one_pod_changes_nothing_for_another(wildcard):
    async with wildcard("own.test.") as server:
        for client in ["10.244.0.1", "10.244.0.2"] * 3:
            reply = await server.ask("web.dev.own.test", client=client)
            assert bool(reply.answer) == (client == "10.244.0.1")
