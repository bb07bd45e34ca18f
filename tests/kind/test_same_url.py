"""docs/same-url.md on real kind, with real Traefik."""

import json
from pathlib import Path

import pytest
import trustme

from tests.kind.cluster import NODES, WORK
from tests.support.server import eventually
from tests.support.watching import definition

MANIFESTS = Path(__file__).with_name("same_url.yaml")
HOSTS = "auth.localtest.me", "pr-1.apps.localtest.me", "ir.localtest.me"
TRAEFIK_KINDS = """
    IngressRoute IngressRouteTCP IngressRouteUDP Middleware MiddlewareTCP ServersTransport
    ServersTransportTCP TLSOption TLSStore TraefikService
""".split()  # noqa: SIM905
FETCH = """
import ssl, sys, urllib.request
trust = ssl.create_default_context(cadata=sys.argv[2])
print(urllib.request.urlopen(sys.argv[1], context=trust, timeout=5).read().decode())
"""
ON_THE_HOST = """
python3 -m http.server 8099 --directory "$1" >/dev/null 2>&1 & trap "kill $!" EXIT
until python3 -c 'import socket; socket.create_connection(("127.0.0.1", 8099))'; do kill -0 $!; done
shift; "$@"
"""


@pytest.fixture
def authority(kind):
    """Traefik and its objects, which come after `corepy up` as its CRDs do."""
    kind.run("kind", "load", "image-archive", f"--nodes={NODES[0]}", WORK / "images/traefik.tar")
    kind.up("--reset")
    issuer = trustme.CA()
    issued = issuer.issue_cert(*HOSTS)
    files = {"tls.crt": issued.cert_chain_pems[0], "tls.key": issued.private_key_pem}
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "dev-tls", "namespace": "sso"},
        "stringData": {name: pem.bytes().decode() for name, pem in files.items()},
    }
    definitions = [definition("traefik.io", x, version="v1alpha1") for x in TRAEFIK_KINDS]
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "sso"}}
    try:
        kind.apply(namespace, secret, *definitions)
        kind.kubectl("wait", "--for=condition=Established", "crd", "--all")
        eventually(lambda: kind.kubectl("get", "sa", "default", "-n", "sso", check=False), 60)
        kind.apply(MANIFESTS.read_text())
        yield issuer.cert_pem.bytes().decode()
    finally:
        kind.kubectl("delete", "--wait=false", "--filename", MANIFESTS, check=False)
        kind.down("--purge")


def test_a_pod_and_the_host_fetch_the_same_urls(kind, authority, tmp_path):
    def explain(name):
        return json.loads(kind.corepy("explain", name, "-o", "json", check=False).stdout)

    def addresses(report):
        return [record.split()[-1] for record in report["answers"]]

    for host in HOSTS:
        fetch = "python3", "-c", FETCH, f"https://{host}/", authority
        eventually(lambda x=fetch: "issuer-ok" in kind.run(*x, check=False).stdout, 180)
        eventually(lambda x=fetch: "issuer-ok" in kind.exec(*x, node=NODES[1], check=False), 120)
    assert kind.lookup("unclaimed.localtest.me") == "127.0.0.1"
    report = explain("ir.localtest.me")
    assert addresses(report) == [kind.get("service", "traefik", "-n", "sso")["spec"]["clusterIP"]]
    assert "IngressRoute sso/auth has this host" in json.dumps(report)

    (tmp_path / "index.html").write_text("from the host")
    fetch = "python3", "-c", FETCH, "http://host.docker.internal:8099/", authority
    in_pod = "kubectl", "exec", kind.prober(NODES[2]), "--", *fetch
    assert "from the host" in kind.run("sh", "-ec", ON_THE_HOST, "-", tmp_path, *in_pod).stdout

    for name in (NODES[1], "host.docker.internal"):
        got = kind.exec("getent", "ahostsv4", name).split()[0]
        assert addresses(explain(name)) == [got]
    assert not explain("kind-worker9")["resolves"]
