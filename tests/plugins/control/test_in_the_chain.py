"""control with reloads, other blocks and the plugins around it."""

import inspect

import pytest

from corepy import Plugin
from corepy.testing import ControlClient, Harness
from tests.lab import objects
from tests.support.control import NOTHING_ELSE, call, listed, post
from tests.support.server import eventually, free_port

HOSTS = "hosts {\n 192.0.2.1 real.test\n fallthrough\n}\n" + NOTHING_ELSE


def block(*directives, zone="."):
    return "\n".join([f"{zone} {{", "bind 127.0.0.1", *directives, "}\n"])


def test_state_spans_blocks_and_outlives_reloads(serve):
    corefile = block("control CONTROL", HOSTS) + block("control CONTROL", "whoami", zone="b.test")
    server = serve(corefile)
    post(server, "/records", record="x.b.test. A 192.0.2.9")
    post(server, "/faults", name="real.test", rcode="REFUSED", count=2)
    assert server.rcode("real.test") == "REFUSED"
    assert not server.reload(corefile.replace("whoami", "no_such_plugin"))
    server.ports["CONTROL"] = free_port()
    assert server.reload(corefile)
    assert server.values("x.b.test") == ["192.0.2.9"]
    assert [server.rcode("real.test") for _ in range(2)] == ["REFUSED", "NOERROR"]
    assert len(listed(server, "/queries")) == 4


def test_both_the_asked_and_the_rewritten_name_are_met_once(serve):
    server = serve(block("rewrite name asked.test real.test", "control CONTROL", "log", HOSTS))
    post(server, "/faults", name="real.test", delay="1ms")
    assert server.values("real.test") == server.values("asked.test") == ["192.0.2.1"]
    assert listed(server, "/faults")[0]["hits"] == 2
    post(server, "/records", record="real.test. A 192.0.2.2")
    assert server.values("asked.test") == ["192.0.2.2"]
    post(server, "/records", record="asked.test. A 192.0.2.3")
    assert server.values("asked.test") == ["192.0.2.3"]
    post(server, "/faults", name="asked.test", rcode="REFUSED")
    assert server.rcode("asked.test") == "REFUSED"
    server.wait_for_log("REFUSED")
    assert listed(server, "/queries")[-1]["name"] == "asked.test."


def test_autopath_finds_an_override(serve, tmp_path):
    (tmp_path / "resolv.conf").write_text("search shop.svc.test svc.test\n")
    server = serve(block("autopath resolv.conf", "control CONTROL", HOSTS))
    post(server, "/records", record="real.test. A 192.0.2.9")
    assert server.values("real.test.shop.svc.test") == ["192.0.2.9", "real.test."]


def test_acl_still_shuts_clients_out(serve):
    server = serve(block("acl {\n block net 127.0.0.2\n}", "control CONTROL", HOSTS))
    post(server, "/records", record="a.test. A 192.0.2.9")
    assert [server.values("a.test") for _ in range(4)] == [["192.0.2.9"]] * 4
    assert server.rcode("a.test", source="127.0.0.2") == "REFUSED"


class Alias(Plugin):
    """A backend whose cached answer holds the result of a look-up, as an ExternalName's does."""

    name, backend, replayable, zones = "alias", True, True, ("alias.test",)

    async def serve(self, request, next):
        found = await request.lookup("real.test")
        return request.reply("alias.test. 60 CNAME real.test.", found.answer, rcode=found.rcode)


@pytest.mark.parametrize(
    ("effect", "rcode"),
    [("rcode NXDOMAIN", "NXDOMAIN"), ("drop", "SERVFAIL"), ("truncate", "NOERROR")],
)
async def test_a_fault_in_an_inner_look_up_is_not_cached_for_others(effect, rcode):
    faults = f"faults {{\n name real.test {effect} client 10.0.0.1\n}}"
    async with Harness(block(faults, "cache", "alias", HOSTS), Alias) as server:
        for _ in range(3):
            assert (await server.ask("alias.test", client="10.0.0.1")).rcode == rcode
            assert "192.0.2.1" in (await server.ask("alias.test", client="10.0.0.2")).values


def test_a_change_reaches_through_a_cached_look_up_and_spares_the_rest_of_the_cache(
    serve, tmp_path
):
    (tmp_path / "alias.py").write_text("from corepy import Plugin\n" + inspect.getsource(Alias))
    server = serve(block("python alias.py", "alias", "control CONTROL", "cache", HOSTS))
    server.ask("real.test")
    assert [server.values("alias.test")[0] for _ in range(4)] == ["192.0.2.1"] * 4
    id = post(server, "/records", record="real.test. 60 A 192.0.2.9")
    assert [server.values("alias.test")[0] for _ in range(4)] == ["192.0.2.9"] * 4
    call(server, "DELETE", f"/records/{id}")
    server.ask("real.test")
    assert listed(server, "/queries")[-1]["plugin"] == "cache"
    assert server.values("alias.test")[0] == "192.0.2.1"


def test_namespaces_and_pods_come_from_the_cluster(serve, cluster, namespace):
    other = cluster.new_namespace()
    cluster.api.create(objects.pod(f"{namespace}/web-0", "127.0.53.1"))
    cluster.api.create(objects.pod(f"{other}/web-0", "127.0.53.2"))
    kubernetes = f"kubernetes {{\n kubeconfig {cluster.reader_kubeconfig}\n}}"
    faults = f"faults {{\n name static.test rcode NOTIMP namespace {other}\n}}"
    server = serve(
        block("control CONTROL", faults, HOSTS) + block(kubernetes, zone="cluster.local")
    )
    client = ControlClient(f"127.0.0.1:{server.ports['CONTROL']}")
    with client.fault("real.test", rcode="SERVFAIL", namespace=namespace):
        eventually(lambda: server.rcode("real.test", source="127.0.53.1") == "SERVFAIL")
        for source in ("127.0.53.2", "127.0.53.3") * 2:
            assert server.rcode("real.test", source=source) == "NOERROR"
    assert server.rcode("static.test", source="127.0.53.2") == "NOTIMP"
    assert server.rcode("static.test", source="127.0.53.1") == "NXDOMAIN"
    assert {(q.client, q.namespace, q.pod) for q in client.queries("static.test")} == {
        ("127.0.53.1", namespace, "web-0"),
        ("127.0.53.2", other, "web-0"),
    }
