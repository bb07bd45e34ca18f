"""Each cause of `corepy explain`, from manifests."""

import pytest

from tests.support.diagnosis import (
    CASES,
    alias,
    corefile,
    deployment,
    explain,
    headless,
    item,
    pod,
    pod_spec,
    save,
    service,
    stateful_set,
    workload,
)

APP = [
    service("web"),
    deployment("web"),
    headless("db"),
    stateful_set("db", replicas=2),
    service("data/queue"),
    deployment("data/queue"),
    headless("typo", "wbe"),
    headless("idle"),
    deployment("idle", replicas=0),
    headless("agent"),
    workload("DaemonSet", "agent"),
    headless("canary"),
    workload("Rollout", "canary", None, "argoproj.io/v1alpha1"),
    headless("manual", selector=None),
    headless("mixed"),
    pod("up", "mixed", "10.1.0.1", hostname="up", subdomain="mixed"),
    pod("down", "mixed", "10.1.0.2", ready=False, hostname="down", subdomain="mixed"),
    pod("new", "mixed", "", ready=False, phase="Pending", hostname="new", subdomain="mixed"),
    pod("plain", "mixed", "10.1.0.3"),
    pod("named", "mixed", "10.1.0.4", hostname="own"),
    pod("loner", "loner", "10.1.0.5"),
    service("six", "web", ipFamilies=["IPv6"]),
    headless("six-only", "mixed", ipFamilies=["IPv6"]),
    headless("targets", "web", ports=[{"name": "http", "port": 80, "targetPort": "www"}]),
    alias("numeric", "192.0.2.1"),
    alias("lost", "gone.default.svc.cluster.local"),
    alias("short", "queue.data"),
    alias("circle", "circle.default.svc.cluster.local"),
    alias("inner", "queue.data.svc.cluster.local"),
    alias("outer", "example.com"),
]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return save(tmp_path_factory.mktemp("app"), *APP)


@pytest.mark.parametrize(
    ("question", "name"),
    [
        ("web", "web.default"),
        ("WEB.Default a", "web.default"),
        ("queue.data", "queue.data"),
        ("queue.data.svc", "queue.data"),
        ("queue.data.svc.cluster.local", "queue.data"),
        ("queue.data.svc.cluster.local.", "queue.data"),
        ("db-1.db", "db-1.db.default"),
        ("_http._tcp.db", "_http._tcp.db.default"),
        ("10-1-0-3.mixed", "10-1-0-3.mixed.default"),
        ("six AAAA", "six.default"),
        ("inner", "inner.default"),
        ("agent", "agent.default"),
        ("outer", "outer.default"),
    ],
)
def test_names_that_resolve(app, question, name):
    report = explain(question, "-f", app)
    assert report["name"] == f"{name}.svc.cluster.local."
    assert report["answers"] and report["answers"] == report["steps"][-1]["answers"]


