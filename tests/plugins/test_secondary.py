import asyncio
import contextlib

import dns.message
import dns.query
import dns.rrset
import dns.update
import pytest

from corepy.testing import Harness
from tests.support.compare import packaged_coredns, reply_of
from tests.support.editing import refusal_of, until_answered, until_logged
from tests.support.needs import needs
from tests.support.server import eventually, free_port
from tests.support.zones import write_whole, zone_text

NOTIFY = 4 << 11
RECORDS = """@ MX 10 www
www A 10.0.0.1
*.apps TXT "wild" "card"
alias CNAME www
_s._tcp SRV 1 2 3 www
child NS ns.child
ns.child A 10.0.0.54
$GENERATE 1-1500 host-$ 60 IN TXT number-$
"""
QUESTIONS = [
    f"{name}z.test {kind}"
    for name in ("", "www.", "x.apps.", "alias.", "_s._tcp.", "x.child.", "host-1500.", "none.")
    for kind in ("A", "MX", "TXT", "SRV")
]


def secondary(*ports, zone="z.test", options="", others=""):
    primaries = " ".join(f"127.0.0.1:{port}" for port in ports)
    directive = f"secondary {{\ntransfer from {primaries}\n{options}\n}}"
    return f"{zone} {{\nbind 127.0.0.1\n{directive}\n{others}\n}}"


def primary(source, notified=""):
    return f"z.test {{\nbind 127.0.0.1\n{source}\ntransfer {{\nto * {notified}\n}}\n}}"


class Primary:
    """Answers SOA and AXFR queries from `zones`, which has their lines. `fault` edits them."""

    def __init__(self):
        self.zones, self.fault, self.transfers = {}, None, 0

    def put(self, origin, serial, *lines, timers="7200 3600 86400 60"):
        soa = f"{origin} SOA ns. admin. {serial} {timers}"
        self.zones[origin] = [soa, f"{origin} NS ns.", *lines, soa]

    def catalog(self, origin, serial, *lines):
        members = (line.replace(" ", f".zones.{origin} PTR ") for line in lines)
        self.put(origin, serial, f"version.{origin} TXT 2", *members)

    async def answer(self, reader, writer):
        with contextlib.closing(writer):
            query = dns.message.from_wire(
                await reader.readexactly((await reader.readexactly(2))[1])
            )
            lines = self.zones.get(query.question[0].name.to_text(), [])
            if query.question[0].rdtype.name == "SOA":
                lines = lines[:1]
            else:
                self.transfers += 1
                lines = self.fault(lines) if self.fault else lines
            for line in lines:
                reply, (name, kind, data) = dns.message.make_response(query), line.split(maxsplit=2)
                reply.question = []
                reply.answer.append(dns.rrset.from_text(name, 60, "IN", kind, data))
                writer.write(reply.to_wire(max_size=65535, prepend_length=True))


@pytest.fixture
async def upstream():
    mock = Primary()
    async with await asyncio.start_server(mock.answer, "127.0.0.1", 0) as listener:
        mock.port = listener.sockets[0].getsockname()[1]
        yield mock


def notify(server, zone="z.test", **how):
    return server.ask(zone, "SOA", flags=NOTIFY, **how)


@needs("coredns")
def test_coredns_as_the_primary(serve, tmp_path):
    (tmp_path / "db").write_text(zone_text(more=RECORDS))
    ours = serve(secondary(free_port()))
    assert ours.rcode("www.z.test") == "SERVFAIL"
    source = primary("file db {\nreload 1s\n}", f"127.0.0.1:{ours.port}")
    with packaged_coredns(tmp_path, source) as theirs:
        assert ours.reload(secondary(free_port(), theirs, others="cache"))
        ours.wait_for_log(f"Transferred: z.test. from 127.0.0.1:{theirs}")
        assert ours.reload(secondary(theirs))
        eventually(lambda: ours.values("www.z.test"))
        for question in QUESTIONS:
            assert reply_of(ours.port, question) == reply_of(theirs, question), question
        write_whole(tmp_path / "db", zone_text(8, "new A 10.0.0.8"))
        eventually(lambda: ours.values("new.z.test") == ["10.0.0.8"], 30)


