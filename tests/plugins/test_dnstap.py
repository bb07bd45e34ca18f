"""dnstap, as the reference reader of dnstap.info and BIND's dnstap-read see it."""

import asyncio
import importlib
import json
import socket
import ssl
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
import trustme
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from corepy import Plugin
from corepy.testing import Harness
from tests.support.editing import refusal_of, until_logged, warnings_of
from tests.support.forwarding import counted, soon
from tests.support.needs import needs, require
from tests.support.server import free_port
from tests.support.upstream import silent

DROPPED = "corepy_dnstap_dropped_total"
importlib.import_module("corepy_plugins.dnstap.outputs")  # which declares that counter
QUERY, RESPONSE = "CLIENT_QUERY", "CLIENT_RESPONSE"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)  # the path of a Unix socket must be short
    caplog.set_level("INFO")


class Reader:
    def __init__(self, name, flags):
        self.path = Path(f"{name}.out")
        command = ["dnstap", *flags, "-w", self.path]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)

    def payloads(self):
        text = self.path.read_text() if self.path.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    async def messages(self, count):
        await soon(lambda: len(self.payloads()) >= count)
        return [p | p["message"] for p in self.payloads()]

    def stop(self):
        self.process.terminate()
        self.process.wait()


@pytest.fixture
def reader():
    require("dnstap")
    started = []

    def start(*flags):
        started.append(Reader(len(started), flags or ("-j", "-u", "tap")))
        return started[-1]

    yield start
    for each in started:
        each.stop()


def corefile(*lines):
    return "\n".join([". {", *lines, "}"]).replace(";", "\n")


def kinds(messages):
    return [message["type"] for message in messages]


async def test_a_forwarded_query_gives_four_messages_in_order(reader, upstream):
    tap, live = reader(), upstream(host="::1")
    text = corefile("dnstap tap full {; identity me; version v1; }", f"forward . {live}")
    began = datetime.now(UTC).replace(microsecond=0)
    async with Harness(text) as server:
        await server.ask("a.test", client="127.0.0.9")
        messages = await tap.messages(4)
    assert kinds(messages) == [QUERY, "FORWARDER_QUERY", "FORWARDER_RESPONSE", RESPONSE]
    client, ours = ("INET", "UDP", "127.0.0.9", 40212), ("INET6", "UDP", *live.asked()[0].peer[:2])
    keys = "socket_family", "socket_protocol", "query_address", "query_port"
    assert [tuple(map(m.get, keys)) for m in messages] == [client, ours, ours, client]
    assert (messages[1]["response_address"], messages[1]["response_port"]) == ("::1", live.port)
    assert {(m["identity"], m["version"]) for m in messages} == {("me", "v1")}
    assert all(";a.test." in m["query_message"] for m in messages[:2])
    assert all("192.0.2.1" in m["response_message"] for m in messages[2:])
    times = [datetime.fromisoformat(messages[3][key]) for key in ("query_time", "response_time")]
    assert began <= times[0] <= times[1] <= datetime.now(UTC)


async def test_each_attempt_at_an_upstream_is_tapped(reader, upstream):
    tap, servers = reader(), [upstream(silent), upstream()]
    forward = f"forward . {servers[0]} {servers[1]} {{; policy sequential; read_timeout 1s; }}"
    async with Harness(corefile("dnstap tap", forward)) as server:
        await server.ask("a.test", tcp=True)
        forwarded = (await tap.messages(5))[1:-1]
    assert kinds(forwarded) == ["FORWARDER_QUERY", "FORWARDER_QUERY", "FORWARDER_RESPONSE"]
    assert [(m["socket_protocol"], m["query_port"], m["response_port"]) for m in forwarded] == [
        ("TCP", each.asked()[0].peer[1], each.port) for each in (*servers, servers[1])
    ]
    assert not any("query_message" in m or "response_message" in m for m in forwarded)


class Fixed(Plugin):
    name, replayable, served = "fixed", True, 0

    async def serve(self, request, next):
        self.served += 1
        if request.name == "drop.":
            return request.drop()
        return request.reply(f"{request.name} 5 A 192.0.2.{n}" for n in range(9))


