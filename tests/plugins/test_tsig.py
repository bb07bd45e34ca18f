import subprocess
import time

import dns.flags
import dns.message
import dns.query
import dns.tsig
import dns.zone
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corepy import Plugin
from corepy.testing import Harness
from tests.support.editing import SAVINGS, refusal_of, warnings_of
from tests.support.needs import needs
from tests.support.zones import KEY, SECRET, exchange, zone_text

ZONE = zone_text(
    more="$GENERATE 1-28 many A 10.0.1.$\n$GENERATE 1-2000 host-$ TXT number-$\nalias CNAME x.w\n"
    "*.w A 10.0.0.9"
)
KEYS = f"""# written by tsig-keygen
key "other." {{ algorithm hmac-sha512; secret "AAAA"; }};
/* the one
   in use */
key key.test {{
    algorithm hmac-sha256; // as the client has it
    secret "{SECRET}";
}};
"""


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "db").write_text(ZONE)


def corefile(options="", others="", keys=f"secret key.test. {SECRET}"):
    return f"z.test {{\nbind 127.0.0.1\ntsig {{\n{keys}\n{options}\n}}\nfile db\n{others}\n}}"


def signed(name="ns.z.test", type="A", key=KEY, **how):
    query = dns.message.make_query(name, type, **how)
    query.use_tsig(key)
    return query


async def unchecked(server, wire):
    return dns.message.from_wire((await server.send(wire))[0], keyring=False)


@pytest.mark.parametrize("algorithm", ["HMAC-MD5.SIG-ALG.REG.INT", "hmac-sha1", "hmac-sha512"])
async def test_each_reply_is_signed_and_none_is_replayed(algorithm):
    key = dns.tsig.Key("KEY.test.", SECRET, algorithm)
    async with Harness(corefile(others="cache\nloadbalance\nnsid")) as server:
        for name in ("ns", "ns", "ns", "none", "none", "none"):
            reply = await exchange(server, signed(f"{name}.z.test", key=key, use_edns=0))
            assert reply.had_tsig
            assert (reply.edns, len(reply.answer)) == (0, name == "ns")
        assert not (await exchange(server, dns.message.make_query("ns.z.test", "A"))).had_tsig


async def test_a_message_that_was_good_is_refused_once_it_is_old(monkeypatch):
    query = signed()
    wire = query.to_wire()
    async with Harness(corefile()) as server:
        for _ in range(3):
            assert (await unchecked(server, wire)).answer
        later = time.time() + 1000
        monkeypatch.setattr("corepy_plugins.tsig.signature.time", lambda: later)
        reply = await unchecked(server, wire)
    (record,) = reply.tsig
    assert (reply.rcode().name, record.error, len(record.mac)) == ("NOTAUTH", 18, 32)
    assert record.time_signed == query.tsig[0].time_signed
    assert int.from_bytes(record.other) == int(later)


@pytest.mark.parametrize(
    ("key", "error", "cause"),
    [
        (dns.tsig.Key("unknown.", SECRET), 17, "key or algorithm is unknown"),
        (dns.tsig.Key("key.test.", "AAAA"), 16, "does not match the secret"),
    ],
)
async def test_a_bad_signature_gets_an_unsigned_error(key, error, cause, caplog):
    async with Harness(corefile()) as server:
        reply = await unchecked(server, signed(key=key).to_wire())
    assert (reply.rcode().name, reply.answer) == ("NOTAUTH", [])
    assert (reply.tsig[0].error, reply.tsig[0].mac) == (error, b"")
    assert cause in caplog.text


@given(st.data())
async def test_no_changed_byte_passes(data):
    wire = bytearray(signed(use_edns=0).to_wire())
    # Not the id, which a forwarder may change, nor a letter's case in a name of the TSIG record.
    wire[data.draw(st.integers(2, len(wire) - 1))] ^= data.draw(st.sampled_from([1, 4, 64, 128]))
    async with Harness(
        ". {\ntsig {\nsecret key.test " + SECRET + "\nrequire all\n}\nwhoami\n}"
    ) as s:
        for reply in await s.send(bytes(wire)):
            assert not reply[2] & 4, "whoami answered"
            assert reply[3] & 0xF != 2


async def test_the_signature_has_its_room_in_a_datagram():
    async with Harness(corefile()) as server:
        assert len((await server.ask("many.z.test")).values) == 28
        cut = await exchange(server, signed("many.z.test"))
        assert (cut.had_tsig, bool(cut.flags & dns.flags.TC), cut.answer) == (True, True, [])
        whole = await exchange(server, signed("many.z.test"), tcp=True)
        assert (whole.had_tsig, len(whole.answer[0])) == (True, 28)


