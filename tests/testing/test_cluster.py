"""The real kubectl lists the pods. There is no kubelet, so the port-forward has a stand-in."""

import json
import os
import sys

import pytest

from corepy.testing import ControlError, connect_to_cluster
from tests.lab import objects
from tests.support.needs import needs

pytestmark = needs("kubectl")

DNS_POD = {"k8s-app": "kube-dns"}
KUBECTL = """\
#!{python}
import os, pathlib, signal, sys

if "port-forward" not in sys.argv:
    os.execvp("kubectl", ["kubectl", *sys.argv[1:]])
*_, pod, ports = sys.argv
assert ports == ":8153"
pathlib.Path(__file__).with_name(f"{{os.getpid()}}.pid").touch()
print("Forwarding from", {addresses}[pod], "-> 8153", flush=True)
signal.pause()
"""


def stand_in(folder, addresses):
    kubectl = folder / "kubectl"
    kubectl.write_text(KUBECTL.format(python=sys.executable, addresses=json.dumps(addresses)))
    kubectl.chmod(0o755)
    return kubectl


def test_every_running_dns_pod_is_reached(cluster, namespace, start_corepy, tmp_path):
    servers = {name: start_corepy() for name in ("dns-a", "dns-b")}
    for name in servers:
        cluster.api.create(objects.pod(f"{namespace}/{name}", "10.244.9.1", DNS_POD))
    cluster.api.create(objects.pod(f"{namespace}/dns-new", "10.244.9.2", DNS_POD, "Pending"))
    cluster.api.create(objects.pod(f"{namespace}/web", "10.244.9.3"))
    kubectl = stand_in(tmp_path, {f"pod/{name}": s.control_address for name, s in servers.items()})

    where = {"namespace": namespace, "kubeconfig": cluster.admin_kubeconfig, "context": "test"}
    with connect_to_cluster(kubectl=kubectl, **where) as dns, dns.fault("*", rcode="REFUSED"):
        assert [server.ask("a.test").rcode for server in servers.values()] == ["REFUSED"] * 2
        assert [query.server for query in dns.queries()] == list(servers)
    forwards = [int(path.stem) for path in tmp_path.glob("*.pid")]
    assert len(forwards) == 2
    for pid in forwards:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_failures_of_the_real_kubectl_are_explained(cluster, namespace):
    def refusal(**options):
        where = {"namespace": namespace, "kubeconfig": cluster.admin_kubeconfig}
        with pytest.raises(ControlError) as raised, connect_to_cluster(**where | options):
            pass
        return str(raised.value)

    assert "is not on PATH" in refusal(kubectl="no-such-kubectl")
    assert "cannot list the pods" in refusal(context="missing")
    assert "no pod with the labels k8s-app=kube-dns" in refusal()
    cluster.api.create(objects.pod(f"{namespace}/dns-a", "10.244.9.1", DNS_POD))
    assert "cannot forward a port to dns-a: error" in refusal()


def test_corepys_own_pods_come_first_and_one_without_control_fails_at_once(
    cluster, namespace, start_corepy, tmp_path
):
    addresses = {"pod/coredns": "127.0.0.1:9", "pod/corepy": start_corepy().control_address}
    kubectl = stand_in(tmp_path, addresses)
    where = {"namespace": namespace, "kubeconfig": cluster.admin_kubeconfig, "kubectl": kubectl}
    cluster.api.create(objects.pod(f"{namespace}/coredns", "10.244.9.1", DNS_POD))
    refused = pytest.raises(ControlError, match=r"coredns has no control API.*run corepy up")
    with refused, connect_to_cluster(**where):
        pass
    labels = DNS_POD | {"corepy.test/server": "up"}
    cluster.api.create(objects.pod(f"{namespace}/corepy", "10.244.9.2", labels))
    with connect_to_cluster(**where) as dns:
        assert [item["server"] for item in dns.get("/server")] == ["corepy"]