@pytest.mark.parametrize(
    ("question", "codes", "culprit", "words"),
    [
        ("wbe", "no-such-service", "Service default/wbe", "did you mean web?"),
        ("queue", "no-such-service", "Service default/queue", "ask for queue.data"),
        ("q-0.queue", "no-such-service", "Service default/queue", "ask for q-0.queue.data"),
        ("_http._tcp.queue", "no-such-service", "Service default/queue", "_http._tcp.queue.data"),
        ("quue.data", "no-such-service", "Service data/quue", "did you mean queue?"),
        ("db-0", "no-such-service", "Service default/db-0", "ask for db-0.db"),
        ("db-0.bd", "no-such-service", "Service default/bd", "no Service bd"),
        ("queue.dtaa", "no-such-namespace", "Namespace dtaa", "did you mean data?"),
        ("queue.prod.svc", "no-such-namespace", "Namespace prod", "ask for queue.data"),
        ("x.y.svc.cluster.local", "no-such-namespace", "Namespace y", "no namespace y"),
        ("web.default.cluster.local", "malformed-name", "Name", "mean web.default.svc.cluster"),
        ("web.default.svc.k8s.test", "leaves-cluster", "Corefile", "domain is cluster.local."),
        ("www.example.com", "leaves-cluster", "Corefile", "forwarded to /etc/resolv.conf"),
        ("typo", "selector-matches-nothing", "Service default/typo", "set app: web"),
        ("idle", "no-ready-endpoints", "Deployment default/idle", "scale it up"),
        ("manual", "no-ready-endpoints", "Service default/manual", "has no selector"),
        ("canary", "not-checked", "Service default/canary", "Rollout default/canary"),
        ("kubernetes.default", "not-checked", "Service default/kubernetes", "live cluster"),
        ("down.mixed", "pod-not-ready", "Pod default/down", "publishNotReadyAddresses"),
        ("new.mixed", "pod-not-ready", "Pod default/new", "no address yet"),
        ("plain.mixed", "pod-name-not-published", "Pod default/plain", "10-1-0-3.mixed"),
        ("10-1-0-1.mixed", "hostname-shadows-name", "Pod default/up", "ask for up.mixed"),
        ("own.mixed", "subdomain-mismatch", "Pod default/named", "set subdomain: mixed"),
        ("loner.mixed", "pod-not-selected", "Service default/mixed", "lacks app=mixed"),
        ("db-2.db", "no-such-endpoint", "StatefulSet default/db", "db-0 to db-1"),
        ("upp.mixed", "no-such-endpoint", "Service default/mixed", "did you mean up.mixed?"),
        ("web AAAA", "wrong-address-family", "Service default/web", "ask for A;"),
        ("six", "wrong-address-family", "Service default/six", "ask for AAAA"),
        ("six-only AAAA", "wrong-address-family", "Service default/six-only", "only IPv4"),
        ("inner AAAA", "wrong-address-family", "Service data/queue", "only IPv4"),
        ("_htp._tcp.web", "no-such-port", "Service default/web", "did you mean http?"),
        ("_http._udp.db", "no-such-port", "Service default/db", "is TCP, not UDP"),
        ("_http._tcp.targets", "no-such-port", "Service default/targets", "targetPort is www"),
        ("outer SRV", "no-such-port", "Service default/outer", "is an ExternalName"),
        ("web TXT", "no-such-type", "Name web.default", "ask for A or SRV"),
        ("numeric", "external-name-is-ip", "Service default/numeric", "EndpointSlice"),
        ("lost", "external-name-dangles no-such-service", "Service default/lost", "gone.default"),
        ("short", "external-name-dangles", "Service default/short", "queue.data.svc.cluster.local"),
        ("circle", "external-name-dangles", "Service default/circle", "loop"),
        ("up.default.pod", "no-such-pod", "Pod default/up", "10-1-0-1.default.pod"),
        ("10.1.0.2", "pod-not-ready", "Pod default/down", "is not ready"),
        ("10.1.0.5", "no-reverse-record", "Pod default/loner", "no endpoint of any Service"),
        ("fd00:1::9", "no-reverse-record", "Address fd00:1::9", "no Service"),
    ],
)
def test_causes(app, question, codes, culprit, words):
    report = explain(question, "-f", app)
    cause = report["causes"][0]
    assert report["codes"] == codes.split()
    assert cause["object"].startswith(culprit)
    assert words in f"{cause['message']} {cause['fix']}"


@pytest.mark.parametrize(
    ("option", "question", "code"),
    [
        ("namespaces data", "web", "hidden-by-namespaces"),
        ("namespace_labels team=a", "queue.data", "hidden-by-namespaces"),
        ("namespaces data", "10.1.0.1", "hidden-by-namespaces"),
        ("labels public", "web", "hidden-by-labels"),
        ("noendpoints", "db", "hidden-by-noendpoints"),
        ("noendpoints", "db-0.db", "hidden-by-noendpoints"),
        ("pods disabled", "10-1-0-1.default.pod", "pods-disabled"),
        ("pods verified", "10-1-0-1.data.pod", "no-such-pod"),
        ("endpoint_pod_names", "10-1-0-3.mixed", "address-not-published"),
        ("fallthrough", "wbe", "no-such-service"),
    ],
)
def test_causes_in_the_options(app, tmp_path, option, question, code):
    assert explain(question, "-f", app, *corefile(tmp_path, option))["codes"] == [code]


