import dns.zone
import pytest

from corepy import ConfigError, Plugin
from corepy.testing import Harness
from tests.support.compare import assert_same_replies
from tests.support.descriptors import no_descriptors
from tests.support.editing import SAVINGS, refusal_of, until_answered, until_logged, warnings_of
from tests.support.needs import needs

HEAD = "@ 300 IN SOA ns admin 1 2h 1h 2w 5m\n  NS ns\nns A 10.0.0.53\n"
ZONE = r"""$TTL 1h
@ IN SOA ns admin ( 7 ; serial
    2h 1h 2w 5m )
  NS ns
  NS ns.elsewhere.example.
  MX 10 Mail
ns A 10.0.0.53
Mail IN 90 A 10.0.0.25
     AAAA fd00::25
text TXT "a ; (b)" "say \"hi\"" bare "caf\195\169"
caa CAA 0 issue "ca.example"
raw TYPE65280 \# 2 0a01
_s._tcp SRV 1 2 3 mail
one CNAME two
two CNAME mail.z.test.
wild CNAME x.apps
*.apps A 10.0.1.1
*.alias CNAME mail
deep.empty A 10.0.1.2
moved DNAME apps
child NS ns.child
      NS ns
      DS 1 13 2 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
ns.child A 10.0.2.53
$GENERATE 8-12/2 h${0,3,d}-${2,2,x} 1h A 10.0.3.$
$ORIGIN sub
@ A 10.0.4.1
www CNAME @
"""
CORE = "z.test {\nbind 127.0.0.1\nfile db\n}"


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "db").write_text(ZONE)
    return path


def running(*options, others=""):
    lines = "\n".join(options)
    return Harness(f". {{\nfile db z.test {{\n{lines}\n}}\n{others}\n}}")


@needs("coredns")
def test_replies_as_coredns_does(serve, tmp_path):
    names = """ns MAIL text caa raw _s._tcp _tcp one two x.apps y.x.apps apps x.alias empty
        deep.empty x.deep.empty moved child ns.child x.child h008-0a h009-0b h012-0e sub www.sub"""
    kinds = ("A", "AAAA", "CNAME", "MX", "TXT", "SRV", "CAA", "DS", "ANY", "TYPE65280")
    questions = [f"{name}.z.test {kind}" for name in names.split() for kind in kinds]
    questions += [f"z.test {kind}" for kind in (*kinds, "SOA", "NS")]
    questions += ["wild.z.test A", "x.moved.z.test A", "x.moved.z.test CNAME", "child.z.test NS"]
    assert_same_replies(serve, tmp_path, CORE, questions)


async def test_an_alias_has_no_name_servers():
    async with running() as server:
        reply = await server.ask("one.z.test", "NS")
        assert reply.values == ["two.z.test.", "mail.z.test."]
        assert [record.split()[3] for record in reply.authority] == ["SOA"]


async def test_a_closer_name_shields_from_a_wildcard(db):
    db.write_text(HEAD + "* A 10.0.0.1\na.empty A 10.0.0.2\nx.*.star A 10.0.0.3\n")
    async with running() as server:
        assert (await server.ask("b.c.z.test")).values == ["10.0.0.1"]
        for name in ("b.empty", "x.ns"):
            assert (await server.ask(f"{name}.z.test")).rcode == "NXDOMAIN"
        for name in ("empty", "b.star"):
            reply = await server.ask(f"{name}.z.test")
            assert (reply.rcode, reply.answer) == ("NOERROR", [])


async def test_where_a_cname_leads(db):
    targets = {"out": "h.example.", "gone": "none", "cut": "x.child", "a": "b", "b": "a"}
    db.write_text(
        ZONE + "$ORIGIN z.test.\n" + "".join(f"{n} CNAME {t}\n" for n, t in targets.items())
    )
    async with running(others="hosts /dev/null example {\n10.9.0.1 h.example\n}") as server:
        assert (await server.ask("out.z.test")).values == ["h.example.", "10.9.0.1"]
        gone = await server.ask("gone.z.test")
        assert (gone.rcode, gone.values) == ("NXDOMAIN", ["none.z.test."])
        assert " SOA " in gone.authority[0]
        cut = await server.ask("cut.z.test")
        assert "aa" in cut.flags
        assert cut.additional == ["ns.child.z.test. 3600 IN A 10.0.2.53"]
        assert (await server.ask("a.z.test")).values == ["b.z.test.", "a.z.test."]


