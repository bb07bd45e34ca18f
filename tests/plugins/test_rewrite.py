import pytest

from corepy import Plugin
from tests.support.compare import assert_same_replies
from tests.support.needs import needs
from tests.support.rules import refusal_of, serving, warnings_of

INGRESS = "ingress.infra.svc.cluster.local"
BLOCK = r"""rewrite stop {
    name regex ^(.*)-(.*)\.test\.$ {1}.{2}.internal
    answer name (.*)\.(.*)\.internal {1}-{2}.test
}"""


@pytest.mark.parametrize(
    ("rules", "asked", "seen", "owner"),
    [
        (f"rewrite name App.Test {INGRESS}", "app.TEST.", f"{INGRESS}.", "app.TEST."),
        ("rewrite name exact a.test b.test", "x.a.test.", "x.a.test.", "x.a.test."),
        ("rewrite name a.test b.test answer auto", "a.test.", "b.test.", "a.test."),
        ("rewrite name prefix old new", "old.test.", "new.test.", "new.test."),
        ("rewrite name prefix old new", "older.test.", "older.test.", "older.test."),
        ("rewrite name suffix .test .lan answer auto", "a.test.", "a.lan.", "a.test."),
        ("rewrite name suffix .test .lan answer name auto", "a.test.", "a.lan.", "a.test."),
        ("rewrite NAME Substring x y answer auto", "ax.bx.", "ay.by.", "ax.bx."),
        (
            rf"rewrite name regex .*\.test {INGRESS} answer auto",
            "a.test.",
            f"{INGRESS}.",
            "a.test.",
        ),
        (r"rewrite name regex ^(a)?(.*)\.test {1}{2}.lan", "b.test.", "b.lan.", "b.lan."),
        (r"rewrite name regex (.*)\.(test) {1}.lan", "{2}.test.", "{2}.lan.", "{2}.lan."),
        ("rewrite name suffix .a .b answer auto", r"x\046a.a.", r"x\046a.b.", r"x\046a.a."),
        (BLOCK, "a-b.test.", "a.b.internal.", "a-b.test."),
        ("rewrite name a b\nrewrite name b c", "a.", "b.", "a."),
        ("rewrite continue name a b\nrewrite name b c", "a.", "c.", "a."),
        ("rewrite ttl a 60\nrewrite name a b", "a.", "a.", "a."),
    ],
)
async def test_name(rules, asked, seen, owner):
    async with serving(rules) as server:
        reply = await server.ask(asked)
        assert server.plugin("backend").asked[0].name == seen
    assert reply.answer == [f"{owner} 60 IN A 192.0.2.1"]


@pytest.mark.parametrize(
    "data",
    [
        "CNAME x.{}",
        "DNAME x.{}",
        "NS x.{}",
        "PTR x.{}",
        "MX 10 x.{}",
        "SRV 1 2 3 x.{}",
        "SOA x.{} admin.lan. 1 2 3 4 5",
        'NAPTR 1 2 "u" "sip" "" x.{}',
    ],
)
async def test_answer_value_changes_the_name_in_every_section(data):
    rule = r"rewrite name suffix .arpa .arpa answer value (.*)\.lan\. {1}.test."
    async with serving(rule) as server:
        line = "a.lan. 60 IN " + data
        record = [line.format("LAN.")]
        server.plugin("backend").change(lambda r: r.reply(record, authority=record))
        reply = await server.ask("1.arpa", "ANY")
    assert reply.answer == reply.authority == [line.format("test.")]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (r"name regex (.*)\.test {1}{1}.lan", "invalid name after rewrite"),
        (
            r"name suffix test test answer name (.*)\.test {1}{1}.lan",
            "invalid answer after rewrite",
        ),
    ],
)
def test_a_name_that_grows_too_long_is_a_logged_servfail(serve, rule, cause):
    server = serve(f". {{\nerrors\nrewrite {rule}\nwhoami\n}}")
    assert server.rcode("x" * 40 + ".test") == "SERVFAIL"
    server.wait_for_log(cause)
    assert "Traceback" not in server.log


@pytest.mark.parametrize(
    ("ttl", "expected"), [("5", 5), ("0", 0), ("90-", 90), ("-30", 30), ("30-90", 60), ("30-", 60)]
)
async def test_ttl(ttl, expected):
    async with serving(f"rewrite ttl suffix .test {ttl}") as server:
        assert (await server.ask("a.test")).answer == [f"a.test. {expected} IN A 192.0.2.1"]
        assert (await server.ask("a.lan")).answer == ["a.lan. 60 IN A 192.0.2.1"]


async def test_rcode_changes_only_the_named_code():
    async with serving("rewrite continue {\nrcode regex test 2 noerror\n}") as server:
        server.plugin("backend").change(lambda r: r.fail() if r.type == "AAAA" else r.deny())
        assert (await server.ask("a.test", "AAAA")).rcode == "NOERROR"
        assert (await server.ask("a.test")).rcode == "NXDOMAIN"
        assert (await server.ask("a.lan", "AAAA")).rcode == "SERVFAIL"