@pytest.mark.parametrize(("rest", "served"), [("", 2), ("full", 6)])
async def test_repeats_are_tapped_whether_replayed_or_not(reader, replaying, rest, served):
    tap, asked, replies = reader(), [(f"127.0.0.{n}", n > 3) for n in range(1, 7)], []
    async with Harness(corefile(f"dnstap tap {rest}", "loadbalance", "fixed"), Fixed) as server:
        for client, tcp in asked:
            replies.append(await server.ask("a.test", client=client, tcp=tcp))
        assert server.plugin("fixed").served == (served if replaying else 6)
        messages = await tap.messages(12)
    assert [(m["type"], m["query_address"], m["socket_protocol"] == "TCP") for m in messages] == [
        (kind, *each) for each in asked for kind in (QUERY, RESPONSE)
    ]
    if rest == "full":
        orders = [[w for w in m["response_message"].split() if "192" in w] for m in messages[1::2]]
        assert orders == [reply.values for reply in replies]


async def test_a_drop_has_no_response_and_an_answer_in_front_has_its_query(reader):
    class Front(Fixed):
        name, before = "front", "dnstap"

    tap = reader()
    async with Harness(corefile("dnstap tap", "front"), Front) as server:
        with pytest.raises(TimeoutError):
            await server.ask("drop")
        await server.ask("a.test")
        assert kinds(await tap.messages(3)) == [QUERY, QUERY, RESPONSE]


async def test_messages_wait_for_a_reader_that_is_away_and_a_reload_loses_none(reader, caplog):
    port = free_port()
    async with Harness(corefile(f"dnstap tcp://localhost:{port}", "whoami")) as server:
        for times in (1, 2):
            await soon(lambda times=times: caplog.text.count("No connection to dnstap") == times)
            await server.ask("a.test")
            assert await server.reload()
            await server.ask("b.test")
            tap = reader("-j", "-l", f"127.0.0.1:{port}")
            assert kinds(await tap.messages(4)) == [QUERY, RESPONSE] * 2
            tap.stop()


@pytest.mark.parametrize(("rest", "kept"), [("full", 18), ("full 2", 35)])
async def test_what_waits_is_bounded_by_bytes(rest, kept, caplog):
    text = corefile(f"dnstap absent {rest} {{; extra {'x' * 60_000}; }}", "whoami")
    async with Harness(text) as server:
        assert {(await server.ask("a.test")).rcode for _ in range(50)} == {"NOERROR"}
    assert counted(DROPPED) == 100 - kept
    assert caplog.text.count("dropping messages: absent is not being read") == 1


@pytest.mark.replay("either")
async def test_what_waits_is_bounded_by_number():
    async with Harness(corefile("dnstap absent brief 9 2", "fixed"), Fixed) as server:
        query = bytes.fromhex("000101000001000000000000") + b"\1a\0\0\1\0\1"
        for _ in range(10_005):
            await server.send(query)
    assert counted(DROPPED) == 10


async def join(ours):
    """Stand before the reference reader, which only listens and has no TLS. Return what it got."""

    async def copy(source, sink):
        copied = b""
        with suppress(OSError):
            while data := await source.read(65536):
                sink.write(data)
                copied += data
        sink.close()
        return copied

    await soon(Path("tap").exists)
    theirs = await asyncio.open_unix_connection("tap")
    return (await asyncio.gather(copy(ours[0], theirs[1]), copy(theirs[0], ours[1])))[0]


async def stream_of(caplog, rest, *lines, clients=("127.0.0.9",)):
    """All that a listener writes after READY, which is what a dnstap file holds."""
    async with Harness(corefile(f"dnstap listen own {rest}", *lines)) as server:
        joined = asyncio.create_task(join(await asyncio.open_unix_connection("own")))
        await until_logged(caplog, "a reader has connected")
        for client in clients:
            await server.ask("a.test", client=client)
    stream = await joined
    return stream[8 + int.from_bytes(stream[4:8]) :]


def extras(stream):
    """The reference reader does not print this field."""
    found, at = [], 8 + int.from_bytes(stream[4:8])
    while size := int.from_bytes(stream[at : at + 4]):
        fields = UnknownFieldSet(Empty.FromString(stream[at + 4 : at + 4 + size]))
        found += [field.data.decode() for field in fields if field.field_number == 3]
        at += 4 + size
    return found


