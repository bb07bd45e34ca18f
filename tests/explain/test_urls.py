"""`corepy explain URL`: reading the URL, and following it to a container."""

import pytest

from corepy_commands.causes.connections.urls import parse_url
from tests.support.diagnosis import (
    alias,
    client,
    corepy,
    deployment,
    explain,
    headless,
    item,
    network_policy,
    pod,
    pod_spec,
    save,
    service,
    stateful_set,
)

PORTS = [{"name": "http", "port": 80, "targetPort": 8080}]
LISTENING = pod_spec([{"name": "web", "containerPort": 8080}])
WEB = service("web", ports=PORTS), deployment("web", LISTENING), client()
FROM_APP = {"podSelector": {"matchLabels": {"app": "app"}}}
URLS = {
    "web:8080": "web:8080",
    "HTTPS://Web.Shop./a?b=c@d": "web.shop.:443",
    "http://web:81/@me": "web:81",
    "web/health": "web",
    "http://[fd00::1]:81": "[fd00::1]:81",
    "a:9092,b:9093": "a:9092 b:9093",
    "PLAINTEXT://a:9092,SSL://b:9093": "a:9092 b:9093",
    "nats://u:hunter2@a,nats://u:hunter2@b:1": "a:4222 b:1",
    "postgresql+asyncpg://u:hunter2@a,b:1/db?user=x@y": "a:5432 b:1",
    "postgres://u:hunter2/#@,hunter2@a/db": "a:5432",
    "postgres://u:hunter2?x=hunter2@a/db": "a:5432",
    "redis://:hunter2@a/0": "a:6379",
    "redis+sentinel://a/0": "a:26379",
    "jdbc:mysql:loadbalance://a,b/db?password=hunter2": "a:3306 b:3306",
    "jdbc:sqlserver://a\\main;password=hun@ter2": "a:1433",
    "jdbc:oracle:thin:u/hunter2@//a:1522/db": "a:1522",
    "failover:(tcp://a:61616,tcp://b:61616)?x=1": "a:61616 b:61616",
    "u:hunter2@tcp(a:3306)/db": "a:3306",
    "dns:///a:50051": "a:50051",
    "host=a port=1 password=hunter2": "a:1",
    "Server=tcp:a,1433;Password=hunter2": "a:1433",
    "mongodb+srv://u:hunter2@a.b/db": "a.b",
}


@pytest.mark.parametrize("url", URLS)
def test_urls_as_people_write_them(url):
    assert " ".join(map(str, parse_url(url))) == URLS[url]


@pytest.mark.parametrize(
    "url",
    [
        "postgres://u:hunter2",
        "http://u:hunter2/x@web",
        "http://u:1/hunter2@web",
        "http://",
        "a:99999",
    ],
)
def test_a_bad_url_is_refused_unquoted(url):
    ran = corepy("explain", url)
    assert (ran.status, ran.out) == (2, "") and "hunter2" not in ran.err
    assert "NAME|URL" in ran.err


def test_nothing_but_host_and_port_is_printed(tmp_path):
    for form in ("text", "json"):
        url = "http://me:hunter2@web/hunter2?key=hunter2"
        ran = corepy("explain", url, "-f", save(tmp_path, *WEB), "-o", form)
        assert ran.status == 0 and "web:80" in ran.out and "hunter2" not in ran.out + ran.err


def follow(folder, url, *items):
    return explain(url, "-f", save(folder, *WEB, *items), "--from", "deploy/app")


def ingress_policy(*rules):
    selector = {"matchLabels": {"app": "web"}}
    return network_policy("in", podSelector=selector, policyTypes=["Ingress"], ingress=list(rules))


def ingress(name, port, path="/"):
    backend = {"service": {"name": name, "port": {"number": port}}}
    paths = [{"path": path, "pathType": "Prefix", "backend": backend}]
    spec = {"rules": [{"host": "shop.test", "http": {"paths": paths}}]}
    return item("Ingress", "shop", "networking.k8s.io/v1", spec=spec)


