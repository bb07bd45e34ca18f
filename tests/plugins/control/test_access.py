import socket

import pytest

from corepy import ConfigError, load_configuration
from tests.support.control import call, listed, post

RECORD = {"record": "a.test. 5 IN A 192.0.2.9"}
WITH_TOKEN = """. {
    bind 127.0.0.1
    control CONTROL {
        token_file token
        allow_host dns.kube-system.svc
    }
}"""


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "evil.example"}, 403),
        ({"Host": "localhost.evil.example:8153"}, 403),
        ({"Host": "127.0.0.1.evil.example"}, 403),
        ({"Host": "evil.example@localhost"}, 403),
        ({"Host": "localhost:x"}, 403),
        ({"Host": "203.0.113.9"}, 403),
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content_Type": "text/plain"}, 415),
        ({"Content_Type": "text/plain; application/json"}, 415),
        ({"Content_Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content_Type": None}, 415),
    ],
    ids=str,
)
@pytest.mark.replay("either")
def test_what_a_web_page_could_forge_is_refused(server, headers, status):
    assert call(server, "POST", "/records", RECORD, **headers)[0] == status
    assert listed(server, "/records") == []
    if status == 403:
        assert call(server, "GET", "/queries", **headers)[0] == 403
        assert call(server, "DELETE", "/faults", **headers)[0] == 403


@pytest.mark.parametrize("host", ["localhost:54321", "127.0.0.1:1", "[::1]:8153", "LOCALHOST"])
def test_a_port_forward_may_have_any_port(server, host):
    kind = "application/json; charset=utf-8"
    assert call(server, "POST", "/records", RECORD, Host=host, Content_Type=kind)[0] == 201


def test_other_paths_methods_and_sizes(server):
    assert call(server, "GET", "/nothing")[0] == call(server, "GET", "/queries/1")[0] == 404
    for method, path in [("PUT", "/records"), ("POST", "/queries"), ("OPTIONS", "/faults")]:
        assert call(server, method, path, RECORD)[0] == 405
    assert call(server, "POST", "/records", b" " * 300_000)[0] == 413


def test_a_client_that_waits_for_leave_to_send_and_then_hangs_up(server):
    head = "POST /records HTTP/1.1", "Host: localhost", "Content-Type: application/json"
    head += "Content-Length: 50", "Expect: 100-continue", "", ""
    with socket.create_connection(("127.0.0.1", server.ports["CONTROL"]), 20) as client:
        client.sendall("\r\n".join(head).encode())
        assert client.recv(100).startswith(b"HTTP/1.1 100 Continue")
        client.sendall(b'{"record": ')
    assert listed(server, "/records") == []


def test_a_delete_with_a_filter_deletes_nothing(server):
    post(server, "/records", **RECORD)
    assert call(server, "DELETE", "/records?name=b.test")[0] == 400
    assert len(listed(server, "/records")) == 1


def test_a_token(serve, tmp_path):
    def status(token, **headers):
        return call(server, "GET", "/queries", Authorization=token, **headers)[0]

    (tmp_path / "token").write_bytes("first\r\n".encode("utf-8-sig"))
    server = serve(WITH_TOKEN)
    assert {status(wrong) for wrong in (None, "Bearer", "Bearer é", "Basic first")} == {401}
    assert call(server, "POST", "/records", RECORD)[0] == 401
    for host in (None, "10.96.0.10:8153", "dns.kube-system.svc:8153"):
        assert status("Bearer first", Host=host) == 200
    assert status("Bearer first", Host="evil.example") == 403

    (tmp_path / "token").write_text("")
    assert not server.reload()
    assert status("Bearer first") == 200
    (tmp_path / "token").write_text("second")
    assert server.reload()
    assert (status("Bearer first"), status("Bearer second")) == (401, 200)


def test_it_does_not_start_on_another_address_without_a_token(serve):
    server = serve(". {\n bind 127.0.0.1\n control :0\n}", wait=False)
    assert server.process.wait(60) == 1
    assert ":3: control: on :0 other hosts" in server.log
    assert "token_file" in server.log


@pytest.mark.parametrize(
    ("directive", "cause"),
    [
        ("control 0.0.0.0:8153", "add token_file"),
        ("control [::]:8153", "add token_file"),
        ("control dns.example:8153", "add token_file"),
        ("control 8153", "not an address"),
        ("control {\n token_file missing\n}", "cannot read missing"),
        ("control {\n token x\n}", "did you mean 'token_file'"),
        ("control {\n journal -1\n}", "out of range"),
        ("control\n}\nb {\n control {\n allow_host a\n}", "make them the same"),
    ],
)
def test_a_bad_directive(directive, cause):
    with pytest.raises(ConfigError, match=cause):
        load_configuration("Corefile", f". {{\n{directive}\n}}")


def test_the_default_address():
    [control] = load_configuration("Corefile", ". {\n control\n}").plugins
    assert control.address == ("127.0.0.1", 8153)
