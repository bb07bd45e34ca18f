import asyncio
import subprocess

import dns.message
import dns.query
import dns.rrset
import dns.tsig
import dns.update
import dns.zone
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corepy import Plugin
from corepy.testing import Harness
from tests.support.editing import refusal_of, until_answered, warnings_of
from tests.support.needs import needs
from tests.support.updates import FILE, RECORDS, corefile, message, send, serial
from tests.support.zones import KEY, SECRET, TSIG, exchange, write_whole, zone_text


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "db").write_text(zone_text(more=RECORDS))
    return path


def contents(server, plugin="file"):
    return sorted(map(str, server.plugin(plugin).transfer("z.test.")))


@pytest.mark.parametrize("others", [FILE, "", "auto {\ndirectory . ^(db)$ z.test\n}"])
async def test_an_update_acts_on_the_next_query(others):
    async with Harness(corefile(others=others)) as server:

        async def asked_often(name):
            (said,) = {(await server.ask(name, id=1)).wire for _ in range(4)}
            reply = dns.message.from_wire(said)
            return reply.rcode().name, [r.address for records in reply.answer for r in records]

        before = await serial(server)
        assert await asked_often("a.b.z.test") == await asked_often("b.z.test") == ("NXDOMAIN", [])
        assert await send(server, "add a.b 60 A 10.1.0.1") == "NOERROR"
        assert await asked_often("a.b.z.test") == ("NOERROR", ["10.1.0.1"])
        assert await asked_often("b.z.test") == ("NOERROR", [])
        assert await send(server, "replace a.b 60 A 10.1.0.2") == "NOERROR"
        assert await asked_often("a.b.z.test") == ("NOERROR", ["10.1.0.2"])
        assert await send(server, "delete a.b") == "NOERROR"
        assert await asked_often("a.b.z.test") == await asked_often("b.z.test") == ("NXDOMAIN", [])
        assert await serial(server) == before + 3
        assert bool((await server.ask("www.z.test")).values) == bool(others)


@pytest.mark.parametrize(
    ("prerequisites", "rcode"),
    [
        (
            ["present www", "present www A", "absent www MX", "absent none", "absent empty"],
            "NOERROR",
        ),
        (
            ["present www A 10.0.0.2", "present WWW A 10.0.0.1", "present alias CNAME WWW"],
            "NOERROR",
        ),
        (["present www A 10.0.0.1"], "NXRRSET"),
        (["present www MX"], "NXRRSET"),
        (["present alias A"], "NXRRSET"),
        (["present none"], "NXDOMAIN"),
        (["present empty"], "NXDOMAIN"),
        (["absent www"], "YXDOMAIN"),
        (["absent www TXT"], "YXRRSET"),
        (["absent www.other.test."], "NOTZONE"),
        (["add x.other.test. 60 A 10.0.0.1"], "NOTZONE"),
        (["add x 60 NSEC y A"], "REFUSED"),
    ],
)
async def test_all_or_nothing(prerequisites, rcode):
    async with Harness(corefile()) as server:
        assert await send(server, "add new 60 A 10.1.0.1", *prerequisites) == rcode
        assert bool((await server.ask("new.z.test")).values) == (rcode == "NOERROR")


@pytest.mark.parametrize(
    "line",
    [
        "add alias 60 A 10.0.0.9",
        "add www 60 CNAME ns",
        "add www 300 A 10.0.0.1",
        "add @ 60 SOA ns admin 6 1 1 1 1",
        "add www 60 SOA ns admin 9 1 1 1 1",
        "delete @",
        "delete @ NS",
        "delete @ NS ns",
        "delete @ SOA",
        "delete @ SOA ns admin 7 2h 1h 2w 5m",
        "delete www A 10.9.9.9",
        "delete none",
    ],
)
async def test_what_the_rfc_ignores_leaves_the_serial_too(line):
    async with Harness(corefile()) as server:
        before = contents(server)
        assert await send(server, line) == "NOERROR"
        assert contents(server) == before


