"""Certificates, a server with every transport, and a client for each from another library."""

import asyncio
import http.client
import socket
import ssl
from contextlib import asynccontextmanager
from types import SimpleNamespace

import dns.message
import dns.query
import grpc
import h2.connection
import h2.events
import trustme
from aioquic.asyncio import QuicConnectionProtocol
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.quic.events import ConnectionTerminated
from google.protobuf.wrappers_pb2 import BytesValue

from tests.support.server import Process, free_port

SCHEMES = ["tls", "https", "quic", "grpc"]
HOST = "127.0.0.1"
METHOD = "/coredns.dns.DnsService/Query"
BIG = "".join(f"10.0.{n // 250}.{n % 250} big.test\n" for n in range(3000))
"""A hosts file whose one answer has 48 KB."""


def write_certificate(folder, name="cert", key="key", authority="ca"):
    """From a new authority. It is valid for 127.0.0.1 and dns.test."""
    issuer = trustme.CA()
    issued = issuer.issue_cert(HOST, "dns.test")
    issuer.cert_pem.write_to_path(folder / f"{authority}.pem")
    issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
    issued.private_key_pem.write_to_path(folder / f"{key}.pem")


def query(name="a.test", type="A", **how):
    return dns.message.make_query(name, type, id=0, **how).to_wire()


def framed(message):
    return len(message).to_bytes(2) + message


def read_message(stream):
    return stream.read(int.from_bytes(stream.read(2)))


def values(reply):
    return sorted(str(r) for rrset in dns.message.from_wire(reply).answer for r in rrset)


def answers(reply):
    """Their number. dnspython takes long over thousands."""
    return int.from_bytes(reply[6:8])


class Encrypted(Process):
    """One block on a port for each scheme and on PORT, with `body` and a hosts file."""

    def __init__(self, folder, body="", tls="tls cert.pem key.pem", schemes=SCHEMES):
        write_certificate(folder)
        (folder / "hosts").write_text(f"192.0.2.1 a.test\n{BIG}")
        self.ca = str(folder / "ca.pem")
        self.port_of = {scheme: free_port() for scheme in SCHEMES}
        super().__init__(folder, self.text(body, tls, schemes))
        try:
            self.wait_for_log("corepy-", seconds=60)
        except BaseException:
            self.stop()
            raise

    def text(self, body="", tls="tls cert.pem key.pem", schemes=SCHEMES):
        keys = " ".join(f"{scheme}://.:{self.port_of[scheme]}" for scheme in schemes)
        hosts = "hosts hosts test {\n fallthrough\n }"
        return f".:PORT {keys} {{\n bind {HOST}\n {tls}\n prometheus METRICS\n {hosts}\n {body}\n}}"

    def context(self, *protocols):
        context = ssl.create_default_context(cafile=self.ca)
        context.set_alpn_protocols(protocols or ["dot"])
        return context

    def connect(self, scheme, *protocols, first=b""):
        """A TLS socket. `first` is sent before the handshake."""
        sock = socket.create_connection((HOST, self.port_of[scheme]), timeout=20)
        sock.sendall(first)
        return self.context(*protocols).wrap_socket(sock, server_hostname=HOST)

    def http1(self):
        context = self.context("http/1.1")
        return http.client.HTTPSConnection(HOST, self.port_of["https"], timeout=20, context=context)

    def http2(self, scheme="https", **how):
        return Http2Client(self.connect(scheme, "h2", **how))

    def channel(self):
        trust = grpc.ssl_channel_credentials((self.folder / "ca.pem").read_bytes())
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        return grpc.secure_channel(f"ipv4:{HOST}:{self.port_of['grpc']}", trust, options)

    @asynccontextmanager
    async def quic(self, first=b""):
        """`first` is put before each datagram."""
        configuration = QuicConfiguration(alpn_protocols=["doq"], server_name="dns.test")
        configuration.load_verify_locations(self.ca)
        transport, client = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: QuicClient(QuicConnection(configuration=configuration)), (HOST, 0)
        )
        sendto = transport.sendto
        client.connection_made(SimpleNamespace(sendto=lambda data, to: sendto(first + data, to)))
        try:
            client.connect((HOST, self.port_of["quic"]))
            await asyncio.wait_for(client.wait_connected(), 20)
            yield client
        finally:
            client.close()
            transport.close()

    def exchange(self, scheme, message, seconds=20):
        """The reply's bytes, on a new connection. With no reply it is None."""
        if scheme == "tls":
            with self.connect("tls") as sock, sock.makefile("rb") as stream:
                sock.settimeout(seconds)
                sock.sendall(framed(message))
                try:
                    return read_message(stream) or None
                except TimeoutError:
                    return None
        if scheme == "https":
            with self.http2() as client:
                headers, body = client.response(client.post(message))
                return body if headers[b":status"] == b"200" else None
        if scheme == "quic":
            return asyncio.run(self._exchange_by_quic(message, seconds))
        with self.channel() as channel:
            try:
                return grpc_method(channel)(BytesValue(value=message), timeout=20).value
            except grpc.RpcError as error:
                if error.details() != "no response":
                    raise ConnectionError(error.details()) from None
                return None

    async def _exchange_by_quic(self, message, seconds):
        async with self.quic() as client:
            try:
                return await asyncio.wait_for(client.ask(message), seconds)
            except TimeoutError:
                return None

    def closed(self, reason):
        return self.metric("corepy_tcp_connections_closed_total", reason=reason)


