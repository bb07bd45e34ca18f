"""any, bufsize, chaos, debug, header, local, minimal, nsid, root and timeouts."""

import logging
import socket

import dns.message
import dns.query
import pytest

from corepy import VERSION, Plugin, collect_metrics
from corepy.testing import Harness
from tests.support.compare import assert_same_replies
from tests.support.editing import refusal_of, warnings_of
from tests.support.needs import needs

ZONE = """@ 300 SOA ns admin 1 2h 1h 2w 5m
@ NS ns
@ MX 1 ns
ns A 10.0.0.53
child NS ns.child
ns.child A 10.0.0.54
$GENERATE 1-60 many 300 A 10.0.1.$
"""
NSID = 3


class Mirror(Plugin):
    """Tells what reached it."""

    name = "mirror"
    backend = True
    replayable = True

    async def serve(self, request, next):
        return request.reply(f"{request.name} 0 TXT {request.query.flags:04x} {request.max_size}")


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "db").write_text(ZONE)


def block(*lines):
    return "\n".join([". {", "bind 127.0.0.1", *lines, "}"])


def questions(names, kinds):
    return [f"{name} {kind}" for name in names.split() for kind in kinds.split(",")]


IN_ZONE = questions("z.test ns.z.test none.z.test x.child.z.test", "A,MX,NS,ANY")
LOCAL_NAMES = """localhost LocalHost.example 0.in-addr.arpa 127.in-addr.arpa 255.in-addr.arpa
    1.0.0.127.in-addr.arpa 2.0.0.127.in-addr.arpa 9.255.in-addr.arpa ns.z.test"""
CHAOS_NAMES = "version.bind VERSION.server authors.bind hostname.bind id.server"


@needs("coredns")
@pytest.mark.parametrize(
    ("line", "asked"),
    [
        ("any", IN_ZONE),
        ("minimal", IN_ZONE),
        ("local", questions(LOCAL_NAMES, "A,AAAA,SOA,NS,PTR,TXT")),
        ("chaos 1.0 b@example.test a@example.test", questions(CHAOS_NAMES, "TXT CH")),
    ],
    ids=["any", "minimal", "local", "chaos"],
)
def test_replies_as_coredns_does(serve, tmp_path, line, asked):
    assert_same_replies(serve, tmp_path, block(line, "file db z.test"), asked)


async def test_bufsize_lowers_the_size_and_never_raises_it():
    async with Harness(block("bufsize", "mirror"), Mirror) as server:
        for asked, seen in ((4096, 1232), (600, 600), (None, 512)):
            assert (await server.ask("a.test", udp_size=asked)).values == [f'"0100" "{seen}"']


async def test_bufsize_truncates_the_reply_and_says_its_size():
    async with Harness(block("bufsize 600", "cache", "file db z.test")) as server:
        for _ in range(4):
            reply = await server.ask("many.z.test", udp_size=4096)
            assert "tc" in reply.flags
            assert len(reply.wire) <= dns.message.from_wire(reply.wire).payload == 600
        assert len((await server.ask("many.z.test", udp_size=4096, tcp=True)).values) == 60


async def test_chaos_tells_corepys_version_in_class_ch_only():
    async with Harness(block("chaos", "mirror"), Mirror) as server:
        reply = await server.ask("version.bind", "TXT", klass="CH")
        assert reply.answer == [f'version.bind. 0 CH TXT "corepy-{VERSION}"']
        assert (await server.ask("version.bind", "TXT")).values == ['"0100" "512"']


async def test_debug_lasts_until_a_reload_removes_it(caplog):
    caplog.set_level(logging.INFO, "corepy")
    caplog.handler.setLevel(logging.DEBUG)
    async with Harness(block("debug", "local")) as server:
        await server.ask("one.localhost")
        assert await server.reload()
        await server.ask("two.localhost")
        assert await server.reload(block("local"))
        await server.ask("three.localhost")
        assert not await server.reload(block("debug", "file absent {", "reload 0", "}"))
        await server.ask("four.localhost")
    assert [record.getMessage() for record in caplog.records if record.levelname == "DEBUG"] == [
        f'Intercepting localhost query for "{name}.localhost." A, from 127.0.0.1'
        for name in ("one", "two")
    ]


async def test_header_applies_its_rules_in_order():
    rules = ("query clear rd", "query set ra", "response SET ra rd", "response clear aa ra")
    async with Harness(block("header {", *rules, "response set RA", "}", "mirror"), Mirror) as s:
        reply = await s.ask("a.test")
    assert (reply.values, reply.flags) == (['"0080" "512"'], {"ra", "rd"})


async def test_header_leaves_the_servers_own_failure_alone():
    async with Harness(block("header {", "response set ra", "}")) as server:
        reply = await server.ask("a.test")
    assert (reply.rcode, reply.flags) == ("SERVFAIL", {"rd"})


