"""Reading credentials: kubeconfig files, and what `corepy check` says of them."""

import base64
import json
import os
import signal
import subprocess

import pytest

from corepy import ConfigError
from corepy.kube import ApiError, Source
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


async def test_a_token_stands_in_for_a_missing_token_file(path):
    path.write_text(KUBECONFIG.replace("token: secret", "token: secret, tokenFile: absent"))
    assert await authorization(credentials := read(path)) == "Bearer secret"
    (path.parent / "absent").write_text("newer\n")
    assert await authorization(credentials) == "Bearer newer"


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
        ("token: secret", "token: [secret", "kubeconfig:8: invalid YAML"),
        ("token: secret", "token: [secret]", "kubeconfig:8: token must be text"),
        ("token: secret", 'token: "secret\\nX: y"', "not one line"),
        ("token: secret", "tokenFile: absent", "absent: there is no such file"),
        ("token: secret", "client-key-data: c2VjcmV0", "not a matching pair"),
        ("token: secret", "auth-provider: {name: azure}", "'azure' is not supported"),
        ("{server", "{certificate-authority-data: A, server", "not PEM text in base64"),
        ("{server", "{certificate-authority: kubeconfig, server", "not a PEM certificate"),
        ("{server", "{proxy-url: 'ftp://127.0.0.1:1', server", "not an http, https or socks5"),
        (KUBECONFIG, "[" * 5000, "kubeconfig:1: .*nest"),
        (KUBECONFIG, "- a", "not a kubeconfig"),
        ("token: secret", "exec: {command: x}", "kubeconfig:8: exec has no apiVersion"),
        ("token: secret", "auth-provider: 7", "its user is malformed"),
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


@pytest.mark.parametrize(
    "unused",
    [
        "clusters:\n- {name: unused, cluster: {server: null}}",
        "clusters:\n- {name: unused, cluster: null}",
        "users:\n- {name: unused, user: {exec: {command: x}}}",
        "users:\n- {name: unused, user: {exec: {command: x, env: [{name: A}], args: null}}}",
        "users:\n- {name: 2024-01-01, user: {auth-provider: {name: azure}}}",
        "contexts:\n- {name: unused}",
    ],
)
async def test_an_unused_entry_does_no_harm(path, unused):
    path.write_text(KUBECONFIG.replace(unused.partition("\n")[0], unused))
    assert await authorization(read(path)) == "Bearer secret"


async def test_a_user_that_is_not_listed_is_anonymous(path):
    path.write_text(KUBECONFIG.replace("name: ann", "name: bob"))
    assert await authorization(read(path)) is None


def with_plugin(path, script, cluster="", **config):
    """A kubeconfig whose user runs this shell script, and then prints a token."""
    version = "client.authentication.k8s.io/v1"
    reply = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "t"}})
    (plugin := path.with_name("plugin")).write_text(
        f"#!/bin/sh\ncd {path.parent}\n{script}\necho '{reply}'\n"
    )
    plugin.chmod(0o755)
    config = {"apiVersion": version, "command": "./plugin", "env": [{"name": "EMPTY"}]} | config
    text = KUBECONFIG.replace("token: secret", f"exec: {json.dumps(config)}")
    path.write_text(text.replace("{server", "{" + cluster + "server"))
    return read(path)


@pytest.mark.parametrize("provided", [True, False])
async def test_provide_cluster_info(path, provided):
    extension = "extensions: [{name: client.authentication.k8s.io/exec, extension: {a: b}}], "
    script = 'printf %s "$KUBERNETES_EXEC_INFO" > info'
    credentials = with_plugin(path, script, extension, provideClusterInfo=provided)
    assert await authorization(credentials) == "Bearer t"
    cluster = {"server": "https://127.0.0.1:1/", "config": {"a": "b"}}
    spec = json.loads(path.with_name("info").read_text())["spec"]
    assert spec.get("cluster") == (cluster if provided else None)


async def test_an_exec_plugin_whose_child_keeps_stderr_open(path):
    script = "yes | head -c 200000 >&2\nsleep 600 >/dev/null &\necho $! > child"
    try:
        assert await authorization(with_plugin(path, script)) == "Bearer t"
    finally:
        os.kill(int(path.with_name("child").read_text()), signal.SIGTERM)


@pytest.mark.parametrize(
    ("script", "config", "words"),
    [
        ("", {"command": "absent-cli", "installHint": "Run:\n  brew it"}, "Run: brew it"),
        ("echo log in first >&2; exit 3", {}, "status 3. log in first"),
        ("echo secret", {}, "did not print an ExecCredential"),
        ("", {"apiVersion": "client.authentication.k8s.io/v1beta1"}, "and not in"),
    ],
)
async def test_an_exec_plugins_failure_is_explained(path, script, config, words):
    with pytest.raises(ApiError, match=words):
        await authorization(with_plugin(path, script, **config))


async def test_the_oidc_provider(path):
    claims = base64.urlsafe_b64encode('{"exp":9999999999,"name":"Zoë ???"}'.encode())
    token = f"e30.{claims.decode().rstrip('=')}.c2ln"
    assert "_" in token
    provider = f"auth-provider: {{name: oidc, config: {{id-token: {token}}}}}"
    path.write_text(KUBECONFIG.replace("token: secret", provider))
    assert await authorization(read(path)) == f"Bearer {token}"