def test_an_empty_service_that_is_ignored(tmp_path):
    path = save(tmp_path, service("web"), deployment("web", replicas=0))
    assert explain("web", "-f", path)["resolves"]
    report = explain("web", "-f", path, *corefile(tmp_path, "ignore empty_service"))
    assert report["codes"] == ["no-ready-endpoints", "empty-service-ignored"]


def test_a_cause_points_at_the_line_of_its_field():
    path = CASES / "renamed-service.yaml"
    (cause,) = explain("w-0.workers", "-f", path)["causes"]
    assert (cause["file"], cause["field"]) == (str(path), "spec.serviceName")
    assert path.read_text().splitlines()[cause["line"] - 1] == "  serviceName: workers-old"


def test_pod_names_resolve_with_endpoint_pod_names(app, tmp_path):
    assert explain("plain.mixed", "-f", app, *corefile(tmp_path, "endpoint_pod_names"))["resolves"]


def test_any_name_of_a_deployments_form_stands_for_its_made_up_pods():
    question = "api-7d4b9c6f5-x2k8p.api"
    assert explain(question, "-f", CASES / "pod-name.yaml")["codes"] == ["pod-name-not-published"]


def test_slices_are_enough_to_tell_of_pods(tmp_path):
    endpoints = [
        {"addresses": ["10.1.0.1"], "targetRef": {"name": "a"}},
        {"addresses": ["10.1.0.2"], "targetRef": {"name": "b"}, "hostname": "h"},
        {"addresses": ["10.1.0.3"], "hostname": "c", "conditions": {"ready": False}},
    ]
    labels = {"kubernetes.io/service-name": "db"}
    part = item("EndpointSlice", "db-1", "discovery.k8s.io/v1", labels, endpoints=endpoints)
    path = save(tmp_path, headless("db"), part)
    codes = [explain(f"{label}.db", "-f", path)["codes"] for label in "abc"]
    assert codes == [["pod-name-not-published"], ["hostname-shadows-name"], ["pod-not-ready"]]


def test_a_pod_from_before_the_service_name_changed(tmp_path):
    old = pod("db-0", "db", "10.1.0.1", hostname="db-0", subdomain="old")
    path = save(tmp_path, headless("db"), stateful_set("db"), old)
    for name in ("db-0.db", "db-0.old"):
        (cause,) = explain(name, "-f", path)["causes"]
        assert (cause["code"], cause["object"]) == ("subdomain-mismatch", "Pod default/db-0")


def test_a_name_that_resolves_warns_of_a_start_that_cannot_end(tmp_path):
    wait = {"name": "wait", "command": ["sh", "-c", "until getent hosts db; do sleep 1; done"]}
    path = save(tmp_path, headless("db"), stateful_set("db", pod_spec(initContainers=[wait])))
    (note,) = explain("db", "-f", path)["notes"]
    assert "publishNotReadyAddresses" in note


def test_a_cluster_ip_that_resolves_warns_of_a_selector_without_pods(tmp_path):
    path = save(tmp_path, service("front", "wbe"), service("web"), deployment("web"))
    (note,) = explain("front", "-f", path)["notes"]
    assert note.startswith("selector-matches-nothing") and "set app: web" in note
    assert explain("web", "-f", path)["notes"] == []


def test_its_label_is_enough_to_know_a_stateful_sets_pod(tmp_path):
    old = pod("db-0", "db", "10.1.0.1")
    old["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = "db-0"
    path = save(tmp_path, headless("db"), old)
    assert explain("db-0.db", "-f", path)["codes"] == ["hostname-missing"]
