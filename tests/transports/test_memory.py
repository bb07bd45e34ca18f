"""All connections together hold a bounded number of bytes, whatever their clients do."""

import asyncio
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.encrypted import HOST, answers, framed, query, read_message, values
from tests.support.server import eventually

BIG = query("big.test")
GROWTH = 40 << 20
"""The 16 MiB, and what running queries and the allocator add."""
LATER = "faults {\n name *.test delay 50ms\n }"
"""Replies then come when the server has long taken the queries."""
HOLD = """
import asyncio, corepy
class Hold(corepy.Plugin):
    # Answers the queries with EDNS all at once, when 1,280 have come.
    name, held, all_here = "hold", 0, asyncio.Event()
    async def serve(self, request, next):
        await asyncio.sleep(0)  # a connection learns the size of the replies that come later
        if request.query.edns:
            request.extend_deadline(60)
            self.held += 1
            if self.held == 1280:
                self.all_here.set()
            await self.all_here.wait()
        return await next(request)
"""


class Peak:
    """How much the server's memory has grown at its highest."""

    def __init__(self, server):
        self._status = Path(f"/proc/{server.process.pid}/status")
        assert answers(server.exchange("tls", BIG)) == 3000
        server.metric("process_open_fds")
        self._before = self._read("VmRSS")

    def _read(self, field):
        return int(self._status.read_text().split(f"{field}:")[1].split()[0]) << 10

    def growth(self):
        return self._read("VmHWM") - self._before


pytestmark = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux")


def plain(server):
    return socket.create_connection((HOST, server.port), timeout=30)


def never_read(server, scheme):
    if scheme in ("dns", "tls"):
        client = plain(server) if scheme == "dns" else server.connect("tls")
        client.sendall(framed(BIG) * 1000)
        return client
    client = server.http2(scheme)
    for _ in range(90):
        (client.post if scheme == "https" else client.call)(BIG, flush=False)
    client.flush()
    return client


@pytest.mark.parametrize(
    ("scheme", "clients", "later"),
    [
        ("dns", 50, False),
        ("dns", 50, True),
        ("tls", 20, True),
        ("https", 15, True),
        ("grpc", 15, True),
    ],
)
def test_clients_that_pipeline_and_do_not_read(start, scheme, clients, later):
    server = start(
        LATER * later + "\n timeouts {\n write 1s\n }", schemes={"tls", scheme} - {"dns"}
    )
    peak = Peak(server)
    with ExitStack() as stack:
        for _ in range(clients):
            stack.enter_context(never_read(server, scheme))
        assert server.values("a.test", tcp=True, timeout=30) == ["192.0.2.1"]
        eventually(lambda: server.closed("timeout") + server.closed("memory") >= clients, 60)
    assert peak.growth() < GROWTH


def test_clients_whose_replies_turn_large_are_closed_and_others_are_not(start, tmp_path):
    (tmp_path / "hold.py").write_text(HOLD)
    server = start("python hold.py\n hold\n timeouts {\n write 1m\n idle 1m\n }", schemes=["tls"])
    peak = Peak(server)
    with ExitStack() as stack:
        idle, *greedy = (stack.enter_context(plain(server)) for _ in range(11))
        for client in (idle, *greedy):
            client.sendall(framed(query()))
        for client in (idle, *greedy):
            assert client.recv(512)
        for client in greedy:
            client.sendall(framed(query("big.test", use_edns=0)) * 128)
        eventually(lambda: server.closed("memory") >= 7, 60)
        idle.sendall(framed(query()))
        assert values(idle.recv(512)[2:]) == ["192.0.2.1"]
    assert peak.growth() < GROWTH


def test_fifty_clients_that_pipeline_and_read_get_every_reply(start):
    server = start(LATER + "\n timeouts {\n write 1m\n }", schemes=["tls"])

    def ask(_):
        with plain(server) as client, client.makefile("rb") as replies:
            client.sendall(framed(BIG) * 20)
            return {answers(read_message(replies)) for _ in range(20)}

    with ThreadPoolExecutor(50) as pool:
        assert list(pool.map(ask, range(50))) == [{3000}] * 50
    assert server.closed("memory") == 0


def test_tls_clients_that_fall_silent_make_way_for_new_ones(start):
    server = start("timeouts {\n read 1m\n }", schemes=["tls"])
    peak, hello = Peak(server), ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        server.context().wrap_bio(ssl.MemoryBIO(), hello, server_hostname=HOST).do_handshake()
    first_flight = hello.read()
    with ExitStack() as stack:
        # The oldest that holds anything, but of a client that has not had its share.
        other = socket.create_connection((HOST, server.port), 30, ("127.0.0.2", 0))
        stack.enter_context(other).sendall(framed(query())[:-1])
        for _ in range(450):
            sock = socket.create_connection((HOST, server.port_of["tls"]), timeout=30)
            stack.enter_context(sock).sendall(first_flight)
        assert values(server.exchange("tls", query())) == ["192.0.2.1"]
        assert 0 < server.closed("memory") < 150
        other.sendall(framed(query())[-1:])
        assert answers(read_message(other.makefile("rb"))) == 1
    assert peak.growth() < GROWTH


async def test_quic_clients_that_acknowledge_nothing(start):
    server = start(LATER + "\n timeouts {\n write 1s\n }", schemes=["tls", "quic"])
    peak = Peak(server)

    async def ask_and_fall_silent():
        async with server.quic() as client:
            for _ in range(120):
                _, writer = await client.create_stream()
                writer.write(framed(BIG))
                writer.write_eof()
            client.transmit()
            client.connection_made(SimpleNamespace(sendto=lambda *_: None))

    for _ in range(10):
        await ask_and_fall_silent()
    await asyncio.to_thread(
        eventually, lambda: server.closed("timeout") + server.closed("memory") >= 10, 60
    )
    assert peak.growth() < GROWTH


@pytest.mark.parametrize("scheme", ["dns", "https"])
def test_a_client_that_reads_fast_lets_others_have_their_turn(start, tmp_path, scheme):
    (tmp_path / "turns.py").write_text(
        "import asyncio, corepy\n"
        "class Turns(corepy.Plugin):\n"
        "    name, count = 'turns', 0\n"
        "    async def serve(self, request, next):\n"
        "        self.count += 1\n"
        "        self.log.info('query %d of a turn', self.count)\n"
        "        asyncio.get_running_loop().call_soon(setattr, self, 'count', 0)\n"
        "        return await next(request)\n"
    )
    server = start("python turns.py\n turns", schemes=["https"])
    if scheme == "dns":
        with plain(server) as client, client.makefile("rb") as replies:
            client.sendall(framed(BIG) * 60)
            assert {answers(read_message(replies)) for _ in range(60)} == {3000}
    else:
        with server.http2() as client:
            streams = [client.post(BIG, flush=False) for _ in range(60)]
            client.flush()
            assert {answers(client.response(stream)[1]) for stream in streams} == {3000}
    server.wait_for_log("of a turn", 60)
    assert "query 20 of a turn" not in server.log
