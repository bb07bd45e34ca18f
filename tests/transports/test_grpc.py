"""Serving gRPC, and the plugin that forwards to it. The other side is Google's grpcio."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import dns.message
import dns.rcode
import grpc
import pytest
from google.protobuf.wrappers_pb2 import BytesValue

from corepy.testing import Harness
from corepy_plugins import grpc as plugin
from tests.support.encrypted import HOST, METHOD, answers, grpc_method, query
from tests.support.server import eventually, free_port


def test_many_calls_share_a_channel(server):
    with server.channel() as channel:
        calls = [grpc_method(channel).future(BytesValue(value=query()), 30) for _ in range(300)]
        assert {answers(call.result().value) for call in calls} == {1}


def test_bad_calls_get_a_status(server):
    with server.channel() as channel:
        for path, packet, status in [
            ("Other", b"", "UNIMPLEMENTED"),
            ("Query", b"\xff\xff", "INVALID_ARGUMENT"),
            ("Query", b"\x0a\x02ab", "INVALID_ARGUMENT"),
            ("Query", BytesValue(value=bytes(9000)).SerializeToString(), "RESOURCE_EXHAUSTED"),
        ]:
            with pytest.raises(grpc.RpcError) as caught:
                channel.unary_unary(f"/coredns.dns.DnsService/{path}")(packet, timeout=20)
            assert caught.value.code().name == status


def test_a_call_that_is_wrong_is_refused_and_the_connection_stays(server):
    kind, message = ("content-type", "application/grpc"), BytesValue(value=query())
    packet = message.SerializeToString()
    with server.http2("grpc") as client:
        for stream, statuses in [
            (client.post(b"", "/a.Stream/Read", kind, end=False), (b"200", b"12")),
            (client.post(b"", METHOD), (b"415", b"3")),
            (client.post(b"\1" + len(packet).to_bytes(4) + packet, METHOD, kind), (b"200", b"12")),
            (client.post((len(packet) + 1).to_bytes(5) + packet, METHOD, kind), (b"200", b"3")),
            (client.call(query()), (b"200", b"0")),
        ]:
            headers, _ = client.response(stream)
            assert (headers[b":status"], headers[b"grpc-status"]) == statuses


def test_its_limits_are_told_and_an_idle_connection_gets_a_goaway(start):
    limits = "grpc_server {\n max_streams 7\n max_connections 1\n }\n timeouts {\n idle 1m\n }"
    server = start(limits, schemes=["grpc"])
    with server.http2("grpc") as first:
        headers, body = first.response(first.call(query()))
        assert (headers[b"grpc-status"], answers(body[7:])) == (b"0", 1)
        assert first.h2.remote_settings.max_concurrent_streams == 7
        server.metric("process_open_fds")
        assert answers(server.exchange("grpc", query())) == 1
        while first.read():
            pass
        assert first.goaway == 0


@contextmanager
def upstream(answer, address=None):
    """`answer(query, context)` gives the reply. Yields the address."""
    address = address or f"{HOST}:{free_port()}"
    method = grpc.unary_unary_rpc_method_handler(
        lambda packet, context: BytesValue(value=answer(packet.value, context)),
        BytesValue.FromString,
        BytesValue.SerializeToString,
    )
    service = grpc.method_handlers_generic_handler("coredns.dns.DnsService", {"Query": method})
    server = grpc.server(ThreadPoolExecutor(2), [service])
    server.add_insecure_port(address)
    server.start()
    try:
        yield address
    finally:
        server.stop(0).wait()


def saying(rcode):
    def answer(message, context):
        reply = dns.message.make_response(dns.message.from_wire(message))
        reply.set_rcode(dns.rcode.from_text(rcode))
        return reply.to_wire()

    return answer


def forwarding(to, options="", behind=""):
    return Harness(f". {{\n grpc test {to} {{\n {options}\n }}\n {behind}\n}}")


async def rcodes(server, *names):
    return [(await server.ask(name)).rcode for name in names]


async def test_it_forwards_over_tls_and_verifies_the_server(server):
    to = f"{HOST}:{server.port_of['grpc']}"
    for options, rcode in [
        (f"tls {server.ca}", "NOERROR"),
        (f"tls {server.ca}\n tls_servername dns.test", "NOERROR"),
        (f"tls {server.ca}\n tls_servername other.test", "SERVFAIL"),
        ("tls_servername dns.test", "SERVFAIL"),
        ("", "SERVFAIL"),
    ]:
        async with forwarding(to, options) as harness:
            assert await rcodes(harness, "a.test") == [rcode], options
    async with forwarding(to, f"tls {server.ca}") as harness:
        assert answers((await harness.send(query("big.test"), tcp=True))[0]) == 3000
        assert len((await harness.send(query("big.test")))[0]) <= 512


async def test_policies_and_failover(monkeypatch):
    monkeypatch.setattr(plugin, "ATTEMPT_SECONDS", 1)
    done, dead = Event(), f"{HOST}:{free_port()}"
    with (
        upstream(saying("NOERROR")) as good,
        upstream(saying("REFUSED")) as refusing,
        upstream(lambda *_: done.wait(30) and b"") as silent,
    ):
        async with forwarding(f"{good} {refusing}", "policy round_robin") as server:
            assert await rcodes(server, *["a.test"] * 4) == ["NOERROR", "REFUSED"] * 2
        async with forwarding(f"{dead} {silent} {good}", "policy sequential") as server:
            assert await rcodes(server, "a.test") == ["NOERROR"]
        done.set()


async def test_except_fallthrough_and_a_unix_socket(tmp_path_factory):
    path = f"unix://{tmp_path_factory.mktemp('s')}/s"
    with upstream(saying("NXDOMAIN"), path):
        async with forwarding(path, "except in.test\n fallthrough f.test", "whoami") as server:
            names = "a.test", "a.in.test", "a.f.test", "example"
            assert await rcodes(server, *names) == ["NXDOMAIN", "NOERROR", "NOERROR", "NOERROR"]
        async with forwarding(path, "fallthrough") as server:
            assert await rcodes(server, "a.test") == ["NXDOMAIN"], "there is no next plugin"
    async with forwarding(path, "fallthrough", "whoami") as server:
        assert await rcodes(server, "a.test") == ["NOERROR"], "a failure falls through too"


@pytest.mark.parametrize(
    ("answer", "rcode"),
    [
        (lambda _, context: context.abort(grpc.StatusCode.NOT_FOUND, ""), "NXDOMAIN"),
        (lambda _, context: context.abort(grpc.StatusCode.INTERNAL, "no"), "SERVFAIL"),
        (lambda *_: saying("NOERROR")(query("b.test"), None), "FORMERR"),
        (lambda m, _: m[:2] + b"\x80\0\0\1\0\1" + m[8:] + b"\xc0", "SERVFAIL"),
        (lambda m, _: saying("NOERROR")(m, None) + bytes(1 << 20), "SERVFAIL"),
    ],
    ids=["not found", "error", "other question", "damaged", "huge"],
)
async def test_odd_replies(answer, rcode, caplog):
    with upstream(answer) as address:
        async with forwarding(address) as server:
            assert await rcodes(server, "a.test") == [rcode]
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_an_upstream_that_restarts_is_used_again_and_counted(serve):
    address = f"{HOST}:{free_port()}"
    server = serve(f". {{\n prometheus METRICS\n grpc . {address}\n}}")
    for rcode in ("NOERROR", "REFUSED"):
        with upstream(saying(rcode), address):
            assert server.rcode("a.test") == rcode
        eventually(lambda: server.rcode("a.test") == "SERVFAIL")
    assert server.metric("coredns_grpc_requests_total", to=address) == 2
    assert server.metric("coredns_grpc_responses_total", rcode="REFUSED") == 1
    assert server.metric("coredns_grpc_request_duration_seconds_count") == 2
