"""Watching any kind of object, from manifests and from the real API server."""

import asyncio
import json
import shutil

import pytest
import yaml
from aiohttp import web

from corepy import ConfigError, Plugin, load_configuration
from corepy.kube import rbac_rules
from corepy.kube.kinds import plural_of
from corepy.testing import Harness
from tests.lab import objects, sandbox
from tests.support.descriptors import no_descriptors
from tests.support.diagnosis import ROOT, corepy, deployment, item, save, service
from tests.support.editing import until_answered, until_logged
from tests.support.server import eventually
from tests.support.watching import corefile, definition, names, until, watcher

EXAMPLE = ROOT / "examples/plugins/aliases.py"


def with_example(source):
    return corefile(source, f"python {EXAMPLE}\naliases\nready READY")


def aliased(item, names):
    item["metadata"]["annotations"] = {"dns.example/aliases": names}
    return item


def test_the_example_is_under_30_lines():
    assert len(EXAMPLE.read_text().splitlines()) < 30


async def test_the_example_follows_manifests(tmp_path):
    save(tmp_path, aliased(service("web"), "Web.test, www.test"))
    text = with_example("manifests .").replace("ready READY", "")
    async with Harness(text, folder=tmp_path) as server:
        allocated = (await server.ask("web.default.svc.cluster.local")).values
        for _ in range(3):  # Until they are replayed.
            assert (await server.ask("web.test")).values == allocated != []
            assert (await server.ask("new.test")).values == []
        save(tmp_path, aliased(service("web", clusterIP="10.96.0.7"), "new.test www.test"))
        await until_answered(server, "new.test", ["10.96.0.7"])
        assert (await server.ask("www.test")).values == ["10.96.0.7"]
        assert (await server.ask("web.test")).values == []


def test_the_example_follows_the_cluster_across_a_reload(serve, cluster, api, namespace):
    text, name = with_example(f"kubeconfig {cluster.reader_kubeconfig}"), f"{namespace}.test"
    server = serve(text.replace("cache 30", "cache 30\nprometheus METRICS"))
    assert [server.values(name) for _ in range(3)] == [[]] * 3
    api.create(web := aliased(objects.service(f"{namespace}/web", "", "http:80"), name))
    address = api.get(web)["spec"]["clusterIP"]
    eventually(lambda: server.values(name) == [address])
    lists = server.metric("coredns_kubernetes_lists_total")
    assert server.reload(text.replace("cache 30", "cache 20\nprometheus METRICS"))
    assert [server.values(name) for _ in range(3)] == [[address]] * 3
    assert server.metric("coredns_kubernetes_lists_total") == lists
    api.delete(web)
    eventually(lambda: server.values(name) == [])


async def test_manifests_give_what_the_api_gives(tmp_path, cluster, api, namespace):
    web = aliased(objects.service(f"{namespace}/web", "", "http:80", {"only": namespace}), "a.b")
    api.create(web)
    web["spec"]["clusterIP"] = api.get(web)["spec"]["clusterIP"]
    save(tmp_path, web, service(f"{namespace}/unselected"))
    fields = ["spec.ports", "spec.type", "spec.clusterIPs", "status"]
    fields += ["metadata.annotations.dns.example/aliases"]
    plugin, found = watcher("v1", "Service", labels=f"only={namespace}", fields=fields), []
    for source in "manifests .", f"kubeconfig {cluster.reader_kubeconfig}":
        async with Harness(corefile(source), plugin, folder=tmp_path) as server:
            await server.plugin("watcher").watch.wait_synced()
            found += server.plugin("watcher").watch.all()
    assert found[0] == found[1] and len(found) == 2
    assert set(found[0]["spec"]) == {"ports", "type", "clusterIPs"}
    assert found[0]["metadata"]["annotations"] == {"dns.example/aliases": "a.b"}


async def test_custom_resources_from_manifests(tmp_path):
    def route(key, *hosts, version="example.test/v1beta1"):
        return item("Route", key, version, spec={"rules": [{"host": x, "n": 1} for x in hosts]})

    def hosts(route):
        return [rule["host"] for rule in route["spec"]["rules"]]

    other_group = route("c", "one", version="other.test/v1")
    save(tmp_path, route("z/b", "one", "two"), route("a", "one"), other_group)
    plugin = watcher("example.test/v1", "Route", index=hosts, fields=["spec.rules.host"])
    text = corefile("manifests .\nmanifests_namespace shop")
    async with Harness(text, plugin, folder=tmp_path) as server:
        watch, changes = server.plugin("watcher").watch, server.plugin("watcher").changes
        assert names(watch.find(None, "one")) == names(watch.all()) == ["a", "b"]
        first = watch.get(None, "shop", "a")
        assert first["spec"] == {"rules": [{"host": "one"}]}
        assert [old for old, _ in changes] == [None, None]
        version = watch.version.number
        save(tmp_path, route("z/b", "one", "two"))
        await until(lambda: watch.get(None, "shop", "a") is None)
        assert changes[2:] == [(first, None)] and watch.version.number > version
        assert names(watch.find(None, "one")) == ["b"]


