"""Reading a live cluster: its Corefile, and what the user may not read."""

import json
from contextlib import suppress
from http.client import HTTPException

import pytest

from tests.lab.sandbox import RBAC
from tests.support.diagnosis import (
    client,
    corepy,
    explain,
    findings,
    headless,
    item,
    network_policy,
    service,
)
from tests.support.server import eventually, free_port
from tests.support.watching import definition

GATEWAY = "gateway.networking.k8s.io"
K3S = """.:53 {
    health
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        namespaces default
    }
    hosts /etc/coredns/NodeHosts {
        fallthrough
    }
    import /etc/coredns/custom/*.override
    forward . 127.0.0.1:9
}
"""


def config_map(name, **data):
    return item("ConfigMap", f"kube-system/{name}", data=data)


def test_the_clusters_own_corefile_is_used(private_cluster):
    api, flags = private_cluster.api, ("--kubeconfig", private_cluster.admin_kubeconfig)
    api.create(service("default/web"))
    api.create(service("kube-system/hidden"))
    assert (
        "no CoreDNS Deployment was found" in explain("hidden.kube-system", *flags)["unchecked"][0]
    )

    rewrite = {"a.override": "rewrite name shop.example.com web.default.svc.cluster.local"}
    api.create(config_map("coredns", Corefile=K3S, NodeHosts="192.0.2.1 node-1\n"))
    api.create(config_map("coredns-custom", **rewrite))
    assert explain("node-1", *flags)["resolves"]
    assert explain("shop.example.com", *flags)["unchecked"] == []
    (cause,) = explain("hidden.kube-system", *flags)["causes"]
    assert (cause["file"], cause["line"]) == ("/etc/coredns/Corefile", 4)

    api.patch(config_map("coredns", Corefile=K3S.replace("/etc/coredns/NodeHosts", "/etc/hosts")))
    report = explain("localhost", *flags)
    assert not report["resolves"] and "hosts reads /etc/hosts" in report["unchecked"][0]

    api.patch(config_map("coredns", Corefile=".:53 {"))
    report = explain("web", *flags)
    assert report["resolves"] and "Corefile:1: this { is never closed" in report["unchecked"][0]


def with_role(cluster, namespace, rules):
    """The flags of a user who has these rights in the namespace. They must cover its Services."""
    api, name = cluster.api, f"system:serviceaccount:kube-system:{namespace}-tenant"
    api.create(item("Role", f"{namespace}/tenant", f"{RBAC}/v1", rules=rules))
    role = {"apiGroup": RBAC, "kind": "Role", "name": "tenant"}
    user = {"apiGroup": RBAC, "kind": "User", "name": name}
    api.create(
        item("RoleBinding", f"{namespace}/tenant", f"{RBAC}/v1", roleRef=role, subjects=[user])
    )
    token = cluster.token({"": ["limitranges"]}, name=f"{namespace}-tenant")
    flags = "--kubeconfig", cluster.kubeconfig({"token": token})
    granted = f"Services outside {namespace}: you may not list them"
    eventually(lambda: granted in explain("web", *flags, "-n", namespace)["unchecked"])
    return flags


@pytest.fixture
def tenant(cluster, api, namespace):
    """The flags of a user who may list only the Services of one namespace."""
    api.create(service(f"{namespace}/web"))
    api.create(headless(f"{namespace}/db"))
    rules = [{"apiGroups": [""], "resources": ["services"], "verbs": ["list"]}]
    return with_role(cluster, namespace, rules)


def test_what_may_not_be_read_is_said_and_never_guessed(tenant, namespace):
    report = explain(f"web.{namespace}", *tenant)
    assert report["resolves"]
    assert f"Services outside {namespace}: you may not list them" in report["unchecked"]
    assert 'configmaps "coredns" is forbidden' in report["unchecked"][-1]
    flags = *tenant, "-n", namespace
    assert explain("wbe", *flags)["codes"] == ["no-such-service"]
    assert explain("db", *flags)["codes"] == ["not-checked"]
    assert explain("kube-dns.kube-system", *flags)["codes"] == ["not-checked"]
    linted = corepy("lint", *flags)
    assert (linted.status, linted.out) == (1, "")
    assert "could not read: the cluster: Deployments: you may not list them" in linted.err


def test_a_cluster_that_cannot_be_read_is_no_verdict(cluster):
    away = cluster.kubeconfig({"token": "x"}, server=f"https://127.0.0.1:{free_port()}")
    for kubeconfig in (away, cluster.kubeconfig({"token": "wrong"})):
        ran = corepy("explain", "web", "--kubeconfig", kubeconfig)
        assert (ran.status, ran.out) == (2, "") and ran.err.startswith("error: ")


