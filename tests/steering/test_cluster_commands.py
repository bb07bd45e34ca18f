"""Which pods the commands act on: a real API server, a real corepy, and a stand-in kubelet."""

import dns.message
import dns.query
import dns.rcode
import pytest
import yaml

from corepy.testing import DnsServer
from corepy_plugins.control.crds import definitions
from tests.lab import objects
from tests.support.cluster import start_cluster
from tests.support.dns_objects import dns_record
from tests.support.kubelet import running_kubelet
from tests.support.server import eventually

CLIENTS = {"shop": "127.0.1.1", "kube-system": "127.0.1.2", "default": "127.0.1.3"}
COREFILE = """. {
    control {
        objects
    }
    kubernetes cluster.local {
        kubeconfig %s
    }
    template IN A {
        answer "{{ .Name }} 5 IN A 192.0.2.1"
    }
}"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        for definition in definitions():
            cluster.api.create(definition)
        cluster.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
        for namespace, address in CLIENTS.items():
            cluster.api.create(objects.pod(f"{namespace}/client", address))
        config = yaml.safe_load(cluster.admin_kubeconfig.read_text())
        config["contexts"].append({"name": "shop", "context": {"namespace": "shop"}})
        config["contexts"][1]["context"] |= config["contexts"][0]["context"]
        cluster.admin_kubeconfig.write_text(yaml.safe_dump(config))
        with (
            running_kubelet(cluster.api, "node") as kubelet,
            DnsServer(COREFILE % cluster.admin_kubeconfig) as server,
        ):
            labels = {"corepy.test/server": "up"}
            kubelet.run_pod("kube-system/corepy", labels, server.control_address)
            yield cluster, server


@pytest.fixture
def changed(running, corepy, monkeypatch):
    """A function that gives the namespaces whose pods do not get the real a.test."""
    cluster, server = running
    monkeypatch.setenv("KUBECONFIG", str(cluster.admin_kubeconfig))
    monkeypatch.setenv("PATH", "")  # no kubectl
    corepy("reset", "-A", "--all")

    def is_real(address):
        query = dns.message.make_query("a.test", "A")
        return "192.0.2.1" in str(dns.query.udp(query, server.host, 10, server.port, address))

    return lambda: {namespace for namespace, address in CLIENTS.items() if not is_real(address)}


@pytest.mark.parametrize(
    "command", [("fault", "a.test", "--rcode", "REFUSED"), ("override", "a.test A 192.0.2.9")]
)
@pytest.mark.parametrize(
    ("flags", "namespaces"),
    [
        ([], {"default"}),
        (["--context", "shop"], {"shop"}),
        (["--context", "shop", "-n", "kube-system"], {"kube-system"}),
        (["--context", "shop", "-A"], set(CLIENTS)),
    ],
)
def test_the_flags_choose_pods_as_in_kubectl(corepy, changed, command, flags, namespaces):
    corepy(*command, *flags)
    assert changed() == namespaces
    for reading in (["queries"], ["report"]):
        found = corepy(*reading, *flags, "-o", "json")
        items = found if isinstance(found, list) else found["workloads"]
        assert {item["namespace"] for item in items} == namespaces
    assert len(corepy(command[0], *flags, "-o", "json")) == 1
    assert len(corepy("reset", *flags, "-o", "json")["deleted"]) == 1
    assert changed() == set()


def test_kube_systems_own_rules_are_apart_from_everyones(corepy, changed):
    corepy("override", "a.test A 192.0.2.8", "-A")
    corepy("override", "a.test A 192.0.2.9", "-n", "kube-system")
    assert len(corepy("override", "-A", "-o", "json")) == 2
    done = corepy("reset", "-n", "kube-system", "--all", "-o", "json")
    assert (len(done["deleted"]), len(done["left"])) == (1, 1)
    assert changed() == set(CLIENTS)


def test_a_stored_object_acts_on_everyone_and_outlasts_a_plain_reset(running, corepy, changed):
    running[0].api.create(dns_record("kube-system/old", "a.test. 5 IN A 192.0.2.9"))
    eventually(lambda: changed() == set(CLIENTS))
    assert "object kube-system/old" in corepy("reset", "-A")
    assert changed() == set(CLIENTS)


def test_a_refused_override_puts_back_what_was_there(corepy, changed):
    corepy("override", "a.test A 192.0.2.8", "b.test A 192.0.2.8")
    before = corepy("override", "-o", "json")
    said = corepy("override", "a.test A 192.0.2.9", "b.test CNAME c.test", status=1)
    assert "was refused" in said
    lines = sorted(rule["record"] for rule in before)
    eventually(lambda: sorted(x["record"] for x in corepy("override", "-o", "json")) == lines)
    assert len(corepy("reset", "-o", "json")["deleted"]) == 2


def test_a_missing_namespace_is_named(corepy, changed):
    assert '"shpo" not found' in corepy("fault", "a.test", "--drop", "-n", "shpo", status=1)
