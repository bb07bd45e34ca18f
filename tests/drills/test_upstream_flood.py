"""20,000 new outside names a second go to a silent upstream, and all else is still served."""

import re
import socket
import time
from contextlib import suppress
from pathlib import Path

import pytest

from corepy import RCODE_NAMES, TYPES, Response, make_query
from tests.lab import objects
from tests.support.control import post
from tests.support.forwarding import forward
from tests.support.server import eventually, free_port

RATE, SECONDS, TICK = 20_000, 6, 0.01
OVERRIDDEN = "paymentsprovider.example.test"


@pytest.fixture
def black_hole():
    """An address that takes datagrams and connections, and never reads."""
    address = "127.0.0.1", free_port()
    with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.create_server(address):
        udp.bind(address)
        yield "{}:{}".format(*address)


def client(server, address="127.0.0.1"):
    sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.bind((address, 0))
    sock.connect(("127.0.0.1", server.port))
    sock.setblocking(False)
    return sock


def spelled_anew(name, number):
    """A query in its own letter case, so that it is no replay."""
    spelled = "".join(c.upper() if number >> at & 1 else c for at, c in enumerate(name))
    return make_query(spelled, TYPES["A"], id=number).data


def flood(server, name):
    """The seconds that each answered look-up of `name` took, their number, and the most files.

    Meanwhile another client asks for OVERRIDDEN, which is in no zone that the Corefile names.
    """
    outside = make_query("00000000.example.test", TYPES["A"]).data
    question = make_query(name, TYPES["A"])
    asked_at, waits, files, rcodes = [], [], 0, set()
    with client(server) as flooder, client(server) as pod, client(server, "127.0.0.2") as other:

        def collect():
            with suppress(BlockingIOError):
                while reply := pod.recv(512):
                    assert len(Response.from_wire(reply, question).records()[0]) == 1
                    waits.append(time.monotonic() - asked_at[int.from_bytes(reply[:2])])
            with suppress(BlockingIOError):
                while reply := other.recv(512):
                    rcodes.add(RCODE_NAMES[reply[3] & 0xF])

        start, batch = time.monotonic(), int(RATE * TICK)
        for tick in range(int(SECONDS / TICK)):
            for number in range(tick * batch, (tick + 1) * batch):
                flooder.send(b"%s%08d%s" % (outside[:13], number, outside[21:]))
            asked_at.append(time.monotonic())
            pod.send(spelled_anew(name, tick))
            other.send(spelled_anew(OVERRIDDEN, tick))
            if tick % 20 == 0:
                files = max(files, len(list(Path(f"/proc/{server.process.pid}/fd").iterdir())))
            time.sleep(max(0, start + (tick + 1) * TICK - time.monotonic()))
            collect()
        for _ in range(50):
            time.sleep(TICK)
            collect()
    assert rcodes == {"NOERROR"}
    return waits, len(asked_at), files


@pytest.mark.parametrize("options", ["", "force_tcp"])
def test_a_flood_to_a_silent_upstream(serve, cluster, namespace, black_hole, options):
    cluster.api.create(objects.service(f"{namespace}/storefrontdoor", "", "http:80"))
    name = f"storefrontdoor.{namespace}.svc.cluster.local"
    kubernetes = f"kubernetes cluster.local {{; kubeconfig {cluster.reader_kubeconfig}; }}"
    plugins = f"bind 127.0.0.1; errors; prometheus METRICS; {kubernetes}; cache 30; loadbalance"
    server = serve(forward(black_hole, options=options, plugins=f"{plugins}; control CONTROL"))
    post(server, "/records", record=f"{OVERRIDDEN}. 5 IN A 192.0.2.9")
    eventually(lambda: server.values(name), 60)

    waits, asked, files = flood(server, name)

    status = Path(f"/proc/{server.process.pid}/status").read_text()
    mebibytes = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
    quick, lines = sum(wait < 0.5 for wait in waits) / asked, server.log.count("\n")
    print(f"{mebibytes:.0f} MiB, {files} files, {lines} log lines, {quick:.1%} within 0.5 s")
    assert mebibytes < 128
    assert files < 256
    assert lines < 2000
    assert "Traceback" not in server.log
    assert server.metric("coredns_forward_max_concurrent_rejects_total") > 0
    assert server.metric("corepy_queries_shed_total") > 0
    server.wait_for_log("is shedding queries")
    # How many come in time depends on the CPU that the server gets. `flood` has checked
    # that none was turned away.
    assert waits
    eventually(lambda: server.metric("corepy_forward_waiting_queries") == 0, 30)