async def test_manifests_give_derived_pods_and_no_namespace_where_there_is_none(tmp_path):
    crd = definition("example.test", "Region", scope="Cluster")
    save(tmp_path, deployment("web"), crd, item("Region", "north", "example.test/v1"))
    async with Harness(corefile(), watcher("example.test/*", "Region"), folder=tmp_path) as server:
        assert server.plugin("watcher").watch.get(None, "", "north")["metadata"].keys() <= {
            "name",
            "labels",
        }
    async with Harness(corefile(), watcher("v1", "Pod"), folder=tmp_path) as server:
        address = server.plugin("watcher").watch.all()[0]["status"]["podIP"]
        assert address.startswith("10.")


async def test_an_index_that_fails_loses_only_that_object(tmp_path, caplog):
    save(tmp_path, service("bare"), aliased(service("web"), "web.test"))
    plugin = watcher("v1", "Service", index=lambda x: x["metadata"]["annotations"].values())
    async with Harness(corefile(), plugin, folder=tmp_path) as server:
        assert names(server.plugin("watcher").watch.find(None, "web.test")) == ["web"]
        with pytest.raises(RuntimeError, match="call watch in link"):
            server.plugin("kubernetes").watch("v1", "Node")
    assert "index failed for Service default/bare" in caplog.text


@pytest.mark.parametrize(
    ("plugin", "words"),
    [
        (watcher("Service", "v1"), "not an apiVersion and kind"),
        (watcher("v1", "services"), "not an apiVersion and kind"),
        (watcher("v1", "Service", labels="a b"), "cannot read 'a b'"),
    ],
)
async def test_a_bad_watch_is_refused_at_its_directive(tmp_path, plugin, words):
    with pytest.raises(ConfigError, match=f"Corefile:2: .*{words}"):
        await Harness(corefile(), plugin, folder=tmp_path).__aenter__()