async def test_what_replaces_what():
    async with Harness(corefile()) as server:
        await send(server, "add alias 60 CNAME ns", "add www 77 A 10.0.0.3", "delete www TXT")
        await send(server, "add @ 60 NS other", "delete @ NS NS", "add @ 9 SOA a b 100 1 2 3 4")
        await send(server, "delete a.empty A 10.0.0.3", "add a.empty 60 CNAME www")
        assert contents(server) == [
            "a.empty.z.test. 60 IN CNAME www.z.test.",
            "alias.z.test. 60 IN CNAME ns.z.test.",
            "ns.z.test. 300 IN A 10.0.0.53",
            *(f"www.z.test. 77 IN A 10.0.0.{n}" for n in (1, 2, 3)),
            "z.test. 60 IN NS other.z.test.",
            "z.test. 9 IN SOA a.z.test. b.z.test. 101 1 2 3 4",
        ]


@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["a", "b.a", "c.b.a", "d.a", "e.f"]))))
async def test_a_name_exists_while_it_or_one_below_has_records(steps):
    present = set()
    async with Harness("z.test {\nupdate {\nunsigned\n}\n}") as server:
        for adding, name in steps:
            await send(server, f"add {name} 5 TXT x" if adding else f"delete {name}", key=None)
            present = present | {name} if adding else present - {name}
        for name in ("a", "b.a", "c.b.a", "d.a", "f"):
            exists = any(f".{other}".endswith(f".{name}") for other in present)
            assert ((await server.ask(f"{name}.z.test")).rcode == "NOERROR") == exists


async def test_who_may_update(caplog):
    other, add = dns.tsig.Key("other.", SECRET), "add new 60 A 10.1.0.1"
    two = TSIG.replace("}", f"secret other. {SECRET}\n}}")
    elsewhere = f"\ny.test {{\nbind 127.0.0.1\ntsig {{\nsecret other. {SECRET}\n}}\n}}"
    async with Harness(corefile() + elsewhere) as server:
        before = contents(server)
        assert await send(server, add, key=None) == "REFUSED"
        assert await send(server, add, key=other) == "REFUSED"
        assert await send(server, add, zone="sub.z.test.") == "NOTAUTH"
        forged = message(add, key=dns.tsig.Key("key.test.", "AAAA")).to_wire()
        assert (await server.send(forged))[0][3] & 0xF == 9
        assert await server.reload(corefile("key other.", tsig=two))
        assert await send(server, add) == "REFUSED"
        assert await server.reload(corefile("unsigned 10.0.0.0/8", tsig=""))
        assert await send(server, add, key=None) == "REFUSED"
        assert (await server.send(message(add).to_wire(), client="10.0.0.1"))[0][3] & 0xF == 9
        assert await server.reload(corefile(others=FILE + "\nacl {\nblock net 10.0.0.0/8\n}"))
        assert await send(server, add, client="10.0.0.1") == "REFUSED"
        assert contents(server) == before
        assert await server.reload(corefile("unsigned 10.0.0.0/8", tsig=""))
        assert await send(server, add, key=None, client="10.0.0.1") == "NOERROR"
        assert await server.reload(corefile("key other.", tsig=two))
        assert await send(server, "delete new", key=other) == "NOERROR"


async def test_other_blocks_and_plugins_see_no_update():
    seen = []

    class Watcher(Plugin):
        name = "watcher"

        async def serve(self, request, next):
            seen.append(request.name)
            return await next(request)

        def observe(self, request, response, sent):
            seen.append(request.name)

    plain = "\n. {\nbind 127.0.0.1\nwatcher\nwhoami\n}"
    async with Harness(corefile("unsigned", "watcher") + plain, Watcher) as server:
        assert await send(server, "delete x", key=None) == "NOERROR"
        assert await send(server, "delete x", key=None, zone="y.test.") == "NOTIMP"
        assert await server.reload(plain)
        assert await send(server, "delete x", key=None) == "NOTIMP"
    assert seen == []


