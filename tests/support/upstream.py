"""`upstream`: a DNS server on loopback that a test can script.

    server = upstream()                       # answers A with 192.0.2.1
    server.script = lambda asked: None        # now it is silent
    serve(f". {{\\n forward . {server}\\n}}")
    assert len(server.asked("a.test.")) == 1

A script gets an `Asked` and returns what to send: a dnspython message, bytes, a list of these,
or None. It runs in a thread of its own, so it may sleep.
"""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import dns.flags
import dns.message
import dns.rcode
import dns.rrset
import pytest

from tests.support.server import free_port

SOA = "ns.test. admin.test. 1 1800 900 604800 60"


@dataclass
class Asked:
    wire: bytes
    message: dns.message.Message
    transport: str
    peer: tuple
    send: Callable[[bytes], object]
    """Sends bytes as they are: over TCP, with no length in front."""
    hang_up: Callable[[], None]

    @property
    def name(self):
        return self.message.question[0].name.to_text().lower()

    @property
    def type(self):
        return self.message.question[0].rdtype.name

    def reply(self, *values, rcode="NOERROR", ttl=300, flags=""):
        """Records of the type that was asked. With none, NODATA or NXDOMAIN has an SOA."""
        reply = dns.message.make_response(self.message, recursion_available=True)
        reply.set_rcode(dns.rcode.from_text(rcode))
        reply.flags |= dns.flags.from_text(flags)
        question = self.message.question[0]
        if values:
            kind = question.rdclass, question.rdtype
            reply.answer.append(dns.rrset.from_text(question.name, ttl, *kind, *values))
        elif rcode in ("NOERROR", "NXDOMAIN"):
            reply.authority.append(dns.rrset.from_text(".", 60, "IN", "SOA", SOA))
        return reply


def answering(*addresses, **how):
    """A script: these addresses for A, and NODATA for other types."""
    return lambda asked: asked.reply(*addresses, **how) if asked.type == "A" else asked.reply()


def failing(rcode):
    return lambda asked: asked.reply(rcode=rcode)


def silent(asked):
    return None


class Upstream:
    """UDP and TCP on one port. With `tls`, a server's SSLContext, TCP speaks TLS."""

    def __init__(self, script=None, *, host="127.0.0.1", port=None, tls=None):
        self.script = script or answering("192.0.2.1")
        self.host, self.port, self._tls = host, port or free_port(), tls
        self.queries = []
        self.connections = set()
        """Those that are open."""
        self._listeners, self._threads = [], []
        self.start()

    def __str__(self):
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def asked(self, name=None):
        """The queries for this name, or all but health checks."""
        return [q for q in list(self.queries) if (q.name == name if name else q.name != ".")]

    def start(self):
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        udp = socket.socket(family, socket.SOCK_DGRAM)
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        udp.bind((self.host, self.port))
        tcp = socket.create_server((self.host, self.port), family=family, backlog=256)
        self._listeners = [udp, tcp]
        self._threads = [_run(self._receive, udp), _run(self._accept, tcp)]

    def stop(self):
        """Close the port, so that it refuses queries until the next `start`."""
        listeners, self._listeners = self._listeners, []
        for sock in listeners:
            _shut(sock)
        for thread in self._threads:
            thread.join()
        for sock in listeners:
            sock.close()
        self.hang_up()

    def hang_up(self):
        for connection in list(self.connections):
            _shut(connection)

    def _receive(self, sock):
        while (received := sock.recvfrom(65535))[0]:
            wire, peer = received
            _run(self._answer, wire, "udp", peer, lambda d, to=peer: sock.sendto(d, to), _nothing)

    def _accept(self, listener):
        while True:
            _run(self._converse, *listener.accept())

    def _converse(self, sock, peer):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            sock = self._tls.wrap_socket(sock, server_side=True)
        self.connections.add(sock)
        try:
            with sock, sock.makefile("rb") as stream:
                while size := stream.read(2):
                    wire = stream.read(int.from_bytes(size))
                    transport = "tls" if self._tls else "tcp"
                    self._answer(wire, transport, peer, sock.sendall, lambda: _shut(sock))
        finally:
            self.connections.discard(sock)

    def _answer(self, wire, transport, peer, send, hang_up):
        asked = Asked(wire, dns.message.from_wire(wire), transport, peer, send, hang_up)
        self.queries.append(asked)
        result = self.script(asked)
        for reply in result if isinstance(result, list) else [] if result is None else [result]:
            data = reply if isinstance(reply, bytes) else reply.to_wire(max_size=65535)
            send(data if transport == "udp" else len(data).to_bytes(2) + data)


def _nothing():
    pass


def _shut(sock):
    with suppress(OSError):
        socket.socket.shutdown(sock, socket.SHUT_RDWR)


def _run(work, *args):
    def until_closed():
        with suppress(OSError):
            work(*args)

    thread = threading.Thread(target=until_closed, daemon=True)
    thread.start()
    return thread


@pytest.fixture
def upstream():
    """`upstream(script)` starts an Upstream, and stops it after the test."""
    started = []

    def start(script=None, **how):
        started.append(server := Upstream(script, **how))
        return server

    yield start
    for server in started:
        server.stop()
