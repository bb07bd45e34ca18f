"""DNS over HTTPS."""

import base64
import http.client
import socket

import dns.message
import pytest

from tests.support.encrypted import HOST, answers, query, values
from tests.support.server import eventually


def get(message):
    return "/dns-query?dns=" + base64.urlsafe_b64encode(message).decode().rstrip("=")


def ask(client, method, target, body=None):
    client.request(method, target, body)
    response = client.getresponse()
    return response.status, dict(response.getheaders()), response.read()


def test_get_and_post_on_one_http1_connection(server):
    client = server.http1()
    for request in [
        ("GET", get(query())),
        ("GET", get(query("a.test", use_edns=0)) + "&ct=x"),
        ("GET", "https://dns.test" + get(query())),
        ("POST", "/dns-query", query()),
        ("POST", "/dns-query", iter([query()[:5], query()[5:]])),
    ]:
        status, headers, body = ask(client, *request)
        assert (status, values(body)) == (200, ["192.0.2.1"])
        assert headers["content-type"] == "application/dns-message"
    client.close()


@pytest.mark.parametrize(
    ("question", "age"),
    [(("a.test", "A"), 3600), (("small.example", "NS"), 60), (("a.test", "A", "CH"), 5)],
)
def test_a_reply_may_be_cached_for_its_lowest_ttl(server, question, age):
    with server.http2() as client:
        headers, _ = client.response(client.post(dns.message.make_query(*question).to_wire()))
    assert headers[b"cache-control"] == b"max-age=%d" % age


def test_bad_requests_get_their_status_and_leave_the_connection_usable(server):
    client, before = (
        server.http1(),
        server.metric("coredns_dns_https_responses_total", status="400"),
    )
    assert ask(client, "GET", "/")[0] == ask(client, "POST", "/dns-query/", query())[0] == 404
    bad = [
        ("GET", "/dns-query"),
        ("GET", "/dns-query?dns=%ff!"),
        ("GET", "/dns-query?dns=AAAAA"),
        ("GET", get(query()) + "&dns=AAAA"),
        ("GET", get(query()[:-3])),
        ("HEAD", get(query())),
        ("PUT", "/dns-query", query()),
        ("POST", "/dns-query", b""),
        ("POST", "/dns-query", b"\0\0\x80" + query()[3:]),
        ("POST", "/dns-query", query() + bytes(8192)),
        ("POST", "/dns-query", query() + bytes(1 << 20)),
    ]
    assert [ask(client, *request)[0] for request in bad] == [400] * len(bad)
    assert ask(client, "GET", get(query()))[0] == 200
    assert server.metric("coredns_dns_https_responses_total", status="400") == before + len(bad)
    client.close()


def test_pipelined_http1_requests_are_answered_in_order(server):
    names = ["big.test", "a.test", "nothing.test"] * 5
    requests = "".join(f"GET {get(query(name))} HTTP/1.1\r\nHost: x\r\n\r\n" for name in names)
    with server.connect("https", "http/1.1") as client, client.makefile("rb") as stream:
        client.sendall(requests.encode() + b"no request\r\n\r\n")
        counts = []
        while (status := stream.readline()) == b"HTTP/1.1 200 OK\r\n":
            counts.append(
                answers(stream.read(int(http.client.parse_headers(stream)["content-length"])))
            )
        assert (counts, status) == ([3000, 1, 0] * 5, b"HTTP/1.1 400 Bad Request\r\n")


def test_endless_headers_are_refused(server):
    with server.connect("https", "http/1.1") as client:
        client.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * 33000)
        assert client.recv(12) == b"HTTP/1.1 431"


def test_http2_streams_share_a_small_window_and_may_be_cancelled(server):
    with server.http2() as client:
        assert client.socket.selected_alpn_protocol() == "h2"
        streams = [client.post(query("big.test"), flush=False) for _ in range(30)]
        for stream in streams[::3]:
            client.h2.reset_stream(stream)
        client.flush()
        kept = [stream for stream in streams if stream not in streams[::3]]
        assert [answers(client.response(stream)[1]) for stream in kept] == [3000] * 20


def test_a_transfer_that_needs_several_messages_is_not_cut_short(server):
    reply = dns.message.from_wire(server.exchange("https", query("large.example", "AXFR")))
    assert (reply.rcode().name, reply.answer, len(reply.question)) == ("NOTIMP", [], 1)


def test_without_tls_it_is_plain_http(start):
    server = start(tls="", schemes=["https"])
    client = http.client.HTTPConnection(HOST, server.port_of["https"], timeout=20)
    assert values(ask(client, "POST", "/dns-query", query())[2]) == ["192.0.2.1"]
    server.wait_for_log("served with no encryption")
    client.close()


def test_max_connections(start):
    body = "https {\n max_connections 1\n }\n timeouts {\n read 1m\n idle 1m\n }"
    server = start(body, tls="", schemes=["https"])
    request = f"GET {get(query())} HTTP/1.1\r\nHost: x\r\n\r\n".encode()

    def connect(sent):
        client = socket.create_connection((HOST, server.port_of["https"]), 20)
        client.sendall(sent)
        return client

    with connect(request[:9]) as first, connect(request) as second:
        second.settimeout(0.3)
        with pytest.raises(TimeoutError):
            second.recv(12)
        first.close()
        second.settimeout(20)
        assert second.recv(4096).startswith(b"HTTP/1.1 200")
        with connect(request) as third:
            assert third.recv(12) == b"HTTP/1.1 200", "an idle connection makes way"
        assert second.recv(1) == b""
    eventually(lambda: server.closed("limit") == 1)
