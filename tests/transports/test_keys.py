"""Schemes in a Corefile: what is accepted, warned of and refused, and what is loaded for it."""

import socket
import subprocess
import sys

import pytest

from corepy import ConfigError, Offline, load_configuration
from corepy.cli import main
from corepy.testing import Harness
from tests.support.encrypted import query, write_certificate

TLS = "tls cert.pem key.pem"


@pytest.fixture(autouse=True)
def certificates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_certificate(tmp_path)


def load(text, **how):
    return load_configuration("Corefile", text.replace(";", "\n"), **how)


def test_default_ports_and_the_shape_of_keys():
    (block,) = load(f"a tls://b quic://b https://c grpc://d:1 dns://e {{;{TLS};}}", port=54).blocks
    assert block.keys == [("a.", 54), ("b.", 853), ("b.", 853), ("c.", 443), ("d.", 1), ("e.", 54)]
    assert block.schemes == ["dns", "tls", "quic", "https", "grpc", "dns"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("https3://. {;}", "Corefile:1: corepy does not support DNS over HTTP/3"),
        ("tsl://. {;}", "unknown scheme 'tsl'; did you mean tls://?"),
        (
            ". {;};tls://a:53 {;}",
            "Corefile:3: tls:// cannot have :53, which Corefile:1 takes for dns",
        ),
        ("https://a grpc://b {;}", "grpc:// cannot have :443"),
        ("tls://a {;};tls://a:853 {;}", "a. on :853 is served by Corefile:1 too"),
        ("quic://. {;}", "QUIC is always encrypted; add: tls CERT KEY"),
        ("tls://. {;tls cert.pem;}", "Corefile:2: tls: an argument is missing"),
        ("tls://. {;tls cert.pem gone.pem;}", "cannot read gone.pem"),
        ("tls://. {;tls ca.pem key.pem;}", "Corefile:2: tls: ca.pem and key.pem are not a cert"),
        ("quic://. {;tls ca.pem key.pem;}", "Corefile:2: tls: ca.pem and key.pem are not a cert"),
        (f"https://. {{;{TLS} key.pem;}}", "key.pem holds no certificate"),
        ("tls://. {;tls {;acme a.test;};}", "Corefile:3: acme: corepy does not support"),
        (f"tls://. {{;{TLS} {{;client_auth request;}};}}", "does not support request"),
        (f"tls://. {{;{TLS} {{;client_auth require;}};}}", "write require_and_verify"),
        (f"quic://. {{;{TLS} {{;client_auth verify_if_given;}};}}", "certificates on quic://"),
        ("https://. {;https {;max_connections -1;};}", "-1 is out of range"),
        ("https://. {;https {;max_connections 1;max_connections 2;};}", "is already set"),
        ("grpc://. {;grpc_server {;max_stream 1;};}", "did you mean 'max_streams'?"),
        (f"quic://. {{;{TLS};quic {{;max_streams 0;}};}}", "0 is out of range"),
        (". {;multisocket 1025;}", "1025 is out of range"),
        (". {;proxyproto {;default drop;};}", "unknown word 'drop'"),
        (". {;proxyproto {;allow here;};}", "'here' is not an IP address"),
        (". {;grpc .;}", "an argument is missing"),
        (". {;grpc . dns.test;}", "'dns.test' is not an IP address or a file"),
        (". {;grpc . tls://10.0.0.1;}", "cannot send gRPC to 'tls://10.0.0.1'"),
        (". {;grpc . ./ca.pem;}", "names no nameserver"),
        (". {;grpc . " + "10.0.0.1 " * 16 + ";}", "keep 15 at most"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(ConfigError) as caught:
        load(text)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("tls://. {;}", "it is served with no encryption"),
        (f". {{;{TLS};}}", "tls: it has no effect"),
        (". {;quic;}", "the block has no quic:// key"),
        (f"tls://a {{;{TLS};}};tls://b {{;{TLS} ca.pem;}}", "only the one at Corefile:2 has"),
        ("a {;};b {;multisocket 2;}", "no effect on dns://:53, where the block at Corefile:1"),
        ("quic://. https://. {;tls key.pem gone.pem;}", "gone.pem does not exist here"),
    ],
)
def test_warnings(text, words):
    (warning,) = load(text, checking=True).warnings
    assert words in warning


def test_files_as_windows_saves_them(tmp_path):
    for path in tmp_path.glob("*.pem"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().strip().replace(b"\n", b"\r\n"))
    assert load(f"tls://. quic://. {{;{TLS} ca.pem;}}").warnings == []


@pytest.mark.parametrize(
    ("text", "module", "extra"),
    [
        ("https://. {;}", "h2", "https"),
        ("quic://. {;}", "aioquic", "quic"),
        ("grpc://. {;}", "grpclib", "grpc"),
        (". {;grpc . 10.0.0.1;}", "grpclib", "grpc"),
    ],
)
def test_a_missing_extra_gives_the_command(monkeypatch, text, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=rf"Corefile:\d: .* -m pip install '.\[{extra}\]'"):
        load(text)


def test_plain_dns_and_tls_load_no_extra():
    corefile = f". tls://. {{\n{TLS}\nwhoami\n}}"
    code = f"import corepy, sys; corepy.load_configuration('x', {corefile!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "corepy_plugins.tls" in loaded
    assert {"h2", "h11", "aioquic", "grpclib", "cryptography", "proxyprotocol"}.isdisjoint(loaded)


def test_check_names_the_schemes(tmp_path, capsys):
    (tmp_path / "Corefile").write_text(f"a tls://b {{\n{TLS}\n}}")
    assert main(["check"]) == 0
    assert capsys.readouterr().out.startswith("a.:53 tls://b.:853\n")


async def test_without_sockets_plain_dns_is_asked_if_there_is_any():
    encrypted = f"tls://. {{;{TLS};whoami;}}"
    for text, scheme in [(encrypted, "tls"), (encrypted + ";.:54 {;}", "dns")]:
        async with Offline(load(text)) as server:
            request, response = await server.ask("a.test")
        assert (request.scheme, response.rcode == "NOERROR") == (scheme, scheme == "tls")
        async with Harness(text.replace(";", "\n")) as harness:
            assert (await harness.ask("a.test")).rcode == response.rcode


def test_another_package_can_register_a_transport(serve, tmp_path):
    (tmp_path / "upper-1.dist-info").mkdir()
    (tmp_path / "upper-1.dist-info/METADATA").write_text("Name: upper\nVersion: 1\n")
    (tmp_path / "upper-1.dist-info/entry_points.txt").write_text(
        "[corepy.transports]\nmine = upper:Mine\n"
    )
    (tmp_path / "upper.py").write_text(
        "import corepy\n"
        "class Mine(corepy.Listener):\n"
        "    scheme = 'mine'\n"
        "    def receive(self, data, peer, local, client):\n"
        "        return super().receive(data.replace(b'old', b'new'), peer, local, client)\n"
    )
    server = serve("mine://.:PORT {\n log\n whoami\n}", env={"PYTHONPATH": str(tmp_path)})
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.sendto(query("old.test"), ("127.0.0.1", server.port))
    server.wait_for_log('"A IN new.test. udp')
