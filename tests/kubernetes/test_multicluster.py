"""ServiceImports under clusterset.local."""

import pytest

from corepy.testing import Harness
from tests.lab import objects, sandbox
from tests.support.diagnosis import item, save, service
from tests.support.editing import until_answered, until_logged
from tests.support.server import eventually
from tests.support.store import alias
from tests.support.watching import definition

GROUP = "multicluster.x-k8s.io"
HTTP = [{"name": "http", "port": 80, "protocol": "TCP"}]


def corefile(*options):
    lines = "\n".join(options)
    return f""". {{
        cache 30
        metadata
        kubernetes cluster.local clusterset.local in-addr.arpa {{
            multicluster clusterset.local
            {lines}
        }}
    }}"""


def imported(key, *ips, type="ClusterSetIP", ports=HTTP):
    spec = {"type": type, "ips": list(ips), "ports": ports}
    return item("ServiceImport", key, f"{GROUP}/v1alpha1", spec=spec)


def part(key, cluster, *endpoints):
    found = objects.endpoint_slice(key, "http:80", list(endpoints), cluster)
    found["metadata"]["labels"] = {
        "multicluster.kubernetes.io/service-name": key.partition("/")[2],
        "multicluster.kubernetes.io/source-cluster": cluster,
    }
    return found


APP = [
    service("shop/web", clusterIP="10.96.0.1"),
    service("shop/local", clusterIP="10.96.0.2"),
    alias("shop/far", "web.shop.svc.clusterset.local"),
    imported("shop/web", "10.42.0.1", "fd00:42::1"),
    imported("shop/pending"),
    imported("shop/portless", "10.42.0.2", ports=[]),
    imported("shop/db", type="Headless"),
    imported("shop/empty", type="Headless"),
    part("shop/web", "east", objects.endpoint("10.1.0.9")),
    part("shop/db", "east", objects.endpoint("10.1.0.1", hostname="db-0")),
    part("shop/db", "west", objects.endpoint("10.2.0.1", hostname="db-0")),
    part("shop/db", "north", objects.endpoint("10.3.0.1", ready=False)),
]
DB = "db.shop.svc.clusterset.local."


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("web.shop.svc", ["10.42.0.1"]),
        ("web.shop.svc AAAA", ["fd00:42::1"]),
        ("web.shop.svc TXT", []),
        ("_http._tcp.web.shop.svc SRV", ["0 50 80 web.shop.svc.clusterset.local."]),
        ("_ftp._tcp.web.shop.svc SRV", "NXDOMAIN"),
        ("10-1-0-9.east.web.shop.svc", ["10.1.0.9"]),
        ("db.shop.svc", ["10.1.0.1", "10.2.0.1"]),
        ("db.shop.svc SRV", [f"0 50 80 db-0.east.{DB}", f"0 50 80 db-0.west.{DB}"]),
        ("db-0.west.db.shop.svc", ["10.2.0.1"]),
        ("db-0.db.shop.svc", "NXDOMAIN"),
        ("db-0.south.db.shop.svc", "NXDOMAIN"),
        ("10-3-0-1.north.db.shop.svc", "NXDOMAIN"),
        ("empty.shop.svc", "NXDOMAIN"),
        ("pending.shop.svc", []),
        ("portless.shop.svc", "NXDOMAIN"),
        ("local.shop.svc", "NXDOMAIN"),
        ("shop.svc", []),
        ("nowhere.svc", "NXDOMAIN"),
        ("10-1-0-1.shop.pod", ["10.1.0.1"]),
        ("dns-version TXT", ['"1.1.0"']),
        ("web.shop.svc.cluster.local.", ["10.96.0.1"]),
        ("db.shop.svc.cluster.local.", "NXDOMAIN"),
        ("far.shop.svc.cluster.local.", ["10.42.0.1", "web.shop.svc.clusterset.local."]),
        ("1.0.42.10.in-addr.arpa. PTR", "NXDOMAIN"),
        ("1.0.1.10.in-addr.arpa. PTR", "NXDOMAIN"),
    ],
)
async def test_answers(tmp_path, question, expected):
    save(tmp_path, *APP)
    name, _, type = question.partition(" ")
    async with Harness(corefile("manifests .", "pods insecure"), folder=tmp_path) as server:
        reply = await server.ask(
            name if name[-1] == "." else f"{name}.clusterset.local", type or "A"
        )
    assert (sorted(reply.values) if reply.rcode == "NOERROR" else reply.rcode) == expected


async def test_edits_show_and_move_the_serial(tmp_path, caplog):
    save(tmp_path, *APP)
    async with Harness(corefile("manifests ."), folder=tmp_path) as server:
        before = (await server.ask("clusterset.local", "SOA")).values
        for _ in range(3):
            assert (await server.ask(f"db-0.west.{DB}")).values == ["10.2.0.1"]
        moved = part("shop/db", "west", objects.endpoint("10.2.0.2", hostname="db-0"))
        save(tmp_path, *APP, moved, imported("shop/web", "10.42.0.1", ports="none"))
        await until_answered(server, f"db-0.west.{DB}", ["10.2.0.2"])
        await until_logged(caplog, "failed for ServiceImport shop/web")
        assert (await server.ask("web.shop.svc.clusterset.local")).rcode == "NXDOMAIN"
        assert (await server.ask("clusterset.local", "SOA")).values != before


async def test_a_transfer_has_imports_only(tmp_path):
    save(tmp_path, *APP)
    async with Harness(corefile("manifests ."), folder=tmp_path) as server:
        names = {x.name for x in server.plugin("kubernetes").transfer("clusterset.local.")}
    assert {f"db-0.east.{DB}", f"_http._tcp.{DB}", "web.shop.svc.clusterset.local."} <= names
    assert "local.shop.svc.clusterset.local." not in names


def test_a_cluster(serve, cluster, api, namespace):
    crd = definition(GROUP, "ServiceImport", version="v1alpha1")
    path = f"/apis/{GROUP}/v1alpha1/namespaces/{namespace}/serviceimports"
    api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
    eventually(lambda: GROUP in str(api.call("GET", "/apis")))
    api.call("POST", path, imported(f"{namespace}/db", type="Headless"))
    api.create(part(f"{namespace}/db", "east", objects.endpoint("10.1.0.1", hostname="db-0")))
    kubeconfig = cluster.kubeconfig({"token": cluster.token(sandbox.COREDNS_READS, namespace)})
    server = serve(corefile(f"kubeconfig {kubeconfig}", "startup_timeout 100ms"))
    name = f"db-0.east.db.{namespace}.svc.clusterset.local"

    server.wait_for_log("no permission to list serviceimports")
    eventually(lambda: server.values("kubernetes.default.svc.cluster.local"))
    assert [server.rcode(name) for _ in range(3)] == ["SERVFAIL"] * 3
    role = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/system:{namespace}"
    rule = {"apiGroups": [GROUP], "resources": ["serviceimports"], "verbs": ["list", "watch"]}
    api.call("PATCH", role, {"rules": [*api.call("GET", role)["rules"], rule]})
    eventually(lambda: server.values(name) == ["10.1.0.1"])
    api.call("DELETE", f"{path}/db")
    eventually(lambda: server.rcode(name) == "NXDOMAIN")
