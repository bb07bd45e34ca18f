import socket
import threading
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_network

import pytest
from dns import rcode, rdatatype

from corepy.testing import ControlClient, ControlError, DnsServer


@pytest.fixture(scope="module")
def running():
    with DnsServer() as one, DnsServer() as other:
        yield one, other


@pytest.fixture
def servers(running):
    for server in running:
        server.reset()
    return running


@pytest.fixture
def client(servers):
    return ControlClient(*(server.control_address for server in servers))


@pytest.fixture
def nobody():
    """An address that refuses connections."""
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{sock.getsockname()[1]}"


def test_a_change_goes_to_all_and_ends_with_its_block(servers, client):
    servers[0].add_record("own.test. A 192.0.2.1")  # so that the servers' ids differ
    with client.add_record("a.test. A 192.0.2.8", "a.test. A 192.0.2.9"):
        with pytest.raises(KeyError), client.fault("a.*", rcode="REFUSED", type="A"):
            assert [server.ask("a.test").rcode for server in servers] == ["REFUSED"] * 2
            assert [fault["hits"] for fault in client.faults()] == [1, 1]
            raise KeyError
        assert [s.ask("a.test").values for s in servers] == [["192.0.2.8", "192.0.2.9"]] * 2
    assert [server.ask("a.test").rcode for server in servers] == ["NXDOMAIN"] * 2
    assert [record["server"] for record in client.records()] == [servers[0].control_address]


def test_a_fault_that_ran_out_or_was_cleared_ends_quietly(servers, client):
    with client.fault("a.test", truncate=True, count=1):
        assert "tc" in servers[0].ask("a.test").flags
        client.clear_faults()
    client.add_record("a.test. A 192.0.2.1")
    client.clear_records()
    assert client.faults() == client.records() == []


def test_journals_are_merged_in_order(servers, client):
    for number in range(4):
        servers[number % 2].ask(f"{number}.test", tcp=number == 3)
    found = client.queries()
    assert [(q.name, q.server) for q in found] == [
        (f"{number}.test.", servers[number % 2].control_address) for number in range(4)
    ]
    assert client.queries("3.test", "A", client="127.0.0.0/8") == found[3:]
    assert client.queries(since=found[1].time) == found[2:]
    assert client.queries(since=datetime.now()) == []
    client.clear_queries()
    assert client.queries() == []


def test_a_change_that_one_server_misses_is_taken_back(servers, nobody):
    client = ControlClient([f"http://{servers[0].control_address}/", nobody])
    with pytest.raises(ControlError, match=f"{nobody}: no answer"):
        client.fault("*", drop=True)
    assert servers[0].faults() == []


def test_a_server_that_is_gone_does_not_spare_the_others(servers, nobody):
    servers[0].fault("*", drop=True)
    with pytest.raises(TimeoutError):
        servers[0].ask("a.test", timeout=0.1)
    with pytest.raises(ControlError):
        ControlClient(nobody, servers[0].control_address).reset()
    assert servers[0].faults() == []


def test_a_refusal_carries_its_cause(client):
    with pytest.raises(ControlError, match="not an IP address") as refusal:
        client.add_record("a.test. A 192.0.2.1", "a.test. A nonsense")
    assert (refusal.value.status, client.records()) == (400, [])


def test_a_fault_is_checked_before_any_server_is_asked(nobody):
    with pytest.raises(ControlError, match="did you mean 'delay'") as refusal:
        ControlClient(nobody).fault("a.test", dealy=1)
    assert refusal.value.status == 400


def test_a_token(serve, tmp_path):
    (tmp_path / "token").write_text("secret\n")
    server = serve(". {\n bind 127.0.0.1\n control CONTROL {\n token_file token\n }\n}")
    address = f"localhost:{server.ports['CONTROL']}"
    assert ControlClient(address, token="secret\n").queries() == []
    with pytest.raises(ControlError, match="token is missing"):
        ControlClient(address).queries()


def test_another_program_on_the_port():
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.handle_request).start()
        with pytest.raises(ControlError, match="not the control API"):
            ControlClient(f"127.0.0.1:{other.server_port}").queries()


def test_pythons_own_values_will_do(servers, client):
    scope = {"type": rdatatype.AAAA, "client": ip_network("127.0.0.0/8")}
    unset = {"drop": False, "delay": None, "except_": {"b.test"}}
    with client.fault(
        "a.test", **unset, rcode=rcode.REFUSED, duration=timedelta(minutes=5), **scope
    ):
        assert client.faults()[0]["duration"] == 300
        assert [servers[0].ask("a.test", x).rcode for x in ("A", "AAAA")] == ["NXDOMAIN", "REFUSED"]
    assert [query.rcode for query in client.queries(**scope)] == ["REFUSED"]