@given(st.data())
async def test_a_damaged_update_is_no_failure_of_the_server(data):
    lines = (
        "absent x",
        "present @ NS ns.dns",
        "add x 60 MX 1 mail",
        "delete y A",
        "delete x TXT a",
    )
    wire = bytearray(message(*lines, key=None).to_wire())
    wire[data.draw(st.integers(4, len(wire) - 1))] = data.draw(st.integers(0, 255))
    async with Harness("z.test {\nupdate {\nunsigned\n}\n}") as server:
        (reply,) = await server.send(bytes(wire[: data.draw(st.sampled_from([None, -1, 30]))]))
        assert reply[3] & 0xF != 2
        assert (await server.ask("x.z.test", "MX")).rcode != "SERVFAIL"


@pytest.mark.replay("either")
async def test_memory_is_bounded_and_deleting_frees_it():
    def adding(number):
        return f"add big{number} 60 TXT " + " ".join(["x" * 250] * 200)

    async with Harness(corefile("max_memory 1")) as server:
        rcodes = [await send(server, adding(number)) for number in range(22)]
        assert rcodes == ["NOERROR"] * 20 + ["REFUSED"] * 2
        assert await send(server, "delete big0") == "NOERROR"
        assert await send(server, adding(30)) == "NOERROR"


async def test_of_racing_updates_one_wins():
    many = [f"add host{number} 60 A 10.1.0.1" for number in range(150)]
    async with Harness(corefile()) as server:
        racing = (send(server, "absent lock", *many, f"add lock 5 TXT by{n}") for n in range(4))
        assert sorted(await asyncio.gather(*racing)) == ["NOERROR", *["YXDOMAIN"] * 3]


async def test_other_names_go_their_way(db):
    blocks = (
        ". {\nupdate z.test {\nunsigned\nfallthrough pass.z.test\n}\nfile db sub.z.test\nwhoami\n}"
    )
    async with Harness(blocks) as server:
        assert (await server.ask("ns.sub.z.test")).values == ["10.0.0.53"]
        assert (await server.ask("none.z.test")).rcode == "NXDOMAIN"
        for name in ("x.pass.z.test", "other.test"):
            assert (await server.ask(name)).additional


async def test_a_zone_that_is_missing_or_signed_takes_no_update(db):
    db.unlink()
    async with Harness(corefile()) as server:
        assert await send(server, "add new 60 A 10.1.0.1") == "SERVFAIL"
        write_whole(db, zone_text(more="@ RRSIG SOA 13 2 300 20300101000000 1 1 z.test. AAAA"))
        await until_answered(server, "ns.z.test", ["10.0.0.53"])
        assert await send(server, "add new 60 A 10.1.0.1") == "REFUSED"


@needs("nsupdate")
@pytest.mark.parametrize("flags", [[], ["-v"]], ids=["udp", "tcp"])
def test_nsupdate(serve, flags):
    server = serve(corefile(others="file db\nlog"))

    def nsupdate(lines, key=("-y", f"hmac-sha256:key.test:{SECRET}")):
        script = f"server 127.0.0.1 {server.port}\n{lines}\nsend\n"
        done = subprocess.run(
            ["nsupdate", *flags, *key], input=script, capture_output=True, text=True
        )
        return done.stderr.strip()

    # With no zone line, it finds the zone by a signed SOA query.
    add = "prereq nxdomain new.z.test\nupdate add new.z.test 60 SRV 1 2 3 www.z.test"
    assert nsupdate(add, key=()) == "update failed: REFUSED"
    assert nsupdate(add) == ""
    assert server.values("new.z.test", "SRV") == ["1 2 3 www.z.test."]
    assert nsupdate(add) == "update failed: YXDOMAIN"
    assert "BADSIG" in nsupdate(f"zone z.test\n{add}", key=("-y", "hmac-sha256:key.test:AAAA"))
    assert nsupdate("update delete new.z.test SRV 1 2 3 WWW.z.test") == ""
    assert server.rcode("new.z.test") == "NXDOMAIN"
    server.wait_for_log("127.0.0.1 with the key key.test. changed 1 sets of records in z.test.", 2)


