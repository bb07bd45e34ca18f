"""The reported cases and the derivation, from manifests and against the real controllers."""

import contextlib
import itertools
import re

import pytest
import yaml

from tests.lab.sandbox import collection
from tests.support.cluster import start_cluster
from tests.support.diagnosis import (
    CASES,
    ROOT,
    corefile,
    corepy,
    deployment,
    explain,
    headless,
    item,
    pod,
    pod_spec,
    records,
    running,
    save,
    service,
    stateful_set,
    values,
)
from tests.support.server import eventually

CONTROLLERS = "deployment replicaset statefulset endpointslice endpointslicemirroring"
_hosts = itertools.count(1)


@pytest.fixture(scope="module")
def controlled(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("controlled")) as cluster:
        cluster.api.create(item("Node", "node"))
        cluster.start_controllers(*CONTROLLERS.split())
        yield cluster


class Deployed:
    """Objects in a namespace of their own, and a stand-in for the kubelet."""

    def __init__(self, cluster, items):
        self.api, self.namespace = cluster.api, cluster.new_namespace()
        self.flags = "--kubeconfig", cluster.admin_kubeconfig, "-n", self.namespace
        for each in items:
            self.api.create(each | {"metadata": each["metadata"] | {"namespace": self.namespace}})

    def listed(self, kind, version="v1"):
        path = collection(item(kind, f"{self.namespace}/any", version))
        path = path.replace("endpointss", "endpoints")
        found = self.api.call("GET", path)["items"]
        return [each | {"apiVersion": version, "kind": kind} for each in found]

    def start_pods(self, count):
        def started():
            pods = self.listed("Pod")
            for each in pods:
                path = f"{collection(each)}/{each['metadata']['name']}"
                if "nodeName" not in each["spec"]:  # The controller skips a pod that has no node.
                    binding = item("Binding", each["metadata"]["name"], target={"name": "node"})
                    self.api.call("POST", f"{path}/binding", binding)
                if "podIP" not in each["status"]:
                    host = next(_hosts)
                    status = running(f"10.250.{host // 200}.{host % 200 + 1} fd00:250::{host}")
                    self.api.call("PATCH", f"{path}/status", {"status": status})
            return len(pods) == count

        eventually(started, 90)

    def settle(self, folder, *flags):
        """Wait until the real slices give the answers that are derived from all the rest."""
        dump = [x for kind in ("Service", "Pod", "Endpoints") for x in self.listed(kind)]
        path = save(folder, {"apiVersion": "v1", "kind": "List", "items": dump}, name="dump.yaml")
        derived = {x for x in records("-f", path, *flags) if x[1] != "TXT"}
        with contextlib.suppress(AssertionError):
            eventually(lambda: records(*self.flags, *flags) == derived, 20)
        assert records(*self.flags, *flags) == derived
        return derived


@pytest.fixture(params=["manifests", "cluster"])
def case(request, tmp_path):
    """`case(NAME, PODS)` gives the flags that make a command see that case."""

    def prepare(name, pods):
        path = CASES / f"{name}.yaml"
        if request.param == "manifests":
            return "-f", path
        deployed = Deployed(
            request.getfixturevalue("controlled"), yaml.safe_load_all(path.read_text())
        )
        deployed.start_pods(pods)
        deployed.settle(tmp_path)
        slices = lambda: deployed.listed("EndpointSlice", "discovery.k8s.io/v1")  # noqa: E731
        eventually(lambda: any(part["endpoints"] for part in slices()), 20)
        return deployed.flags

    return prepare


def test_a_renamed_service(case):
    flags = case("renamed-service", 2)
    assert len(explain("workers", *flags)["answers"]) == 2
    for name in ("w-0.workers", "w-0.workers-old"):
        (cause,) = explain(name, *flags)["causes"]
        assert (cause["code"], cause["field"]) == ("subdomain-mismatch", "spec.serviceName")
    assert "subdomain-mismatch" in corepy("lint", *flags).out


def test_a_deployments_pod_by_name(case, tmp_path):
    flags, pod_names = case("pod-name", 2), corefile(tmp_path, "endpoint_pod_names")
    name, _, address = min(x for x in records(*flags, *pod_names) if x[0].startswith("api-"))
    assert explain(name, *flags)["codes"] == ["pod-name-not-published"]
    assert explain(f"{address.replace('.', '-')}.api", *flags)["resolves"]
    assert explain(name, *flags, *pod_names)["resolves"]


def test_a_shared_hostname(case):
    flags = case("shared-hostname", 2)
    shared = explain("node.cache", *flags)
    assert len(shared["answers"]) == 2 and "2 pods" in shared["notes"][0]
    for label in (
        re.search(r"cache-\w+-\w+", shared["notes"][0])[0],
        shared["answers"][0].split()[-1].replace(".", "-"),
    ):
        assert explain(f"{label}.cache", *flags)["codes"] == ["hostname-shadows-name"]


def test_a_first_pod_that_waits_for_its_peers(case):
    report = explain("peers SRV", *case("waiting-for-peers", 1))
    assert report["codes"] == ["no-ready-endpoints"]
    assert "publishNotReadyAddresses" in report["causes"][0]["fix"]
    assert (report["steps"][-1]["name"], report["steps"][-1]["result"]) == ("peers.", "FORWARDED")
    assert "SERVFAIL" in report["notes"][0]


