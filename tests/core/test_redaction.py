"""No secret is printed, and ordinary text is left alone."""

import base64
import json
import logging
import random
from pathlib import Path

import pytest

from corepy import ConfigError, Directive, hide_secrets, load_configuration, mark_secret, redaction
from corepy.kube.client import kubeconfig
from corepy.kube.client.profile import Files
from corepy.report.logs import LineHandler

KEY = "c2VjcmV0IGZvciB0aGlzIGV4YW1wbGUgb25seS4uLi4="


@pytest.fixture(autouse=True)
def nothing_marked(monkeypatch):
    monkeypatch.setattr(redaction, "_marked", {})


@pytest.mark.parametrize(
    "text",
    [
        "tsig {\n    secret k. %s\n}",
        "tsig { secret k. %s }",
        "tsig {secret k. %s}",
        "--add 'tsig {\\n secret k. %s\\n}': no such thing",
        '+        secret k. "%s"  # ours',
        "secret k. %s",
        "secret %s",
        "tsig {\n  secret %s\n}",
        "tsig {\n  secrte k. %s\n}",
        "tsig {\n  secret k.\n  %s\n}",
        "tsig k. %s",
        'key "k." { algorithm hmac-sha256; secret "%s"; };',
    ],
)
def test_a_key_is_known_by_its_form(text):
    chance = random.Random(1)
    for size in (16, 20, 24, 32, 48, 64) * 5:
        key = base64.b64encode(chance.randbytes(size)).decode()
        assert hide_secrets(text % key) == text % "***"


@pytest.mark.parametrize(
    "text",
    [
        "etcd {\n  credentials root %s\n}",
        "etcd { path /dns credentials root %s }",
        "-    credentials root %s",
        "redis {\n  password %s\n}",
        "api { auth_token %s }",
        "tsig { secret k. %s }",
        "'https://me:%s@host:6443/x' is not a server's URL",
        "redis://:%s@host",
        "endpoint me:%s@host:2379",
        "postgres host=db password=%s user=me",
        "https://host/?access_token=%s&x=1",
        "  token: %s",
    ],
)
@pytest.mark.parametrize("password", ["hunter", "p@ss/w:rd!", "Tr0ub4dor"])
def test_a_password_is_known_by_its_place(text, password):
    assert hide_secrets(text % password) == text % "***"


def test_json_stays_json():
    text = json.dumps({"added": [f"tsig {{\n secret k. {KEY}\n}}", "etcd {\n credentials a b\n}"]})
    added = ["tsig {\n secret k. ***\n}", "etcd {\n credentials a ***\n}"]
    assert json.loads(hide_secrets(text)) == {"added": added}


@pytest.mark.parametrize(
    "text",
    [
        "Corefile:3: secret: it takes two arguments; write: secret NAME KEY",
        "add tsig { secret NAME KEY }",
        "etcd { credentials USER PASSWORD }",
        'write: key "NAME" { algorithm hmac-sha256; secret "BASE64"; };',
        "tsig {\n  secret k. {$KEY}\n  secrets /etc/coredns/keys/Transfer2\n  require all\n}",
        "cannot get credentials from /usr/bin/python3",
        "the token is missing or wrong; send Authorization: Bearer TOKEN",
        'MountVolume.SetUp failed: secret "web-tls" not found for CustomResourceDefinition',
        "    secretName: web-tls",
        "registry.test:5000/corepy:1.2@sha256:" + "ab12" * 16,
        "http://web:8080/users/@me and ssh://git@host and mailto:me@example.test",
        f'k._domainkey.example.test. 30 IN TXT "v=DKIM1; p={KEY}"',
        f"example.test. 30 IN DNSKEY 257 3 15 {KEY}",
        "secret.example.test. 30 IN A 192.0.2.1",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert hide_secrets(text) == text


@pytest.mark.parametrize(
    ("lines", "secret"),
    [
        ("tsig {\n secret k.\n %s\n}", KEY),
        ("tsig {\n secret %s k.\n}", KEY),
        ("tsig {\n secrets k. %s\n}", KEY),
        ("tsig {\n secrets %s\n}", KEY),
        ("tsig {\n require A %s\n}", KEY),
        ("tsig k. %s", KEY * 2),
        ("%s", KEY),
        ("etcd {\n credentials root\n %s\n}", "hunter"),
        ("etcd {\n tls a b credentials root %s\n}", "Tr0ub4dor"),
        ("forward . https://me:%s@127.0.0.1/dns-query", "hunter"),
        ("forward . me:%s@127.0.0.1", "hunter"),
        ("grpc . me:%s@127.0.0.1", "hunter"),
        ("kubernetes {\n endpoint https://me:%s@127.0.0.1\n}", "hun/ter"),
        ("control {\n token_file %s\n}", "0f" * 32),
    ],
)
@pytest.mark.parametrize("from_variable", [False, True])
def test_no_error_in_a_corefile_shows_a_secret(lines, secret, from_variable, monkeypatch):
    secret = secret.replace("=c2", "c2")
    monkeypatch.setenv("S", secret)
    with pytest.raises(ConfigError) as caught:
        load_configuration(
            "Corefile", ". {\n%s\n}" % (lines % ("{$S}" if from_variable else secret))
        )
    assert secret[:12].lower() not in f"{caught.value} {vars(caught.value)}".lower()


@pytest.mark.parametrize("token", ["*s3cr3t", "{{s3cr3t", "!s3cr3t!x y", "{%s3cr3t", '"s3cr3t'])
def test_a_token_that_yaml_cannot_parse(tmp_path, token):
    (path := tmp_path / "config").write_text(f"users:\n- name: me\n  user:\n    token: {token}\n")
    with pytest.raises(ConfigError, match=r"config:\d: ") as caught:
        kubeconfig.load(Files(), [path], None)
    assert "s3cr3t" not in str(caught.value)


def test_the_log_hides_a_plugins_secret_also_in_a_traceback():
    lines, password = [], Directive("login", ["me", "Tr0ub4dor"]).secret(1)
    error = ValueError(f"{password} is wrong")
    record = logging.LogRecord("corepy", 40, "", 0, "as %s", (password,), (ValueError, error, None))
    LineHandler(lines.append).emit(record)
    assert lines == ["[ERROR] as ***\n    ValueError: *** is wrong"]


def test_a_key_from_a_file_is_marked(tmp_path):
    (tmp_path / "keys").write_text(f'key "k." {{ secret "{KEY}"; }};')
    load_configuration("Corefile", f". {{\n tsig {{\n secrets {Path(tmp_path, 'keys')}\n}}\n}}")
    assert hide_secrets(f"saw {KEY}") == "saw ***"


def test_a_password_that_is_a_word_is_hidden_only_in_quotes():
    mark_secret("cluster")
    assert hide_secrets("the cluster has no 'cluster'") == "the cluster has no '***'"


def test_the_oldest_values_are_forgotten(monkeypatch):
    monkeypatch.setattr(redaction, "MAX_MARKED_BYTES", 2500)
    for value in ("Secret-1", "Secret-2", "Secret-1", "Secret-3"):
        mark_secret(value)
    assert hide_secrets("Secret-1 Secret-2 Secret-3") == "*** Secret-2 ***"
