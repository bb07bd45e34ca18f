"""The steering commands, against two replicas on the real node."""

import json

import pytest

from tests.support.server import eventually


@pytest.fixture
def shop(node):
    """A namespace with the Service web and the pod client."""
    node.up()
    namespace = node.namespace()
    node.kubectl("create", "service", "clusterip", "web", "--tcp=80", "-n", namespace)
    node.pod("client", namespace)
    return namespace


def corepy(node, *arguments):
    return json.loads(node.run("corepy", *arguments, "-o", "json").stdout)


def test_the_report_finds_a_typo_and_waste_on_the_search_path(node, shop):
    script = """for name in wbe web foo.example.com foo.example.com; do getent ahosts $name; done
        musl-lookup foo.example.com; musl-lookup wbe; true"""
    node.exec("client", shop, "sh", "-c", script)
    [found] = corepy(node, "report", "-n", shop)["workloads"]
    assert (found["workload"], found["lookups"]) == ("Pod/client", 6)
    assert [(x["name"], x["lookups"]) for x in found["outside"]] == [("foo.example.com", 3)]
    [typo] = found["failed"]
    assert (typo["name"], typo["lookups"]) == ("wbe", 2)
    assert typo["causes"][0]["code"] == "no-such-service"
    assert "web" in typo["causes"][0]["fix"]
    waste = found["search_path"]
    assert [name["write"] for name in waste["names"]] == ["foo.example.com."]
    assert (waste["share"] > 0.6, waste["ndots"]) == (True, 2)


def test_overrides_and_faults_are_objects_that_act_on_return(node, shop):
    pods = node.get("pods", "-n", "kube-system", "-l", "corepy.test/server")["items"]
    replicas = [
        pod["status"]["podIP"] for pod in pods if "deletionTimestamp" not in pod["metadata"]
    ]

    def answers():
        script = "; ".join(f"dig +short @{replica} bar.example.com" for replica in replicas)
        return node.exec("client", shop, "sh", "-c", script).split()

    for address in ("198.51.100.1", "198.51.100.2"):
        corepy(node, "override", "-n", shop, f"bar.example.com A {address}")
        assert answers() == [address] * 2
    refused = node.run(
        "corepy", "override", "-n", shop, "bar.example.com CNAME a.test", check=False
    )
    assert (refused.returncode, "was refused" in refused.stderr) == (1, True)
    assert len(node.get("dnsrecords", "-n", shop)["items"]) == 1

    corepy(node, "fault", "bar.*", "--rcode", "SERVFAIL", "-n", shop)
    assert answers() == []
    assert [fault["hits"] for fault in corepy(node, "fault", "-n", shop)] == [2]
    failed = corepy(node, "queries", "-n", shop, "--pod", "client", "--rcode", "SERVFAIL")
    assert len({query["server"] for query in failed}) == 2

    assert len(corepy(node, "reset", "-n", shop)["deleted"]) == 2
    assert answers() == ["192.0.2.3"] * 2


def test_follow_goes_on_with_new_replicas(node, shop, tmp_path):
    output = tmp_path / "queries"

    def shows(name):
        node.exec("client", shop, "sh", "-c", f"dig +tries=1 +time=1 {name}; sleep 0.5")
        return f"{shop}/client A {name} " in output.read_text()

    output.touch()
    with node.popen("sh", "-c", f"exec corepy queries --follow -n {shop} > {output}"):
        eventually(lambda: shows("foo.example.com."), 60)
        node.kubectl("rollout", "restart", "-n", "kube-system", "deployment/corepy")
        node.kubectl("rollout", "status", "-n", "kube-system", "deployment/corepy")
        eventually(lambda: shows("bar.example.com."), 60)


def test_up_explain_fault_report_and_down_in_turn(node):
    node.reset()
    refused = node.run("corepy", "queries", check=False)
    assert "has no control API on port 8153; run corepy up" in refused.stderr
    namespace = node.namespace()
    node.kubectl("create", "service", "clusterip", "web", "--tcp=80", "-n", namespace)
    node.pod("client", namespace)

    def resolves():
        script = "getent ahostsv4 web >/dev/null && echo yes; true"
        return node.exec("client", namespace, "sh", "-c", script) == "yes"

    node.up()
    assert "web" in node.run("corepy", "explain", "web", "-n", namespace).stdout
    node.run("corepy", "fault", "web.*", "--rcode", "REFUSED", "-n", "kube-system")
    assert resolves()
    node.run("corepy", "fault", "web.*", "--rcode", "REFUSED", "-n", namespace)
    assert not resolves()
    [found] = corepy(node, "report", "-n", namespace)["workloads"]
    assert {(x["name"], x["causes"][0]["code"]) for x in found["failed"]} == {("web", "fault")}
    node.down()
    assert resolves()