def test_as_external_dns_and_cert_manager_do_it(serve):
    server = serve(
        corefile(others="transfer {\nto *\n}", tsig=TSIG.replace("}", "require AXFR\n}"))
    )

    def listed():
        messages = dns.query.xfr("127.0.0.1", "z.test.", port=server.port, keyring=KEY)
        return {name.to_text() for name in dns.zone.from_xfr(messages)} - {"@"}

    def sent(lines, how=dns.query.tcp, **key):
        return how(message(*lines, **key), "127.0.0.1", 30, server.port).rcode().name

    # external-dns: a signed AXFR, then batches over TCP, each name with a record of its owner.
    owner = '"heritage=external-dns,external-dns/owner=test,external-dns/resource=service/shop/web"'
    pairs = [(f"web{n} A 10.1.0.{n}", f"a-web{n} TXT {owner}") for n in range(150)]
    records = [record.split(maxsplit=1) for pair in pairs for record in pair]
    assert listed() == set()
    assert sent(f"add {name} 0 {data}" for name, data in records) == "NOERROR"
    assert listed() == {name for name, _ in records}
    assert sent(["delete web1 A 10.1.0.1", "add web1 0 CNAME web2"]) == "NOERROR"
    assert server.values("web1.z.test") == ["10.1.0.2", "web2.z.test."]
    assert (
        sent([f"delete {n} {data}" for n, data in records] + ["delete web1 CNAME web2"])
        == "NOERROR"
    )
    assert listed() == set()

    # cert-manager: it finds the zone by SOA, adds a TXT over UDP with HMAC-MD5, and removes it.
    md5, name = dns.tsig.Key("key.test.", SECRET, dns.tsig.HMAC_MD5), "_acme-challenge.www.z.test."
    for below in (name, "www.z.test."):
        assert (server.rcode(below, "SOA"), server.values(below, "SOA")) == ("NXDOMAIN", [])
    assert server.ask("z.test.", "SOA").answer[0].name.to_text() == "z.test."
    for token in ("one", "two"):
        assert sent([f"add {name} 60 TXT {token}"], dns.query.udp, key=md5) == "NOERROR"
    # Its self-check asks for a CNAME, and then asks each of the zone's name servers.
    assert (server.rcode(name, "CNAME"), server.values(name, "CNAME")) == ("NOERROR", [])
    assert server.values("z.test.", "NS") == ["ns.dns.z.test."]
    assert sent(["add ns.dns 60 A 127.0.0.1"]) == "NOERROR"
    assert server.values("ns.dns.z.test.") == ["127.0.0.1"]
    assert server.values(name, "TXT") == ['"one"', '"two"']
    assert sent([f"delete {name} TXT one"], dns.query.udp, key=md5) == "NOERROR"
    assert server.values(name, "TXT") == ['"two"']


async def test_a_reply_spells_the_key_as_the_sender_did():
    """external-dns looks for its secret under the very name in the reply."""
    async with Harness(corefile()) as server:
        update = message("add new 60 A 10.1.0.1", key=dns.tsig.Key("KEY.test.", SECRET))
        reply = await exchange(server, update)
        assert (reply.rcode().name, reply.keyname.to_text()) == ("NOERROR", "KEY.test.")


def test_refusals_and_warnings():
    assert "write: update ZONE..." in refusal_of(". {\nupdate\n}")
    assert "is a secondary zone" in refusal_of(
        corefile("", "secondary {\ntransfer from 10.0.0.1\n}")
    )
    assert "not an IP address" in refusal_of(corefile("unsigned everyone"))
    assert "every update for z.test. is refused" in warnings_of(corefile(tsig=""))[0]
    assert "has the key typo." in warnings_of(corefile("key typo"))[0]
    assert warnings_of(corefile("key key.test")) == []


@pytest.mark.parametrize("options", ["", "unsigned 10.0.0.0/8"])
def test_one_of_several_keys_must_be_named(options):
    two = TSIG.replace("}", f"secret transfers. {SECRET}\n}}")
    assert "as in: key key.test." in refusal_of(corefile(options, tsig=two))
    assert warnings_of(corefile(f"{options}\nkey key.test.", tsig=two)) == []
