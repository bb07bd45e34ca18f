"""The fixture `cluster_dns`, with a real API server, two real servers and a stand-in kubelet.

Its assertions pass on the real node, in tests/node/test_example.py.
"""
# ruff: noqa: F811

import os
import subprocess
import sys
from contextlib import ExitStack
from itertools import count

import dns.message
import dns.query
import dns.rcode
import pytest

from corepy.testing import ControlError, DnsServer, NamespaceDns, UnusedFaultError
from corepy.testing.cluster import changes, connect
from tests.lab import objects, sandbox
from tests.support.kubelet import running_kubelet
from tests.support.objects_cluster import cluster  # noqa: F401
from tests.support.server import eventually

REAL, OURS = "192.0.2.1", {"corepy.test/server": "up"}
_numbers = count(1)


class Replicas(list):
    def __init__(self, cluster, kubelet, exits):
        self._cluster, self._kubelet, self._exits = cluster, kubelet, exits

    def start(self):
        server = self._exits.enter_context(DnsServer(self._cluster.corefile))
        server.pod = f"kube-system/corepy-{next(_numbers)}"
        self._kubelet.run_pod(server.pod, OURS, server.control_address)
        self.append(server)

    def replace_one(self):
        server = self.pop(0)
        server.close()
        self._cluster.api.delete(objects.pod(server.pod, ""))
        self.start()

    def answers(self, pod, name="api.test"):
        query = dns.message.make_query(name, "A")
        replies = [dns.query.udp(query, x.host, 30, x.port, source=pod) for x in self]
        return {str(x.answer[-1][0]) if x.answer else dns.rcode.to_text(x.rcode()) for x in replies}


@pytest.fixture(scope="module")
def replicas(cluster):
    with ExitStack() as exits:
        servers = Replicas(cluster, exits.enter_context(running_kubelet(cluster.api, "n")), exits)
        servers.start()
        servers.start()
        yield servers


@pytest.fixture
def pod(api, namespace):
    address = f"127.0.77.{next(_numbers)}"
    api.create(objects.pod(f"{namespace}/web", address))
    return address


@pytest.fixture
def admin(cluster, namespace, replicas):
    with connect(cluster.admin_kubeconfig) as link, NamespaceDns(link, namespace) as steering:
        yield steering


@pytest.fixture
def tenant_kubeconfig(cluster, api, namespace):
    """Of an account that may do nothing but manage the two kinds in this namespace."""
    token = cluster.token({"": ["limitranges"]}, namespace)
    head = {"apiVersion": f"{sandbox.RBAC}/v1", "metadata": objects.meta(f"{namespace}/dns")}
    verbs = ["get", "create", "patch", "delete"]
    rule = {"apiGroups": ["corepy.test"], "resources": ["dnsrecords", "dnsfaults"], "verbs": verbs}
    api.create(head | {"kind": "Role", "rules": [rule]})
    account = {"kind": "ServiceAccount", "namespace": "kube-system", "name": namespace}
    binding = {"roleRef": {"kind": "Role", "name": "dns"}, "subjects": [account]}
    api.create(head | {"kind": "RoleBinding"} | binding)
    action = {
        "group": "corepy.test",
        "resource": "dnsfaults",
        "verb": "get",
        "namespace": namespace,
    }
    user = f"system:serviceaccount:kube-system:{namespace}"
    review = {"spec": {"user": user, "resourceAttributes": action}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: api.call("POST", path, review)["status"]["allowed"])
    return cluster.kubeconfig({"token": token})


def stored(api, namespace):
    base = f"/apis/corepy.test/v1/namespaces/{namespace}"
    return [
        x
        for kind in ("dnsrecords", "dnsfaults")
        for x in api.call("GET", f"{base}/{kind}")["items"]
    ]


