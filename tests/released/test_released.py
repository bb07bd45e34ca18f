"""What was written against the last release still works.

The other files here are copies from that release. Never edit one to make a test pass.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from corepy import ConfigError, Directive, load_configuration
from corepy.testing import Harness
from tests.plugins import test_examples
from tests.released.signatures import public_names

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "signatures.json").read_text())


def split(signature):
    words = signature.split()
    end = next((at for at, word in enumerate(words) if word.startswith("*")), len(words))
    return words[:end], words[end:]


def takes_the_same_calls(old, new):
    (old_leading, old_rest), (leading, rest) = split(old), split(new)
    in_place = len(leading) >= len(old_leading) and all(
        after in (before, before + "=") for before, after in zip(old_leading, leading, strict=False)
    )
    kept = all({word, word + "="} & {*leading, *rest} for word in old_rest if word != "*")
    added = {*leading, *rest} - {*old_leading, *old_rest}
    return in_place and kept and all(word.endswith("=") or word[0] == "*" for word in added)


def test_every_public_name_takes_the_calls_that_it_took():
    now = public_names()
    assert RELEASED.keys() - now.keys() == set()
    changed = {
        name: (old, now[name])
        for name, old in RELEASED.items()
        # `mend=` is still taken, by keyword and in its place: see the next test.
        if old and not takes_the_same_calls(old.replace("mend=", ""), now[name])
    }
    assert changed == {}


def test_the_mend_keyword():
    for error in (
        ConfigError("f", 1, "a: b", mend="c"),
        Directive("a", file="f", line=1).error("b", mend="c"),
    ):
        assert (str(error), error.mend) == ("f:1: a: b; c", "c")
    assert ConfigError("f", 1, "b", "c").mend == "c"


def test_the_code_in_the_docs(tmp_path):
    shutil.copytree(HERE / "docs", tmp_path, dirs_exist_ok=True)
    command = [sys.executable, "-m", "pytest", "-q", "tutorial.py", "fixture.py", "start.py"]
    assert (
        "5 passed in"
        in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    )


@pytest.fixture
def examples(tmp_path, monkeypatch):
    shutil.copytree(HERE / "examples/plugins", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(test_examples, "EXAMPLES", HERE / "examples/plugins")


@pytest.mark.parametrize("check", [test_examples.test_blocklist, test_examples.test_sqlite])
async def test_the_example_plugins(examples, check):
    await check()


def test_the_example_plugin_for_a_cluster(examples, serve, cluster):
    test_examples.test_by_namespace(serve, cluster)


def test_the_example_corefile():
    assert load_configuration(HERE / "Corefile.example", checking=True).warnings == []


async def test_what_the_kubernetes_plugin_offers():
    corefile = ". {\n kubernetes cluster.local {\n manifests examples/app\n pods verified\n}\n}"
    async with Harness(corefile, folder=HERE) as server:
        kubernetes = server.plugin("kubernetes")
        store = kubernetes.store
        service = store.services.entries["db.default"]
        assert (service.headless, service.cluster_ips, service.external_name) == (True, (), None)
        assert [port.number for port in service.ports] == [6379]
        endpoint, ports = next(store.backends["db.default"].ready())
        pod = kubernetes.pod_at(endpoint.host)
        assert (pod.namespace, pod.ips, ports[0].number) == ("default", (endpoint.host,), 6379)
        assert pod.name.startswith("db-")
        assert pod.labels["app"] == "db"
        assert store.versions["db.default/endpoints"].number > 0
        assert next(iter(kubernetes.transfer("cluster.local."))).type == "SOA"
        reply = await server.ask("db-0.db.default.svc.cluster.local")
        assert reply.values == ["10.242.233.119"]
