"""Each kind of evidence, with its fix applied, and the like cases that are no mistake."""

import json

import pytest

from tests.support.diagnosis import (
    client,
    config_map,
    corepy,
    deployment,
    findings,
    headless,
    item,
    network_policy,
    pod_spec,
    save,
    service,
    stateful_set,
)


def listening(key, port, **fields):
    return deployment(key, pod_spec([{"containerPort": port, **fields}]))


def backend(name, port):
    return service(name, f"{name}-pods", ports=[{"port": port}]), listening(f"{name}-pods", port)


WEB = service("web"), listening("web", 80)
DB = backend("shop-user-db", 5432)


def using(key, *items):
    return lambda value: [*WEB, *DB, *items, client(env={key: value})]


def in_script(line):
    return [*WEB, *DB, client(container={"args": [f"set -e\n{line}\nstart\n"]})]


def route(*backends, name="hello"):
    to = ({"service": {"name": x, "port": {"number": port}}} for x, port in backends)
    paths = [{"path": "/", "backend": x} for x in to]
    spec = {"rules": [{"http": {"paths": paths}}]}
    return item("Ingress", name, "networking.k8s.io/v1", spec=spec)


def istio(host):
    spec = {"http": [{"route": [{"destination": {"host": host}}]}]}
    return [*WEB, *DB, item("VirtualService", "a", "networking.istio.io/v1", spec=spec)]


def openshift(port):
    spec = {"to": {"name": "web"}, "port": {"targetPort": port}}
    return [*WEB, item("Route", "a", "route.openshift.io/v1", spec=spec)]


def broker(app):
    ports = [{"port": 8883, "targetPort": 1883}]
    return [*WEB, *backend("mqtt", 1883), service("public", app, ports=ports)]


def named_port(number):
    own = service("web", ports=[{"port": 80, "targetPort": "http"}])
    return [own, listening("web", number, name="http")]


def by_port(port):
    rule = route(("web", 80))
    rule["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"] = port
    return [*WEB, rule]


def same_name(target):
    ports = [*HTTP, {"name": "auth", "port": 8189, "targetPort": target}]
    own = [{"containerPort": 80}, {"name": "auth", "containerPort": 8989}]
    return [service("web", ports=ports), deployment("web", pod_spec(own))]


def one_of_many(app, port):
    parts = [*(deployment(x) for x in "abc"), listening("agent", port)]
    for each in parts:
        each["spec"]["template"]["metadata"]["labels"]["part-of"] = "shop"
    return [service("store", selector={"part-of": "shop", "app": app}), *parts]


def on_the_host(policy):
    settings = config_map("c", a="db:\n  host: web\n  user: me\n")
    volumes = [{"configMap": {"name": "c"}}]
    return [*WEB, settings, client(volumes=volumes, hostNetwork=True, dnsPolicy=policy)]


def monitor(selector, name="web", port="http"):
    spec = {"selector": selector, "endpoints": [{"port": port}]}
    return item("ServiceMonitor", name, "monitoring.coreos.com/v1", spec=spec)


def told(target=80, container=None, **env):
    ports = [{"port": 80, "targetPort": target}]
    return [service("web", ports=ports), client("web", env, container)]


def statsd(*protocols):
    ports = [{"name": x.lower(), "port": 8125, "protocol": x} for x in protocols]
    return [service("web", ports=ports), listening("web", 8125, protocol="UDP")]


def role(resource):
    rules = [{"resources": [resource], "verbs": ["patch"]}]
    return item("Role", "own", "rbac.authorization.k8s.io/v1", rules=rules)


def half_dead(number):
    ports = [*HTTP, {"name": "tls", "port": 443, "targetPort": "tls"}]
    return service("web", labels={"a": "b"}, ports=ports), listening("web", number)


def etcd(url):
    return [service("shop-etcd", ports=[{"port": 2380}]), client("shop-etcd", {"PEERS": url})]


