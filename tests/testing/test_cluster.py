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


def test_every_running_dns_pod_is_reached(cluster, namespace, start_corepy, tmp_path):
    servers = {name: start_corepy() for name in ("dns-a", "dns-b")}
    for name in servers:
        cluster.api.create(objects.pod(f"{namespace}/{name}", "10.244.9.1", DNS_POD))
    cluster.api.create(objects.pod(f"{namespace}/dns-new", "10.244.9.2", DNS_POD, "Pending"))
    cluster.api.create(objects.pod(f"{namespace}/web", "10.244.9.3"))
    addresses = json.dumps({f"pod/{name}": s.control_address for name, s in servers.items()})
    kubectl = tmp_path / "kubectl"
    kubectl.write_text(KUBECTL.format(python=sys.executable, addresses=addresses))
    kubectl.chmod(0o755)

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