async def test_loops_through_wildcards_and_dnames_end(db):
    long = ".".join(["x" * 60] * 3)
    db.write_text(HEAD + f"*.w CNAME x.v\n*.v CNAME x.w\nself DNAME self\nlong DNAME {long}\n")
    async with running() as server:
        assert (await server.ask("a.w.z.test")).rcode == "SERVFAIL"
        assert (await server.ask("a.self.z.test")).rcode == "SERVFAIL"
        assert (await server.ask(f"{long}.long.z.test")).rcode == "YXDOMAIN"


@pytest.mark.parametrize("kind", ["A", "TXT"])
@pytest.mark.parametrize("name", ["x.w", "again.w", "x.v", "back", "to"])
async def test_a_wildcard_cname_that_leads_back_under_itself_fails(db, name, kind):
    db.write_text(HEAD + "*.w CNAME again.w\n*.v CNAME back\nback CNAME x.v\nto CNAME x.w\n")
    async with running() as server:
        reply = await server.ask(f"{name}.z.test", kind)
        assert reply.rcode == "SERVFAIL"
        assert len(set(reply.answer)) == len(reply.answer) > 0
        assert (await server.ask(f"{name}.z.test", "CNAME")).rcode == "NOERROR"


async def test_a_zone_with_only_an_apex_still_has_it(db):
    db.write_text("@ SOA ns.example. admin 1 2h 1h 2w 5m\n@ NS ns.example.\n")
    async with running() as server:
        reply = await server.ask("z.test")
    assert (reply.rcode, reply.answer, len(reply.authority)) == ("NOERROR", [], 1)


async def test_a_file_that_could_not_be_opened_is_tried_again(db, tmp_path, caplog):
    db.write_text(HEAD + "$INCLUDE part\n")
    (part := tmp_path / "part").write_text("www A 10.0.0.1\n")
    async with running("reload 10ms", "reload_by_mtime") as server:
        part.write_text("www A 10.0.0.2\n")
        with no_descriptors():
            await until_logged(caplog, "Too many open files")
        await until_answered(server, "www.z.test", ["10.0.0.2"])


async def test_service_bindings_bring_addresses(db):
    db.write_text(HEAD + '@ HTTPS 1 ns alpn="h2,h3"\n')
    async with running() as server:
        reply = await server.ask("z.test", "HTTPS")
    assert reply.values == ['1 ns.z.test. alpn="h2,h3"']
    assert reply.additional == ["ns.z.test. 300 IN A 10.0.0.53"]


async def test_a_long_text_is_cut_into_strings(db):
    db.write_text(HEAD + f'key TXT "{"k" * 300}\\059"\n')
    async with running() as server:
        assert (await server.ask("key.z.test", "TXT")).values == [f'"{"k" * 255}" "{"k" * 45};"']


async def test_fallthrough_is_for_names_without_records():
    async with running("fallthrough", others="whoami") as server:
        for name in ("none.z.test", "empty.z.test", "other.example"):
            assert (await server.ask(name)).additional[0].endswith("A 127.0.0.1")
        assert " SOA " in (await server.ask("mail.z.test", "TXT")).authority[0]


async def test_other_zones_and_transfers_are_refused():
    async with running() as server:
        assert (await server.ask("other.example")).rcode == "REFUSED"
        assert (await server.ask("z.test", "AXFR", tcp=True)).rcode == "REFUSED"


