"""DNS over TLS, and the tls directive."""

import socket
import ssl

import dns.message
import dns.query
import pytest

from tests.support.editing import refusal_of
from tests.support.encrypted import HOST, framed, query, read_message, values, write_certificate
from tests.support.server import eventually


def test_pipelined_queries_cut_at_any_byte(server):
    stream = b"".join(framed(n.to_bytes(2) + query(f"{n}.test")[2:]) for n in range(1000))
    with server.connect("tls") as client, client.makefile("rb") as replies:
        assert client.selected_alpn_protocol() == "dot"
        for at in range(60):
            client.send(stream[at : at + 1])
        client.sendall(stream[60:])
        ids = sorted(int.from_bytes(read_message(replies)[:2]) for _ in range(1000))
        assert ids == [*range(1000)]
        client.unwrap()


def test_a_zone_transfer_of_many_messages(server):
    with server.connect("tls") as client, client.makefile("rb") as replies:
        client.sendall(framed(query("large.example", "AXFR")))
        counts = []
        while sum(counts) < 803:
            counts.append(int.from_bytes(read_message(replies)[6:8]))
    assert sum(counts) == 803 and len(counts) > 1


def test_what_is_no_tls_or_too_long_ends_the_connection(server):
    with socket.create_connection((HOST, server.port_of["tls"]), 20) as client:
        client.sendall(framed(query()))
        assert client.makefile("rb").read()[:1] in (b"", b"\x15"), "nothing, or a TLS alert"
    before = server.closed("size")
    with server.connect("tls") as client:
        client.sendall((8193).to_bytes(2))
        eventually(lambda: server.closed("size") == before + 1)


def test_silence_before_in_and_after_the_handshake_is_timed_out(start):
    server = start("timeouts {\n read 1s\n idle 1s\n }")
    clients = [server.connect(scheme, "h2") for scheme in ("tls", "https", "grpc")]
    for scheme in ("tls", "https", "grpc"):
        for sent in (b"", b"\x16\x03\x01\x02\x00\x01"):
            clients.append(socket.create_connection((HOST, server.port_of[scheme]), 20))
            clients[-1].sendall(sent)
    for client in clients:
        with client:
            client.makefile("rb").read()
    assert server.closed("timeout") == len(clients)


def test_maxtcpqueries(start):
    server = start("timeouts {\n maxtcpqueries 2\n }", schemes=["tls"])
    with server.connect("tls") as client, client.makefile("rb") as replies:
        client.sendall(framed(query()) * 3)
        assert [bool(read_message(replies)) for _ in range(3)] == [True, True, False]


VERIFYING = "tls cert.pem key.pem ca.pem {\n client_auth require_and_verify\n }"


def test_client_auth_that_another_block_would_override_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_certificate(tmp_path)
    text = f"tls://a.test {{\ntls cert.pem key.pem\n}}\ntls://b.test {{\n{VERIFYING}\n}}"
    assert "its client_auth would not hold, for the tls at Corefile:2" in refusal_of(text)


def test_a_reload_that_asks_for_certificates_closes_the_clients_without_one(start):
    body, schemes = "timeouts {\n read 5m\n idle 5m\n }", ["tls", "https", "grpc"]
    server = start(body, schemes=schemes)
    clients = [server.connect(scheme, "h2") for scheme in schemes]
    assert server.reload()
    assert server.closed("shutdown") == 0
    assert server.reload(server.text(body, VERIFYING, schemes))
    assert server.closed("shutdown") == len(clients)
    for client in clients:
        client.close()


@pytest.mark.parametrize(
    ("mode", "let_in"),
    [("verify_if_given", {"known", None}), ("require_and_verify", {"known"})],
)
def test_client_auth(start, tmp_path, mode, let_in):
    write_certificate(tmp_path, "known", "known-key", "clients")
    write_certificate(tmp_path, "stranger", "stranger-key", "others")
    server = start(
        tls=f"tls cert.pem key.pem clients.pem {{\n client_auth {mode}\n }}", schemes=["tls"]
    )

    def is_answered(name):
        context = server.context()
        if name:
            context.load_cert_chain(tmp_path / f"{name}.pem", tmp_path / f"{name}-key.pem")
        sock = socket.create_connection((HOST, server.port_of["tls"]), 20)
        try:
            with context.wrap_socket(sock, server_hostname=HOST) as client:
                client.sendall(framed(query()))
                return bool(client.recv(512))
        except (ssl.SSLError, ConnectionError):
            return False

    assert set(filter(is_answered, ["known", "stranger", None])) == let_in


def test_keylog_holds_the_secrets_that_the_client_has(start, tmp_path):
    server = start(tls="tls cert.pem key.pem {\n keylog secrets\n }", schemes=["tls", "quic"])
    context = server.context()
    context.keylog_filename = tmp_path / "ours"
    message = dns.message.make_query("a.test", "A")
    dns.query.tls(
        message, HOST, 20, server.port_of["tls"], ssl_context=context, server_hostname=HOST
    )
    ours, theirs = ((tmp_path / name).read_text().splitlines() for name in ("ours", "secrets"))
    assert {line for line in ours if "SECRET" in line} <= set(theirs) and len(ours) > 4
    assert (tmp_path / "secrets").stat().st_mode & 0o777 == 0o600
    assert values(server.exchange("quic", query())) == ["192.0.2.1"]
    assert len((tmp_path / "secrets").read_text().splitlines()) >= len(theirs) + 4
    server.wait_for_log("writing the secrets")
