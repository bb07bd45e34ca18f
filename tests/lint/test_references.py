"""`unknown-reference`: the names that pods are given."""

import pytest

from tests.support.diagnosis import (
    CASES,
    client,
    config_map,
    corefile,
    corepy,
    deployment,
    findings,
    headless,
    item,
    save,
    service,
    stateful_set,
)

BACKENDS = [
    service("shop/orders", ports=[{"port": 5432}]),
    deployment("shop/orders"),
    service("shop/cart"),
    deployment("shop/cart"),
    headless("shop/kafka"),
    stateful_set("shop/kafka", replicas=2),
    service("data/queue", ports=[{"port": 5672}]),
    deployment("data/queue"),
]


def lint(folder, *items, flags=()):
    return findings("-f", save(folder, *BACKENDS, *items), *flags)


@pytest.mark.parametrize(
    ("key", "value", "name", "near"),
    [
        ("A", "postgres://u:p@ordres:5432/x?ssl=true", "ordres", "orders?"),
        ("A", "jdbc:postgresql://order/x", "order", "orders?"),
        ("A", "u:p@tcp(oders.shop:5432)/x", "oders.shop", "orders.shop?"),
        ("A", "host=ordres port=5432", "ordres", "orders?"),
        ("A", "Server=ordres;Database=x", "ordres", "orders?"),
        ("A", "http://crat/items", "crat", "cart?"),
        ("A", "dns:///cart-svc:80", "cart-svc", "cart?"),
        ("DB_HOST", "ordres", "ordres", "orders?"),
        ("SERVERS", "cart,ordres", "ordres", "orders?"),
        ("A", "kafka-0.kafka:9092,kafka-1.kafak:9092", "kafka-1.kafak", "kafka-1.kafka?"),
        ("A", "kafka-2.kafka:9092", "kafka-2.kafka", "change replicas"),
        ("A", "kafka-0:9092", "kafka-0", "ask for kafka-0.kafka"),
        ("A", "amqp://queue:5672", "queue", "queue.data?"),
        ("A", "queue.dtaa.svc", "queue.dtaa.svc", "queue.data.svc?"),
        ("A", "cart.data.svc:80", "cart.data.svc", "cart.shop.svc?"),
        ("A", "cart.shop.cluster.local", "cart.shop.cluster.local", "cart.shop.svc.cluster.local?"),
        ("A", "cart.shop.svc.clutser.local", "cart.shop.svc.clutser.local", "svc.cluster.local?"),
        ("A", "$(POD).kafak.shop.svc:1", "kafak.shop.svc", "kafka.shop.svc?"),
        ("A", "dnssrv+_http._tcp.crat.shop.svc", "_http._tcp.crat.shop.svc", "cart.shop.svc?"),
        ("CART_ADDR", "basket:80", "basket", "cart?"),
        ("A", "postgres:5432", "postgres", "orders?"),
        ("A", "http://$(POD_NAME).kafak:9092", "kafak", "kafka?"),
        ("A", "dnssrv+_grpc._tcp.cart.shop.svc", "_grpc._tcp.cart.shop.svc", "name a port grpc"),
        (
            "A",
            "kafka-0.kafka.svc:9092",
            "kafka-0.kafka.svc",
            "kafka-0.kafka.shop.svc.cluster.local?",
        ),
        ("A", "http://cart./", "cart.", "write cart.shop.svc.cluster.local"),
    ],
)
def test_a_wrong_name_is_found(tmp_path, key, value, name, near):
    (found,) = lint(tmp_path, client("shop/app", {key: value}))
    assert (found["code"], found["name"]) == ("unknown-reference", name)
    assert near in found["fix"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("A", "postgres://ordres:5432@orders:5432/ordres"),
        ("A", "http://cart.shop.svc.cluster.local/crat:80 kafka-1.kafka queue.data:5672"),
        ("A", "https://kubernetes.default.svc http://localhost:5432 10.0.0.1:5432"),
        ("A", "https://cart.io https://crat.example.com https://pkg.cart.dev"),
        ("A", "http://jaeger:4317 http://prometheus.monitoring.svc:9090 x.kube-system.svc"),
        ("A", "cart.shop.svc.corp.example cart.shop.svc.clusterset.local"),
        ("A", "s3://crat/ spiffe://crat.shop.svc/x /var/crat:80"),
        ("A", "$(PREFIX)crat:80 ${X}-crat:80 {{ crat }} *.shop.svc.cluster.local"),
        ("A", "order:16"),
        ("A", "gone.shop.svc.cluster.local. cart-2.shop.svc:80 cart-db.shop.svc"),
        ("A", "chown cart:999 /data; docker run cart:16"),
        ("SUFFIX_URL", "shop.svc.cluster.local"),
        ("ADVERTISED_URL", "http://cart:8080/"),
        ("A", "peers:\n- kafka-0.kafka:9092\n- kafka-2.kafka:9092\n"),
        ("A", ".".join(["a" * 58] * 4) + ".crat.shop.svc"),
        ("NAME", "ordres"),
        ("SERVERS", "kafka-0,kafka-1"),
        ("NO_PROXY", "crat.shop.svc,.svc.cluster.local"),
        ("TLS_SERVER_NAME", "crat.shop.svc"),
        ("DB_PASSWORD", "crat:80"),
        ("A", "# once http://crat:80\nupstream carts {\n}\nproxy_pass http://carts;\n"),
        ("A", 'local CartService = require "x"\nlocal cart_host = config\n'),
        ("A", "title: Traffic\nexample: details.shop.svc.cluster.local\n"),
        ("A", "echo waiting for crat:80"),
    ],
)
def test_what_is_right_or_not_sure_is_no_finding(tmp_path, key, value):
    assert lint(tmp_path, client("shop/app", {key: value})) == []


