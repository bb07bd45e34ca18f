"""`up` and `down` on real kind, while a pod on each node looks a Service up all the time."""

import json
import time

import pytest

from tests.install.site import HELLO
from tests.kind.cluster import NODES, SYSTEM, timed
from tests.support.server import eventually

COREPY = "corepy.test/server=up", "kube-system"
HEADER = '# /// script\n# dependencies = ["iniconfig"]\n# ///\nimport iniconfig\n'
PROJECT_FILE = """\
plugins: [hello.py]
add:
  - hello {$GREETING}
  - |
    tsig {
        secret key.test. L25ldmVyLXByaW50LXRoaXMta2V5
    }
secret-env: [greeting]
records:
  - api.pay.example. A 192.0.2.99
"""
ALL_KINDS = "deployments,pods,configmaps,secrets,leases,roles,clusterroles,clusterrolebindings,crds"


@pytest.fixture
def project(kind, tmp_path):
    kind.down("--purge")
    secret = {"metadata": {"name": "greeting", "namespace": "kube-system"}}
    kind.apply(
        secret | {"apiVersion": "v1", "kind": "Secret", "stringData": {"GREETING": "192.0.2.7"}}
    )
    (tmp_path / "corepy.yaml").write_text(PROJECT_FILE)
    (tmp_path / "hello.py").write_text(HEADER + HELLO.read_text())
    return tmp_path


def coredns(kind):
    objects = kind.get(*SYSTEM, "deployment/coredns", "service/kube-dns", "configmap/coredns")
    return [item.get("spec") or item["data"] for item in objects["items"]]


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_no_lookup_is_lost_from_up_to_down(kind, project):
    stock = coredns(kind)
    with kind.losing_no_lookup():
        with timed("corepy up, with no wheel cached"):
            done = kind.up(cwd=project)
        print(done.stdout, done.stderr)
        assert len((done.stdout + done.stderr).splitlines()) < 10
        for node in NODES:
            assert kind.lookup("hello.test", node) == "192.0.2.7"
        assert kind.lookup("api.pay.example") == "192.0.2.99"

        edit(project / "hello.py", "hello.test.", "edited.test.")
        addresses = [pod["status"]["podIP"] for pod in kind.pods(*COREPY)]
        with timed("a plugin's edit"):
            assert "Gathering" not in kind.up(cwd=project).stderr
        for address in addresses:  # The same pods have it.
            answers = kind.exec("dig", "+short", f"@{address}", "edited.test", "hello.test")
            assert answers == "192.0.2.7"
        assert (kind.lookup("edited.test"), kind.lookup("hello.test")) == ("192.0.2.7", "")

        edit(project / "hello.py", "request.name", "request.qname")
        failed = kind.up(cwd=project, check=False)
        assert (failed.returncode, "qname" in failed.stderr) == (1, True), failed.stderr
        assert "nothing to change" in kind.up().stdout  # with no file, all is kept

        scale_coredns_up(kind)
        answers = kind.exec("dig", "+short", *["api.pay.example"] * 30).split()
        assert answers == ["192.0.2.99"] * 30
        status = kind.corepy("status").stdout
        assert ("Answering: corepy\n" in status, status.count("192.0.2.99")) == (True, 1)

    restart_a_node(kind)
    with kind.losing_no_lookup(), timed("corepy down"):
        kind.down()
    assert (kind.lookup("api.pay.example"), coredns(kind)) == ("192.0.2.4", stock)
    assert "corepy" not in kind.kubectl("get", *SYSTEM, ALL_KINDS, "--output=name")


def scale_coredns_up(kind):
    kind.kubectl("scale", *SYSTEM, "deployment/coredns", "--replicas=2")
    kind.kubectl("rollout", "status", *SYSTEM, "deployment/coredns", "--timeout=2m")


def restart_a_node(kind):
    """Its DNS pods leave the Service first, as in a graceful shutdown. They stay on the node."""
    pods = kind.pods(*COREPY)
    node = next(pod["spec"]["nodeName"] for pod in pods if pod["spec"]["nodeName"] in NODES[1:])
    here = [pod["metadata"]["name"] for pod in pods if pod["spec"]["nodeName"] == node]
    assert len(here) < len(pods)

    def label(value):
        kind.kubectl("label", *SYSTEM, "pods", *here, value)

    def is_back():
        pod = kind.get(*SYSTEM, "pod", here[0])["status"]
        return all(x["ready"] and x["restartCount"] for x in pod["containerStatuses"]) and pod

    with kind.losing_no_lookup([other for other in NODES if other != node]):
        label("k8s-app-")
        time.sleep(5)  # for kube-proxy
        kind.run("docker", "restart", "--time=0", node)
        address = eventually(is_back, 240)["podIP"]
        assert kind.exec("dig", "+short", f"@{address}", "edited.test") == "192.0.2.7"
        label("k8s-app=kube-dns")
        kind.wait_for_dns(node)


def test_coredns_that_wants_each_node_to_itself(kind, project):
    """As on RKE2 and k0s. It also has no probe, and the CPU limit of the Helm chart."""
    stock = coredns(kind)[0]
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": stock["selector"]}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    container = {
        "name": "coredns",
        "readinessProbe": None,
        "resources": {"limits": {"cpu": "100m"}},
    }
    pod = {"affinity": apart, "containers": [container]}
    change = json.dumps({"spec": {"replicas": 3, "template": {"spec": pod}}})
    kind.kubectl("patch", *SYSTEM, "deployment/coredns", "--patch", change)
    try:
        kind.kubectl("rollout", "status", *SYSTEM, "deployment/coredns", "--timeout=3m")
        eventually(lambda: "Terminating" not in kind.kubectl("get", "pods", *SYSTEM), 90)
        for node in NODES:  # With no probe, the rollout ends before CoreDNS listens.
            kind.wait_for_dns(node)
        with kind.losing_no_lookup():
            with timed("corepy up"):
                kind.up(cwd=project)
            assert kind.lookup("hello.test") == "192.0.2.7"
            pods = kind.pods(*COREPY)
            assert sorted(pod["spec"]["nodeName"] for pod in pods) == list(NODES)
            assert "cpu" not in pods[0]["spec"]["containers"][0]["resources"]["limits"]
            kind.down()
            assert kind.lookup("hello.test") == ""
    finally:
        patch = json.dumps([{"op": "replace", "path": "/spec", "value": stock}])
        kind.kubectl("patch", *SYSTEM, "deployment/coredns", "--type=json", "--patch", patch)