async def test_a_stripped_suffix_is_not_added_to_the_root():
    soa = ". 60 IN SOA . . 1 2 3 4 5"
    async with serving("rewrite name suffix .corp.test . answer auto") as server:
        assert (await server.ask("a.corp.test")).answer == ["a.corp.test. 60 IN A 192.0.2.1"]
        server.plugin("backend").change(lambda request: request.deny(soa))
        assert (await server.ask("a.corp.test")).authority == [soa]


async def test_type_and_class():
    async with serving("rewrite continue class CH in\nrewrite type any A") as server:
        assert (await server.ask("a.test", "ANY", klass="CH")).values == ["192.0.2.1"]
        (seen,) = server.plugin("backend").asked
    assert (seen.klass, seen.type) == ("IN", "A")


def chain_of_aliases(request):
    if request.name != "app.test.":
        return request.reply(f"{request.name} 9 A 192.0.2.9")
    return request.reply(
        "app.test. 60 CNAME mid.test.", "mid.test. 60 CNAME a.CDN.net.", "a.cdn.net. 60 A 192.0.2.1"
    )


@pytest.mark.parametrize(
    "rule",
    [
        "a.cdn.net a.edge.net",
        "prefix a.cdn a.edge",
        "suffix cdn.net. edge.net.",
        "substring cdn edge",
        r"regex (\S*)\.cdn\.net\. {1}.edge.net.",
    ],
)
async def test_cname_resolves_the_new_target(rule):
    async with serving(f"rewrite cname {rule}") as server:
        server.plugin("backend").change(chain_of_aliases)
        assert (await server.ask("app.test")).answer == [
            "app.test. 60 IN CNAME mid.test.",
            "mid.test. 60 IN CNAME a.edge.net.",
            "a.edge.net. 9 IN A 192.0.2.9",
        ]


async def test_a_cname_rule_that_loops_ends():
    async with serving("rewrite cname a.cdn.net app.test") as server:
        server.plugin("backend").change(chain_of_aliases)
        await server.ask("app.test", tcp=True)
        assert len(server.plugin("backend").asked) == 9


OLD = [(0xFFEE, b"old")]


class Labels(Plugin):
    name = "labels"

    def provide_metadata(self, request):
        request.set_metadata("labels/team", lambda: "blue")


@pytest.mark.parametrize(
    ("rule", "sent", "seen"),
    [
        ("local set 0xffee 0x6162", [], [(0xFFEE, b"ab")]),
        ("local set 65518 ab", OLD, [(0xFFEE, b"ab")]),
        ("local append 0xffee ab", [], [(0xFFEE, b"ab")]),
        ("local append 0xffee ab", OLD, OLD),
        ("local replace 0xffee ab", [], []),
        ("local replace 0xffee ab", OLD, [(0xFFEE, b"ab")]),
        ("local unset 0xffee", [*OLD, (3, b"")], [(3, b"")]),
        ("local set 0xffee {qname}", [], [(0xFFEE, b"A.test.")]),
        ("local set 0xffee {qtype}", [], [(0xFFEE, b"\0\1")]),
        ("local set 0xffee {client_ip}", [], [(0xFFEE, bytes([10, 1, 255, 3]))]),
        ("local set 0xffee {client_port}", [], [(0xFFEE, (40212).to_bytes(2))]),
        ("local set 0xffee {server_ip}", [], [(0xFFEE, bytes([127, 0, 0, 1]))]),
        ("local set 0xffee {server_port}", [], [(0xFFEE, b"\0\x35")]),
        ("local set 0xffee {protocol}", [], [(0xFFEE, b"udp")]),
        ("local set 0xffee {labels/team}", [], [(0xFFEE, b"blue")]),
        ("local set 0xffee {labels/absent}", [], []),
        ("nsid set", [(3, b"x")], [(3, b"")]),
        ("nsid unset", [(3, b"")], []),
        ("subnet set 20 56", [], [(8, bytes([0, 1, 20, 0, 10, 1, 240]))]),
        ("subnet set 0 0", [], [(8, bytes([0, 1, 0, 0]))]),
        ("subnet unset", [(8, bytes([0, 1, 0, 0]))], []),
    ],
)
async def test_edns0(rule, sent, seen):
    async with serving(f"metadata\nlabels\nrewrite edns0 {rule}", Labels) as server:
        reply = await server.ask("A.test", options=sent, client="10.1.255.3")
        assert list(server.plugin("backend").asked[0].options) == seen
    assert (reply.options is not None) == bool(sent), "EDNS is only for clients that use it"


async def test_a_subnet_is_each_client_s_own_however_often_they_ask():
    async with serving("rewrite edns0 subnet set 24 32") as server:
        for client in ["10.0.0.1"] * 3 + ["2001:db8:5::1"]:
            await server.ask("a.test", client=client)
        options = server.plugin("backend").asked[-1].options
    assert options == ((8, bytes.fromhex("0002200020010db8")),)


