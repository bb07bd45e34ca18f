import select
import socket

import pytest

from corepy.server.transports.datagrams import BATCH, Datagrams, datagrams_for
from tests.support.forwarding import counted


@pytest.mark.parametrize("make", [Datagrams, datagrams_for])
@pytest.mark.parametrize(
    ("family", "host"), [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]
)
def test_batches_keep_each_payload_with_its_peer(make, family, host):
    server, *clients = sockets = [socket.socket(family, socket.SOCK_DGRAM) for _ in range(3)]
    for sock in sockets:
        sock.bind((host, 0))
        sock.settimeout(5)
    server.setblocking(False)
    datagrams = make(server)
    assert datagrams.read() == []
    payloads = [bytes([n]) * n for n in range(BATCH + 10)]
    for number, payload in enumerate(payloads):
        clients[number % 2].sendto(payload, server.getsockname())
    received = []
    while len(received) < len(payloads) and select.select([server], [], [], 5)[0]:
        received += datagrams.read()
    assert [data for data, _, _ in received] == payloads
    assert received[1][1][:2] == (host, clients[1].getsockname()[1])

    too_big = (bytes(70_000), *received[0][1:])
    failed = counted("corepy_udp_send_failures_total")
    datagrams.write([too_big, *received[:5], too_big, *received[5:]])
    assert counted("corepy_udp_send_failures_total") == failed + 2
    assert [clients[number % 2].recv(100) for number in range(len(payloads))] == payloads
    for sock in sockets:
        sock.close()
