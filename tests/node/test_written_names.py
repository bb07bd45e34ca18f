"""Rules by written name, and the gate, with two replicas and a search domain on the node."""

import json
import time

import pytest

from tests.node import machine
from tests.steering import peers
from tests.support.needs import require

DEPLOYMENT = "-n", "kube-system", "deployment/corepy"


@pytest.fixture(scope="module")
def searching_node(node):
    """Pods, corepy's too, get the node's resolv.conf when they start."""
    node.reset()
    before = node.run("cat", "/etc/resolv.conf").stdout
    node.run("tee", "/etc/resolv.conf", input=before + "search corp.test\n")
    try:
        older = node.namespace()
        node.up()
        yield node, older
    finally:
        node.run("tee", "/etc/resolv.conf", input=before)
        node.reset()


def gate(node, namespace):
    command = "corepy", "report", "-n", namespace, "--fail-on=outside", "-o", "json"
    done = node.run(*command, check=False)
    verdict = json.loads(done.stdout)["gate"]
    assert done.returncode == (not verdict["passed"])
    return [f"{problem['title']}: {problem['message']}" for problem in verdict["problems"]]


def test_an_outage_a_failover_and_a_delay_of_a_peer(searching_node):
    require("go")
    node, _ = searching_node
    namespace, folder = node.namespace(), machine.STATE / "clients"
    folder.mkdir(exist_ok=True)
    peers.build_clients(folder)
    node.apply(peers.MANIFESTS, namespace=namespace)
    mount = {"volumeMounts": [{"name": "clients", "mountPath": "/clients"}]}
    volume = {"name": "clients", "hostPath": {"path": str(folder)}}
    node.pod("client", namespace, container=mount, volumes=[volume])
    node.kubectl("rollout", "status", "-n", namespace, "statefulset/zk")
    assert node.get(*DEPLOYMENT)["status"]["readyReplicas"] == 2
    assert "cluster.local corp.test" in node.exec("client", namespace, "cat", "/etc/resolv.conf")

    peers.drill(
        lambda *words: json.loads(node.run("corepy", *words, "-n", namespace, "-o", "json").stdout),
        lambda name: node.exec(
            "client", namespace, "python3", "/clients/peers.py", "/clients", name
        ),
    )


def test_the_gate_sees_a_brief_job_and_does_not_vouch_past_a_replica(searching_node):
    node, older = searching_node
    assert gate(node, older) == []
    namespace = node.namespace()
    command = "musl-lookup", "foo.example.com"
    node.kubectl("create", "job", "-n", namespace, "brief", "--image=client:lab", "--", *command)
    node.kubectl("wait", "-n", namespace, "--for=condition=Complete", "job/brief", "--timeout=3m")
    node.kubectl("delete", "-n", namespace, "job/brief")
    leak = f"outside: Job/brief in {namespace} looked up foo.example.com once"
    assert gate(node, namespace) == [leak]

    pods = node.get("pods", "-n", "kube-system", "-l", "corepy.test/server")["items"]
    node.kubectl("delete", "pod", "-n", "kube-system", pods[0]["metadata"]["name"])
    node.kubectl("rollout", "status", *DEPLOYMENT)
    [gap] = gate(node, older)
    assert gap.startswith(f"no proof (replica-left): the replica {pods[0]['metadata']['name']} ")
    time.sleep(1)  # A namespace's time of birth has whole seconds.
    assert gate(node, node.namespace()) == []
