"""Clients that take much and give nothing back, and the others that must not notice."""

import resource
import socket
from contextlib import ExitStack
from pathlib import Path

import dns.message
import dns.query
import dns.update
import pytest

from tests.support.encrypted import HOST, Encrypted, answers, framed, query, read_message
from tests.support.zones import zone_text

pytestmark = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux")
CLOSED, OTHER = "corepy_tcp_connections_closed_total", "127.0.0.2"


def mebibytes(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def connect(port, source=HOST):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
    client.settimeout(60)
    client.bind((source, 0))
    client.connect((HOST, port))
    return client


def test_100_clients_that_do_not_read_a_transfer_of_80000_records(serve, tmp_path):
    """Each asks after another update, so no two get the same zone."""
    (tmp_path / "db").write_text(
        zone_text(more="".join(f"n{n} A 10.0.0.1\n" for n in range(80000)))
    )
    server = serve(
        "z.test {\nbind 127.0.0.1\nfile db\nupdate {\nunsigned\nstore memory\n}\n"
        "transfer {\nto *\n}\ntimeouts {\nwrite 5m\n}\n}"
    )
    axfr = framed(dns.message.make_query("z.test", "AXFR").to_wire())
    at_rest = mebibytes(server, "VmRSS")
    with ExitStack() as stack:
        (patient := stack.enter_context(connect(server.port, OTHER))).sendall(axfr)
        patient.recv(1, socket.MSG_PEEK)
        for number in range(100):
            update = dns.update.UpdateMessage("z.test")
            update.add(f"new{number}", 5, "A", "10.0.0.2")
            assert dns.query.udp(update, HOST, 30, server.port).rcode() == 0
            (client := stack.enter_context(connect(server.port))).sendall(axfr)
            client.recv(1, socket.MSG_PEEK)
        print(growth := mebibytes(server, "VmRSS") - at_rest)
        assert growth < 32
        server.wait_for_log("to 127.0.0.1 was ended: over 64 transfers", 37)
        records, stream = 0, patient.makefile("rb")
        while records < 80_004:
            message = read_message(stream)
            assert message[3] & 0xF == 0
            records += int.from_bytes(message[6:8])
        assert records == 80_004  # with the NS, its address and the SOA twice, but no update


def test_grpc_calls_that_their_clients_cancel(tmp_path):
    server = Encrypted(tmp_path, "faults {\n name big.test delay 1s\n }", schemes=["grpc"])
    try:
        assert answers(server.exchange("grpc", query())) == 1
        Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # forget the start's peak
        at_rest = mebibytes(server, "VmRSS")
        for _ in range(8):
            with server.http2("grpc") as client:
                for _ in range(5):
                    streams = [client.call(query("big.test"), flush=False) for _ in range(80)]
                    client.flush()
                    for stream in streams:
                        client.h2.reset_stream(stream)
                assert client.response(client.call(query()))[0][b":status"] == b"200"
        print(growth := mebibytes(server, "VmHWM") - at_rest)
        assert growth < 8  # a server that keeps the cancelled calls' tasks takes 13
    finally:
        server.stop()
    assert "Traceback" not in server.log


def test_idle_clients_make_room_with_64_open_files(serve):
    upstream = serve(". {\nbind 127.0.0.1\nhosts {\n192.0.2.1 a.test\n}\n}")
    forward = f"forward tcp.test 127.0.0.1:{upstream.port} {{\nforce_tcp\n}}"
    server = serve(
        f". {{\nbind 127.0.0.1\nhealth HEALTH\nprometheus METRICS\n{forward}\n"
        f"forward . 127.0.0.1:{upstream.port}\ntimeouts {{\nread 5m\nidle 5m\n}}\n}}"
    )
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (64, 64))
    with ExitStack() as stack:
        neighbour = stack.enter_context(connect(server.port, OTHER))
        prober = stack.enter_context(connect(server.ports["HEALTH"], OTHER))
        for port in [server.port, server.ports["HEALTH"], server.ports["METRICS"]] * 100:
            stack.enter_context(connect(port))
        assert server.values("a.test", tcp=True) == server.values("a.test") == ["192.0.2.1"]
        assert upstream.rcode("a.tcp.test") == server.rcode("a.tcp.test")
        assert server.get("HEALTH", "/health") == (200, "OK")
        assert server.metric(CLOSED, reason="limit") >= 84
        neighbour.sendall(framed(query("a.test")))
        assert answers(read_message(neighbour.makefile("rb"))) == 1
        prober.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert b" 200 " in prober.recv(100)
    assert "open files" not in server.log
