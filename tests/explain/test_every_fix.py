"""For every code: do what its fix says, and the finding goes and the name resolves."""

import re
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from corepy_commands.lint.severity import CODES
from tests.plugins.ingress.objects import NGINX
from tests.support.diagnosis import (
    ROOT,
    alias,
    client,
    deployment,
    explain,
    findings,
    headless,
    item,
    network_policy,
    pod,
    pod_spec,
    save,
    service,
    stateful_set,
)
from tests.support.dns_objects import ingress
from tests.support.server import Process
from tests.support.upstream import Upstream

WEB = [service("web"), deployment("web")]
DB = [headless("db"), stateful_set("db")]
UP = pod("up", "db", "10.1.0.1", hostname="up", subdomain="db")
HTTP = [{"name": "http", "containerPort": 8080}]
APP = " --from deployment/app"
ZONES = "cluster.local in-addr.arpa ip6.arpa"
TO_DNS = {
    "ports": [{"port": 53}, {"port": 53, "protocol": "UDP"}],
    "to": [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}}],
}
FROM_APP = {"ports": [{"port": 80}], "from": [{"podSelector": {"matchLabels": {"app": "app"}}}]}


class Case(NamedTuple):
    question: str
    items: list
    options: str = ""
    plugins: str = ""
    zones: str = ZONES
    upstream: str = "127.0.0.1:9"
    more: str = ""

    def flags(self, folder):
        block = f"kubernetes {self.zones} {{\n{self.options}\n}}\n{self.plugins}"
        text = f".:53 {{\n{block}\nforward . {self.upstream}\n}}\n{self.more}"
        (folder / "Corefile").write_text(text)
        return "-f", save(folder, *self.items), "-conf", folder / "Corefile", "-n", "default"


def uses(url, *items, **spec):
    return Case(url + APP, [*items, client(env={"URL": url}, **spec)])


def target(port):
    ports = [{"port": 80, "targetPort": port}]
    return uses("http://web/", service("web", ports=ports), deployment("web", pod_spec(HTTP)))


def route(path, backend, url="http://hello.test/"):
    rule = ingress("default/hello", "hello.test", class_name="nginx")
    to = {"service": {"name": backend, "port": {"number": 80}}}
    paths = [{"path": path, "pathType": "Prefix", "backend": to}]
    rule["spec"]["rules"][0]["http"] = {"paths": paths}
    return Case(url, [NGINX, rule, *WEB], plugins="ingress")


def probed(port):
    """The kubelet calls the pod ready once the probe goes to where it listens."""
    own = pod("a", "web", "10.1.0.1", ready=port == 80)
    own["spec"]["containers"][0]["readinessProbe"] = {"tcpSocket": {"port": port}}
    state = {"name": "main", "ready": port == 80, "state": {"running": {"startedAt": "now"}}}
    own["status"]["containerStatuses"] = [state]
    return Case("http://web/", [service("web"), own])


def recreated(**names):
    return Case("db-0.db", [*DB, pod("db-0", "db", "10.1.0.1", **names)])


def beside_a_stray(selector):
    web, worker = deployment("web", pod_spec([{"containerPort": 80}])), deployment("worker")
    worker["spec"]["template"]["spec"]["containers"][0]["image"] = "worker"
    for each in (web, worker):
        each["spec"]["template"]["metadata"]["labels"]["part-of"] = "shop"
    return uses("http://web/", service("web", selector=selector), web, worker)


def imported(names):
    spec = {"type": "ClusterSetIP", "ips": ["10.97.0.1"], "ports": [{"port": 80}]}
    imports = [item("ServiceImport", x, "multicluster.x-k8s.io/v1alpha1", spec=spec) for x in names]
    question, options = "web.default.svc.clusterset.local", "multicluster clusterset.local"
    return Case(question, WEB + imports, options, zones="cluster.local clusterset.local")