async def test_root_and_several_zones(tmp_path):
    (tmp_path / "zones").mkdir()
    (tmp_path / "zones/a").write_text(HEAD + "$INCLUDE part in\nafter A 10.0.0.3\n")
    (tmp_path / "zones/part").write_text("$TTL 7\n@ A 10.0.0.2\n")
    (tmp_path / "zones/b").write_text(HEAD + "1 PTR a.test.\n")
    async with Harness(". {\nfile a a.test c.test\nfile b 10.0.0.0/24\nroot zones\n}") as server:
        assert (await server.ask("in.a.test")).answer == ["in.a.test. 7 IN A 10.0.0.2"]
        assert (await server.ask("after.c.test")).answer == ["after.c.test. 300 IN A 10.0.0.3"]
        assert (await server.ask("1.0.0.10.in-addr.arpa", "PTR")).values == ["a.test."]


async def test_an_edit_under_the_same_serial_is_served_and_voids_the_cache(db, caplog):
    async with running("reload 10ms", others="cache 3600\ntransfer {\nto *\n}") as server:
        for _ in range(4):
            assert (await server.ask("new.sub.z.test")).rcode == "NXDOMAIN"
        db.write_text(ZONE.replace("( 7", "( 8") + "new A 10.0.5.1\n")
        await until_answered(server, "new.sub.z.test", ["10.0.5.1"])
        assert "secondaries miss" not in caplog.text
        db.write_text(ZONE.replace("( 7", "( 8") + "new A 10.0.5.11\n")
        await until_answered(server, "new.sub.z.test", ["10.0.5.11"])
        assert "did not rise, so secondaries miss this edit" in caplog.text


async def test_reload_by_mtime_follows_included_files(db, tmp_path, caplog):
    db.write_text(HEAD + "$INCLUDE part\n")
    (part := tmp_path / "part").write_text("www A 10.0.0.1\n")
    async with running("reload 10ms", "reload_by_mtime") as server:
        part.unlink()
        await until_logged(caplog, "db:4: cannot include part")
        part.write_text("www A 10.0.0.2\n")
        await until_answered(server, "www.z.test", ["10.0.0.2"])


async def test_a_half_written_file_keeps_the_last_good_zone(db, caplog):
    edited = ZONE.replace("( 7", "( 8").replace("10.0.0.25", "10.0.0.26")
    async with running("reload 10ms") as server:
        db.write_text(edited[: edited.index("00::25")])
        await until_logged(caplog, "db:9: ")
        assert (await server.ask("mail.z.test")).values == ["10.0.0.25"]
        db.write_text(edited)
        await until_answered(server, "mail.z.test", ["10.0.0.26"])


async def test_a_missing_file_is_waited_for_unless_reload_is_off(db):
    db.unlink()
    with pytest.raises(ConfigError, match="Corefile:2: file: cannot read db"):
        async with running("reload 0"):
            pass
    async with running("reload 10ms") as server:
        assert (await server.ask("ns.z.test")).rcode == "SERVFAIL"
        db.write_text(ZONE)
        await until_answered(server, "ns.z.test", ["10.0.0.53"])


@pytest.mark.parametrize("saving", SAVINGS)
async def test_a_file_as_people_save_it(db, saving):
    db.write_bytes(SAVINGS[saving](ZONE))
    async with running() as server:
        assert (await server.ask("www.sub.z.test")).values == ["sub.z.test.", "10.0.4.1"]
        assert (await server.ask("mail.z.test", "AAAA")).values == ["fd00::25"]


