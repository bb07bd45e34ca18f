"""connect_to_cluster, through a real API server to a stand-in for the kubelet."""

import pytest

from corepy.testing import ControlError, connect_to_cluster
from tests.lab import objects
from tests.support.kubelet import running_kubelet

DNS_POD = {"k8s-app": "kube-dns"}


@pytest.fixture
def kubelet(api, namespace):
    with running_kubelet(api, namespace) as running:
        yield running


@pytest.fixture
def where(cluster, namespace):
    return {"namespace": namespace, "kubeconfig": cluster.admin_kubeconfig, "context": "test"}


def refusal(**options):
    with pytest.raises(ControlError) as raised, connect_to_cluster(**options):
        pass
    return str(raised.value)


async def test_every_running_dns_pod_is_reached(api, namespace, kubelet, where, start_corepy):
    servers = {name: start_corepy() for name in ("dns-a", "dns-b")}
    for name, server in servers.items():
        kubelet.run_pod(f"{namespace}/{name}", DNS_POD, server.control_address)
    api.create(objects.pod(f"{namespace}/dns-new", "10.244.9.2", DNS_POD, "Pending"))
    api.create(objects.pod(f"{namespace}/web", "10.244.9.3"))

    with connect_to_cluster(**where) as dns, dns.fault("*", rcode="REFUSED"):
        assert [server.ask("a.test").rcode for server in servers.values()] == ["REFUSED"] * 2
        assert [query.server for query in dns.queries()] == list(servers)
        for _ in range(500):  # a listing of several messages
            servers["dns-a"].ask("b.test")
        assert len(dns.queries("b.test")) == 500
    assert len(kubelet.forwards) < 8, "a port-forward serves many calls"


def test_failures_are_explained(cluster, namespace, where):
    assert "missing" in refusal(**where | {"context": "missing"})
    assert f"no DNS pod is ready in the namespace {namespace}" in refusal(**where)
    assert "no pod with the labels a=b" in refusal(**where, selector="a=b")
    cluster.api.create(objects.pod(f"{namespace}/dns-a", "10.244.9.1", DNS_POD))
    assert "dns-a does not have a host assigned" in refusal(**where)
    said = refusal(**where | {"kubeconfig": cluster.reader_kubeconfig})
    assert "cannot get resource" in said and "get and create pods/portforward" in said


def test_corepys_own_pods_come_first_and_one_without_control_fails_at_once(
    namespace, kubelet, where, start_corepy
):
    kubelet.run_pod(f"{namespace}/coredns", DNS_POD, "127.0.0.1:9")
    assert "coredns has no control API on port 8153; run corepy up" in refusal(**where)
    labels = DNS_POD | {"corepy.test/server": "up"}
    kubelet.run_pod(f"{namespace}/corepy", labels, start_corepy().control_address)
    with connect_to_cluster(**where) as dns:
        assert [item["server"] for item in dns.get("/server")] == ["corepy"]