def by_hand(address):
    """An ExternalName, or else a Service with no selector and a slice."""
    if not address:
        return Case("db", [alias("db", "192.0.2.1")])
    fields = {"addressType": "IPv4", "endpoints": [{"addresses": [address]}]}
    fields |= {"ports": [{"name": "http", "port": 80}]}
    labels = {"kubernetes.io/service-name": "db"}
    part = item("EndpointSlice", "db", "discovery.k8s.io/v1", labels, **fields)
    return Case("db", [service("db", selector=None), part])


def in_block(own):
    hosts = "hosts {\n192.0.2.1 db.corp.test\nfallthrough\n}"
    more = f"corp.test:53 {{\n{hosts * own}\nforward . 127.0.0.1:9\n}}"
    return Case("db.corp.test.", WEB, plugins=hosts * (not own), more=more)


def template(kind, rcode, zone="cluster.local"):
    return Case("web", WEB, plugins=f"template IN {kind} {zone} {{\nrcode {rcode}\n}}")


def asking(*items, **fields):
    return lambda question: Case(question, [*items], **fields)


def with_option(question, *items):
    return lambda options: Case(question, [*items], options)


# For each code: words of its fix, a case, what is wrong in it, and what the fix asks for instead.
FIXES = {
    "aaaa-fails": ("write rcode NOERROR", lambda x: template("AAAA", x), "NXDOMAIN", "NOERROR"),
    "address-not-published": (
        "ask for a.db",
        asking(headless("db"), pod("a", "db", "10.1.0.1"), options="endpoint_pod_names"),
        *("10-1-0-1.db", "a.db"),
    ),
    "blocked-by-policy": (
        "add an ingress rule for the port 80 and the pods with app=app in namespace default",
        lambda x: uses("http://web/", *WEB, network_policy(policyTypes=["Ingress"], ingress=x)),
        *([], [FROM_APP]),
    ),
    "dev-name-not-served": (
        "add its domain to them",
        lambda x: route("/", "web", "hello.test")._replace(plugins=x),
        *("ingress other.test", "ingress other.test test"),
    ),
    "dns-egress-blocked": (
        "port 53, over both UDP and TCP, to the namespaceSelector kubernetes.io/metadata.name",
        lambda x: Case("web" + APP, [*WEB, client(), network_policy(egress=x)]),
        *([], [TO_DNS]),
    ),
    "empty-service-ignored": (
        "remove it",
        with_option("web", service("web"), deployment("web", replicas=0)),
        *("ignore empty_service", ""),
    ),
    "external-name-dangles": (
        "write the whole name: web.default.svc.cluster.local",
        lambda x: Case("www", [*WEB, alias("www", x)]),
        *("web.default", "web.default.svc.cluster.local"),
    ),
    "external-name-is-ip": ("no selector, and an EndpointSlice", by_hand, None, "192.0.2.1"),
    "forwarding-loop": (
        "forward to another server",
        lambda x: Case("example.com", WEB, upstream=x),
        *("127.0.0.1", "127.0.0.1:9"),
    ),
    "hidden-by-labels": (
        "label the Service",
        lambda x: Case("web", [service("web", labels=x), WEB[1]], "labels dns=on"),
        *({}, {"dns": "on"}),
    ),
    "hidden-by-namespaces": (
        *("add default", with_option("web", *WEB)),
        *("namespaces shop", "namespaces shop default"),
    ),
    "hidden-by-noendpoints": ("remove it", with_option("db", *DB), "noendpoints", ""),
    "host-network-dns-policy": (
        "set dnsPolicy: ClusterFirstWithHostNet",
        lambda x: uses("http://web/", *WEB, hostNetwork=True, dnsPolicy=x),
        *("ClusterFirst", "ClusterFirstWithHostNet"),
    ),
    "hostname-missing": (
        *("recreate the pod", lambda x: recreated(**x)),
        *({}, {"hostname": "db-0", "subdomain": "db"}),
    ),
    "hostname-shadows-name": (
        "remove hostname",
        lambda x: Case(
            "10-1-0-1.db",
            [headless("db"), *(pod(f"p{y}", "db", f"10.1.0.{y}", **x) for y in (1, 2))],
        ),
        *({"hostname": "node", "subdomain": "db"}, {"subdomain": "db"}),
    ),
    "in-other-block": ("move the entry to a hosts in that block", in_block, False, True),
    "leaves-cluster": (
        *("end the name with it, or at .svc", asking(*WEB)),
        *("web.default.svc.k8s.test", "web.default.svc"),
    ),
    "malformed-name": (
        *("did you mean web.default.svc.cluster.local?", asking(*WEB)),
        *("web.default.cluster.local", "web.default.svc.cluster.local"),
    ),
    "ndots-skips-search": (
        "raise ndots to 2",
        lambda x: uses(
            "http://web.default/", *WEB, dnsConfig={"options": [{"name": "ndots", "value": x}]}
        ),
        *("1", "2"),
    ),
    "no-ready-endpoints": (
        "set publishNotReadyAddresses: true",
        lambda x: Case(
            "db", [headless("db", publishNotReadyAddresses=x), pod("a", "db", "10.1.0.1", False)]
        ),
        *(False, True),
    ),
    "no-reverse-record": (
        *("add a Service that selects it", lambda x: Case("10.1.0.1", [UP, *x])),
        *([], [headless("db")]),
    ),
    "no-route": (
        *("use one of them", lambda x: route("/api", "web", x)),
        *("http://hello.test/", "http://hello.test/api"),
    ),
    "no-such-backend": ("did you mean web?", lambda x: route("/", x), "wbe", "web"),
    "no-such-endpoint": ("did you mean up.db?", asking(headless("db"), UP), "upp.db", "up.db"),
    "no-such-namespace": ("did you mean default?", asking(*WEB), "web.defualt", "web.default"),
    "no-such-pod": (
        *("ask for 10-1-0-1.default.pod", asking(UP, options="pods verified")),
        *("up.default.pod", "10-1-0-1.default.pod"),
    ),
    "no-such-port": ("give targetPort its number", target, "www", 8080),
    "no-such-service": (
        "add a Service db with clusterIP: None",
        lambda x: Case("db-0.db", [service("db-svc", "db"), stateful_set("db", replicas=3), *x]),
        *([], [headless("db")]),
    ),
    "no-such-type": ("ask for A or SRV", asking(*WEB), "web TXT", "web SRV"),
    "not-checked": (
        "add their manifests",
        *(lambda x: Case("db", [headless("db"), *x]), [], [stateful_set("db")]),
    ),
    "not-imported": ("export the Service", imported, [], ["web"]),
    "not-in-search-path": (
        "add its domain to dnsConfig.searches",
        lambda x: Case(
            "web" + APP,
            [
                *(*WEB, service("kube-system/kube-dns", clusterIP="10.96.0.10")),
                client(dnsPolicy="None", dnsConfig={"nameservers": ["10.96.0.10"], "searches": x}),
            ],
        ),
        *([], ["default.svc.cluster.local"]),
    ),
    "pod-name-not-published": (
        "add endpoint_pod_names",
        with_option("a.db", headless("db"), pod("a", "db", "10.1.0.1")),
        *("", "endpoint_pod_names"),
    ),
    "pod-not-ready": (
        "set publishNotReadyAddresses: true",
        lambda x: Case(
            "10-1-0-2.db",
            [headless("db", publishNotReadyAddresses=x), UP, pod("b", "db", "10.1.0.2", False)],
        ),
        *(False, True),
    ),
    "pod-not-selected": (
        "give the pod these labels",
        lambda x: Case("10-1-0-2.db", [headless("db"), UP, pod("b", x, "10.1.0.2")]),
        *("other", "db"),
    ),
    "pods-disabled": (
        *("set pods verified", with_option("10-1-0-1.default.pod", UP)),
        *("", "pods verified"),
    ),
    "resolved-by-node": (
        "leave out host",
        lambda x: Case("web", [*WEB, client(container={"livenessProbe": {"tcpSocket": x}})]),
        *({"host": "web.default.svc", "port": 80}, {"port": 80}),
    ),
    "search-path-skipped": (
        *("write web.default.svc.cluster.local", asking(*WEB)),
        *("web.", "web.default.svc.cluster.local."),
    ),
    "selector-matches-nothing": (
        *("set app: web", lambda x: uses("http://web/", service("web", x), WEB[1])),
        *("wbe", "web"),
    ),
    "selects-other-pods": (
        *("add app: web to the selector", beside_a_stray),
        *({"part-of": "shop"}, {"part-of": "shop", "app": "web"}),
    ),
    "stopped-by-corefile": (
        *("narrow its zones", lambda x: template("ANY", "NXDOMAIN", x)),
        *("cluster.local", "ads.cluster.local"),
    ),
    "subdomain-mismatch": (
        "set serviceName: db",
        lambda x: Case("db-0.db", [headless("db"), stateful_set("db", serviceName=x)]),
        *("old", "db"),
    ),
    "unknown-reference": ("did you mean web?", lambda x: uses(f"http://{x}/", *WEB), "wbe", "web"),
    "wrong-address-family": (
        "set ipFamilies: [IPv4]",
        lambda x: Case("db", [service("db", ipFamilies=[x]), UP]),
        *("IPv6", "IPv4"),
    ),
    "wrong-port": ("write web:80", lambda x: uses(f"http://web:{x}/", *WEB), 81, 80),
    "wrong-probe-port": ("such as 80", probed, 9090, 80),
    "wrong-target-port": ("set targetPort: 8080", target, 8081, 8080),
}
TRACED = {
    "upstream-denies": ("correct the name", "gone.test.", "there.test.", 0),
    "upstream-fails": ("forward to another", "broken.test.", "broken.test.", 1),
}