async def test_what_must_be_signed():
    async with Harness(corefile("require TXT axfr\nrequire_opcode NOTIFY")) as server:
        assert (await server.ask("ns.z.test")).rcode == "NOERROR"
        assert (await server.ask("host-1.z.test", "TXT")).rcode == "REFUSED"
        assert (await server.ask("z.test", "SOA", flags=4 << 11)).rcode == "REFUSED"
        assert (await exchange(server, signed("host-1.z.test", "TXT"))).answer
    async with Harness(corefile("require all", "cache")) as server:
        reply = await exchange(server, signed("alias.z.test"))
        assert reply.answer[-1][0].address == "10.0.0.9"
        assert (await server.ask("alias.z.test")).rcode == "REFUSED"


async def test_what_a_look_up_found_for_a_signed_query_is_not_cached_for_others():
    class Teller(Plugin):
        name, backend = "teller", True

        async def serve(self, request, next):
            if request.type != "TXT":
                return await next(request)
            found = await request.lookup("ns.z.test.", "A")
            return request.reply(f"{request.name} 60 TXT {found.rcode}")

    async with Harness(corefile("require A", "cache\nteller"), Teller) as server:
        reply = await exchange(server, signed("a.z.test", "TXT"))
        assert reply.answer[0][0].strings == (b"NOERROR",)
        assert (await server.ask("a.z.test", "TXT")).values == ['"REFUSED"']


async def test_later_plugins_get_the_query_without_its_signature():
    seen = []

    class Failing(Plugin):
        name = "failing"

        async def serve(self, request, next):
            seen.append((request.signed_by, dns.message.from_wire(request.query.data).had_tsig))
            raise RuntimeError("on purpose")

    async with Harness(corefile(others="failing"), Failing) as server:
        reply = await exchange(server, signed())
    assert (reply.rcode().name, reply.had_tsig, seen) == ("SERVFAIL", True, [("key.test.", False)])


async def test_a_plugin_in_front_that_sees_every_query_changes_nothing():
    class Front(Plugin):
        name, before = "front", "tsig"

        async def serve(self, request, next):
            return await next(request)

    async with Harness(corefile("require all", "front"), Front) as server:
        for _ in range(3):
            reply = await exchange(server, signed("alias.z.test"))
            assert (reply.had_tsig, reply.answer[-1][0].address) == (True, "10.0.0.9")
            assert (await server.ask("alias.z.test")).rcode == "REFUSED"


async def test_blocks_on_one_port_share_their_keys():
    async with Harness(corefile() + "\nother.test {\nbind 127.0.0.1\ntsig\nwhoami\n}") as server:
        assert (await exchange(server, signed("other.test"))).had_tsig


@needs("dig")
def test_every_message_of_a_transfer_is_signed(serve):
    server = serve(corefile("require AXFR IXFR", "transfer {\nto *\n}"))
    messages = list(dns.query.xfr("127.0.0.1", "z.test.", port=server.port, keyring=KEY))
    assert len(messages) > 2
    assert all(message.had_tsig for message in messages)
    assert dns.zone.from_xfr(iter(messages)) == dns.zone.from_text(ZONE, "z.test.")
    dig = ["dig", "@127.0.0.1", "-p", str(server.port), "z.test"]
    assert "Transfer failed" in subprocess.check_output([*dig, "AXFR"], text=True)
    dig += ["-y", f"hmac-sha256:key.test:{SECRET}"]
    said = subprocess.check_output([*dig, "AXFR"], text=True)
    assert "XFR size: 2034 records" in said
    assert "verify" not in said
    assert "XFR size: 1 records" in subprocess.check_output([*dig, "IXFR=7"], text=True)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.replay("either")
async def test_a_key_file_as_people_save_it(tmp_path, saving):
    (tmp_path / "keys").write_bytes(SAVINGS[saving](KEYS))
    async with Harness(corefile(keys="secrets keys")) as server:
        assert (await exchange(server, signed())).answer


def test_a_file_without_keys_is_warned_of(tmp_path):
    assert "does not exist here" in warnings_of(corefile("secrets keys"))[0]
    (tmp_path / "keys").write_text("# none yet\n")
    assert "keys holds no key" in warnings_of(corefile("secrets keys"))[0]


@pytest.mark.parametrize(
    ("options", "keys", "refusal"),
    [
        ("secret k hunter2!", "", "Corefile:5: the secret of this key is not base64"),
        ("secret k AAAA hunter2", "", "write: secret NAME KEY"),
        ("secret KEY.test AAAA", "", "defined twice"),
        ("require FOO", "", "'FOO' is not a DNS type"),
        ("require_opcode AXFR", "", "'AXFR' is not an opcode"),
        ("secrets keys", '\nkey k {\n"hunter2";\n};', "keys:3: expected secret"),
        ("secrets keys", "key k { algorithm hmac-md5; };", "keys:1: the key has no secret"),
        ("secrets keys", "key k { secret AAAA;", "keys:1: expected secret, algorithm or }"),
        ("secrets keys", "hunter2", "keys:1: this is not the start of a key"),
    ],
)
def test_refusals_show_no_secret(tmp_path, options, keys, refusal):
    (tmp_path / "keys").write_text(keys)
    said = refusal_of(corefile(options))
    assert refusal in said
    assert "hunter2" not in said
