"""The client's address from a PROXY header."""

import asyncio
import socket
import struct

import dns.message
import pytest

from corepy import ConfigError, load_configuration
from corepy.testing import Harness
from tests.support.encrypted import HOST, framed, query, read_message

V1 = b"PROXY TCP4 192.0.2.7 192.0.2.53 4007 53\r\n"
PROXY, CLIENT = ("10.0.0.1", 999), ("192.0.2.7", 4007)


def v2(kind=0x11, command=0x21, source="192.0.2.7", more=b""):
    family = socket.AF_INET6 if ":" in source else socket.AF_INET
    body = socket.inet_pton(family, source) * 2 + struct.pack("!HH", 4007, 53) + more
    return b"\r\n\r\n\0\r\nQUIT\n" + bytes([command, kind]) + len(body).to_bytes(2) + body


def seen_as(reply):
    return str(dns.message.from_wire(reply).additional[0][0])


def plugin(options=""):
    text = f". {{\n proxyproto {{\n {options}\n }}\n}}"
    return load_configuration("Corefile", text).plugins[0]


@pytest.mark.parametrize(
    ("options", "with_header"),
    [
        ("", (b"rest", CLIENT, "192.0.2.53")),
        ("allow 10.0.0.0/8\n default reject", (b"rest", CLIENT, "192.0.2.53")),
        ("allow 10.1.0.0/16", (b"rest", PROXY, "")),
        ("allow 10.1.0.0/16\n default USE", (b"rest", CLIENT, "192.0.2.53")),
        ("default skip", (V1 + b"rest", PROXY, "")),
        ("default ignore", (b"rest", PROXY, "")),
    ],
)
def test_policies(options, with_header):
    assert plugin(options).read_stream(V1 + b"rest", PROXY) == with_header
    assert plugin(options).read_stream(b"POST", PROXY) == (b"POST", PROXY, "")


def test_reject_refuses_only_those_with_a_header():
    rejecting = plugin("allow 10.1.0.0/16\n default reject")
    assert rejecting.read_datagram(query(), PROXY) == (query(), PROXY)
    for read in (rejecting.read_stream, rejecting.read_datagram):
        with pytest.raises(ValueError, match="not allowed"):
            read(v2(0x12), PROXY)


def test_headers_whole_in_part_and_damaged():
    read = plugin().read_stream
    for header in (V1, v2(), v2(more=b"\4\0\2ab")):
        assert {read(header[:size], PROXY) for size in range(len(header))} == {None}
        assert read(header, PROXY)[:2] == (b"", CLIENT)
    assert read(v2(0x21, source="2001:db8::7"), PROXY)[1][:2] == ("2001:db8::7", 4007)
    for header in (v2(command=0x20), b"PROXY UNKNOWN\r\n"):
        assert read(header + b"x", PROXY) == (b"x", PROXY, "")
    for header in (
        b"PROXY " + b"x" * 200,
        V1.replace(b"192", b"\xff"),
        V1.replace(b"4007", b"70000"),
        b"PROXY TCP6 ::1 fe80::1%\x1b[0m 1 1\r\n",
        v2(command=0x11),
        v2(0x21),
        v2(more=bytes(5000)),
    ):
        with pytest.raises(ValueError):
            read(header, PROXY)


def test_udp_sessions_are_bounded_and_expire():
    read = plugin("udp_session_tracking 10s 2").read_datagram
    for port in (1, 2, 3):
        assert read(v2(0x12), ("10.0.0.1", port)) == (b"", CLIENT)
    assert read(b"x", ("10.0.0.1", 1)) == (b"x", ("10.0.0.1", 1))
    for _ in range(3):
        Harness.skip(6)
        assert read(b"x", ("10.0.0.1", 2)) == (b"x", CLIENT)
    assert read(b"x", ("10.0.0.1", 3)) == (b"x", ("10.0.0.1", 3))


async def test_on_every_transport_and_across_reloads(start):
    server = start("proxyproto\n whoami")
    who = query("who.example")

    def by_udp(*datagrams):
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.settimeout(20)
            for datagram in datagrams:
                sock.sendto(datagram, (HOST, server.port))
            return sock.recv(512)

    assert seen_as(by_udp(v2(0x12) + who)) == "192.0.2.7"
    assert seen_as(by_udp(v2(0x11) + who, v2(0x12)[:20], v2(0x12), who)) == HOST
    with socket.create_connection((HOST, server.port), 20) as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in V1:
            sock.send(bytes([byte]))
        sock.sendall(framed(who))
        assert seen_as(read_message(sock.makefile("rb"))) == "192.0.2.7"
    with server.connect("tls", first=v2()) as sock:
        sock.sendall(framed(who))
        assert seen_as(read_message(sock.makefile("rb"))) == "192.0.2.7"
    with server.http2(first=V1) as client:
        assert seen_as(client.response(client.post(who))[1]) == "192.0.2.7"
    with server.http2("grpc", first=V1) as client:
        assert seen_as(client.response(client.call(who))[1][7:]) == "192.0.2.7"
    async with server.quic(first=v2(0x12)) as client:
        assert seen_as(await client.ask(who)) == "192.0.2.7"
    assert seen_as(await asyncio.to_thread(server.exchange, "tls", who)) == HOST
    assert server.reload(server.text("whoami"))
    assert by_udp(v2(0x12) + who)[3] & 0xF, "a header is now just a damaged query"


def test_trust_that_another_block_would_override_is_refused():
    text = "a.test {\nproxyproto\n}\nb.test {\nproxyproto {\nallow 10.0.0.0/8\n}\n}"
    with pytest.raises(ConfigError, match="Corefile:2 has this address, and trusts other senders"):
        load_configuration("Corefile", text)
    assert load_configuration("Corefile", text.replace("b.test", "b.test:54")).warnings == []