async def test_reads_what_dnspython_reads(db):
    text = ZONE.replace("$ORIGIN sub", "$ORIGIN sub.z.test.") + "a\\.b A 10.0.0.1\n"
    db.write_text(text := text.replace("h${0,3,d}-", "h-"))  # dnspython 2.9.0 reads only one ${}
    async with running() as server:
        ours = "\n".join(map(str, server.plugin("file").transfer("z.test.")))
    assert dns.zone.from_text(ours, "z.test.") == dns.zone.from_text(text, "z.test.")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("www A 10.0.0", "not an IP address"),
        ("www FOO bar", "'FOO' is not a DNS type"),
        ("www MX (10\n mail", "a ( is not closed"),
        ("www A 10.0.0.1 )", "closes nothing"),
        ('www TXT "open', "a quote is not closed"),
        ("$ORIGN x", "did you mean"),
        ("$ORIGIN a..b", "empty"),
        ("$TTL soon", "not a TTL"),
        ("$TTL", "write $TTL SECONDS"),
        ("$INCLUDE db", "circle: db -> db"),
        ("$INCLUDE absent", "cannot include absent"),
        ("$GENERATE 0-4000000000 h$ A 10.0.0.1", "limited to 131072 records"),
        ("$GENERATE 5-1 h$ A 10.0.0.1", "not a range"),
        ("$GENERATE 1-2 h${0,2,q} A 10.0.0.1", "not a modifier"),
        ("$GENERATE 1-5000 same TXT $", "more than 4096 TXT records"),
        ("@ NSEC3PARAM 1 0 0 -", "NSEC3 is not supported"),
        pytest.param("big TXT (" + "x\n" * 200_000, "longer than", id="endless record"),
    ],
)
def test_a_fault_is_named_with_its_line(db, line, cause):
    db.write_text(f"{HEAD}{line}\n")
    refusal = refusal_of(CORE)
    assert refusal.startswith("db:4: ")
    assert cause in refusal


def test_a_fault_in_an_included_file_is_placed_there(db, tmp_path):
    db.write_text(HEAD + "$INCLUDE part\n")
    (tmp_path / "part").write_text("\nwww A nowhere\n")
    assert refusal_of(CORE).startswith("part:2: ")


def test_includes_cannot_multiply_without_end(db, tmp_path):
    db.write_text(HEAD + "$INCLUDE 0\n")
    for level in range(7):
        (tmp_path / str(level)).write_text(f"$INCLUDE {level + 1}\n" * 50)
    (tmp_path / "7").write_text("")
    assert "limited to 1000 files" in refusal_of(CORE)


def test_a_zone_needs_an_soa_record(db):
    db.write_text("www A 10.0.0.1\n")
    assert "no SOA record for z.test." in refusal_of(CORE)


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ("file db z.test {\nupstream 10.0.0.1\n}", "Corefile:3: upstream: it is retired"),
        ("file absent z.test {\nreload 0\n}", "cannot read absent"),
        ("file db z.test\nfile db z.test", "replaces an earlier file for z.test."),
        ("file db", "its SOA is for z.test.; write: file db z.test."),
    ],
)
def test_warnings(db, lines, warning):
    db.write_text("$ORIGIN z.test.\n" + HEAD)
    (found,) = warnings_of(f". {{\n{lines}\n}}")
    assert warning in found


@pytest.mark.replay("either")
async def test_a_huge_set_costs_only_what_is_sent(db):
    packed = []

    class Measure(Plugin):
        name, before = "measure", "file"

        async def serve(self, request, next):
            response = await next(request)
            packed.append(len(response.body.data))
            return response

    db.write_text(HEAD + "".join(f"big SRV 0 0 {n} ns\n" for n in range(4000)) + "to CNAME big")
    async with Harness("z.test {\ncache\nmeasure\nfile db\n}", Measure) as server:
        for name in ("big.z.test", "to.z.test"):
            for room, how in ((512, {}), (65535, {"tcp": True})):
                reply = await server.ask(name, "SRV", **how)
                assert "tc" in reply.flags
                assert room - 29 < len(reply.wire) <= room
                assert packed[-1] < room + 100


@pytest.mark.replay("either")
async def test_a_cname_to_a_truncated_answer_is_truncated(db):
    class Cut(Plugin):
        name, after = "cut", "file"

        async def serve(self, request, next):
            if request.transport == "tcp":
                return request.reply("h.example. 60 A 10.9.0.1")
            response = request.reply()
            response.truncated = True
            return response

    db.write_text(HEAD + "out CNAME h.example.")
    async with Harness(". {\ncache\nfile db z.test\ncut\n}", Cut) as server:
        assert "tc" in (await server.ask("out.z.test")).flags
        assert (await server.ask("out.z.test", tcp=True)).values == ["h.example.", "10.9.0.1"]
