import asyncio
import re
import signal
import time

import pytest

from corepy import Plugin
from corepy.testing import Harness
from tests.support.server import eventually
from tests.support.upstream import silent

MESSAGE = (
    r'\[FATAL\] plugin/loop: Loop \(\S+ -> \S+\) detected for zone "ZONE", see '
    r'https://coredns.io/plugins/loop#troubleshooting\. Query: "HINFO \d+\.\d+\.\S*"'
)


@pytest.mark.parametrize(
    ("corefile", "zone"),
    [
        (". {\n cache\n loop\n forward . 127.0.0.1:PORT\n}", "."),
        ("a.test {\n bind 127.0.0.5\n loop\n forward . 127.0.0.5:PORT\n}", "a.test."),
        (". {\n bind ::1\n loop\n forward . [::1]:PORT {\n force_tcp\n}\n}", "."),
    ],
)
def test_a_loop_stops_the_server(serve, corefile, zone):
    server = serve(corefile, wait=False)
    assert server.process.wait(60) == 1
    assert len(re.findall(MESSAGE.replace("ZONE", re.escape(zone)), server.log)) == 1


def test_a_loop_through_another_server_that_a_reload_makes(serve, upstream):
    corefile = ". {{\n bind 127.0.0.1\n loop\n forward . {}\n}}"
    server = serve(corefile.format(upstream()))
    other = serve(f". {{\n bind 127.0.0.1\n forward . 127.0.0.1:{server.port}\n}}")
    server.write(corefile.format(f"127.0.0.1:{other.port}"))
    server.process.send_signal(signal.SIGUSR1)
    assert server.process.wait(60) == 1
    assert "plugin/loop: Loop" in server.log


def test_a_silent_upstream_is_no_loop(serve, upstream):
    resolver = upstream(silent)
    options = "read_timeout 20ms\n max_connect_attempts 5"
    server = serve(f". {{\n errors\n loop\n forward . {resolver} {{\n {options}\n}}\n}}")
    server.wait_for_log("HINFO: read udp")
    eventually(lambda: len(resolver.asked()) == 5)
    assert server.stop() == 0


def test_the_probe_finds_a_port_that_the_kernel_chose(serve, upstream):
    resolver = upstream()
    serve(f".:0 {{\n bind 127.0.0.1\n loop\n forward . {resolver}\n}}", wait=False)
    assert eventually(resolver.asked, 60)[0].type == "HINFO"


def test_the_probes_name_cannot_stop_the_server_later(serve, upstream):
    resolver = upstream()
    server = serve(f". {{\n loop\n forward . {resolver}\n}}")
    name = eventually(resolver.asked)[0].name
    time.sleep(4)
    assert [server.rcode(name, "HINFO") for _ in range(4)] == ["NOERROR"] * 4


async def test_no_probe_is_sent_to_a_port_that_is_not_ours(upstream):
    stranger = upstream()
    async with Harness(f".:{stranger.port} {{\n loop\n}}"):
        await asyncio.sleep(0.1)
    assert not stranger.queries


@pytest.mark.replay("on")
async def test_other_queries_are_still_replayed():
    class Last(Plugin):
        name, after, replayable, served = "last", "loop", True, 0

        async def serve(self, request, next):
            self.served += 1
            return request.reply()

    async with Harness(". {\n loop\n last\n}", Last) as server:
        for _ in range(5):
            await server.ask("a.test", "HINFO")
        assert server.plugin("last").served == 1
