"""After `corepy up` alone: ingress hosts, and a namespace's own answers from its first query."""

import pytest

from tests.lab import objects
from tests.support.dns_objects import GATEWAY_API, dns_fault, dns_record, gateway, ingress, route
from tests.support.server import eventually
from tests.support.watching import definition

NAME, REAL = "api.pay.example", "192.0.2.4"
FIRST_LOOKUP = f"getent ahostsv4 {NAME}. || echo failed"
SERVERS = "-n", "kube-system", "--selector", "corepy.test/server=up"


@pytest.fixture
def gateway_api(node):
    kinds = [definition(GATEWAY_API, kind) for kind in ("Gateway", "HTTPRoute")]
    for kind in kinds:
        kind["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a test"}
    names = [f"crd/{kind['metadata']['name']}" for kind in kinds]
    node.apply(*kinds)
    node.kubectl("wait", "--for=condition=Established", *names)
    yield
    node.kubectl("delete", *names)


def first_lookups(node, name, namespaces):
    """What a new Job in each namespace gets, when a look-up is the first thing that it does."""
    container = {"name": "c", "image": "client:lab", "command": ["sh", "-c", FIRST_LOOKUP]}
    spec = {"template": {"spec": {"containers": [container], "restartPolicy": "Never"}}}
    head = {"apiVersion": "batch/v1", "kind": "Job", "spec": spec}
    node.apply(*(head | {"metadata": objects.meta(f"{each}/{name}")} for each in namespaces))
    found = []
    for each in namespaces:
        node.kubectl("wait", "-n", each, "--for=condition=Complete", "job", name, "--timeout=3m")
        found.append(node.kubectl("logs", "-n", each, f"job/{name}").split()[0])
    return found


def test_hosts_and_objects_act_and_outlive_the_servers(node, gateway_api):
    node.up()
    a, b, broken, plain = namespaces = [node.namespace() for _ in range(4)]
    controllers = {
        "keycloak.localtest.me": ("nginx", {"app.kubernetes.io/name": "ingress-nginx"}),
        "shop.localtest.me": ("edge-istio", {f"{GATEWAY_API}/gateway-name": "edge"}),
    }
    node.apply(
        *(
            objects.service(f"{a}/{name}", "", "http:80", marks)
            for name, marks in controllers.values()
        ),
        ingress(f"{b}/keycloak", "keycloak.localtest.me", class_name="nginx"),
        gateway(f"{a}/edge", "istio"),
        route(f"{b}/shop", "shop.localtest.me", f"{a}/edge"),
        dns_record(f"{a}/pay", f"{NAME}. A 10.0.0.1"),
        dns_record(f"{b}/pay", f"{NAME}. CNAME nginx.{a}.svc.cluster.local."),
        dns_fault(f"{broken}/pay", name=NAME, rcode="NXDOMAIN"),
    )
    node.kubectl(
        "wait", "--for=condition=Active", "dnsrecords,dnsfaults", "-A", "--all", "--timeout=2m"
    )
    servers = {pod["metadata"]["name"] for pod in node.get("pods", *SERVERS)["items"]}
    signed = node.get("dnsrecord", "-n", a, "pay")["status"]["replicas"]
    assert len(signed) >= 2 and set(signed) <= servers
    hosts = {
        host: node.get("service", "-n", a, name)["spec"]["clusterIP"]
        for host, (name, _) in controllers.items()
    }
    node.pod("client", plain)

    def check(job):
        expected = ["10.0.0.1", hosts["keycloak.localtest.me"], "failed", REAL]
        assert first_lookups(node, job, namespaces) == expected
        for host, address in hosts.items():
            assert node.exec("client", plain, "getent", "ahosts", host).split()[0] == address

    check("before")
    node.kubectl("delete", "pods", *SERVERS)
    node.kubectl("wait", "--for=condition=Ready", "pods", *SERVERS, "--timeout=3m")
    eventually(lambda: node.exec("client", plain, "dig", "+short", NAME, check=False) == REAL, 60)
    check("after")
    node.kubectl("delete", "namespaces", *namespaces, "--wait=false")