@pytest.mark.parametrize(
    ("env", "code", "severity"),
    [
        ({"A": "http://crat/"}, "unknown-reference", "error"),
        ({"A": "http://card/"}, "unknown-reference", "warning"),
        ({"A": "http://cart-v/"}, "unknown-reference", "warning"),
        ({"A": "db.shpo.svc:1"}, "unknown-reference", "warning"),
        ({"A": "amqp://queue"}, "unknown-reference", "error"),
        ({"A": "http://cart:8080"}, "wrong-port", "error"),
        ({"A": "mysql://u@orders/x"}, "wrong-port", "error"),
        ({"DB_HOST": "orders", "DB_PORT": "3306"}, "wrong-port", "error"),
        ({"A": "http://orders"}, "wrong-port", "warning"),
        ({"A": "db:\n  host: orders\n  port: 3306\n"}, "wrong-port", "warning"),
        ({"DB_URL": "http://orders", "DB_PORT": "5432"}, None, None),
        ({"A": "http://orders:$(PORT)/ kafka:1234 kafka-0.kafka:1234"}, None, None),
    ],
)
def test_only_proof_is_an_error(tmp_path, env, code, severity):
    found = [(x["code"], x["severity"]) for x in lint(tmp_path, client("shop/app", env))]
    assert found == ([(code, severity)] if code else [])


def test_a_pod_knows_its_own_name_without_a_service(tmp_path):
    def ring(replicas):
        template = client(env={"URL": "http://$(POD).peers.shop.svc.cluster.local:1"})["spec"][
            "template"
        ]
        return stateful_set("shop/ring", template["spec"], serviceName="peers", replicas=replicas)

    assert lint(tmp_path, ring(1)) == []
    assert [x["cause"] for x in lint(tmp_path, ring(3))] == ["no-such-service"]


def test_names_that_the_node_looks_up(tmp_path):
    box = {"image": "cart.shop.svc:80/app", "readinessProbe": {"httpGet": {"host": "cart"}}}
    volumes = [{"nfs": {"server": "orders.shop.svc.cluster.local"}}, {"nfs": {"server": "nas.lan"}}]
    plain = client("shop/plain", container={"image": "cart/app"})
    found = lint(tmp_path, plain, client("shop/app", container=box, volumes=volumes))
    assert {(x["code"], x["severity"]) for x in found} == {("resolved-by-node", "warning")}
    assert sorted(x["name"] for x in found) == [
        "cart",
        "cart.shop.svc",
        "orders.shop.svc.cluster.local",
    ]


def test_arguments_with_variables_filled_in(tmp_path):
    namespace = {"name": "NS", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}
    words = ["--db-host", "ordres", "--to=crat.$(NS).svc", "$(URL)", "until nc -z kafak 1; do"]
    container = {"args": words, "env": [namespace, {"name": "URL", "value": "http://carts"}]}
    found = lint(tmp_path, client("shop/app", container=container))
    assert {x["name"]: x["field"].rpartition("].")[2] for x in found} == {
        "ordres": "args[1]",
        "crat.shop.svc": "args[2]",
        "kafak": "args[4]",
        "carts": "value",
    }