def test_a_service_with_no_ports(case):
    flags = case("no-ports", 2)
    assert explain("nodes", *flags)["resolves"] and explain("node-1.nodes", *flags)["resolves"]
    for question in ("nodes SRV", "_http._tcp.nodes SRV"):
        assert explain(question, *flags)["codes"] == ["no-such-port"]


def test_a_pod_with_no_hostname(case):
    flags = case("old-pod", 1)
    assert explain("db", *flags)["resolves"]
    (cause,) = explain("db-0.db", *flags)["causes"]
    assert cause["code"] == "hostname-missing" and "kubectl delete pod" in cause["fix"]


@pytest.mark.parametrize("option", ["ttl 30", "endpoint_pod_names"])
def test_the_same_services_and_pods_give_the_same_answers(controlled, tmp_path, option):
    ports = [
        {"name": "http", "port": 80, "targetPort": "www"},
        {"name": "dns", "port": 53, "targetPort": 5353, "protocol": "UDP"},
        {"name": "admin", "port": 9000},
    ]
    www = [{"name": "www", "containerPort": 8080}]
    sidecar = {"name": "proxy", "image": "app", "ports": [{"name": "www", "containerPort": 8082}]}
    leaving = pod("leaving", "a", "10.1.0.9", nodeName="node", hostname="bye", subdomain="all")
    subset = {
        "addresses": [{"ip": "192.0.2.1", "hostname": "one"}, {"ip": "2001:db8::1"}],
        "notReadyAddresses": [{"ip": "192.0.2.2"}],
        "ports": [{"name": "http", "port": 8443}],
    }
    items = [
        headless("ready", "a", ports=ports),
        headless("all", "a", ports=ports, publishNotReadyAddresses=True),
        headless("portless", "a", ports=None),
        headless("unmatched", "a", ports=[{"name": "x", "port": 1, "targetPort": "none"}]),
        headless("dual", "a", ipFamilyPolicy="RequireDualStack"),
        headless("six", "a", ipFamilies=["IPv6"]),
        service("virtual", "a", ports=ports, ipFamilyPolicy="PreferDualStack"),
        headless("legacy", selector=None),
        pod("plain", "a", "10.1.0.1 fd00:1::1", ports=www),
        pod("named", "a", "10.1.0.2", hostname="own", subdomain="ready"),
        pod("twin", "a", "10.1.0.3", hostname="own", subdomain="ready", ports=www),
        pod("elsewhere", "a", "10.1.0.4", hostname="own", subdomain="virtual"),
        pod("down", "a", "10.1.0.5", ready=False, hostname="down", subdomain="all"),
        pod("done", "a", "10.1.0.6", ready=False, phase="Succeeded"),
        pod("unscheduled", "a", "", ready=False, phase="Pending"),
        pod("sidecar", "a", "10.1.0.7", initContainers=[sidecar | {"restartPolicy": "Always"}]),
        pod("init", "a", "10.1.0.8", initContainers=[sidecar]),
        pod("other", "b", "10.1.0.10"),
        leaving,
    ]
    for each in items:
        if each["kind"] == "Pod" and "podIP" in each["status"]:
            each["spec"]["nodeName"] = "node"
    deployed = Deployed(controlled, items)
    root = f"/api/v1/namespaces/{deployed.namespace}"
    deployed.api.call("POST", f"{root}/endpoints", item("Endpoints", "legacy", subsets=[subset]))
    deployed.api.call("DELETE", f"{root}/pods/leaving")
    found = deployed.settle(tmp_path, *corefile(tmp_path, option))
    assert len(values(found, f"ready.{deployed.namespace}")) == 6
    assert len(values(found, f"all.{deployed.namespace}")) == 8
    assert values(found, f"one.legacy.{deployed.namespace}") == ["192.0.2.1"]


def test_plain_manifests_give_the_names_that_a_cluster_does(controlled, tmp_path):
    items = [
        x
        for path in (ROOT / "examples/app").iterdir()
        for x in yaml.safe_load_all(path.read_text())
    ]
    items += [
        headless("late", ipFamilyPolicy="RequireDualStack"),
        stateful_set("late", pod_spec(hostname="ignored"), replicas=2, ordinals={"start": 5}),
        headless("first", selector={"statefulset.kubernetes.io/pod-name": "db-0"}),
        headless("idle"),
        deployment("idle", replicas=0),
    ]
    deployed, flags = Deployed(controlled, items), corefile(tmp_path, "endpoint_pod_names")
    deployed.start_pods(9)
    real = deployed.settle(tmp_path, *flags)
    derived = records("-f", save(tmp_path, *items), "-n", deployed.namespace, *flags)

    def shapes(found):
        """Without the addresses and the suffixes of pods, which are made up."""
        lines = (
            f"{x} {type} {y * (type[0] != 'A')}"
            for x, type, y in found
            if type not in ("PTR", "TXT")
        )
        return sorted(re.sub(r"(web|worker)-\w+-\w+", r"\1", line) for line in lines)

    assert shapes(derived) == shapes(real)
