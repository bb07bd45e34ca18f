"""Reading credentials: kubeconfig files, and what `corepy check` says of them."""

import os
import subprocess
import sys

import pytest

from corepy import ConfigError
from corepy.kube import Source
from corepy.kube.client.credentials import Credentials
from tests.support.server import COREPY

KUBECONFIG = """\
current-context: one
contexts:
- {name: one, context: {cluster: local, user: ann, namespace: shop}}
- {name: two, context: {cluster: local}}
clusters:
- {name: local, cluster: {server: "https://127.0.0.1:1/"}}
users:
- {name: ann, user: {token: secret}}
"""


@pytest.fixture
def path(tmp_path):
    (written := tmp_path / "kubeconfig").write_text(KUBECONFIG)
    return written


@pytest.fixture(autouse=True)
def outside_a_pod(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


def read(path=None, context=None):
    return Credentials(Source(kubeconfig=path, context=context), in_cluster=False)


async def authorization(credentials):
    headers, _ = await credentials.current()
    return dict(headers).get("Authorization")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_current_context(path, encoding):
    path.write_text(KUBECONFIG, encoding=encoding, newline="\r\n")
    profile = (credentials := read(path)).profile
    assert (profile.context, profile.namespace) == ("one", "shop")
    assert profile.server == "https://127.0.0.1:1"
    assert await authorization(credentials) == "Bearer secret"


async def test_named_context(path):
    assert await authorization(read(path, "two")) is None


async def test_first_file_wins_and_paths_are_relative_to_their_file(path, tmp_path, monkeypatch):
    (folder := tmp_path / "first").mkdir()
    (folder / "token").write_text("mine\n")
    (folder / "config").write_text("users: [{name: ann, user: {tokenFile: token}}]")
    (tmp_path / "empty").write_text("")
    (tmp_path / "last").write_text("current-context: two")
    names = ["first/config", "absent", "empty", "kubeconfig", "last"]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in names))
    assert await authorization(read()) == "Bearer mine"


def test_server_never_takes_the_users_kubeconfig(path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(path))
    with pytest.raises(ConfigError, match="not in a pod"):
        Credentials(Source(), in_cluster=True)


async def test_edits_are_followed_but_not_a_broken_one_nor_another_context(path):
    credentials = read(path)
    path.write_text(KUBECONFIG[:40])
    assert await authorization(credentials) == "Bearer secret"
    path.write_text(KUBECONFIG.replace("secret", "new").replace("context: one", "context: two"))
    assert await authorization(credentials) == "Bearer new"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("current-context: one", "current-context: onee", "did you mean 'one'"),
        ("current-context: one", "", "no current-context"),
        ("name: local", "name: other", "no cluster named 'local'"),
        ("https://127.0.0.1:1/", "https://127.0.0.1:port", "not a server's URL"),
        ("token: secret", "token: [secret", "kubeconfig:8: this is not YAML"),
        ("token: secret", "token: [secret]", r"not a kubeconfig.*users\[0\].user.token"),
        ("token: secret", 'token: "secret\\nX: y"', "not one line"),
        ("token: secret", "tokenFile: absent", "absent: there is no such file"),
        ("token: secret", "client-key-data: c2VjcmV0", "not a matching pair"),
        ("token: secret", "auth-provider: {name: azure}", "'azure' is not supported"),
        ("{server", "{certificate-authority-data: A, server", "not PEM text in base64"),
        ("{server", "{certificate-authority: kubeconfig, server", "not a PEM certificate"),
        ("{server", "{proxy-url: 'socks5://127.0.0.1:1', server", "not an http or https URL"),
        (KUBECONFIG, "[" * 5000, "not a kubeconfig"),
    ],
    ids=lambda text: text[:20],
)
def test_faults_are_named_and_show_no_secret(path, old, new, message):
    path.write_text(KUBECONFIG.replace(old, new))
    with pytest.raises(ConfigError, match=message) as raised:
        read(path)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("command", "option", "code", "words"),
    [
        ("check", "", 0, "kubernetes"),
        ("check", "kubeconfig absent", 0, "absent does not exist here"),
        ("check", "endpoint https://127.0.0.1:1\ntls a b c", 0, "a does not exist here"),
        ("check", "kubeconfig kubeconfig three", 1, "no context named 'three'"),
        ("", "kubeconfig absent", 1, "Corefile:2: kubernetes: absent: there is no such"),
        ("", "", 1, "use kubeconfig, endpoint or manifests"),
    ],
)
def test_check_and_start(path, tmp_path, command, option, code, words):
    (tmp_path / "Corefile").write_text(f".:1053 {{\nkubernetes cluster.local {{\n{option}\n}}\n}}")
    arguments = [*COREPY, *command.split(), "-conf", "Corefile"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == code
    assert words in done.stdout + done.stderr


def test_logging_in_leaves_the_generated_client_unloaded_but_importable():
    script = """if True:
        import asyncio, sys
        from corepy.kube.client.login import log_in
        login = asyncio.run(log_in({"username": "ann", "password": "pw"}))
        assert login.authorization == "Basic YW5uOnB3"
        assert "urllib3" not in sys.modules
        from kubernetes_asyncio import client, config
        assert client.CoreV1Api and config.kube_config.ApiClient is client.ApiClient
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
