"""A pod's way to the DNS pods, and `explain --from`."""

import pytest

from tests.support.diagnosis import (
    client,
    corepy,
    deployment,
    explain,
    findings,
    item,
    network_policy,
    pod_spec,
    save,
    service,
    workload,
)

UDP, TCP = {"port": 53, "protocol": "UDP"}, {"port": 53}
SYSTEM = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}}
DNS_PODS = {"podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}
PRIVATE = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"]
WEB = service("shop/web"), deployment("shop/web")


def egress(*to, ports=(UDP, TCP)):
    return network_policy("shop/rule", egress=[{"to": list(to), "ports": list(ports)}])


def namespaces(**labels):
    return {"namespaceSelector": {"matchLabels": labels}}


DENY = network_policy("shop/deny")
POLICIES = {
    "deny all": ("error", DENY),
    "only TCP, the default protocol": ("error", egress(ports=[TCP])),
    "only UDP": ("warning", egress(ports=[UDP])),
    "another port": ("error", egress(ports=[{"port": 443}])),
    "pods of its own namespace": ("error", egress(DNS_PODS)),
    "other pods there": ("error", egress(SYSTEM | {"podSelector": {"matchLabels": {"a": "b"}}})),
    "a public resolver": ("error", egress({"ipBlock": {"cidr": "9.9.9.9/32"}})),
    "the internet": ("error", egress({"ipBlock": {"cidr": "0.0.0.0/0", "except": PRIVATE}})),
    "another team": ("error", egress(namespaces(team="a"), ports=[])),
    "implied by its rules": (
        "error",
        network_policy("shop/a", policyTypes=[], egress=[{"ports": [TCP]}]),
    ),
    "ingress of the DNS pods": ("error", network_policy("kube-system/a", policyTypes=["Ingress"])),
    "allowed by a second policy": (None, DENY, egress(SYSTEM | DNS_PODS)),
    "anywhere": (None, egress()),
    "everything": (None, network_policy("shop/a", egress=[{}])),
    "all namespaces": (None, egress({"namespaceSelector": {}}, ports=[])),
    "a range": (None, egress(ports=[x | {"port": 1, "endPort": 99} for x in (UDP, TCP)])),
    "named ports": (None, egress(ports=[UDP | {"port": "dns"}, {"port": "dns-tcp"}])),
    "a label set by hand": (None, egress(namespaces(name="kube-system"))),
    "a network that may hold them": (None, egress({"ipBlock": {"cidr": "10.0.0.0/8"}})),
    "ingress only": (None, network_policy("shop/a", policyTypes=[])),
    "other pods": (None, network_policy("shop/a", podSelector={"matchLabels": {"app": "x"}})),
    "another namespace": (None, network_policy("other/a")),
    "Cilium may allow it": (None, DENY, item("CiliumNetworkPolicy", "shop/a", "cilium.io/v2")),
    "one that cannot be read": (None, DENY, network_policy("shop/a", egress="all")),
}


@pytest.mark.parametrize("case", POLICIES)
def test_network_policies(tmp_path, case):
    severity, *policies = POLICIES[case]
    found = [(x["code"], x["severity"]) for x in findings("-f", save(tmp_path, *WEB, *policies))]
    assert found == ([("dns-egress-blocked", severity)] if severity else [])


@pytest.mark.parametrize(
    ("spec", "value", "fix"),
    [
        ({"hostNetwork": True}, "http://web", "ClusterFirstWithHostNet"),
        (
            {"hostNetwork": True, "dnsPolicy": "ClusterFirst"},
            "web.shop:80",
            "ClusterFirstWithHostNet",
        ),
        ({"dnsPolicy": "Default"}, "web.shop.svc.cluster.local", "ClusterFirst"),
        (
            {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["9.9.9.9"]}},
            "web:80",
            "ClusterFirst",
        ),
        ({"hostNetwork": True}, "https://example.com http://unknown", None),
        ({"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}, "http://web", None),
        (
            {"hostNetwork": True, "hostAliases": [{"ip": "::1", "hostnames": ["web"]}]},
            "web:80",
            None,
        ),
        ({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["10.96.0.10"]}}, "web:80", None),
    ],
)
def test_a_cluster_name_needs_the_clusters_dns(tmp_path, spec, value, fix):
    found = findings("-f", save(tmp_path, *WEB, client("shop/app", {"A": value}, **spec)))
    expected = [("host-network-dns-policy", f"set dnsPolicy: {fix}")] if fix else []
    assert [(x["code"], x["fix"]) for x in found] == expected


def asked(folder, question, *items, **spec):
    path = save(folder, *WEB, client("shop/app", **spec), *items)
    return explain(question, "-f", path, "--from", "deploy/app")


def test_from_takes_the_namespace_of_the_workload(tmp_path):
    report = asked(tmp_path, "web")
    assert report["resolves"] and report["from"] == "Deployment shop/app"
    assert report["namespace"] == "shop"


def test_from_follows_dns_config(tmp_path):
    config = {"searches": ["shop.svc.cluster.local"], "options": [{"name": "ndots", "value": "1"}]}
    assert asked(tmp_path, "web.shop", dnsConfig=config)["steps"][0]["name"] == "web.shop."
    alone = {"dnsPolicy": "None", "dnsConfig": config | {"nameservers": ["10.96.0.10"]}}
    assert asked(tmp_path, "web", **alone)["resolves"]
    assert asked(tmp_path, "web.shop", **alone)["codes"] == ["not-in-search-path"]


def test_from_reads_the_hosts_file_before_any_policy(tmp_path):
    aliases = [{"ip": "192.0.2.1", "hostnames": ["git.corp"]}]
    report = asked(tmp_path, "git.corp", DENY, hostAliases=aliases)
    assert report["answers"] == ["git.corp. 0 IN A 192.0.2.1"] and report["resolves"]


def test_from_a_pod_on_the_host_network(tmp_path):
    assert asked(tmp_path, "web", DENY, hostNetwork=True)["codes"] == ["host-network-dns-policy"]
    assert asked(tmp_path, "example.com", hostNetwork=True)["codes"] == ["leaves-cluster"]


def test_a_policy_is_a_cause_with_from_and_a_note_without(tmp_path):
    assert asked(tmp_path, "web", DENY)["codes"] == ["dns-egress-blocked"]
    report = explain("web", "-f", tmp_path, "-n", "shop")
    assert report["resolves"] and "NetworkPolicy shop/deny" in report["notes"][0]
    assert explain("web.shop", "-f", tmp_path)["notes"] == []


def test_from_finds_each_kind_or_says_why_not(tmp_path):
    job = {"spec": workload("Job", "nightly", pod_spec(dnsPolicy="Default"))["spec"]}
    cron_job = item("CronJob", "shop/nightly", "batch/v1", spec={"jobTemplate": job})
    bare = item("Pod", "shop/debug", spec=pod_spec())
    path = save(tmp_path, *WEB, deployment("data/web"), cron_job, bare)
    assert explain("web", "-f", path, "--from", "Pod/debug")["resolves"]
    (cause,) = explain("web", "-f", path, "--from", "cronjobs.batch/nightly")["causes"]
    assert cause["field"] == "spec.jobTemplate.spec.template.spec.dnsPolicy"
    for written, words in [
        ("deployment/web", "it is in data, shop: choose with -n"),
        ("pod/debgu", "did you mean debug?"),
        ("job/nightly", "did you mean cronjob/nightly?"),
        ("web", "is not KIND/NAME"),
    ]:
        ran = corepy("explain", "web", "-f", path, "--from", written)
        assert (ran.status, ran.out) == (2, "") and words in ran.err
