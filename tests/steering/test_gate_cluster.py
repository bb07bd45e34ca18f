"""Each way to a false pass on a cluster: a real API server, real servers, a stand-in kubelet."""

import itertools
import time
from contextlib import ExitStack

import dns.message
import dns.query
import pytest

from corepy import cli
from corepy.testing import DnsServer
from tests.lab import objects, sandbox
from tests.support.cluster import start_cluster
from tests.support.kubelet import running_kubelet
from tests.support.server import eventually

COREFILE = """. {
    control
    kubernetes cluster.local {
        kubeconfig %s
    }
}"""
DNS = {"k8s-app": "kube-dns"}
OURS = DNS | {"corepy.test/server": "up"}
SCHEDULED = {"conditions": [{"type": "PodScheduled", "status": "True"}]}
_addresses = (f"127.0.2.{number}" for number in itertools.count(1))


class Lab:
    def __init__(self, cluster, kubelet, exits):
        self.cluster, self.api, self._kubelet, self._exits = cluster, cluster.api, kubelet, exits
        self.servers = {}

    def start_replica(self, name):
        server = self._exits.enter_context(DnsServer(COREFILE % self.cluster.admin_kubeconfig))
        self.servers[name] = server
        self._kubelet.run_pod(f"kube-system/{name}", OURS, server.control_address)

    def ask(self, name, address, replica="a"):
        server = self.servers[replica]
        dns.query.udp(dns.message.make_query(name, "A"), server.host, 10, server.port, address)

    def set_status(self, pod, **status):
        self.api.call("PATCH", f"{sandbox.location(pod)}/status", {"status": status})

    def delete(self, item):
        self.api.call("DELETE", sandbox.location(item) + "?gracePeriodSeconds=0")

    def settle(self):
        """Return once every replica has seen all earlier changes of pods."""
        self.api.create(pod := objects.pod(f"default/mark-{time.time_ns()}", next(_addresses)))

        def knows(name, server):
            self.ask("mark.cluster.local", pod["status"]["podIP"], name)
            return server.queries(pod=pod["metadata"]["name"])

        eventually(lambda: all(itertools.starmap(knows, self.servers.items())))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with ExitStack() as exits:
        cluster = exits.enter_context(start_cluster(tmp_path_factory.mktemp("cluster")))
        lab = Lab(cluster, exits.enter_context(running_kubelet(cluster.api, "node")), exits)
        spec = {"containers": [{"name": "corepy", "image": "corepy"}]}
        spec = {
            "selector": {"matchLabels": OURS},
            "template": {"metadata": {"labels": OURS}, "spec": spec},
        }
        metadata = objects.meta("kube-system/corepy", OURS)
        lab.api.create(
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}
        )
        lab.api.create(objects.service("kube-system/kube-dns", "", "dns:53/UDP", selector=DNS))
        lab.start_replica("a"), lab.start_replica("b")
        yield lab


@pytest.fixture
def shop(lab):
    """A new namespace. Its time of birth has whole seconds, and must follow the last test."""
    lab.settle()
    time.sleep(1.01 - time.time() % 1)
    return lab.cluster.new_namespace()


@pytest.fixture
def gate(lab, capsys, monkeypatch):
    """A function that gives the lines of a gate that fails, and none for one that passes."""
    monkeypatch.setenv("KUBECONFIG", str(lab.cluster.admin_kubeconfig))
    monkeypatch.setattr("corepy.control.gate.evidence.POD_WAIT_SECONDS", 0)

    def run(namespace, *more):
        lab.settle()
        status = cli.main(["report", "-n", namespace, "--fail-on=outside", "-o", "github", *more])
        *problems, conclusion = capsys.readouterr().out.splitlines()
        assert (status, "passes" in conclusion) == (int(bool(problems)), not problems)
        return "\n".join(line.removeprefix("::error title=DNS ") for line in problems)

    return run


def starting_pod(lab, place):
    lab.api.create(pod := objects.pod(place, "") | {"status": SCHEDULED})
    return pod


def test_a_namespace_that_does_not_exist(gate, shop):
    assert gate(shop) == ""
    assert gate("shpo") == "no proof (no-namespace)::the namespace shpo does not exist"


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}, "on the host's network"),
        ({"dnsPolicy": "Default"}, "asks the node's name server"),
        ({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.53"]}}, "own name server"),
    ],
)
def test_a_pod_that_cannot_be_seen_even_once_it_is_gone(lab, gate, shop, spec, said):
    pod = objects.pod(f"{shop}/hidden", next(_addresses))
    lab.api.create(pod | {"spec": pod["spec"] | spec})
    assert said in gate(shop, f"--since={time.time()}")
    lab.delete(pod)
    assert gate(shop).startswith(f"no proof (unseen-pod)::the pod {shop}/hidden ")
    assert gate(shop, f"--since={time.time()}") == ""


