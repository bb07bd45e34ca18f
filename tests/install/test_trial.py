"""The trial of an edited plugin beside a running server, and that server's `POST /reload`."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from corepy.control.client import ControlClient
from corepy_commands.deploy.rollout import trial
from tests.install.site import HELLO
from tests.support.server import eventually

POD = {"COREPY_SELF_TEST": "127.0.0.1", "KUBERNETES_PORT_443_TCP_ADDR": "10.96.0.1"}
COREFILE = """.:PORT {
    health HEALTH
    ready READY
    prometheus METRICS
    control CONTROL
    hosts {
        10.96.0.1 kubernetes.default.svc.cluster.local
    }
}
"""
SERVE = "    async def serve(self, request, next):\n"


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "overlay").write_text(
        f"@all {{\npython {tmp_path}/plugins/hello.py\nhello 192.0.2.7\n}}\n"
    )
    (path := tmp_path / "plugins/hello.py").write_text(HELLO.read_text())
    return path


@pytest.fixture
def server(serve, plugin):
    return serve(COREFILE, "-overlay", "overlay", env=POD)


def tried(server, serving="pass", *, memory=None, seconds=60):
    """The output of a trial whose plugin runs this line for each query."""
    text = HELLO.read_text().replace(SERVE, f"{SERVE}        {serving}\n")
    overlay, running, scratch = (str(server.folder / x) for x in ("overlay", "plugins", "trial"))
    files = {"hello.py": f"import os, time\n{text}".encode()}
    given = trial.Trial(str(server.corefile), overlay, running, files, scratch, memory, seconds)
    command = [sys.executable, "-Pc", Path(trial.__file__).read_text()]
    how = {"input": msgspec.json.encode(given), "env": os.environ | POD, "timeout": 90}
    return subprocess.run(command, capture_output=True, **how).stdout.decode()


def test_only_an_edit_that_resolves_passes_and_the_server_meets_none(server):
    assert tried(server).endswith(f"{trial.PASSED}\n")
    assert "got SERVFAIL" in tried(server, "request.qname")
    assert trial.PASSED not in tried(server, "os._exit(0)")
    assert trial.PASSED not in tried(server, "time.sleep(600)", seconds=1)
    assert trial.PASSED not in tried(server, "bytearray(50 << 20)", memory=1)
    assert (server.values("hello.test"), "Reload" in server.log) == (["192.0.2.7"], False)


def test_a_server_reloads_changed_files_and_says_which_it_runs(server, plugin):
    control = ControlClient(f"127.0.0.1:{server.ports['CONTROL']}")

    def settled():
        [state] = eventually(lambda: [x for x in control.reload() if not x["reloading"]])
        return state["files"], state["failure"]

    def digests():
        return {str(plugin): hashlib.sha512(plugin.read_bytes()).hexdigest()}

    assert (settled(), "Reload" in server.log) == ((digests(), ""), False)
    plugin.write_text(HELLO.read_text().replace("hello.test", "edited.test"))
    assert settled() == (edited := digests(), "")
    assert server.values("edited.test") == ["192.0.2.7"]
    plugin.write_text("def (\n")
    files, failure = settled()
    assert (files, "hello.py:1: SyntaxError" in failure) == (edited, True)