def grpc_method(channel):
    return channel.unary_unary(METHOD, BytesValue.SerializeToString, BytesValue.FromString)


class QuicClient(QuicConnectionProtocol):
    error_code = None

    def quic_event_received(self, event):
        if isinstance(event, ConnectionTerminated):
            self.error_code = event.error_code
        super().quic_event_received(event)

    async def send(self, data):
        """All that comes back on the stream."""
        reader, writer = await self.create_stream()
        writer.write(data)
        writer.write_eof()
        return await reader.read()

    async def ask(self, message):
        reply = await self.send(framed(message))
        assert reply == framed(reply[2:])
        return reply[2:]


class Http2Client:
    """It reads, and opens its windows again, only inside `response`."""

    def __init__(self, sock):
        self.socket, self.h2 = sock, h2.connection.H2Connection()
        self.h2.initiate_connection()
        self.goaway = None
        self._headers, self._bodies, self._ended = {}, {}, set()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def post(self, body, path="/dns-query", *headers, end=True, flush=True):
        stream = self.h2.get_next_available_stream_id()
        start = [(":method", "POST"), (":scheme", "https"), (":authority", HOST), (":path", path)]
        self.h2.send_headers(stream, [*start, *headers])
        self.h2.send_data(stream, body, end_stream=end)
        if flush:
            self.flush()
        return stream

    def call(self, message, **how):
        """As a gRPC client."""
        packet = BytesValue(value=message).SerializeToString()
        headers = ("content-type", "application/grpc"), ("te", "trailers")
        return self.post(len(packet).to_bytes(5) + packet, METHOD, *headers, **how)

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def read(self):
        """False at the end of the connection."""
        data = self.socket.recv(65536)
        for event in self.h2.receive_data(data):
            if isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
                self._headers.setdefault(event.stream_id, {}).update(event.headers)
            elif isinstance(event, h2.events.DataReceived):
                self._bodies[event.stream_id] = self._bodies.get(event.stream_id, b"") + event.data
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, h2.events.StreamEnded):
                self._ended.add(event.stream_id)
            elif isinstance(event, h2.events.ConnectionTerminated):
                self.goaway = event.error_code
        if data and self.goaway is None:
            self.flush()
        return bool(data)

    def response(self, stream):
        while stream not in self._ended:
            assert self.read(), "the server closed the connection"
        return self._headers.pop(stream), self._bodies.pop(stream, b"")