def test_changes_act_and_end_on_return_with_rights_in_the_namespace_alone(
    api, namespace, replicas, pod, tenant_kubeconfig
):
    with connect(tenant_kubeconfig) as link, NamespaceDns(link, namespace) as steering:
        for address in ("10.0.0.1", "10.0.0.2"):
            with steering.add_record(f"api.test A {address}"):
                assert replicas.answers(pod) == {address}
            assert replicas.answers(pod) == {REAL}
        steering.fault("api.test", rcode="REFUSED")
        assert replicas.answers(pod) == {"REFUSED"}
        with pytest.raises(ControlError, match="forbidden"):
            steering.assert_nothing_outside()
    assert (replicas.answers(pod), stored(api, namespace)) == ({REAL}, [])


def test_what_did_not_act_fails_the_test(api, namespace, admin, monkeypatch):
    monkeypatch.setattr(changes, "HIT_SECONDS", 0.2)
    with pytest.raises(UnusedFaultError, match=r"the fault on api\.test hit no query"):
        admin.fault("api.test", drop=True).remove()
    admin.fault("api.test", drop=True, must_hit=False).remove()
    with pytest.raises(ControlError, match=r"write api\.test"):
        admin.fault("https://api.test", drop=True)
    with pytest.raises(ControlError, match="was deleted, so the test ran on"):  # noqa: SIM117
        with admin.add_record("api.test A 10.0.0.1"):
            with pytest.raises(ControlError, match="a CNAME stands alone"):
                admin.add_record("api.test CNAME db.test")
            [item] = stored(api, namespace)
            api.delete(item)


def test_it_reads_its_own_namespace_and_outlasts_a_restart(admin, replicas, pod):
    replicas.answers(pod, "db.test")
    admin.clear_queries()
    admin.add_record("api.test A 10.0.0.1")
    with admin.fault("gone.test", rcode="NXDOMAIN"):
        replicas.replace_one()
        assert replicas.answers(pod, "gone.test") == {"NXDOMAIN"}
        assert [fault["hits"] for fault in admin.faults()] == [1, 1]
    assert replicas.answers(pod) == {"10.0.0.1"}
    assert replicas.answers("127.0.0.1") == {REAL}
    assert admin.ask("api.test").values == ["10.0.0.1"]
    assert [query.name for query in admin.queries()] == ["gone.test."] * 2 + ["api.test."] * 2

    assert admin.assert_looked_up("api.test")[0].workload == "Pod/web"
    with pytest.raises(AssertionError, match=r"(?s)no pod .* looked up db\.test.*up api\.test"):
        admin.assert_looked_up("db.test")
    with pytest.raises(AssertionError, match=r"^Pod/web in \S+ looked up api\.test"):
        admin.assert_not_looked_up("api.*")
    with pytest.raises(AssertionError, match=r"(?s)no proof that x was not.*replica-left"):
        admin.assert_not_looked_up("x")
    with pytest.raises(AssertionError, match=r"failed: .*gone\.test.*the DNSFault"):
        admin.assert_nothing_failed()

    admin.remove_records(admin.records())
    assert replicas.answers(pod) == {REAL}


KILLED = """
import time

from corepy.testing.cluster import changes

def test_it(cluster_dns):
    changes.LEASE = 4
    cluster_dns.fault("api.test", rcode="REFUSED")
    print(cluster_dns.namespace, flush=True)
    time.sleep(600)
"""


def test_a_killed_tests_fault_ends_by_itself(cluster, api, replicas, tmp_path):
    (tmp_path / "test_killed.py").write_text(KILLED)
    command = [sys.executable, "-m", "pytest", "-qs", "--corepy-context=test"]
    env = os.environ | {"KUBECONFIG": str(cluster.admin_kubeconfig)}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as run:
        try:
            namespace = run.stdout.readline().strip()
            assert namespace.startswith("corepy-test-")

            def renewals():
                [item] = stored(api, namespace)
                return int(item["metadata"]["labels"].get("corepy.test/renewal", 0))

            eventually(lambda: renewals() > 12, 120)  # which is more than two leases
        finally:
            run.kill()
    eventually(lambda: not stored(api, namespace), 60)
