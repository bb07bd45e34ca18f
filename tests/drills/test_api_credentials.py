"""Every way to log in to the API server, and credentials that change under a running corepy."""

import base64
import json
import os
import shlex
import sys
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from tests.lab import sandbox
from tests.support import server as server_support
from tests.support.cluster import start_cluster
from tests.support.informed import App, corefile, wait_until_live
from tests.support.needs import needs
from tests.support.server import eventually

CLIENTS = trustme.CA()
EXEC_VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One that accepts client certificates."""
    work = tmp_path_factory.mktemp("cluster")
    CLIENTS.cert_pem.write_to_path(work / "clients.crt")
    with start_cluster(work, f"--client-ca-file={work}/clients.crt") as own:
        yield own


@pytest.fixture
def app(api, namespace):
    return App(api, namespace, "web")


@pytest.fixture
def pem():
    """An administrator's certificate and key."""
    issued = CLIENTS.issue_cert("a.test", common_name="tester", organization_name="system:masters")
    return issued.cert_chain_pems[0].bytes().decode(), issued.private_key_pem.bytes().decode()


def replace_file(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


class ExecPlugin:
    """It prints what it was last given."""

    def __init__(self, folder):
        self._file = folder / "credential.json"
        self.user = {"exec": {"apiVersion": EXEC_VERSION, "command": "cat"}}
        self.user["exec"]["args"] = [str(self._file)]

    def give(self, **status):
        reply = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status}
        replace_file(self._file, json.dumps(reply))


def test_endpoint_with_tls(serve, cluster, app, pem, tmp_path):
    (tmp_path / "client.crt").write_text(pem[0])
    (tmp_path / "client.key").write_text(pem[1])
    options = f"endpoint {cluster.url}", f"tls client.crt client.key {cluster.ca}"
    assert app.is_served_by(wait_until_live(serve(corefile(*options))))


@pytest.mark.parametrize("given_by", ["kubeconfig", "exec plugin"])
def test_client_key_is_written_to_no_file(serve, cluster, app, pem, tmp_path, given_by):
    certificate, key = (base64.b64encode(text.encode()).decode() for text in pem)
    user = {"client-certificate-data": certificate, "client-key-data": key}
    if given_by == "exec plugin":
        plugin = ExecPlugin(tmp_path)
        plugin.give(clientCertificateData=pem[0], clientKeyData=pem[1])
        user = plugin.user
    authority = {"certificate-authority-data": base64.b64encode(cluster.ca.read_bytes()).decode()}
    (temporary := tmp_path / "tmp").mkdir()
    os.utime(temporary, (0, 0))
    option = f"kubeconfig {cluster.kubeconfig(user, **authority)} test"
    server = wait_until_live(serve(corefile(option), env={"TMPDIR": str(temporary)}))
    assert app.is_served_by(server)
    assert temporary.stat().st_mtime == 0


def test_expired_exec_credential_is_renewed_before_use(serve, cluster, gateway, tmp_path):
    plugin = ExecPlugin(tmp_path)
    expiry = datetime.now(UTC) + timedelta(seconds=3)
    plugin.give(token="old", expirationTimestamp=expiry.isoformat())
    kubeconfig = cluster.kubeconfig(plugin.user, server=gateway.url)
    wait_until_live(serve(corefile(f"kubeconfig {kubeconfig}")))
    assert {call.headers["Authorization"] for call in gateway.calls} == {"Bearer old"}

    plugin.give(token="new")
    eventually(lambda: datetime.now(UTC) > expiry)
    calls = len(gateway.calls)
    gateway.break_watches()
    eventually(lambda: len(gateway.calls) >= calls + 3)
    assert {call.headers["Authorization"] for call in gateway.calls[calls:]} == {"Bearer new"}


def test_exec_plugin_that_fails_or_is_rejected_is_run_again(serve, cluster, app, tmp_path):
    plugin = ExecPlugin(tmp_path)
    kubeconfig = cluster.kubeconfig(plugin.user)
    server = serve(corefile(f"kubeconfig {kubeconfig}", "startup_timeout 100ms"))
    server.wait_for_log("cannot get credentials from cat")
    plugin.give(token="revoked")
    server.wait_for_log("Unauthorized (HTTP 401)")
    plugin.give(token=cluster.reader_token)
    assert app.is_served_by(wait_until_live(server))


@needs("namespaces")
def test_pod_picks_up_a_rotated_token_and_ca(serve, private_cluster, tmp_path, monkeypatch):
    cluster, account = private_cluster, tmp_path / "account"
    account.mkdir()
    (account / "token").write_text(cluster.token(sandbox.COREDNS_READS, "old"))
    (account / "ca.crt").write_text(cluster.ca.read_text())
    mount = f"""mount -t tmpfs tmpfs /var/run && mkdir -p {sandbox.ACCOUNT.parent} &&
        ln -s {shlex.quote(str(account))} {sandbox.ACCOUNT} && exec "$@" """
    in_pod = ["unshare", "-m" if os.geteuid() == 0 else "-rm", "sh", "-c", mount, "sh"]
    command = [*in_pod, sys.executable, "-X", "importtime", "-m", "corepy"]
    monkeypatch.setattr(server_support, "COREPY", command)
    env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(cluster.port)}
    server = wait_until_live(serve(corefile(), env=env))
    assert "aiohttp" in server.log and "kubernetes_asyncio" not in server.log

    token = cluster.token(sandbox.COREDNS_READS, "new")
    cluster.api.call("DELETE", "/api/v1/namespaces/kube-system/serviceaccounts/old")
    cluster.stop_apiserver()
    authority, serving, cluster.ca = trustme.CA(), tmp_path / "serving.pem", tmp_path / "new.crt"
    authority.cert_pem.write_to_path(cluster.ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(serving)
    cluster.start_apiserver(f"--tls-cert-file={serving}", f"--tls-private-key-file={serving}")
    app = App(cluster.api, "default", "web")

    server.wait_for_log("its certificate is not trusted")
    replace_file(account / "ca.crt", cluster.ca.read_text())
    server.wait_for_log("Unauthorized (HTTP 401)")
    replace_file(account / "token", token)
    eventually(lambda: app.is_served_by(server), 5)
    assert "Traceback" not in server.log
