"""Watches that overlap, are refused, or are asked for wrongly."""

import json

import pytest
from aiohttp import web

from corepy import ConfigError
from corepy.kube import Source
from corepy.kube.client import connect
from corepy.testing import Harness
from tests.support.diagnosis import item, save, service
from tests.support.watching import corefile, definition, names, until, watcher

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def labelled(item, **labels):
    item["metadata"]["labels"] = labels
    return item


async def test_fields_may_name_keys_that_have_dots(tmp_path):
    data = {"hosts.txt": "a", "hosts": "b", "other.txt": "c"}
    save(tmp_path, item("ConfigMap", "a", data=data))
    plugin = watcher("v1", "ConfigMap", fields=["data.hosts.txt"])
    async with Harness(corefile(), plugin, folder=tmp_path) as server:
        [kept] = server.plugin("watcher").watch.all()
        assert kept["data"] == {"hosts.txt": "a"}


async def test_two_watches_of_one_kind_keep_their_own_labels_and_fields(tmp_path):
    save(tmp_path, labelled(item("ConfigMap", "a", data={"x": "1", "y": "2"}), tier="web"))
    narrow = watcher("v1", "ConfigMap", labels="tier=web", fields=["data.x"])
    whole = watcher("v1", "ConfigMap")
    whole.name = "whole"
    text = corefile(plugins="watcher\nwhole")
    async with Harness(text, narrow, whole, folder=tmp_path) as server:
        narrow, whole = (server.plugin(name).watch for name in ("watcher", "whole"))
        assert narrow.all()[0]["data"] == {"x": "1"}
        assert whole.all()[0]["data"] == {"x": "1", "y": "2"}
        save(tmp_path, labelled(item("ConfigMap", "a", data={"x": "3"}), tier="db"))
        await until(lambda: whole.all()[0]["data"] == {"x": "3"} and not narrow.all())


async def test_a_label_that_is_not_text_matches_no_value(tmp_path):
    odd = labelled(item("ConfigMap", "odd"), tier=["web"])
    save(tmp_path, odd, labelled(item("ConfigMap", "plain"), tier="web"))
    plugin = watcher("v1", "ConfigMap", labels="tier=web")
    async with Harness(corefile(), plugin, folder=tmp_path) as server:
        assert names(server.plugin("watcher").watch.all()) == ["plain"]


async def test_an_index_that_fails_for_many_objects_logs_one_traceback(tmp_path, caplog):
    save(tmp_path, *(service(f"web-{number}") for number in range(5)))
    plugin = watcher("v1", "Service", index=lambda x: x["metadata"]["annotations"])
    async with Harness(corefile(), plugin, folder=tmp_path):
        pass
    assert caplog.text.count("Traceback") == 1
    assert "index failed for Service default/web-4: KeyError('annotations')" in caplog.text


async def waiting_index(item):
    return []


@pytest.mark.parametrize(
    ("plugin", "words"),
    [
        (watcher("apps", "Deployment"), "not an apiVersion and kind"),
        (watcher("v1", "Service", index=waiting_index), "cannot be async"),
    ],
)
async def test_a_watch_that_would_stay_empty_is_refused(tmp_path, plugin, words):
    with pytest.raises(ConfigError, match=f"Corefile:2: .*{words}"):
        await Harness(corefile(), plugin, folder=tmp_path).__aenter__()


async def test_a_refused_watch_does_not_let_a_reload_lose_the_clusters_names(gateway, monkeypatch):
    monkeypatch.setattr("corepy_plugins.kubernetes.plugin.RELOAD_SECONDS", 1)
    refused = {"configmaps"}
    gateway.intercept = lambda call: web.Response(status=403) if call.resource in refused else None
    source = f"endpoint {gateway.url}\nstartup_timeout 100ms"
    name = "kubernetes.default.svc.cluster.local"
    async with Harness(corefile(source), watcher("v1", "ConfigMap")) as server:
        await until(lambda: server.plugin("kubernetes").store.synced)
        assert await server.reload(corefile(f"{source}\nttl 9"))
        assert not server.plugin("kubernetes").ready()
        refused.add("services")
        assert not await server.reload(corefile(f"{source}\nlabels !hidden"))
        assert (await server.ask(name)).values


async def test_large_objects_are_listed_in_pages_of_bounded_size(cluster, namespace, monkeypatch):
    monkeypatch.setattr("corepy.kube.client.requests.MAX_PAGE_BYTES", 50_000)
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    async with connect(Source(kubeconfig=cluster.admin_kubeconfig), in_cluster=True) as client:
        for name, size in ("a", 1), ("b", 90_000), ("c", 30_000), ("d", 30_000):
            body = item("ConfigMap", f"{namespace}/{name}", data={"x": "x" * size})
            await client.request("POST", path, body=labelled(body, test="yes"))
        pages = [page.items async for page in client.pages(path, {"labelSelector": "test"})]
    assert names(json.loads(bytes(raw)) for page in pages for raw in page) == ["a", "b", "c", "d"]
    assert all(len(page) <= 1 or sum(map(len, page)) <= 50_000 for page in pages)


async def test_a_crd_comes_back_in_another_version(cluster, api, namespace):
    group = f"{namespace}.test"
    text = corefile(f"kubeconfig {cluster.admin_kubeconfig}\nstartup_timeout 30s")
    async with Harness(text, watcher(f"{group}/*", "Route")) as server:
        watch, client = server.plugin("watcher").watch, server.plugin("kubernetes").client

        async def gone():
            return f"routes.{group}" not in names((await client.request("GET", CRDS))["items"])

        for version in "v1", "v2":
            api.call("POST", CRDS, definition(group, "Route", version=version))
            await until(lambda wanted=f"{group}/{version}": client.locate(wanted, "Route"))
            path = f"/apis/{group}/{version}/namespaces/{namespace}/routes"
            await client.request(
                "POST", path, body=item("Route", f"{namespace}/{version}", f"{group}/{version}")
            )
            assert names(await until(watch.all)) == [version]
            api.call("DELETE", f"{CRDS}/routes.{group}")
            await until(gone)
            await until(lambda: not watch.all())


async def test_absent_kinds_are_looked_for_together(cluster, monkeypatch):
    monkeypatch.setattr("corepy.kube.watch.informer.LONGEST_DELAY", 0.3)
    plugins = [watcher(f"{name}.test/*", "Route") for name in "abcd"]
    for plugin, name in zip(plugins, "abcd", strict=True):
        plugin.name = name
    source = f"kubeconfig {cluster.admin_kubeconfig}\nstartup_timeout 30s"
    async with Harness(corefile(source, "a\nb\nc\nd"), *plugins) as server:
        client, asked, sent = server.plugin("kubernetes").client, [], []
        locate, fetch = client.locate, client._fetch
        client.locate = lambda *kind: asked.append(kind) or locate(*kind)
        client._fetch = lambda *call, **more: sent.append(call[1]) or fetch(*call, **more)
        await until(lambda: len(asked) >= 24)
        assert 0 < sent.count("/apis") <= len(asked) / 2