def test_the_clients_of_a_live_cluster(cluster, api, namespace):
    settings = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
    api.create(service(f"{namespace}/web", selector=None))
    api.create(item("ConfigMap", f"{namespace}/settings", data={"URL": "http://wbe"}))
    api.create(client(f"{namespace}/app", container=settings))
    api.create(client(f"{namespace}/agent", {"URL": "http://web"}, hostNetwork=True))
    policies = f"/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies"
    api.call("POST", policies, network_policy("deny"))
    flags = "--kubeconfig", cluster.admin_kubeconfig, "-n", namespace
    assert {x["code"]: x["object"] for x in findings(*flags)} == {
        "unknown-reference": f"ConfigMap {namespace}/settings",
        "host-network-dns-policy": f"Deployment {namespace}/agent",
        "dns-egress-blocked": f"NetworkPolicy {namespace}/deny",
    }
    assert explain("web", *flags, "--from", "deployment/app")["codes"] == ["dns-egress-blocked"]


def test_lint_reads_a_clusters_webhooks(private_cluster):
    api, flags = private_cluster.api, ("--kubeconfig", private_cluster.admin_kubeconfig)
    api.create(service("default/hook", selector=None))
    to = {"name": "hook", "namespace": "default", "port": 8443}
    hook = {"name": "a.shop.test", "clientConfig": {"service": to}, "sideEffects": "None"}
    hooks = [hook | {"admissionReviewVersions": ["v1"]}]
    kind, version = "ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1"
    api.create(item(kind, "checks", version, webhooks=hooks))
    assert [(x["code"], x["fix"]) for x in findings(*flags)] == [
        ("wrong-port", "write the port 80")
    ]


def define(api, api_version, kind, plural=None):
    group, version = api_version.split("/")
    crd = definition(group, kind, plural, version)
    crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a test"}
    api.create(crd)

    def is_served():
        with suppress(HTTPException):
            found = [api.call("GET", "/apis"), api.call("GET", f"/apis/{api_version}")]
            return f"'{api_version}'" in str(found[0]) and f"'{kind}'" in str(found[1])

    eventually(is_served, 60)


def test_lint_reads_the_routes_and_monitors_of_a_cluster(private_cluster):
    api, flags = private_cluster.api, ("--kubeconfig", private_cluster.admin_kubeconfig)
    api.create(service("default/web", selector=None, labels={"a": "b"}))
    backends = {"rules": [{"backendRefs": [{"name": "web", "port": 81}]}]}
    mesh = {"http": [{"route": [{"destination": {"host": "web", "port": {"number": 81}}}]}]}
    monitor = {"selector": {"matchLabels": {"a": "b"}}, "endpoints": [{"port": "metrics"}]}
    route = {"to": {"name": "web"}, "port": {"targetPort": "metrics"}}
    mistakes = {
        **{f"{x}Route": (f"{GATEWAY}/v1", backends) for x in ("HTTP", "GRPC")},
        **{f"{x}Route": (f"{GATEWAY}/v1alpha2", backends) for x in ("TCP", "TLS", "UDP")},
        "VirtualService": ("networking.istio.io/v1", mesh),
        "ServiceMonitor": ("monitoring.coreos.com/v1", monitor),
        "Route": ("route.openshift.io/v1", route),
    }
    for kind, (api_version, spec) in mistakes.items():
        define(api, api_version, kind)
        api.create(item(kind, "default/web", api_version, spec=spec))
    expected = {f"{kind} default/web": "wrong-port" for kind in mistakes}
    expected["ServiceMonitor default/web"] = "no-such-port"
    assert {x["object"]: x["code"] for x in findings(*flags)} == expected

    flags = *administrator_of_default(private_cluster, GATEWAY), "-n", "default"
    assert {x["object"] for x in findings(*flags)} == {
        f"{x}Route default/web" for x in ("HTTP", "GRPC", "TCP", "TLS", "UDP")
    }
    unchecked = json.loads(corepy("lint", *flags, "-o", "json").out)["unchecked"]
    assert "HTTPRoutes outside default: you may not list them" in unchecked
    assert "VirtualServices: you may not list them" in unchecked


def test_a_policy_is_not_blamed_where_those_of_cilium_cannot_be_read(private_cluster):
    api = private_cluster.api
    api.create(client("default/app"))
    policies = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies"
    api.call("POST", policies, network_policy("deny"))
    flags = *administrator_of_default(private_cluster), "-n", "default"
    assert [x["code"] for x in findings(*flags)] == ["dns-egress-blocked"]
    define(api, "cilium.io/v2", "CiliumNetworkPolicy", "ciliumnetworkpolicies")
    report = json.loads(corepy("lint", *flags, "-o", "json").out)
    assert report["findings"] == []
    assert "cilium.io CiliumNetworkPolicies: you may not list them" in report["unchecked"]


def administrator_of_default(cluster, *more_groups):
    """The flags of a user who may list the usual kinds, in the namespace default alone."""
    groups = ["", "apps", "batch", "discovery.k8s.io", "networking.k8s.io", *more_groups]
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["list"]}]
    return with_role(cluster, "default", rules)
