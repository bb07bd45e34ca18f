"""Several sockets on one port."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not Path("/proc/net/udp").exists(), reason="needs Linux")


def corefile(line, port="PORT", address="192.0.2.1"):
    return f".:{port} {{\n bind 127.0.0.1\n {line}\n hosts {{\n {address} a.test\n }}\n}}"


def sockets(port):
    """Those that are bound to it and to no peer, for UDP and for TCP."""
    tables = (Path("/proc/net", name).read_text() for name in ("udp", "tcp"))
    return [table.count(f":{port:04X} 00000000:0000 ") for table in tables]


def test_every_socket_is_served_and_a_reload_changes_their_number(serve):
    server = serve(corefile(""))
    server.wait_for_log("corepy-")
    for line, count in [("multisocket 5", 5), ("multisocket 2", 2), ("multisocket 1024", 16)]:
        assert server.reload(corefile(line))
        assert sockets(server.port) == [count, count]
        for tcp in (False, True) * 30:
            assert server.values("a.test", tcp=tcp) == ["192.0.2.1"]
    server.wait_for_log("corepy opens 16 sockets, not 1024")


def test_two_processes_share_the_port(serve):
    first = serve(corefile("multisocket 2"))
    second = serve(corefile("multisocket 2", first.port, "192.0.2.2"), wait=False)
    second.wait_for_log("corepy-", seconds=60)
    assert {first.values("a.test")[0] for _ in range(60)} == {"192.0.2.1", "192.0.2.2"}
