"""Every table and buffer is filled at once, and the process stays within its budget."""

import json
import re
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

from corepy import TYPES, make_edns, make_query
from tests.lab import objects
from tests.support.server import eventually

COREFILE = """. {
    bind 127.0.0.1
    errors
    health HEALTH
    prometheus METRICS
    control CONTROL
    loadbalance
    cache 30
    template IN TXT text.test {
        answer "{{ .Name }} 30 IN TXT TEXT"
    }
    kubernetes cluster.local {
        manifests cluster.json
        zonal
    }
}""".replace("TEXT", " ".join(["x" * 250] * 12))


def headless(name, size, first_byte):
    yield objects.service(f"shop/{name}", "None", "http:80")
    for first in range(0, size, 100):
        numbers = range(first, min(first + 100, size))
        pods = [objects.endpoint(f"10.{first_byte}.{n // 250}.{n % 250 + 1}") for n in numbers]
        yield objects.endpoint_slice(f"shop/{name}", "http:80", pods, f"s{first}")


def ask_all(server, questions):
    """Twenty at a time, so that none is lost. Returns the sizes of the replies."""
    sizes, edns = [], make_edns(4096)
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(30)
        sock.connect(("127.0.0.1", server.port))
        for first in range(0, len(questions), 20):
            for name, type in (batch := questions[first : first + 20]):
                sock.send(make_query(name, TYPES[type], edns=edns).data)
            sizes += [len(sock.recv(4096)) for _ in batch]
    return sizes


def test_all_loads_at_once_stay_under_128_mib(serve, tmp_path):
    items = [*headless("sixty", 60, 1), *headless("big", 1000, 2), *headless("huge", 3000, 3)]
    listing = {"apiVersion": "v1", "kind": "List", "items": items}
    (tmp_path / "cluster.json").write_text(json.dumps(listing))
    server = serve(COREFILE)
    eventually(lambda: server.get("HEALTH", "/health")[0] == 200)
    huge = make_query("huge.shop.svc.cluster.local", TYPES["A"]).data

    assert min(ask_all(server, [(f"n{n}.text.test", "TXT") for n in range(7000)] * 2)) > 3000
    ask_all(server, [(f"n{n}.shop.svc.cluster.local", "A") for n in range(6000)])
    zonal = [(f"z{n}.prefer._zone.big.shop.svc.cluster.local", "SRV") for n in range(1500)]
    assert min(ask_all(server, zonal)) > 4000
    assert min(ask_all(server, [("sixty.shop.svc.cluster.local", "A")] * 10_000)) > 960
    assert "sixty.shop" in eventually(lambda: server.get("CONTROL", "/queries")[1], 120)
    with ExitStack() as clients:
        for _ in range(50):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            with suppress(OSError):
                client.sendall((len(huge).to_bytes(2) + huge) * 200)
        eventually(lambda: server.metric("corepy_tcp_connections_closed_total") >= 40, 120)

    status = Path(f"/proc/{server.process.pid}/status").read_text()
    mebibytes = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
    print(f"{mebibytes:.0f} MiB")
    assert mebibytes < 128
    assert "Traceback" not in server.log