def test_every_code_has_its_fix_applied():
    files = [*ROOT.glob("commands/causes/**/*.py"), *ROOT.glob("commands/lint/*.py")]
    source = "".join(x.read_text() for x in files)
    made = re.findall(r'(?:blame\(|blame_option\(|Cause\(|code = )\(?\s*"([a-z-]+)"', source)
    assert {*made, *CODES} == {*FIXES, *TRACED}


@pytest.mark.parametrize("code", FIXES)
def test_the_fix_works(tmp_path, code):
    words, case, wrong, right = FIXES[code]
    flags = case(wrong).flags(tmp_path)
    said = findings(*flags) if code in CODES else explain(case(wrong).question, *flags)["causes"]
    assert [x for x in said if x["code"] == code and words in x["fix"]], said
    flags = case(right).flags(tmp_path)
    assert findings(*flags) == []
    # Only a running server asks an upstream.
    left = ["leaves-cluster"] * (code == "forwarding-loop")
    assert explain(case(right).question, *flags)["codes"] == left


def test_the_fixes_for_an_upstream_work(tmp_path):
    def first(asked):
        rcode = {"gone.test.": "NXDOMAIN", "broken.test.": "SERVFAIL"}.get(asked.name)
        return asked.reply(rcode=rcode) if rcode else second(asked)

    def second(asked):
        return asked.reply(*["192.0.2.1"] * (asked.type == "A"))

    with ExitStack() as stack:
        flags = []
        for script in (first, second):
            stack.callback((upstream := Upstream(script)).stop)
            (folder := tmp_path / script.__name__).mkdir()
            text = f". {{\nbind 127.0.0.1\ncontrol CONTROL\nforward . {upstream}\n}}"
            stack.callback((process := Process(folder, text)).stop)
            process.wait_until_listening()
            flags.append(("--address", f"127.0.0.1:{process.ports['CONTROL']}"))
        for code, (words, wrong, right, server) in TRACED.items():
            (cause,) = explain(wrong, *flags[0])["causes"]
            assert cause["code"] == code and words in cause["fix"]
            assert explain(right, *flags[server])["resolves"]