def test_a_pod_that_names_the_clusters_own_server_is_seen(lab, gate, shop):
    address = lab.api.get(objects.service("kube-system/kube-dns", "", ""))["spec"]["clusterIP"]
    pod = objects.pod(f"{shop}/web", next(_addresses))
    pod["spec"] |= {"dnsPolicy": "None", "dnsConfig": {"nameservers": [address]}}
    lab.api.create(pod)
    assert gate(shop) == ""


@pytest.mark.parametrize(
    ("labels", "code"), [({"k8s-app": "node-local-dns"}, "node-cache"), (DNS, "other-server")]
)
def test_another_server_now_or_earlier(lab, gate, shop, labels, code):
    lab.api.create(pod := objects.pod("kube-system/other", next(_addresses), labels))
    assert gate(shop).startswith(f"no proof ({code})::the pod ")
    lab.delete(pod)
    assert gate(shop).startswith(f"no proof ({code})::the pod ")
    assert gate(shop, f"--since={time.time()}") == ""


def test_a_service_that_selected_others_for_a_while(lab, gate, shop):
    service = objects.service("kube-system/kube-dns", "", "")
    lab.api.create(pod := objects.pod("kube-system/coredns", next(_addresses), DNS))
    lab.api.patch(service, {"spec": {"selector": OURS}})
    try:
        before = f"--since={time.time() - 2}"
        assert "may have selected other pods until" in gate(shop, before)
        assert gate(shop, f"--since={time.time()}") == ""
    finally:
        lab.delete(pod)
        lab.api.patch(service, {"spec": {"selector": {"corepy.test/server": None}}})


def test_a_job_whose_address_comes_only_with_its_end(lab, gate, shop):
    pod, address = starting_pod(lab, f"{shop}/job"), next(_addresses)
    lab.ask("api.example.com", address)
    assert gate(shop).startswith(f"no proof (unknown-client)::{address} sent queries")
    lab.set_status(pod, phase="Succeeded", podIP=address)
    lab.delete(pod)
    assert gate(shop).startswith(f"outside::Pod/job in {shop} looked up api.example.com once")
    assert [query.pod for query in lab.servers["a"].queries(client=address)] == ["job"]

    # An old pod that is touched again takes nothing from the address's next holder.
    lab.ask("b.example.com", address := next(_addresses))
    lab.api.create(objects.pod(f"{shop}/old", address, phase="Succeeded"))
    assert gate(shop, "--allow=api.example.com") == ""


def test_an_unknown_client_with_the_namespaces_search_path(lab, gate, shop):
    lab.ask(f"db.{shop}.svc.cluster.local", address := next(_addresses))
    assert gate(shop) == ""
    lab.ask("db.svc.cluster.local", address)
    assert "has this namespace's search path, but is no known pod" in gate(shop)


def test_an_address_that_changed_hands_before_the_api_knew(lab, gate, shop):
    other, address = lab.cluster.new_namespace(), next(_addresses)
    lab.api.create(objects.pod(f"{other}/before", address))
    pod = starting_pod(lab, f"{shop}/after")
    lab.settle()
    lab.ask("api.example.com", address)
    lab.set_status(pod, phase="Running", podIP=address)
    assert gate(shop).startswith(f"no proof (address-reused)::{address} changed hands")


def test_a_late_service_is_named_with_its_delay(lab, gate, shop, corepy):
    lab.api.create(objects.pod(f"{shop}/web", address := next(_addresses)))
    lab.settle()
    lab.ask(f"db.{shop}.svc.cluster.local", address)
    lab.api.create(objects.service(f"{shop}/db", "", ":80"))
    [[cause]] = (
        x["causes"] for x in corepy("report", "-n", shop, "-o", "json")["workloads"][0]["failed"]
    )
    assert cause["code"] == "service-came-late"
    assert cause["message"].endswith(" s after the first look-up")


def test_a_replica_that_comes_restarts_stops_answering_and_leaves(lab, gate, shop):
    lab.start_replica("c")
    assert gate(shop) == ""
    pod = objects.pod("kube-system/c", "")
    container = {"name": "app", "image": "app", "imageID": "", "ready": True, "restartCount": 1}
    lab.set_status(pod, containerStatuses=[container])
    assert gate(shop).startswith("no proof (replica-restarted)::the replica c restarted at 20")
    lab.servers.pop("c").close()
    assert gate(shop).startswith("no proof (replica-unreachable)::")
    lab.set_status(pod, conditions=[{"type": "Ready", "status": "False"}])
    assert gate(shop).startswith("no proof (replica-unreachable)::the replica c is not ready")
    lab.delete(pod)
    assert gate(shop).startswith("no proof (replica-left)::the replica c left at 20")

    # With all of them replaced, none is left to tell of it.
    for name in list(lab.servers):
        lab.servers.pop(name).close()
        lab.delete(objects.pod(f"kube-system/{name}", ""))
    lab.start_replica("d")
    assert gate(shop).startswith("no proof (replica-restarted)::the replica d started only at 20")
