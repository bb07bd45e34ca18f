import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.load import under_load
from tests.support.server import eventually, free_port

PROBE = """
import asyncio, gc, threading
from corepy import Configuration, Plugin

class Probe(Plugin):
    name = "probe"
    zones = ["probe.test"]

    async def serve(self, request, next):
        if request.name.startswith("slow."):
            self.log.info("slow query began")
            await asyncio.sleep(2.5)
        gc.unfreeze()
        kept = sum(isinstance(item, Configuration) for item in gc.get_objects())
        counts = f"{len(asyncio.all_tasks())} {threading.active_count()} {kept}"
        return request.reply(f"{request.name} 0 TXT {counts}")
"""


def corefile(address="192.0.2.1", lameduck="0s", more=""):
    return f""". {{
        errors
        health HEALTH {{
            lameduck {lameduck}
        }}
        ready READY
        prometheus METRICS
        reload
        cache
        python probe.py
        probe
        hosts /dev/null {{
            {address} a.test
        }}
        {more}
    }}
    """


@pytest.fixture(autouse=True)
def probe(tmp_path):
    (tmp_path / "probe.py").write_text(PROBE)


def test_fifty_reloads_under_load_lose_and_leak_nothing(serve):
    server = serve(corefile(lameduck="2s"))

    def held():
        [counts] = server.values("probe.test", "TXT")
        return [*(int(n.strip('"')) for n in counts.split()), server.metric("process_open_fds")]

    assert server.reload()
    before = held()
    with under_load(server.port, "a.test") as outcomes:
        for number in range(50):
            assert server.reload(corefile(f"192.0.2.{number}", "2s"))
            assert server.values("a.test") == [f"192.0.2.{number}"]
            assert server.get("READY", "/ready")[0] == 200
    assert set(outcomes) == {"NOERROR"}
    assert eventually(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
    assert "lameduck" not in server.log


def test_a_failed_reload_leaves_the_old_configuration_whole(serve):
    server = serve(corefile())
    spare = free_port()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for broken in [
            corefile("192.0.2.2", more="cahce"),
            corefile("192.0.2.2") + f".:{spare} {{\n}}\n.:{port} {{\n}}",
            corefile("192.0.2.2") + f".:{spare} {{\n health 127.0.0.1:{port}\n}}",
        ]:
            assert not server.reload(broken)
            assert server.values("a.test") == ["192.0.2.1"]
            assert server.get("HEALTH", "/health")[0] == server.get("READY", "/ready")[0] == 200
            socket.create_server(("", spare)).close()
    assert server.metric("coredns_reload_failed_total") == 3
    server.wait_for_log("Address already in use", 2)
    assert server.log.count("Address already in use") == 2


def test_a_reload_moves_between_a_wildcard_and_one_address(serve):
    server = serve(corefile())
    for bind in ("bind 127.0.0.1", "", "bind 127.0.0.2"):
        assert server.reload(corefile(more=bind))
        where = "127.0.0.2" if bind != "bind 127.0.0.1" else "127.0.0.1"
        assert server.values("a.test", where=where) == server.values(
            "a.test", where=where, tcp=True
        )
    with pytest.raises(ConnectionRefusedError):
        server.ask("a.test", tcp=True)


def test_sigterm_drains(serve):
    server = serve(corefile(lameduck="2s"))
    with ThreadPoolExecutor() as pool:
        server.process.terminate()
        server.wait_for_log("Going into lameduck mode for 2s")
        assert (server.get("READY", "/ready")[0], server.get("HEALTH", "/health")[0]) == (503, 200)
        assert server.values("a.test") == ["192.0.2.1"]
        outlasting = [
            pool.submit(server.rcode, "slow.probe.test", tcp=tcp) for tcp in (False, True)
        ]
        assert [query.result() for query in outlasting] == ["NOERROR", "NOERROR"]
    assert server.process.wait(15) == 0
    assert "Traceback" not in server.log


def test_a_second_signal_ends_it_at_once(serve):
    server = serve(corefile(lameduck="10m"))
    server.process.terminate()
    server.wait_for_log("lameduck")
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(15) == 0
    assert "Traceback" not in server.log
