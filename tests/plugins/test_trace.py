"""A trace shows the real way of a query, and leaves the server as it was."""

import asyncio

import pytest

from corepy import Plugin, load_configuration, trace_query
from corepy.server.diagnosis import tracing
from corepy.testing import ControlClient, ControlError, Harness
from tests.support.backend import Backend
from tests.support.diagnosis import ROOT, deployment, save, service
from tests.support.upstream import answering
from tests.support.watching import corefile, watcher

WORLD = ["web.test. 60 IN A 192.0.2.1", "web.test. 60 IN A 10.0.0.1", "in.test. 60 IN A 10.0.0.2"]
CLUSTER = """. {
    control 127.0.0.1:0
    cache
    forward . 127.0.0.1:9
    kubernetes cluster.local {
        manifests .
    }
}"""


def way(trace):
    return [(hop.plugin, hop.action) for hop in trace.hops]


async def call(server, method, *args, **fields):
    client = ControlClient("{}:{}".format(*server.plugin("control").address))
    return await asyncio.to_thread(getattr(client, method), *args, **fields)


async def test_it_shows_the_block_the_rewrite_the_cache_and_the_upstream(upstream):
    resolver = upstream(answering("192.0.2.1"))
    plugins = f"rewrite name a.test b.test\n cache\n forward . {resolver}"
    text = f". {{\n whoami\n}}\ntest {{\n {plugins}\n}}"
    async with Harness(text) as server:
        for _ in range(2):  # The first leaves nothing in the cache.
            trace = await server.trace("A.test")
            rewrite, cache, forward = trace.hops
            assert (cache.name, cache.notes) == ("b.test.", ["miss"])
        assert (trace.block, rewrite.place) == ("test.:53 (Corefile:4)", "Corefile:5")
        assert (rewrite.passed_as, rewrite.action) == ("b.test. A", "passed on")
        assert (forward.upstream, trace.answered_by) == (str(resolver), "forward")
        assert [line.split()[-1] for line in trace.answers] == ["192.0.2.1"]
        for _ in range(3):  # Until they are replayed.
            await server.ask("a.test")
        trace = await server.trace("a.test")
    assert way(trace) == [("rewrite", "passed on"), ("cache", "answered")]
    assert trace.hops[1].notes[0].startswith("hit, ") and trace.relayed


async def test_it_names_the_plugin_that_changes_or_replaces_a_reply():
    example = ROOT / "examples/plugins/no_rebinding.py"
    text = f". {{\n python {example}\n no_rebinding 10.0.0.0/8\n cache\n}}"
    async with Harness(text, upstream=WORLD) as server:
        changed, emptied = await server.trace("web.test"), await server.trace("in.test")
    assert way(changed)[0] == ("no_rebinding", "changed the reply")
    assert (emptied.result, emptied.answered_by) == ("NODATA", "no_rebinding")


async def test_each_plugin_has_its_own_time_notes_and_look_ups():
    async def answer(request):
        if request.depth:
            request.note("password=hunter2hunter2")
            await asyncio.sleep(0.05)
            return request.deny()
        await asyncio.gather(request.lookup("b.test"), request.lookup("c.test", "TXT"))
        return request.reply()

    async with Harness(". {\n cache\n backend\n}", Backend) as server:
        server.plugin("backend").answer = answer
        trace = await server.trace("a.test")
        assert (await server.ask("a.test")).rcode == "NOERROR"  # `note` does nothing here
    inner = [hop for hop in trace.hops if hop.depth and hop.plugin == "backend"]
    assert [(hop.name, hop.result) for hop in inner] == [(f"{x}.test.", "NXDOMAIN") for x in "bc"]
    assert all(hop.notes == ["password=***"] and hop.seconds >= 0.04 for hop in inner)
    assert trace.hops[0].seconds + inner[0].seconds <= trace.seconds
    assert (trace.result, trace.answered_by) == ("NODATA", "backend")


@pytest.mark.parametrize(
    ("answer", "note"),
    [(lambda request: {}["key"], "KeyError"), (lambda request: asyncio.sleep(60), "no response")],
)
async def test_it_shows_a_plugin_that_fails_or_hangs(monkeypatch, answer, note):
    monkeypatch.setattr(tracing, "DEADLINE", 0.5)
    async with Harness(". {\n cache\n backend\n}", Backend) as server:
        server.plugin("backend").answer = answer
        trace = await server.trace("a.test")
    assert (trace.result, trace.answered_by) == ("SERVFAIL", "backend")
    assert note in trace.hops[1].notes[0]


async def test_a_truncated_reply_is_asked_for_again_and_erratic_keeps_its_count():
    def answer(request):
        response = request.reply()
        response.truncated = request.transport == "udp"
        return response

    text = ". {\n backend\n}\n.:54 {\n erratic {\n drop 2\n}\n}"
    async with Harness(text, Backend) as server:
        server.plugin("backend").answer = answer
        trace = await server.trace("a.test")
        assert trace.result == "NODATA" and "over TCP" in trace.warnings[0]
        for _ in range(2):
            assert (await trace_query(server.configuration, "a", port=54)).result == "DROPPED"


