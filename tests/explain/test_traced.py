"""`explain` with a running server behind it."""

import pytest

from corepy.testing import ControlClient
from tests.support.diagnosis import corepy, deployment, explain, save, service
from tests.support.server import Process
from tests.support.upstream import Upstream

PLUGIN = """
from corepy import Plugin

class Own(Plugin):
    name = "own"

    def link(self):
        self.block.plugin("kubernetes").watch("example.com/v1", "Wigdet")

    async def serve(self, request, next):
        if request.name == "own.test.":
            return request.reply("own.test. 5 A 192.0.2.9")
        if request.name == "alias.test.":
            found = await request.lookup("web.default.svc.k8s.test")
            return request.reply("alias.test. 5 CNAME web.default.svc.k8s.test.", found.answer)
        response = await next(request)
        return request.deny() if request.name.startswith("shy.default.") else response
"""
COREFILE = """. {
    bind 127.0.0.1
    control CONTROL
    python own.py
    own
    rewrite name old.test new.test
    cache
    kubernetes k8s.test {
        manifests app.yaml
    }
    forward . %s
}"""


def script(asked):
    if asked.name == "new.test.":
        return asked.reply(*["192.0.2.1"] * (asked.type == "A"))
    return asked.reply(rcode="SERVFAIL" if asked.name == "broken.test." else "NXDOMAIN")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder, upstream = tmp_path_factory.mktemp("traced"), Upstream(script)
    (folder / "own.py").write_text(PLUGIN)
    save(folder, service("web"), service("shy"), deployment("web"), deployment("shop/cart"))
    (folder / "seen").write_text(COREFILE.replace("control CONTROL", "") % upstream)
    process = Process(folder, COREFILE % upstream)
    try:
        process.wait_until_listening()
        process.upstream, process.at = upstream, f"127.0.0.1:{process.ports['CONTROL']}"
        process.flags = "--address", process.at
        process.with_objects = *process.flags, "--conf", folder / "seen"
        yield process
    finally:
        process.stop()
        upstream.stop()


def test_it_sees_a_one_file_plugin_and_a_kind_that_is_missing(running):
    report = explain("own.test", *running.flags)
    assert report["resolves"] and report["answers"] == ["own.test. 5 IN A 192.0.2.9"]
    assert report["steps"][0]["name"] == "own.test.default.svc.k8s.test."
    assert report["steps"][-1]["plugin"] == report["steps"][-1]["trace"]["answered_by"] == "own"
    assert "Wigdet" in corepy("explain", "own.test", *running.flags).err


def test_check_says_that_it_cannot_judge_a_custom_kind(running):
    ran = corepy("check", running.with_objects[-1])
    assert ran.status == 0 and "could not check: whether the cluster has the kind Wigdet" in ran.out


def test_inside_corepy_run_it_asks_that_server(running, monkeypatch):
    monkeypatch.setenv("COREPY_CONTROL", running.at)
    assert explain("own.test")["resolves"]


def test_the_text_shows_the_way(running):
    out = corepy("explain", "old.test.", *running.flags).out
    for words in "block .:", "rewrote it to new.test. A", "miss", f"asked {running.upstream}":
        assert words in out
    assert "NOERROR from forward" in out and "would be" not in out
    running.ask("old.test")
    assert "hit, " in corepy("explain", "old.test.", *running.flags).out
    assert "look-up" in corepy("explain", "alias.test.", *running.flags).out


@pytest.mark.parametrize("objects", [False, True])
@pytest.mark.parametrize(
    ("name", "code", "field"),
    [
        ("web", None, None),
        ("wbe", "no-such-service", None),
        ("shy", "stopped-by-corefile", "own"),
        ("gone.example.com", "upstream-denies", "forward"),
        ("broken.test.", "upstream-fails", "forward"),
    ],
)
def test_the_cause_is_the_running_servers(running, objects, name, code, field):
    report = explain(name, *(running.with_objects if objects else running.flags))
    assert report["codes"] == ([code] if code else [])
    assert not field or report["causes"][0]["field"] == field
    assert bool(report["unchecked"]) != objects


def test_a_denial_from_the_cache_has_its_first_cause(running):
    running.ask("lost.default.svc.k8s.test")
    report = explain("lost", *running.with_objects)
    assert report["codes"] == ["no-such-service"]
    assert report["steps"][0]["trace"]["answered_by"] == "cache"


def test_it_asks_as_the_chosen_pod_and_uses_nothing_up(running):
    control = ControlClient(running.at)
    with control.fault("own.test.", rcode="REFUSED", namespace="shop", count=1, must_hit=False):
        control.clear_queries()
        for who in ["-n", "shop"], ["-n", "shop", "--from", "deploy/cart"]:
            [cause] = explain("own.test.", *running.flags, *who)["causes"]
            assert cause["field"] == "control" and "REFUSED" in cause["message"]
        assert explain("own.test.", *running.flags, "--from", "deploy/web")["resolves"]
        assert (control.faults()[0]["hits"], control.queries()) == (0, [])


def test_what_cannot_be_asked_is_an_error(running):
    for flags, words in [
        ([*running.flags, "--from", "pod/none"], "knows no pod"),
        (["--address", "127.0.0.1:x"], "--address"),
        ([*running.flags, "--no-trace"], "contradict"),
        ([*running.flags, "--context", "other"], "reads no cluster"),
    ]:
        ran = corepy("explain", "web", *flags)
        assert ran.status == 2 and words in ran.err