async def test_a_crd_comes_and_goes(cluster, api, namespace, caplog):
    group = f"{namespace}.test"
    # Its plural cannot be guessed, and its only version is not v1.
    crd = definition(group, "Mouse", "mice", version="v2")
    text = corefile(f"kubeconfig {cluster.admin_kubeconfig}\nstartup_timeout 30s")
    async with Harness(text, watcher(f"{group}/*", "Mouse")) as server:
        watch = server.plugin("watcher").watch
        assert server.plugin("kubernetes").ready() and watch.all() == []
        api.call("POST", CRDS := "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
        client = server.plugin("kubernetes").client
        await until(lambda: client.locate(f"{group}/v2", "Mouse"))
        mouse = {"apiVersion": f"{group}/v2", "kind": "Mouse", "metadata": {"name": "m"}}
        await client.request("POST", f"/apis/{group}/v2/namespaces/{namespace}/mice", body=mouse)
        found = await until(lambda: watch.get(None, namespace, "m"))
        assert found["apiVersion"] == f"{group}/v2" and "managedFields" not in found["metadata"]
        assert names(await client.objects(f"{group}/*", "Mouse")) == ["m"]
        api.call("DELETE", f"{CRDS}/mice.{group}")
        await until(lambda: not watch.all())
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_ready_waits_for_a_watch_and_a_403_names_the_right(
    serve, cluster, api, namespace, tmp_path
):
    source = EXAMPLE.read_text().replace('"v1", "Service"', '"networking.k8s.io/v1", "Ingress"')
    (tmp_path / "hosts.py").write_text(source)
    token = cluster.token(sandbox.COREDNS_READS, namespace)
    options = f"kubeconfig {cluster.kubeconfig({'token': token})}\nstartup_timeout 100ms"
    server = serve(corefile(options, "python hosts.py\naliases\nready READY"))
    server.wait_for_log('grant list and watch on ingresses of the API group "networking.k8s.io"')
    eventually(lambda: server.values("kubernetes.default.svc.cluster.local"))
    assert server.get("READY", "/ready") == (503, "kubernetes")

    printed = corepy("check", server.corefile).out.partition("ClusterRole:\n")[2]
    rules = yaml.safe_load(printed.rpartition("]")[0] + "]")
    path = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/system:{namespace}"
    api.call("PATCH", path, {"rules": rules})
    eventually(lambda: server.get("READY", "/ready")[0] == 200)


def test_rbac_rules(tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    text = corefile("noendpoints\npods verified", "python aliases.py\naliases")
    configuration = load_configuration(tmp_path / "Corefile", text, checking=True)
    configuration.blocks[0].plugin("kubernetes").need_rights("a.test", ["b/status"], ["patch"])
    core = ["namespaces", "pods", "services"]
    assert rbac_rules(configuration) == [
        {"apiGroups": [""], "resources": core, "verbs": ["list", "watch"]},
        {"apiGroups": ["a.test"], "resources": ["b/status"], "verbs": ["patch"]},
    ]
    assert rbac_rules(load_configuration(tmp_path / "Corefile", corefile(plugins=""))) == []


def test_usual_plurals():
    kinds = "Ingress Gateway NetworkPolicy Endpoints HTTPRoute Prometheus".split()  # noqa: SIM905
    plurals = "ingresses gateways networkpolicies endpoints httproutes prometheuses"
    assert " ".join(map(plural_of, kinds)) == plurals


async def test_waiting_for_a_pod(tmp_path):
    save(tmp_path, service("web"))
    async with Harness(corefile("manifests .\npods verified", ""), folder=tmp_path) as server:
        kubernetes = server.plugin("kubernetes")
        assert await kubernetes.wait_for_pod("10.1.0.1", 0.01) is None
        version = kubernetes.pod_version("10.1.0.1").number
        waiting = asyncio.create_task(kubernetes.wait_for_pod("10.1.0.1", 60))
        pod = objects.pod("shop/web-5d9-x", "10.1.0.1")
        pod["metadata"]["labels"] = {"pod-template-hash": "5d9"}
        pod["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "web-5d9"}]
        save(tmp_path, pod)
        assert (await asyncio.wait_for(waiting, 30)).workload == "Deployment/web"
        assert kubernetes.pod_version("10.1.0.1").number > version


@pytest.mark.replay("either")
async def test_a_file_that_could_not_be_read_is_tried_again(tmp_path, caplog):
    name = "web.default.svc.cluster.local"
    save(tmp_path, service("web", clusterIP="10.96.0.1"))
    async with Harness(corefile("manifests app.yaml", ""), folder=tmp_path) as server:
        assert (await server.ask(name)).values == ["10.96.0.1"]
        save(tmp_path, service("web", clusterIP="10.96.0.2"))
        with no_descriptors():
            await until_logged(caplog, "Too many open files")
            await asyncio.sleep(0.8)  # Two more tries, which log nothing.
            assert (await server.ask(name)).values == ["10.96.0.1"]
        await until_answered(server, name, ["10.96.0.2"])
    assert caplog.text.count("Too many open files") == 1


def test_a_kind_that_is_served_outlasts_a_gap_in_discovery(serve, gateway, api, namespace):
    name = f"{namespace}.test"
    api.create(aliased(objects.service(f"{namespace}/web", "", "http:80"), name))
    server = serve(with_example(f"endpoint {gateway.url}"))
    address = eventually(lambda: server.values(name))
    eventually(lambda: gateway.watches.count("services") == 2)

    gateway.intercept = lambda call: web.Response(status=404) if call.resource == "v1" else None
    expired = {"type": "ERROR", "object": {"kind": "Status", "code": 410}}
    gateway.inject("services", json.dumps(expired).encode())
    eventually(lambda: len(gateway.calls_to("watch", "services")) == 4)
    assert server.values(name) == address


async def test_all_and_get_keep_answers_fresh(tmp_path):
    class Census(Plugin):
        name = "census"
        replayable = backend = True

        def link(self):
            self.maps = self.block.plugin("kubernetes").watch("v1", "ConfigMap")

        async def serve(self, request, next):
            if request.name == "all.test.":
                count = len(self.maps.all(request))
            else:
                count = int(self.maps.get(request, "default", "b") is not None)
            return request.reply(f"{request.name} 30 IN A 10.0.0.{count}")

    save(tmp_path, item("ConfigMap", "a"))
    async with Harness(corefile(plugins="census"), Census, folder=tmp_path) as server:
        for _ in range(3):
            assert (await server.ask("all.test")).values == ["10.0.0.1"]
            assert (await server.ask("get.test")).values == ["10.0.0.0"]
        save(tmp_path, item("ConfigMap", "a"), item("ConfigMap", "b"))
        await until(lambda: len(server.plugin("census").maps.all()) == 2)
        assert (await server.ask("all.test")).values == ["10.0.0.2"]
        assert (await server.ask("get.test")).values == ["10.0.0.1"]