async def test_it_has_a_bounded_size():
    async def answer(request):
        for number in range(0 if request.depth else 600):
            request.note(str(number) * 1000)
            await request.lookup("b.test")
        return request.reply()

    async with Harness(". {\n backend\n}", Backend) as server:
        server.plugin("backend").answer = answer
        trace = await server.trace("a.test")
    assert len(trace.hops) == 500 and "first 500" in trace.warnings[0]
    assert sum(map(len, trace.hops[0].notes)) == 20_000


async def test_it_uses_up_no_fault_and_stays_out_of_the_journal(tmp_path):
    save(tmp_path, service("web"))
    async with Harness(CLUSTER, folder=tmp_path, upstream=WORLD) as server:
        await call(server, "fault", "web.test", rcode="REFUSED", count=1)
        await call(server, "fault", "in.test", delay=60, count=1)
        await call(server, "fault", "gone.test", drop=True, outside=True, count=1)
        for _ in range(2):
            traces = [await call(server, "trace", f"{x}.test") for x in ("web", "in", "gone")]
            assert [trace.result for trace in traces] == ["REFUSED", "NOERROR", "DROPPED"]
        assert [trace.answered_by for trace in traces[::2]] == ["control", "control"]
        assert "REFUSED" in traces[0].hops[0].notes[0] and "delays" in traces[1].hops[0].notes[0]
        assert [fault["hits"] for fault in await call(server, "faults")] == [0, 0, 0]
        assert await call(server, "queries") == []
        assert [(await server.ask("web.test")).rcode for _ in range(2)] == ["REFUSED", "NOERROR"]


async def test_it_asks_as_the_chosen_pod(tmp_path):
    save(tmp_path, service("web"), deployment("web"))
    async with Harness(CLUSTER, folder=tmp_path, upstream=WORLD) as server:
        await call(server, "add_record", "web.test. A 192.0.2.7", namespace="default")
        await call(server, "add_record", "web.test. A 192.0.2.8", namespace="empty")
        for who, address in [
            ({"workload": "Deployment/web"}, "192.0.2.7"),
            ({"namespace": "empty"}, "192.0.2.8"),
            ({"client": "192.0.2.254"}, "192.0.2.1"),
        ]:
            trace = await call(server, "trace", "web.test", **who)
            assert address in [line.split()[-1] for line in trace.answers]
        trace = await call(server, "trace", "wbe.default.svc.cluster.local")
        assert trace.hops[-1].notes == ["no-such-service: no Service wbe in namespace default"]
        for fields, cause in [
            ({"name": ""}, "name"),
            ({"name": "a..b"}, "name:"),
            ({"name": "a", "type": "AXFR"}, "not a record type"),
            ({"name": "a", "client": "me"}, "client:"),
            ({"name": "a", "port": 9}, "no server block has port 9"),
            ({"name": "a", "workload": "Pod/none"}, "knows no pod of Pod/none"),
        ]:
            with pytest.raises(ControlError, match=cause):
                await call(server, "trace", **fields)


@pytest.mark.parametrize(
    ("api_version", "kind", "fix"),
    [
        ("v1", "Servce", "Service in v1"),
        ("v1", "Configmap", "ConfigMap in v1"),
        ("v1", "Ingress", "Ingress in networking.k8s.io/v1"),
        ("app/v1", "Deployment", "Deployment in apps/v1"),
        ("networking.k8s/v1", "Ingress", "Ingress in networking.k8s.io/v1"),
        ("gateway.networking.k8s.io/*", "HttpRoute", "HTTPRoute in gateway"),
        ("v1", "Zzz", "kubectl api-resources"),
        ("v1", "Secret", None),
        ("serving.knative.dev/v1", "Service", None),
        ("networking.istio.io/v1", "Gateway", None),
        ("gateway.networking.x-k8s.io/v1alpha1", "ListenerSet", None),
    ],
)
def test_a_check_warns_of_a_misspelled_kind(tmp_path, api_version, kind, fix):
    plugins, text = [watcher(api_version, kind)], corefile("noendpoints")
    found = load_configuration(tmp_path / "Corefile", text, checking=True, plugins=plugins).warnings
    assert [fix in warning for warning in found] == ([True] if fix else [])


@pytest.mark.parametrize("live", [False, True])
async def test_the_server_tells_of_a_kind_that_its_source_lacks(request, tmp_path, live):
    class Optional(Plugin):
        name = "optional"

        def link(self):
            self.block.plugin("kubernetes").watch("example.com/v1", "Extra", optional=True)
            self.block.plugin("kubernetes").watch("v1", "Service")

    save(tmp_path, service("web"))
    source = "manifests ."
    if live:
        source = f"kubeconfig {request.getfixturevalue('cluster').reader_kubeconfig}"
    text = corefile(source, "watcher\noptional\ncontrol 127.0.0.1:0" + "\ningress" * (not live))
    async with Harness(text, watcher("example.com/v1", "Wigdet"), Optional, folder=tmp_path) as s:
        await s.plugin("watcher").watch.wait_synced()
        [warning] = (await call(s, "get", "/server"))[0]["warnings"]
        assert (await call(s, "trace", "a.test")).warnings == [warning]
    assert "watches Wigdet in example.com/v1" in warning
    assert ("cluster has no such kind" if live else "manifests have no such object") in warning