async def test_local_counts_names_under_localhost_and_can_ignore_the_prefix():
    lines = ("local {", "localhost_prefix off", "}", "mirror")
    async with Harness(block(*lines), Mirror) as server:
        metrics = {metric.name: metric for metric in collect_metrics()}
        counter = metrics["coredns_local_localhost_requests_total"].labels()
        before = counter.value
        for _ in range(4):
            assert (await server.ask("app.localhost", "AAAA")).values == ["::1"]
        assert (await server.ask("localhost")).values == ["127.0.0.1"]
        assert (await server.ask("localhost.example")).values == ['"0100" "512"']
    assert counter.value == before + 4


@pytest.mark.parametrize(("line", "data"), [("nsid a b", "a b"), ("nsid", socket.gethostname())])
async def test_nsid_answers_only_those_who_ask(line, data):
    async with Harness(block(line, "cache", "file db z.test")) as server:
        for _ in range(3):
            asked = await server.ask("ns.z.test", options=[(NSID, b"")])
            assert asked.options == ((NSID, data.encode()),)
            assert (await server.ask("ns.z.test", udp_size=1232)).options == ()


async def test_timeouts_take_durations_and_plain_seconds():
    lines = ("timeouts {", "read 10", "write 1m", "idle 2h", "maxtcpqueries -1", "}")
    async with Harness(block(*lines)) as server:
        limits = server.configuration.blocks[0].timeouts
    assert (limits.read, limits.write, limits.idle, limits.max_queries) == (10, 60, 7200, 0)


@pytest.mark.parametrize(("option", "count"), [("maxtcpqueries 3", 3), ("idle 1s", 1)])
def test_timeouts_end_a_connection(serve, option, count):
    server = serve(block("timeouts {", "read 1h", "idle 1h", option, "}", "local"))
    with socket.create_connection(("127.0.0.1", server.port), 30) as link:
        for _ in range(count):
            dns.query.send_tcp(link, dns.message.make_query("localhost", "A"))
            assert dns.query.receive_tcp(link)[0].answer
        assert link.recv(1) == b""


async def test_whoami_tells_each_client_its_address_port_and_transport():
    async with Harness(block("whoami")) as server:
        for client in ("10.0.0.1", "10.0.0.1", "10.0.0.2"):
            assert (await server.ask("a.test", client=client)).additional == [
                f"a.test. 0 IN A {client}",
                "_udp.a.test. 0 IN SRV 0 0 40212 .",
            ]
        assert (await server.ask("a.test", client="::1", tcp=True)).additional == [
            "a.test. 0 IN AAAA ::1",
            "_tcp.a.test. 0 IN SRV 0 0 40212 .",
        ]


def test_a_missing_root_is_a_warning():
    (warning,) = warnings_of(block("root absent"))
    assert "absent does not exist" in warning


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("any thing", "one too many"),
        ("bufsize 100", "from 512 to 4096"),
        ("chaos {\nversion 1\n}", "no option 'version'"),
        ("debug on", "one too many"),
        ("header", "it has no rule"),
        ("header {\nset ra\n}", "write: response set ra"),
        ("header {\nresponses set ra\n}", "did you mean 'response'?"),
        ("header {\nquery unset ra\n}", "unknown action"),
        ("header {\nquery set tc\n}", "unknown flag 'tc'"),
        ("local {\nlocalhost_prefix maybe\n}", "unknown word 'maybe'"),
        ("minimal yes", "one too many"),
        ("nsid a\nnsid b", "already used"),
        ("root", "write: root PATH"),
        ("root db", "not a folder"),
        ("timeouts", "it sets nothing"),
        ("timeouts {\nread 500ms\n}", "from 1s to 24h"),
        ("timeouts {\nmaxtcpqueries 0\n}", "write -1 for no limit"),
    ],
)
def test_refusals(lines, cause):
    assert cause in refusal_of(block(lines))


@pytest.mark.parametrize(
    "line",
    [
        "any",
        "bufsize",
        "cancel",
        "chaos",
        "debug",
        "dns64",
        "erratic",
        "loadbalance",
        "local",
        "minimal",
        "whoami",
    ],
)
def test_a_plain_repeat_is_accepted(line):
    assert warnings_of(block(line, line)) == []


async def test_of_several_bufsizes_the_first_counts():
    corefile = block("bufsize 600", "bufsize 700", "mirror")
    assert warnings_of(corefile.replace("mirror", "")) == [
        "Corefile:4: bufsize: only the one at Corefile:3 has an effect"
    ]
    async with Harness(corefile, Mirror) as server:
        assert '"600"' in (await server.ask("a.test", "TXT", udp_size=4096)).values[0]


def test_of_several_roots_the_last_counts(tmp_path):
    (tmp_path / "zones").mkdir()
    (tmp_path / "db").rename("zones/db")
    assert warnings_of(block("root absent", "root zones", "file db z.test")) == [
        "Corefile:3: root: its arguments give way to those at Corefile:4"
    ]


async def test_options_of_repeats_add_up():
    async with Harness(
        block("local {\nlocalhost_prefix off\n}", "local", "mirror"), Mirror
    ) as server:
        assert (await server.ask("localhost.test", "TXT")).values