@pytest.mark.parametrize(
    "use",
    [
        {"container": {"envFrom": [{"configMapRef": {"name": "c"}}]}},
        {"volumes": [{"configMap": {"name": "c"}}]},
        {"volumes": [{"projected": {"sources": [{"configMap": {"name": "c"}}]}}]},
        {"container": {"env": [{"valueFrom": {"configMapKeyRef": {"name": "c", "key": "URL"}}}]}},
    ],
)
def test_a_config_map_is_judged_from_the_pods_that_use_it(tmp_path, use):
    settings = config_map("shop/c", URL="http://crat")
    (found,) = lint(tmp_path, settings, client("shop/app", **use))
    assert found["object"] == "ConfigMap shop/c" and "from Deployment shop/app" in found["message"]
    aliases = [{"ip": "10.0.0.1", "hostnames": ["crat"]}]
    assert lint(tmp_path, settings, client("shop/app", hostAliases=aliases, **use)) == []


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_line_is_the_one_inside_a_long_value(tmp_path, end):
    text = "kind: ConfigMap\napiVersion: v1\nmetadata: {name: c, namespace: shop}\ndata:\n"
    text += "  a.conf: |\n    one\n\n    url: http://crat\n  b: >-\n    two\n    ordres:5432\n"
    (tmp_path / "c.yaml").write_bytes(text.replace("\n", end).encode())
    assert [x["line"] for x in lint(tmp_path, flags=("-f", tmp_path / "c.yaml"))] == [8, 11]


def test_only_the_name_is_printed_and_never_a_secret(tmp_path):
    secret = item("Secret", "shop/s", stringData={"URL": "postgres://hunter2.shop.svc"})
    uses = {"envFrom": [{"secretRef": {"name": "s"}}]}
    app = client("shop/app", {"A": "postgres://me:hunter2@ordres/x"}, uses)
    for form in ("text", "json", "sarif", "github"):
        ran = corepy("lint", "-f", save(tmp_path, *BACKENDS, secret, app), "-o", form)
        assert "ordres" in ran.out and "hunter2" not in ran.out + ran.err


def test_what_something_else_may_serve_is_not_blamed(tmp_path):
    app = client("shop/app", {"A": "orders-rw.shop.svc:5432"})
    assert lint(tmp_path, app)
    assert not lint(tmp_path, app, item("Cluster", "shop/orders", "postgresql.cnpg.io/v1"))
    assert not lint(tmp_path, app, flags=corefile(tmp_path, plugins="python own.py"))
    rule = "rewrite name orders-rw.shop.svc.cluster.local orders.shop.svc.cluster.local"
    assert not lint(tmp_path, app, flags=corefile(tmp_path, plugins=rule))


def test_a_dns_server_does_not_look_up_the_names_in_its_corefile(tmp_path):
    rule = config_map("shop/c", Corefile="rewrite name crat.shop.svc.cluster.local cart.shop.svc")
    server = client("shop/dns", dnsPolicy="Default", volumes=[{"configMap": {"name": "c"}}])
    assert lint(tmp_path, rule, server) == []
    assert lint(tmp_path, config_map("shop/c", **{"cart.server": "crat:80"}))


def test_another_apps_service_is_not_taken_for_the_one_meant(tmp_path):
    other = service("shop/blog-mysql"), deployment("shop/blog-mysql")
    assert not lint(tmp_path, *other, client("shop/app", {"DB_HOST": "mysql"}))
    assert not lint(tmp_path, *other, client("shop/app", {"MYSQL_HOST": "db"}))
    assert lint(tmp_path, *other, client("shop/blog-web", {"DB_HOST": "mysql"}))


def test_a_namespace_that_was_only_assumed_is_not_held_against_a_name(tmp_path):
    path = save(tmp_path, service("db"), deployment("db"), client(env={"A": "db.shop.svc:80"}))
    assert findings("-f", path) == []
    assert [x["fix"] for x in findings("-f", path, "-n", "prod")] == ["did you mean db.prod.svc?"]


def test_a_service_for_pods_that_come_from_elsewhere(tmp_path):
    assert lint(tmp_path, service("shop/sidecar", selector={"example.com/part": "metrics"})) == []


def test_four_everyday_breaks():
    found = findings("-f", CASES / "broken-clients.yaml")
    assert [(x["line"], x["code"], x["cause"]) for x in found] == [
        (17, "unknown-reference", "no-such-namespace"),
        (27, "host-network-dns-policy", None),
        (32, "unknown-reference", "no-such-service"),
        (37, "dns-egress-blocked", None),
    ]
