"""`up` and `down` under a real kubelet, while a pod looks a Service up all the time."""

import json
import time
from contextlib import contextmanager

import pytest

from tests.install.site import HELLO
from tests.node import machine
from tests.node.conformance import Conformance
from tests.support.server import eventually

HEADER = '# /// script\n# dependencies = ["iniconfig"]\n# ///\nimport iniconfig\n'
SYSTEM = "-n", "kube-system"
THROUGH_A_PORT_FORWARD = """
from corepy.testing import connect_to_cluster
with connect_to_cluster() as dns:
    dns.add_record("forwarded.test. 5 IN A 192.0.2.9")
"""


@contextmanager
def no_failed_lookup(node):
    with node.probing() as seen:
        yield
    print(f"{seen.count} look-ups, {len(seen.failed)} failed, the slowest took {seen.slowest} s")
    assert seen.count > 200
    assert not seen.failed


@pytest.fixture
def lookup(node):
    node.reset()
    namespace = node.namespace()
    node.pod("client", namespace)
    return lambda name: node.exec("client", namespace, "dig", "+short", name)


def coredns_objects(node):
    deployment, config = node.get(*SYSTEM, "deployment/coredns", "configmap/coredns")["items"]
    return deployment["spec"]["template"], deployment["spec"]["strategy"], config["data"]


def with_typo(tmp_path):
    (tmp_path / "typo").mkdir()
    (tmp_path / "typo/hello.py").write_text(
        HELLO.read_text().replace("request.name", "request.qname")
    )
    return tmp_path / "typo/hello.py"


def test_no_lookup_fails_from_up_to_down(node, lookup, tmp_path):
    plugin, stock = tmp_path / "hello.py", coredns_objects(node)
    flags = "--plugin", plugin, "--add", "hello 192.0.2.7"
    plugin.write_text(HEADER + HELLO.read_text())
    with no_failed_lookup(node):
        node.up(*flags)
        assert lookup("hello.test") == "192.0.2.7"
        assert coredns_objects(node) == stock

        checks = Conformance(node)
        checks.services_and_pods()
        checks.external_names()
        checks.resolver_settings()
        assert checks.passed == 56

        node.run("python", "-c", THROUGH_A_PORT_FORWARD)
        plugin.write_text(plugin.read_text().replace("hello.test.", "edited.test."))
        began = time.monotonic()
        assert "Gathering" not in node.up(*flags).stderr
        print(f"a plugin's edit took {time.monotonic() - began:.1f} s")
        assert (lookup("edited.test"), lookup("hello.test")) == ("192.0.2.7", "")

        failed = node.up("--image", "localhost/corepy:absent", check=False)
        assert (failed.returncode, "load it into the nodes" in failed.stderr) == (1, True), failed
        failed = node.up("--plugin", with_typo(tmp_path), *flags[2:], check=False)
        assert failed.returncode == 1
        assert "got SERVFAIL" in failed.stderr, failed.stderr
        assert "qname" in failed.stderr
        assert lookup("edited.test") == "192.0.2.7"
        assert lookup("forwarded.test") == "192.0.2.9"  # These are still the first pods.

        node.run(
            "kubeadm",
            "init",
            "phase",
            "addon",
            "coredns",
            "--config",
            machine.STATE / "kubeadm.yaml",
        )
        status = node.run("corepy", "status")
        assert "Answering: corepy\n" in status.stdout
        assert "forwarded.test" in status.stdout
        assert not status.stderr
        assert lookup("edited.test") == "192.0.2.7"

        node.write_corefile()  # kubeadm has written its own again
        node.down()
        assert lookup("edited.test") == ""
    kinds = "deployments,pods,configmaps,leases,clusterroles,clusterrolebindings,crds"
    assert "corepy" not in node.kubectl("get", *SYSTEM, kinds, "--output=name")


def test_an_edit_that_kills_or_fails_late_leaves_the_only_pod_as_it_was(node, lookup, tmp_path):
    def state():
        [pod] = node.get(*SYSTEM, "pods", "-l", "corepy.test/server")["items"]
        return pod["metadata"]["uid"], pod["status"]["containerStatuses"][0]["restartCount"]

    def refused(start):
        edited = HELLO.read_text().replace("hello.test.", "edited.test.")
        plugin.write_text(f"import os\n{edited}\n    async def start(self):\n        {start}\n")
        failed = node.up(*flags, check=False)
        assert (failed.returncode, "Rolled back" in failed.stderr) == (1, True), failed.stderr
        eventually(lambda: node.kubectl("get", *SYSTEM, "pods").count("corepy-") == 1, 60)
        assert (state(), lookup("hello.test"), lookup("edited.test")) == (first, "192.0.2.7", "")
        return failed.stderr

    (plugin := tmp_path / "hello.py").write_text(HELLO.read_text())
    flags = "--plugin", plugin, "--add", "hello 192.0.2.7", "--replicas", "1"
    node.up(*flags)
    first = state()
    with no_failed_lookup(node):
        assert "its trial ended" in refused("os._exit(0)")
        assert "cannot take it (/etc/corepy/overlay" in refused("assert 'trial' in __file__")
    assert not node.run("corepy", "status").stderr
    plugin.write_text(HELLO.read_text())
    assert "nothing to change" in node.up(*flags).stdout


def test_an_edit_of_the_clusters_corefile_is_followed(node):
    node.up("--add", "reload 2s")
    namespace = node.namespace()
    node.pod("client", namespace)
    stock = coredns_objects(node)[2]["Corefile"]
    edited = stock.replace("ready", "ready\n control\n rewrite name old.test example.com")
    node.write_corefile(edited)
    try:
        # A change to a pod makes the kubelet refresh its volumes without the usual minute.
        pods = (*SYSTEM, "pods", "-l", "corepy.test/server")
        node.run("kubectl", "annotate", *pods, "poked=yes", check=False)  # An old one may just go.
        ask = "for i in $(seq 180); do getent hosts old.test && break; sleep 1; done"
        assert "192.0.2.1" in node.exec("client", namespace, "sh", "-c", ask)
    finally:
        node.write_corefile()


def test_coredns_that_wants_the_node_to_itself(node, lookup):
    """As on RKE2. Of its two pods, one never has a node."""
    stock = node.get(*SYSTEM, "deployment/coredns")["spec"]
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": stock["selector"]}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}

    def set_affinity(value):
        patch = [{"op": "replace", "path": "/spec/template/spec/affinity", "value": value}]
        node.kubectl("patch", *SYSTEM, "deployment/coredns", "--type=json", "-p", json.dumps(patch))

    node.up()
    set_affinity(apart)
    try:
        with no_failed_lookup(node):
            node.down()
            assert node.get(*SYSTEM, "deployment/coredns")["status"]["readyReplicas"] == 1
            node.up("--plugin", HELLO, "--add", "hello 192.0.2.7")
            assert lookup("hello.test") == "192.0.2.7"
    finally:
        set_affinity(stock["template"]["spec"]["affinity"])