@needs("dnstap-read")
async def test_a_stop_ends_the_stream_and_binds_reader_takes_it(reader, caplog):
    reader()
    Path("file").write_bytes(stream := await stream_of(caplog, "full", "whoami"))
    assert stream.endswith(bytes.fromhex("00000000 00000004 00000003"))
    lines = subprocess.check_output(["dnstap-read", "file"], text=True).splitlines()
    assert [(*line.split()[2:4], line.split()[-1]) for line in lines] == [
        (kind, "127.0.0.9:40212", "a.test/IN/A") for kind in ("CQ", "CR")
    ]


async def test_extra_has_placeholders_and_metadata(reader, upstream, caplog):
    reader()
    extra = '{; extra "{name} {remote} {/forward/upstream} {rcode}"; }'
    stream = await stream_of(caplog, extra, "metadata", f"forward . {(live := upstream())}")
    assert extras(stream) == ["a.test. 127.0.0.9 - -", *[f"a.test. 127.0.0.9 {live} -"] * 3]


@pytest.mark.parametrize(("extra", "expected"), [("x", "xxxxxx"), ("{remote}", "112233")])
async def test_extra_is_right_for_repeats(reader, caplog, extra, expected):
    reader()
    clients = ["127.0.0.1", "127.0.0.2", "127.0.0.3"]
    stream = await stream_of(caplog, f"{{; extra {extra}; }}", "template IN A", clients=clients)
    assert "".join(text[-1] for text in extras(stream)) == expected


@pytest.fixture
def authority():
    (ca := trustme.CA()).cert_pem.write_to_path("ca.pem")
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("own.pem")
    return ca


async def test_a_reader_behind_tls_is_verified(reader, authority, caplog, monkeypatch):
    tap, context = reader(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("own.pem")
    port = free_port()
    async with await asyncio.start_server(lambda *s: join(s), "127.0.0.1", port, ssl=context):
        async with Harness(corefile(f"dnstap tls://127.0.0.1:{port}")):
            await until_logged(caplog, "certificate verify failed")
        for count, options in (2, "skipverify"), (4, ""):
            async with Harness(corefile(f"dnstap tls://127.0.0.1:{port} {{; {options}; }}")) as s:
                await s.ask("a.test")
                assert len(await tap.messages(count)) == count
            monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")


@pytest.mark.parametrize("scheme", ["unix", "tcp", "tls"])
async def test_readers_can_connect_to_a_listener(reader, authority, caplog, scheme):
    tap, port, context = reader(), free_port(), None
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind("own")
    line = "dnstap listen own" if scheme == "unix" else f"dnstap listen {scheme}://127.0.0.1:{port}"
    if scheme == "tls":
        line += " {; tls own.pem own.pem ca.pem; }"
        context = ssl.create_default_context(cafile="ca.pem")

    async def connect():
        if scheme == "unix":
            return await asyncio.open_unix_connection("own")
        return await asyncio.open_connection("127.0.0.1", port, ssl=context)

    async with Harness(corefile(line, "whoami")) as server:
        await server.ask("unheard.test")
        if context:
            with suppress(OSError):
                assert await (await connect())[0].read() == b""  # it has no certificate
            context.load_cert_chain("own.pem")
        joined = asyncio.gather(join(await connect()), join(await connect()))
        await soon(lambda: caplog.text.count("a reader has connected") == 2)
        assert await server.reload()
        await server.ask("a.test")
        assert sorted(kinds(await tap.messages(4))) == [QUERY, QUERY, RESPONSE, RESPONSE]
    await joined
    assert Path("own").exists() == (scheme != "unix")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("dnstap", "write: dnstap [listen] SOCKET"),
        ("dnstap listen", "is missing"),
        ("dnstap udp://a:1", "unknown scheme"),
        ("dnstap tcp://a", "not an address"),
        ("dnstap tap full 1025", "1 to 1024"),
        ("dnstap tap full 1 0", "1 to 4096"),
        ("dnstap tap {; tls a b; }", "only for dnstap listen"),
        ("dnstap listen tls://:6000", "add: tls CERT KEY"),
        (f"dnstap listen tls://:6000 {{; tls {__file__} {__file__}; }}", "not a certificate"),
        ("dnstap tap {; identiy a; }", "did you mean 'identity'"),
    ],
)
def test_refusals(line, said):
    assert said in refusal_of(corefile(line))


def test_warnings():
    assert "not the word full" in warnings_of(corefile("dnstap tap ful"))[0]
    assert "{qname} is not one of" in warnings_of(corefile("dnstap tap {; extra {qname}; }"))[0]