HTTP = [{"name": "http", "port": 80}]
OPERATOR = item("Cluster", "shop", "postgresql.cnpg.io/v1")
WHOLE = "web.default.svc.cluster.local"
# How grave it is, its code, words of its fix, a case, what is wrong in it, and what is right.
MISTAKES = {
    "underscores": (
        "error unknown",
        "shop-user-db?",
        using("DB_HOST"),
        "shop_user_db",
        "shop-user-db",
    ),
    "capitals": ("error unknown", "web?", using("A"), "http://Webb/", "http://Web/"),
    "no namespace": ("error unknown", WHOLE, using("A_HOST"), "web..svc.cluster.local", WHOLE),
    "short ending": ("error unknown", WHOLE, using("A"), "http://web.default.svc.local", WHOLE),
    "ending twice": ("error unknown", WHOLE, using("A"), f"{WHOLE}.cluster.local:80", WHOLE),
    "service for svc": (
        "error unknown",
        WHOLE,
        using("A"),
        "web.default.service.cluster.local",
        WHOLE,
    ),
    "swapped": ("warning unknown", WHOLE, using("A"), "default.web.svc.cluster.local", WHOLE),
    "a typo and a port": ("warning unknown", "web?", using("A"), "http://wbe:81", "http://web:80"),
    "a word left out": (
        *("warning unknown", "shop-user-db?", lambda x: in_script(f"nc -z {x} 5432")),
        *("shop-db", "shop-user-db"),
    ),
    "another word": (
        *("warning unknown", "shop-front-ui?", using("A", *backend("shop-front-ui", 80))),
        *("shop-web-ui:80", "shop-front-ui:80"),
    ),
    "another release": (
        *("warning unknown", "shop-user-db.default.svc?", using("A")),
        *("blog-user-db.default.svc:5432", "shop-user-db.default.svc:5432"),
    ),
    "before a variable": (
        *("error unknown", "web?", lambda x: in_script(f"proxy_pass http://{x}:80$uri;")),
        *("wbe", "web"),
    ),
    "its own Service": (
        *("warning unknown", "shop-etcd?", etcd),
        *("http://etcd:2380", "http://shop-etcd:2380"),
    ),
    "a workload beside an operator": (
        *("warning unknown", "shop-user-db?", using("A", OPERATOR)),
        *("shop-user-db-pods:5432", "shop-user-db:5432"),
    ),
    "a host in another namespace": (
        "warning unknown",
        "web.shop?",
        lambda x: [service("shop/web"), deployment("shop/web"), client("a/app", {"WEB_HOST": x})],
        *("web", "web.shop"),
    ),
    "a host with no Service": (
        *("warning unknown", "add a Service web"),
        lambda x: [*x, WEB[1], client(env={"WEB_HOST": "web"})],
        *([], [WEB[0]]),
    ),
    "no selector": (
        *("warning selector", "select by app=web"),
        lambda x: [service("web", selector=x), WEB[1]],
        *(None, {"app": "web"}),
    ),
    "one file, other labels": (
        *("warning selector", "set app: ui", lambda x: [service("front", x), listening("ui", 80)]),
        *("frontend", "ui"),
    ),
    "a copied selector": (
        *("warning selects", "select by app=api"),
        lambda x: [*WEB, service("api", x), deployment("api")],
        *("web", "api"),
    ),
    "a copied name": (
        *("warning selects", "select by app=web"),
        lambda x: [service("web", x), WEB[1], listening("pay", 81)],
        *("pay", "web"),
    ),
    "another's port": ("warning selects", "select by app=mqtt-pods", broker, "web", "mqtt-pods"),
    "a port with no number": ("error no-such-port", "its number", named_port, None, 80),
    "Istio": ("warning no-such-backend", "web?", istio, f"web-ui{WHOLE[3:]}", WHOLE),
    "OpenShift": ("warning wrong-port", "the name of one", openshift, "80-tcp", "http"),
    "a route with no port": ("error wrong-port", "the port 80", by_port, {}, {"number": 80}),
    "a number as a name": (
        "error wrong-port",
        "as a number",
        by_port,
        {"name": 80},
        {"number": 80},
    ),
    "ports of one name": ("warning wrong-target", "targetPort: 8989", same_name, 8189, 8989),
    "a whole name in a script": (
        *(
            "warning unknown",
            "shop-user-db.default.svc?",
            lambda x: in_script(f"dump {x}.default.svc"),
        ),
        *("user-db", "shop-user-db"),
    ),
    "a backend without its -svc": (
        *("warning no-such-backend", "ui-svc?", lambda x: [*WEB, *backend("ui-svc", 80), route(x)]),
        *(("ui", 81), ("ui-svc", 80)),
    ),
    "a namespaceSelector too deep": (
        *("warning selector", "move it up", lambda x: [*WEB, monitor(x)]),
        *({"namespaceSelector": {"any": True}}, {}),
    ),
    "one of many parts": (
        *("warning selector", "set app: agent", lambda x: one_of_many(x, 80)),
        *("agency", "agent"),
    ),
    "a host in a file, on the host's network": (
        *("error host-network", "ClusterFirstWithHostNet", on_the_host),
        *("ClusterFirst", "ClusterFirstWithHostNet"),
    ),
    "UDP": ("warning wrong-target", "protocol: UDP", statsd, "TCP", "UDP"),
    "PORT": ("warning wrong-target", "targetPort: 3000", lambda x: told(x, PORT="3000"), 80, 3000),
    "one file, another backend": (
        *(
            "warning no-such-backend",
            "web?",
            lambda x: [*WEB, route((x, 80), (x, 80), name="web-ui")],
        ),
        *("frontend", "web"),
    ),
    "a backend and its port": (
        *("warning no-such-backend", "web?", lambda x: [*WEB, route(x)]),
        *(("wbe", 81), ("web", 80)),
    ),
    "a monitor's bare labels": (
        *("warning selector", "under matchLabels"),
        lambda x: [service("web", labels={"a": "b"}), WEB[1], monitor(x)],
        *({"a": "b"}, {"matchLabels": {"a": "b"}}),
    ),
    "a monitor with the pods' labels": (
        *("warning selector", "give Service default/web these labels"),
        lambda x: [service("web", labels=x), WEB[1], monitor({"matchLabels": {"app": "web"}}, "m")],
        *({}, {"app": "web"}),
    ),
}
NO_MISTAKES = {
    "a placeholder": using("DB_HOST")("SHOP_USER_DB"),
    "an upstream of nginx": [*backend("my-ui", 80), *in_script("proxy_pass http://my_ui;")],
    "a numbered one": [*backend("shop-1-ui", 80), client(env={"A": "shop-2-ui:80"})],
    "its own name": etcd("etcd:2380"),
    "endpoints by hand": [
        *(service("web", selector=None), WEB[1]),
        item("Endpoints", "web", subsets=[{"addresses": [{"ip": "192.0.2.1"}], "ports": HTTP}]),
    ],
    "a monitor for one part": [*WEB, monitor({"matchLabels": {"app": "web", "is": "a"}}, "a")],
    "PORT for another Service": [
        *told(PORT="3000"),
        service("api", "web", ports=[{"port": 3000}]),
    ],
    "a pattern": in_script("cat hosts | grep -v wbe.default.svc.cluster.local"),
    "a namespace called services": [
        *(headless("services/db"), stateful_set("services/db"), service("db"), deployment("db")),
        client(env={"A": "db.db.services.svc.cluster.local:80"}),
    ],
    "another's database": [
        *using("A")("shop-cart-db.default.svc:5432"),
        client("users", {"A": "shop-user-db:5432"}),
    ],
    "a part with a longer name": using("A")("shop-user-db:5432,shop-old-user-db:5432"),
    "the same ends, another port": using("A")("shop-db:3306"),
    "a name for traces": using("OTEL_SERVICE")("shop-user-db-pods"),
    "endpoints from a program": [service("web", selector=None), WEB[1], role("endpoints")],
    "endpoints from an operator": [service("web", selector=None), WEB[1], OPERATOR],
    "one file, another port": [service("front", "frontend"), listening("ui", 81)],
    "the next version": [service("web", "web-v2"), WEB[1], listening("web-v2", 80)],
    "TCP beside UDP": statsd("TCP", "UDP"),
    "the PORT of a client": told(PORT="3306", HOST="db.example.com"),
    "PORT and another": told(PORT="3000", container={"args": ["--listen=:80"]}),
    "containerPort as the Service's": [
        service("web", ports=[{"port": 443, "targetPort": 8443}]),
        listening("web", 443),
    ],
    "the port of a part that is off": half_dead(80),
    "a URL that the program completes": [
        *(
            service("web", ports=[{"name": f"p{x}", "port": x} for x in (1, 2, 3)]),
            deployment("web"),
        ),
        client(env={"A": "http://web"}),
    ],
    "a ServiceEntry": istio("wbe.default"),
    "the pods' port in OpenShift": openshift(8080),
    "a program's name": using("JWT_SERVICE")("user-db"),
    "a program's name in a file": [*WEB, config_map("c", a="roles:\n- service: web-service\n")],
    "a broker's virtual host": using("AMQP_VHOST")("web-service"),
    "a server's own name": using("PTS_SERVER")("web-service"),
    "a part that is left out": one_of_many("agency", 81),
    "a protocol": using("A")("instance=tcp:5432"),
    "a Service for pods from elsewhere": using("A", service("search-lb", "other"))("http://search"),
    "a second port that is on by default": [
        service("web", ports=[*HTTP, {"name": "peers", "port": 5701}]),
        client("web", {"ADMIN": "81"}, {"ports": [{"containerPort": 80}, {"containerPort": 81}]}),
    ],
    "the settings of a Job": [
        *(*WEB, network_policy(policyTypes=["Ingress"])),
        client(env={"A": "http://web/"}) | {"apiVersion": "batch/v1", "kind": "Job"},
    ],
    "a program's name on a host's network": [
        *WEB,
        client(env={"OTEL_SERVICE": "web"}, hostNetwork=True),
    ],
    "peers that a program publishes": [
        *(stateful_set("db"), service("db", selector=None), headless("db-config", "db")),
        role("endpoints"),
    ],
    "a Service for the leader": [
        *(stateful_set("db"), service("db", selector={"app": "db", "role": "leader"})),
        *(headless("db-config", "db"), role("pods")),
    ],
    "a Service for one pod": [
        stateful_set("db"),
        headless("db-0", selector={"statefulset.kubernetes.io/pod-name": "db-0"}),
    ],
    "a Service for finding peers": [
        stateful_set("db", client(env={"SEED_HOSTS": "finder"})["spec"]["template"]["spec"]),
        headless("finder", "db"),
    ],
    "a second backend": [*WEB, route(("web", 80), ("docs", 80), name="web")],
    "a route for something else": [*WEB, route(("docs", 80))],
    "the API server": [service("kubernetes-ui"), route(("kubernetes", 80))],
    "a monitor of something else": [*WEB, monitor({"matchLabels": {"a": "b"}}, "other")],
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_found_once_and_its_fix_works(tmp_path, mistake):
    kind, words, case, wrong, right = MISTAKES[mistake]
    (found,) = findings("-f", save(tmp_path, *case(wrong)))
    assert f"{found['severity']} {found['code']}".startswith(kind) and words in found["fix"]
    assert corepy("lint", "-f", save(tmp_path, *case(right))) == (0, "", "")


@pytest.mark.parametrize("case", NO_MISTAKES)
def test_a_like_case_is_no_finding(tmp_path, case):
    assert findings("-f", save(tmp_path, *NO_MISTAKES[case])) == []


def test_a_folder_may_be_applied_with_another(tmp_path):
    (update := tmp_path / "update").mkdir()
    save(update, *backend("web-sticky", 80), route(("web", 80)), name="sticky.yaml")
    assert [x["code"] for x in findings("-f", tmp_path)] == ["no-such-backend"]
    save(tmp_path, *WEB, route(("web", 80)))
    report = json.loads(corepy("lint", "-f", tmp_path, "-o", "json").out)
    assert report["findings"] == [] and "its backend is web" in report["unchecked"][0]


@pytest.mark.parametrize("way", ["Egress", "Ingress"])
def test_a_policy_among_examples_is_not_held_against_other_files(tmp_path, way):
    save(tmp_path, *using("A")("http://web/"), config_map("c"))
    save(tmp_path, network_policy(policyTypes=[way]), name="deny.yaml")
    assert len(findings("-f", tmp_path)) == 1
    save(tmp_path, config_map("c"), name="chapter-2.yaml")
    ran = corepy("lint", "-f", tmp_path)
    assert ran.out == "" and "whether NetworkPolicy default/deny is applied" in ran.err
    save(tmp_path, network_policy("default/deny", policyTypes=[way]), name="deny.yaml")
    assert len(findings("-f", tmp_path)) == 1


@pytest.mark.parametrize(
    ("own", "name", "blamed"),
    [("shop-ui", "shop-admin", True), ("ui", "shop-admin", False), ("kiali-ui", "kiali", False)],
)
def test_a_chart_makes_the_backends_that_have_its_name(tmp_path, own, name, blamed):
    path = save(tmp_path, *WEB, *DB, route((name, 80), name=own))
    assert findings("-f", path) == []
    path.write_text(f"---\n# Source: shop/templates/all.yaml\n{path.read_text()}")
    assert [x["code"] for x in findings("-f", path)] == ["no-such-backend"] * blamed
    path.write_text(f"{path.read_text()}---\n{json.dumps(OPERATOR)}")
    assert findings("-f", path) == []


def test_a_service_that_fits_the_workload_in_its_file_better(tmp_path):
    save(tmp_path, *WEB)
    copied = service("api-svc", "web", ports=[{"port": 81, "targetPort": 3000}])
    save(tmp_path, copied, listening("api", 3000), name="api.yaml")
    assert [x["fix"] for x in findings("-f", tmp_path)] == ["select by app=api"]


def test_another_folder_does_not_excuse_a_service_that_is_here_too(tmp_path):
    save(tmp_path, *WEB)
    (prod := tmp_path / "prod").mkdir()
    save(prod, *using("A")("http://web/"), network_policy("default/a", policyTypes=["Ingress"]))
    assert [x["code"] for x in findings("-f", tmp_path)] == ["blocked-by-policy"]


@pytest.mark.parametrize(
    ("number", "users"),
    [
        (443, []),
        (80, [monitor({"matchLabels": {"a": "b"}}, port="tls")]),
        (80, [route(("web", 443))]),
        (80, [client(env={"A": "https://web"})]),
    ],
)
def test_one_dead_port_of_several_is_a_warning_if_something_wants_it(tmp_path, number, users):
    (found,) = findings("-f", save(tmp_path, *half_dead(number), *users))
    assert (found["code"], found["severity"]) == ("no-such-port", "warning")


def test_a_webhook_may_be_served_by_another_release(tmp_path):
    hooks = [{"clientConfig": {"service": {"name": "shop-hook", "namespace": "default"}}}]
    kind, version = "ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1"
    path = save(tmp_path, *WEB, *DB, item(kind, "shop-checks", version, webhooks=hooks))
    path.write_text(f"---\n# Source: shop/templates/all.yaml\n{path.read_text()}")
    assert findings("-f", path) == []


def test_a_repeated_service_need_fit_only_one_variant_of_its_pods(tmp_path):
    front = deployment("web")
    front["spec"]["template"]["metadata"]["labels"] = {"app": "web", "tier": "front"}
    save(tmp_path, deployment("web"), name="1.yaml")
    save(tmp_path, front, name="2.yaml")
    for name in ("3.yaml", "4.yaml"):
        save(tmp_path, service("web", selector={"app": "web", "tier": "front"}), name=name)
    assert findings("-f", tmp_path) == []


@pytest.mark.parametrize(("replicas", "severity"), [(1, "warning"), (2, "error")])
def test_a_single_pod_may_need_no_name_of_its_own(tmp_path, replicas, severity):
    items = headless("db"), stateful_set("db", serviceName="old", replicas=replicas)
    assert [x["severity"] for x in findings("-f", save(tmp_path, *items))] == [severity]


@pytest.mark.parametrize(("folder", "count"), [("k8s/db", 1), ("pkg/api/testdata/deploy", 0)])
def test_no_guess_at_a_service_in_a_far_folder(tmp_path, folder, count):
    for path, items in ((folder, WEB), ("k8s/jobs", [client(env={"A": "http://web-svc/"})])):
        (tmp_path / path).mkdir(parents=True)
        save(tmp_path / path, *items)
    assert len(findings("-f", tmp_path)) == count