def http_route(name, port):
    spec = {"hostnames": ["*.test"], "rules": [{"backendRefs": [{"name": name, "port": port}]}]}
    return item("HTTPRoute", "shop", "gateway.networking.k8s.io/v1", spec=spec)


PEERS = headless("db", ports=PORTS), stateful_set("db", LISTENING)
DNS = {"ports": [{"port": 53, "protocol": x} for x in ("UDP", "TCP")]}
WAYS = {
    "right": (None, "http://web/"),
    "no port is known": (None, "grpc://web"),
    "the container's port": ("wrong-port", "web:8080"),
    "the scheme's port": ("wrong-port", "https://web"),
    "another protocol": ("wrong-port", "udp://web:80"),
    "the second host": ("no-such-service", "web:80,wbe:80"),
    "through an alias": ("wrong-port", "a:8080", alias("a", "web.default.svc.cluster.local")),
    "by cluster IP": ("wrong-port", "10.96.9.9:1", service("a", "web", clusterIP="10.96.9.9")),
    "another address": ("leaves-cluster", "192.0.2.1:80"),
    "a headless Service maps no port": ("wrong-port", "http://db-0.db", *PEERS),
    "and passes any other": (None, "db:9999", *PEERS),
    "the target port": ("wrong-target-port", "a:80", service("a", "web")),
    "a named one": (
        "no-such-port",
        "a:80",
        service("a", "web", ports=[{"port": 80, "targetPort": "x"}]),
    ),
    "IPv6 only": (None, "a:80", service("a", "web", ports=PORTS, ipFamilies=["IPv6"])),
    "no pod is ready": (
        "no-ready-endpoints",
        "a:80",
        service("a"),
        pod("x", "a", "10.1.0.1", False),
    ),
    "scaled to zero": ("no-ready-endpoints", "a:80", service("a"), deployment("a", replicas=0)),
    "ingress is denied": ("blocked-by-policy", "web:80", ingress_policy()),
    "the policy has the Service's port": (
        "blocked-by-policy",
        "web:80",
        ingress_policy({"ports": [{"port": 80}]}),
    ),
    "allowed": (None, "web:80", ingress_policy({"from": [FROM_APP], "ports": [{"port": "web"}]})),
    "allowed to another namespace": (
        "blocked-by-policy",
        "web:80",
        ingress_policy(
            {"from": [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "x"}}}]}
        ),
    ),
    "by a label that it may have": (
        None,
        "web:80",
        ingress_policy({"from": [{"namespaceSelector": {"matchLabels": {"team": "x"}}}]}),
    ),
    "Cilium may allow it": (
        None,
        "web:80",
        ingress_policy(),
        item("CiliumNetworkPolicy", "a", "cilium.io/v2"),
    ),
    "egress only to the DNS": ("blocked-by-policy", "web:80", network_policy(egress=[DNS])),
    "a misspelled backend": ("no-such-backend", "http://shop.test", ingress("wbe", 80)),
    "a backend's port": ("wrong-port", "http://shop.test", http_route("web", 8080)),
    "no rule for the path": ("no-route", "http://shop.test/apiary", ingress("web", 80, "/api")),
    "a right route": ("leaves-cluster", "http://shop.test/api/x", ingress("web", 80, "/api")),
}


@pytest.mark.parametrize("case", WAYS)
def test_the_first_thing_that_is_wrong(tmp_path, case):
    code, url, *items = WAYS[case]
    assert follow(tmp_path, url, *items)["codes"][:1] == ([code] if code else [])


def test_it_ends_with_what_it_checked_and_what_it_could_not(tmp_path):
    ran = corepy("explain", "http://web", "-f", save(tmp_path, *WEB), "--from", "deploy/app")
    assert ran.out.startswith("From Deployment default/app, web:80 shows no fault.\n")
    assert "\nchecked: a container declares the target port 8080\n" in ran.out
    assert ran.out.endswith("could not check: whether a program listens on 8080\n")


def test_without_from_a_policy_is_no_verdict(tmp_path):
    report = explain("web:80", "-f", save(tmp_path, *WEB, ingress_policy({"from": [FROM_APP]})))
    assert report["resolves"] and "--from" in report["unchecked"][-1]