@needs("coredns")
def test_coredns_as_the_secondary_of_a_secondary_of_an_updated_zone(serve, tmp_path):
    (tmp_path / "db").write_text(zone_text(more=RECORDS))
    source = "file db\nupdate {\nunsigned\n}"
    first = serve(primary(source))
    middle = serve(secondary(first.port, others="transfer {\nto *\n}"))
    eventually(lambda: middle.values("www.z.test"))
    with packaged_coredns(tmp_path, secondary(middle.port)) as theirs:
        assert first.reload(primary(source, f"127.0.0.1:{middle.port}"))
        assert middle.reload(
            secondary(first.port, others=f"transfer {{\nto 127.0.0.1:{theirs}\n}}")
        )
        eventually(lambda: reply_of(theirs, "www.z.test A")[2])
        for question in QUESTIONS:
            assert reply_of(middle.port, question) == reply_of(theirs, question), question
        update = dns.update.UpdateMessage("z.test.")
        update.add("new", 60, "A", "10.0.0.8")
        dns.query.udp(update, "127.0.0.1", 10, first.port)
        eventually(lambda: reply_of(theirs, "new.z.test A")[2], 30)


async def test_only_a_primary_may_notify_and_only_a_newer_serial_counts(upstream):
    upstream.put("z.test.", 2**32 - 1, "www.z.test. A 10.0.0.1", "outside.test. A 10.0.0.1")
    async with Harness(secondary(upstream.port, others="cache")) as server:
        await until_answered(server, "www.z.test", ["10.0.0.1"])
        assert len(list(server.plugin("secondary").transfer("z.test."))) == 3
        with pytest.raises(TimeoutError):
            await notify(server, client="10.9.9.9")
        for _ in range(50):
            reply = await notify(server)
            assert (reply.rcode, reply.flags) == ("NOERROR", {"aa"})
        await asyncio.sleep(0.2)
        upstream.put("z.test.", 5, "www.z.test. A 10.0.0.2")
        await notify(server)
        await until_answered(server, "www.z.test", ["10.0.0.2"])
        assert upstream.transfers == 2


@pytest.mark.replay("either")
async def test_the_timers_refresh_expire_and_restore_a_zone(upstream, caplog):
    upstream.put("z.test.", 1, "www.z.test. A 10.0.0.1", timers="1 1 600 60")
    async with Harness(secondary(upstream.port, others="cache")) as server:
        await until_answered(server, "www.z.test", ["10.0.0.1"])
        upstream.put("z.test.", 2, "www.z.test. A 10.0.0.2", timers="1 1 600 60")
        await until_answered(server, "www.z.test", ["10.0.0.2"])
        upstream.zones.clear()
        assert await server.reload()
        await until_logged(caplog, "cannot refresh z.test., retrying in 1s")
        assert (await server.ask("www.z.test")).values == ["10.0.0.2"]
        server.skip(600)
        await until_answered(server, "www.z.test", [])
        assert (await server.ask("www.z.test")).rcode == "SERVFAIL"
        upstream.put("z.test.", 1, "www.z.test. A 10.0.0.3")
        await until_answered(server, "www.z.test", ["10.0.0.3"])


@pytest.mark.replay("either")
async def test_a_primary_whose_serial_went_back_does_not_confirm_the_zone(upstream, caplog):
    upstream.put("z.test.", 9, "www.z.test. A 10.0.0.9", timers="1 1 600 60")
    async with Harness(secondary(upstream.port)) as server:
        await until_answered(server, "www.z.test", ["10.0.0.9"])
        upstream.put("z.test.", 3, "www.z.test. A 10.0.0.3")
        await notify(server)
        await until_logged(caplog, "its serial has gone back to 3; raise it above 9")
        assert (await server.ask("www.z.test")).values == ["10.0.0.9"]
        server.skip(600)
        await until_answered(server, "www.z.test", ["10.0.0.3"])


BIG = " ".join(["x" * 250] * 240)
FAULTS = {
    "closed the connection early": lambda lines: lines[:-1],
    "does not start and end with": lambda lines: lines[1:],
    "changed during the transfer": lambda lines: [*lines[:-1], lines[0].replace(" 2 ", " 3 ")],
    "raise max_memory": lambda lines: [lines[0], *(f"{n}.z.test. TXT {BIG}" for n in range(18))],
}