@pytest.mark.parametrize("backend_echoes", [False, True])
@pytest.mark.parametrize(
    ("rules", "sent", "returned"),
    [
        ("edns0 local set 0xffee ab", [], [(0xFFEE, b"ab")]),
        ("edns0 local set 0xffee ab revert", [], []),
        ("edns0 local set 0xffee ab revert", OLD, OLD),
        ("edns0 nsid set revert", [], []),
        ("edns0 subnet set 8 8 revert", [], []),
        (
            "continue edns0 local set 0xffee ab\nrewrite edns0 local replace 0xffee cd revert",
            [],
            [(0xFFEE, b"ab")],
        ),
    ],
)
async def test_revert(rules, sent, returned, backend_echoes):
    def answer(request):
        response = request.reply()
        response.options = request.options if backend_echoes else None
        return response

    async with serving(f"rewrite {rules}") as server:
        server.plugin("backend").change(answer)
        assert list((await server.ask("a.test", udp_size=1232, options=sent)).options) == returned


@pytest.mark.replay("on")
async def test_a_rewritten_query_is_replayed_until_its_data_changes():
    async with serving("loadbalance\nrewrite name a.test b.lan") as server:
        backend = server.plugin("backend")
        backend.change(lambda r: r.reply("b.lan. 5 A 192.0.2.1", "b.lan. 5 A 192.0.2.2"))
        for _ in range(5):
            assert sorted((await server.ask("a.test")).values) == ["192.0.2.1", "192.0.2.2"]
        assert len(backend.asked) == 1
        backend.change(lambda request: request.deny())
        assert (await server.ask("a.test")).rcode == "NXDOMAIN"


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("", "the field is missing"),
        ("stop nmae a b", "did you mean 'name'"),
        ("name a.test", "the replacement is missing"),
        ("name suffix .test", "the replacement is missing"),
        ("name sufix a b", "did you mean 'suffix'"),
        ("name regex (?=a) b", "not an RE2 regular expression"),
        ("name suffix a b answer", "the answer rewrite is missing"),
        ("name suffix a b answer auto name c d", "exclude each other"),
        ("answer name a b", "must follow a name rule"),
        (
            "stop {\nname exact a b\nname exact c d\n}",
            "Corefile:4: rewrite: the word 'name' is one",
        ),
        ("stop {\nname regex a b\nanswer name ( c\n}", "Corefile:4: rewrite: '(' is not an RE2"),
        ("type A B", "'B' is not a DNS type"),
        ("class IN", "the new class is missing"),
        ("ttl a.test 5m", "is not a TTL"),
        ("ttl a.test -", "is not a TTL"),
        ("ttl a.test 9-3", "ends before it begins"),
        ("rcode a.test 24 0", "from 0 to 23"),
        ("edns0 local set 0x10000 a", "from 0 to 65535"),
        ("edns0 local set 1 0xabc", "hexadecimal"),
        ("edns0 local set 1 {client}", "unknown variable {client}"),
        ("edns0 subnet set 33 56", "from 0 to 32"),
        ("edns0 nsid unset revert", "one too many"),
    ],
)
def test_mistakes_are_refused(rule, said):
    assert said in refusal_of(f"rewrite {rule}")


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        (r"name regex (.*)\.test a.lan", "Corefile:2: rewrite: this regex rule has no answer"),
        ("name suffix .test .lan", "add: answer auto"),
        ("name *.test a.lan", "a pattern needs regex or suffix"),
        ("name regex (a) {2}.b answer auto", "uses the group {2}"),
        ("name regex (.*) $1.lan answer auto", "a group as {1}"),
        (r"name regex (.*) {1}\.lan answer auto", "write plain dots"),
        ("cname suffix a.net b.net", "add the final dot"),
        ("cname a b\nrewrite name c d", "hides those below; add continue"),
        ("edns0 nsid set\nrewrite name c d", "hides those below; add continue"),
    ],
)
def test_likely_mistakes_get_a_warning(rules, said):
    (warning,) = warnings_of(f"rewrite {rules}")
    assert said in warning


def test_sound_rules_get_no_warning():
    assert not warnings_of(f"rewrite name a b\n{BLOCK}\nrewrite name suffix .a .b answer auto")


@needs("coredns")
def test_replies_are_those_of_the_packaged_coredns(serve, tmp_path):
    # That build restores the question only for these kinds of rule.
    corefile = r""". {
        bind 127.0.0.1
        rewrite name exact.test a.lan
        rewrite stop {
            name regex (.*)-(.*)\.pair\.test {1}.{2}.lan
            answer name (.*)\.(.*)\.lan {1}-{2}.pair.test
        }
        rewrite ttl regex ^brief 7
        template IN A {
            answer "{{ .Name }} 60 IN A 192.0.2.1"
        }
    }"""
    names = "exact.test x.exact.test A-b.pair.test a-b-c.pair.test.more brief.test a.brief.test"
    questions = [f"{name} A" for name in names.split()]
    assert_same_replies(serve, tmp_path, corefile, questions)
