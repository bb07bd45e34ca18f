"""Clients that are damaged, slow, greedy or many."""

import contextlib
import resource
import socket
import struct
import subprocess

import dns.message
import dns.query
import pytest

from corepy import make_query
from corepy.server.transports import tcp
from tests.support.server import eventually

QUERY = make_query("a.test", 1, id=7).data
QUESTION = QUERY[12:]
OPT = b"\0\0\x29\x04\xd0\0\0\0\0\0\0"
BIG = "\n".join(f"10.0.{n // 250}.{n % 250} big.test" for n in range(3000))
COREFILE = ". {\n health HEALTH\n prometheus METRICS\n hosts hosts\n %s\n}"


def header(questions=1, answers=0, additionals=0, flags=0x100):
    return struct.pack("!6H", 7, flags, questions, answers, 0, additionals)


def framed(message):
    return len(message).to_bytes(2) + message


def pointer_chain():
    """A record whose name runs through 2,000 pointers, hidden in the data of the one before."""
    start = 12 + len(QUESTION) + 11
    chain = b"\xc0\x0c" + b"".join((0xC000 | start + 2 * n).to_bytes(2) for n in range(2000))
    first = b"\0" + struct.pack("!HHIH", 10, 1, 0, len(chain)) + chain
    second = (0xC000 | start + 4000).to_bytes(2) + struct.pack("!HHIH", 10, 1, 0, 0)
    return header(additionals=2) + QUESTION + first + second


DAMAGED = {
    "empty": (b"", None),
    "half a header": (QUERY[:7], None),
    "a response": (header(flags=0x8000) + QUESTION, None),
    "an update": (header(flags=5 << 11) + QUESTION, "NOTIMP"),
    "no question": (header(0), "FORMERR"),
    "two questions": (header(2) + QUESTION * 2, "FORMERR"),
    "false counts": (header(answers=1) + QUESTION, "FORMERR"),
    "a cut-off name": (QUERY[:15], "FORMERR"),
    "a cut-off class": (QUERY[:-1], "FORMERR"),
    "a pointer loop": (header() + b"\xc0\x0c\0\1\0\1", "FORMERR"),
    "a pointer chain": (pointer_chain(), "FORMERR"),
    "a long name": (header() + b"\x3f" * 64 * 5 + b"\0\0\1\0\1", "FORMERR"),
    "two OPTs": (header(additionals=2) + QUESTION + OPT * 2, "FORMERR"),
    "a cut-off OPT": (header(additionals=1) + QUESTION + OPT[:-2] + b"\0\x08ab", "FORMERR"),
    "a cut-off option": (header(additionals=1) + QUESTION + OPT[:-1] + b"\4\0\3\0\x09", "FORMERR"),
}


@pytest.fixture
def start(serve, tmp_path):
    (tmp_path / "hosts").write_text(f"192.0.2.1 a.test\n{BIG}\n")
    return lambda more="", **how: serve(COREFILE % more, **how)


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=20)


def read_all(client):
    with contextlib.suppress(ConnectionResetError):
        return b"".join(iter(lambda: client.recv(65536), b""))
    return b""


def test_damaged_packets_get_formerr_or_silence(start):
    server = start()
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(10)
        client.connect(("127.0.0.1", server.port))
        for name, (packet, rcode) in DAMAGED.items():
            client.send(packet)
            client.send(b"\0\x08" + QUERY[2:])
            if rcode:
                reply = dns.message.from_wire(client.recv(512))
                assert (reply.id, reply.rcode().name) == (7, rcode), name
            assert client.recv(512)[:2] == b"\0\x08", name
    with connect(server) as client:
        client.sendall(b"".join(framed(packet) for packet, _ in DAMAGED.values()))
        client.shutdown(socket.SHUT_WR)
        assert len(read_all(client)) == 14 * sum(bool(rcode) for _, rcode in DAMAGED.values())
    assert "Traceback" not in server.log


def test_replies_come_from_the_address_that_was_asked(start):
    server = start()
    for where in ["127.0.0.1", "127.9.8.7", "::1"] * 4:
        assert server.values("a.test", where=where) == ["192.0.2.1"]


def test_pipelined_queries_cut_at_any_byte_are_all_answered(start):
    server = start()
    stream = b"".join(framed(make_query(f"{n % 300}.test", 1, id=n).data) for n in range(2000))
    with connect(server) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for at in range(100):
            client.send(stream[at : at + 1])
        client.sendall(stream[100:])
        client.shutdown(socket.SHUT_WR)
        assert sorted(dns.query.receive_tcp(client)[0].id for _ in range(2000)) == [*range(2000)]
        assert read_all(client) == b""


def test_a_big_answer_is_truncated_over_udp_and_whole_over_tcp(start):
    server = start()
    assert len(server.values("big.test")) == 30
    assert len(server.values("big.test", tcp=True)) == 3000


def test_thousands_of_idle_and_slow_clients_are_bounded_and_timed_out(start):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    server = start("timeouts {\n read 5s\n }")
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect(server)) for _ in range(tcp.MAX_CONNECTIONS + 1000)]
        for client in clients[-500:]:
            client.send(framed(QUERY)[:9])
        assert server.values("a.test", tcp=True) == server.values("a.test") == ["192.0.2.1"]
        assert server.metric("process_open_fds") < tcp.MAX_CONNECTIONS + 50
        assert {read_all(client) for client in clients} == {b""}
    assert server.metric("corepy_tcp_connections_closed_total", reason="timeout") >= 500


def test_a_client_that_never_reads_costs_little_and_is_dropped(start):
    server = start()
    before = server.metric("process_resident_memory_bytes")
    with connect(server) as client:
        client.settimeout(1)
        with contextlib.suppress(OSError):
            client.sendall(framed(make_query("big.test", 1).data) * 100_000)
        assert server.values("a.test", tcp=True) == ["192.0.2.1"]
        assert server.metric("process_resident_memory_bytes") < before + (30 << 20)
        assert eventually(lambda: server.metric("corepy_tcp_connections_closed_total"))


def test_query_names_and_types_do_not_grow_the_metrics(start):
    server = start("cache")
    sizes = []
    for first in (1000, 2000):
        for number in range(first, first + 200):
            server.ask(f'\\010\\"{number}.test', f"TYPE{number}")
        sizes.append(server.get("METRICS", "/metrics")[1].count("\ncoredns_dns_"))
    assert sizes[0] == sizes[1]


def test_a_stdout_that_nobody_reads_does_not_stall_dns(start):
    server = start("log", stdout=subprocess.PIPE)
    with connect(server) as client, client.makefile("rb") as replies:
        for _ in range(60):
            client.sendall(framed(QUERY) * 1000)
            assert len(replies.read(42 * 1000)) == 42 * 1000
    assert server.metric("corepy_log_lines_dropped_total") > 0
    assert server.stop() == 0
    server.process.stdout.close()


@pytest.mark.needs("dnsperf")
def test_health_answers_under_overload(start, tmp_path):
    server = start()
    (tmp_path / "names").write_text("".join(f"n{n}.test A\n" for n in range(300_000)))
    load = f"dnsperf -s 127.0.0.1 -p {server.port} -d {tmp_path}/names -l 3 -q 20000 -c 10 -t 1"
    with subprocess.Popen(load.split(), stdout=subprocess.DEVNULL) as flood:
        statuses = set()
        while flood.poll() is None:
            statuses.add(server.get("HEALTH", "/health")[0])
    assert statuses == {200}
    assert server.metric("coredns_dns_requests_total") > 1000