@pytest.mark.parametrize("cause", FAULTS)
@pytest.mark.replay("either")
async def test_a_bad_transfer_leaves_the_zone(upstream, caplog, cause):
    upstream.put("z.test.", 1, "www.z.test. A 10.0.0.1")
    async with Harness(secondary(upstream.port, options="max_memory 1")) as server:
        await until_answered(server, "www.z.test", ["10.0.0.1"])
        upstream.put("z.test.", 2, "www.z.test. A 10.0.0.2")
        upstream.fault = FAULTS[cause]
        await notify(server)
        await until_logged(caplog, cause)
        assert (await server.ask("www.z.test")).values == ["10.0.0.1"]


async def test_fallthrough(upstream):
    upstream.put("z.test.", 1, "www.z.test. A 10.0.0.1")
    async with Harness(secondary(upstream.port, options="fallthrough", others="whoami")) as server:
        await until_answered(server, "www.z.test", ["10.0.0.1"])
        assert (await server.ask("none.z.test")).additional


def catalogs(port):
    return (
        f". {{\ncache\nsecondary one. two. {{\ntransfer from 127.0.0.1:{port}\ncatalog test\n}}\n}}"
    )


async def test_a_catalog_adds_and_removes_its_members(upstream, caplog):
    for zone in ("a.test.", "b.test.", "c.example."):
        upstream.put(zone, 1, f"{zone} A 10.0.0.1")
    upstream.catalog("one.", 1, "m1 a.test.", "m3 c.example.")
    async with Harness(catalogs(upstream.port)) as server:
        await until_answered(server, "a.test", ["10.0.0.1"])
        for name in ("b.test", "b.test", "b.test", "c.example"):
            assert (await server.ask(name)).rcode == "REFUSED"
        upstream.catalog("one.", 2, "m1 b.test.", "m2 b.test.")
        await notify(server, "one")
        await until_logged(caplog, "lists b.test. twice")
        assert await server.reload()
        assert (await server.ask("a.test")).values == ["10.0.0.1"]
        upstream.catalog("one.", 3, "m2 b.test.")
        await notify(server, "one")
        await until_answered(server, "b.test", ["10.0.0.1"])
        assert (await server.ask("a.test")).rcode == "REFUSED"
        # Under another id a member starts afresh, whatever its serial.
        upstream.put("b.test.", 1, "b.test. A 10.0.0.2")
        upstream.catalog("one.", 4, "m4 b.test.")
        await notify(server, "one")
        await until_answered(server, "b.test", ["10.0.0.2"])


async def test_a_member_moves_only_to_the_catalog_that_its_own_names(upstream, caplog):
    caplog.set_level("INFO")
    upstream.put("a.test.", 1, "a.test. A 10.0.0.1")
    upstream.catalog("one.", 1, "m a.test.")
    async with Harness(catalogs(upstream.port)) as server:
        await until_answered(server, "a.test", ["10.0.0.1"])
        del upstream.zones["a.test."]
        upstream.catalog("two.", 1, "m a.test.")
        await until_logged(caplog, "skipped the member a.test. of the catalog two.")
        for times, (name, lines) in enumerate([("one.", ["coo.m two."]), ("two.", [])]):
            caplog.clear()
            upstream.catalog(name, 2 + times, "m a.test.", *lines)
            await notify(server, name)
            await until_logged(caplog, f"Transferred: {name}")
        upstream.catalog("one.", 3)
        await notify(server, "one")
        await until_logged(caplog, "Transferred: one.")
        assert (await server.ask("a.test")).values == ["10.0.0.1"]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("", "it has no primary"),
        ("transfer from *", "'*' is not an IP address"),
        ("transfer to 10.0.0.1", "use the transfer directive"),
        ("transfer from", "write: transfer from ADDRESS..."),
    ],
)
def test_refusals(option, cause):
    assert cause in refusal_of(f"z.test {{\nsecondary {{\n{option}\n}}\n}}")
