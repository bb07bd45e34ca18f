import pytest

from corepy import Plugin, decode_name
from tests.support.compare import assert_same_replies
from tests.support.needs import needs
from tests.support.rules import refusal_of, serving, warnings_of

MATCH = r"match ^(?P<word>[a-z]+)-(?P<n>[0-9a-f]+)(?P<absent>!)?\.test\.$"
# What each prints for the question Web-1f.test. TXT.
FORMS = {
    "{{ .Name }} {{.Zone}} {{ .Class }} {{ $.Type }}": "web-1f.test. test. IN TXT",
    "{{ .Question.Name }} {{ .Question.Qtype }} {{ .Question.Qclass }}": "Web-1f.test. 16 1",
    "{{ .Message.RecursionDesired }} {{ .Message.Opcode }}": "true 0",
    "{{ index .Match 1 }} {{ index .Group `2` }} {{ .Group.word }}": "web 1f web",
    "[{{ .Group.absent }}{{ index .Group `x` }}] {{ .Group.x }}": "[] <no value>",
    "{{ if eq .Type `A` }}a{{ else if eq .Type `MX` `TXT` }}b{{ else }}c{{ end }}": "b",
    "{{ if .Group.absent }}a{{ else }}{{ if not .Group.x }}b{{ end }}{{ end }}": "b",
    "{{ if and (ne .Name `a`) (or false (lt 1 2) (index .Match 9)) }}yes{{ end }}": "yes",
    "{{ or .Group.absent `none` }} {{ ge (len .Group.word) 3 }}": "none true",
    "{{ $a := 1 }}{{ if true }}{{ $a = 2 }}{{ $a := 3 }}{{ $a }}{{ end }}{{ $a }}": "32",
    "{{ if $w := .Group.word }}{{ $w }}{{ end }}": "web",
    "{{ .Group.word | printf `%s-%s` `x` | len }}": "5",
    "{{ printf `%02x %03d %-3d| %4s %v %X %c %.2s%%` 10 -7 5 `ab` true `k` 65 `xyz` }}": (
        "0a -07 5  |   ab true 6B A xy%"
    ),
    "{{ slice .Name 1 3 }} {{ print 1 2 `a` 3 }} {{ .Match }}": "eb 1 2a3 [web-1f.test. web 1f ]",
    "a  {{- /* nothing */ -}}  b {{- 0x10 -}} c": "ab16c",
    "[{{ .Meta `no/label` }}]": "[]",
    "{{ range .Match }}<{{ . }}>{{ end }}": "<web-1f.test.><web><1f><>",
    "{{ range $i, $m := slice .Match 1 3 }}{{ $i }}={{ $m }}/{{ $.Type }} {{ end }}": (
        "0=web/TXT 1=1f/TXT "
    ),
    "{{ range $k, $v := .Group }}{{ if eq $v `web` }}{{ $k }},{{ end }}{{ end }}": "1,word,",
    "{{ range $m := slice .Match 0 0 }}a{{ else }}{{ .Type }}{{ end }}": "TXT",
    "{{ range .Group.x }}a{{ else }}b{{ end }}": "b",
    "{{ $l := 0 }}{{ range .Match }}{{ range $.Match }}{{ $l = len . }}{{ end }}{{ len . }}"
    "{{ end }}-{{ $l }}": "12320-0",
    "{{ with .Group.word }}{{ . }}{{ len . }}{{ end }}{{ .Type }}": "web3TXT",
    "{{ with $a := .Group.absent }}a{{ else }}{{ .Zone }}{{ $a }}{{ end }}": "test.",
    "{{ with .Group }}{{ .word }}{{ with .n }}{{ . }}{{ end }}{{ .word }}{{ end }}": "web1fweb",
    "{{ with $g := .Group }}{{ $g.n }}{{ end }}": "1f",
    "{{ with .Question }}{{ .Name }}{{ with $ }}{{ .Name }}{{ end }}{{ end }}": (
        "Web-1f.test.web-1f.test."
    ),
}


def text_template(form, options=MATCH):
    return f'template IN TXT test {{\n{options}\nanswer "x. 5 IN TXT \\"{form}\\""\n}}'


@pytest.mark.parametrize(
    ("form", "printed"),
    [
        *FORMS.items(),
        ("{{ parseInt .Group.n 16 8 }} {{ parseInt `0o17` 0 64 | printf `%b` }}", "31 1111"),
        ("{{ .Remote }} {{ .Message.Id }}", "127.0.0.1 4660"),
        # These came to Go after CoreDNS 1.8.4.
        ("{{ range 3 }}{{ . }}{{ end }}", "012"),
        ("{{ with .Group.x }}a{{ else with .Group.n }}{{ . }}{{ end }}", "1f"),
        (
            "{{ range 9 }}{{ if eq . 1 }}c{{ continue }}{{ end }}{{ . }}"
            "{{ range 2 }}-{{ break }}x{{ end }}{{ if eq . 2 }}{{ break }}{{ end }},{{ end }}.",
            "0-,c2-.",
        ),
    ],
)
@pytest.mark.replay("either")
async def test_forms(form, printed):
    async with serving(text_template(form)) as server:
        assert (await server.ask("Web-1f.test", "TXT", id=4660)).values == [f'"{printed}"']


@needs("coredns")
def test_forms_print_what_the_packaged_coredns_prints(serve, tmp_path):
    # The Go of that build evaluates every argument of `or`.
    forms = [form.replace("(index .Match 9)", "false") for form in FORMS]
    answers = "\n".join(f'answer "x{n}. 5 IN TXT \\"{form}\\""' for n, form in enumerate(forms))
    corefile = f". {{\nbind 127.0.0.1\ntemplate IN TXT test {{\n{MATCH}\n{answers}\n}}\n}}"
    assert_same_replies(serve, tmp_path, corefile, ["Web-1f.test TXT"], use_edns=0, payload=4096)


@needs("coredns")
def test_replies_are_those_of_the_packaged_coredns(serve, tmp_path):
    corefile = r""". {
        bind 127.0.0.1
        template ANY AAAA quiet.test
        template IN A nip.test {
            match "(^|[.-])(?P<a>\d+)[.-](?P<b>\d+)[.-](?P<c>\d+)[.-](?P<d>\d+)\.nip\.test\.$"
            answer "{{ .Name }} 60 IN A {{ .Group.a }}.{{ .Group.b }}.{{ .Group.c }}.{{ .Group.d }}"
            fallthrough pass.nip.test
        }
        template IN ANY alias.test {
            answer "{{ .Name }} CNAME 10.0.0.1.nip.test"
        }
        template IN MX mail.test {
            answer "{{ .Name }} 1h {{ .Class }} {{ .Type }} 10 mx.{{ .Zone }}" "a. 5 MX 20 b."
            authority "{{ .Zone }} 60 IN NS ns.test."
            additional "mx.{{ .Zone }} 60 IN A 192.0.2.25"
        }
        template IN ANY failing.test {
            rcode SERVFAIL
        }
        template ANY ANY {
            rcode NXDOMAIN
            authority "{{ .Zone }} 60 IN SOA ns.test admin.test (1 60 60 60 60)"
        }
    }"""
    names = "app.10.1.2.3 app-10-1-2-3 10.1.2.999 x.pass"
    questions = [f"{name}.nip.test A" for name in names.split()]
    questions += ["a.quiet.test AAAA", "a.quiet.test A", "a.alias.test A", "a.alias.test TXT"]
    questions += ["a.mail.test MX", "a.mail.test ANY", "failing.test A"]
    assert_same_replies(serve, tmp_path, corefile, questions)


class Hostile(Plugin):
    name = "hostile"
    TEXT = 'x" "y z\n. 5 IN A 192.0.2.66 ;(\\'

    def provide_metadata(self, request):
        request.set_metadata("a/b", self.TEXT)


@pytest.mark.parametrize("quote", ["", '\\"'])
@pytest.mark.parametrize(
    "action",
    [
        "{{ .Name }}",
        "{{ .Question.Name }}",
        "{{ .Group.cut }}",
        "{{ slice .Name 0 2 }}",
        "{{ .Meta `a/b` }}",
        "{{ .Meta `a/b` | printf `<%s>` }}",
        "{{ printf (.Meta `a/b`) }}",
        "{{ printf (print `<` (.Meta `a/b`)) }}",
        "{{ printf `a%cb` (parseInt .Group.code 10 8) }}",
        "{{ .Var.joined }}",
        "{{ .Var.spaced }}",
    ],
)
async def test_text_of_a_query_stays_one_field(action, quote):
    directives = rf"""metadata
    hostile
    template IN TXT {{
        match ^(?P<cut>..)(?P<code>\d+)
        var joined '<' + metadata('a/b')
        var spaced replace(name(), '.', ' ')
        answer "x. 5 IN TXT {quote}{action}{quote} end"
    }}"""
    name = decode_name(bytes([len(Hostile.TEXT)]) + Hostile.TEXT.encode() + b"\0")
    async with serving(directives, Hostile) as server:
        reply = await server.ask(name, "TXT")
    assert len(reply.answer) == 1
    data = reply.wire[reply.wire.rindex(b"\0\x10\0\1\0\0\0\5") + 10 :]
    assert data[1 + data[0] :] == b"\3end"


async def test_spaces_that_the_corefile_wrote_separate_fields():
    directives = """template IN MX {
        var data type() == 'MX' ? '10 mx.' + name() : ''
        answer "{{ printf `%s 5 IN %s` .Name .Type }} {{ .Var.data }}"
        additional "{{ .Name }} 5 TXT {{ printf `%q %q` .Name `b c` }}"
    }"""
    async with serving(directives) as server:
        reply = await server.ask("a.test", "MX")
    assert reply.answer == ["a.test. 5 IN MX 10 mx.a.test."]
    assert reply.additional == ['a.test. 5 IN TXT "a.test." "b c"']


async def test_variables_and_conditions():
    directives = """template IN A test {
        match ^(?P<ip>[0-9-]+)[.]
        var ip replace(group('ip'), '-', '.')
        expr "any(['10.0.0.0/8', '192.168.0.0/16'], incidr(ip, #))"
        answer "{{ .Name }} 60 IN A {{ .Var.ip }}"
        fallthrough
    }"""
    async with serving(directives) as server:
        assert (await server.ask("10-1-2-3.test")).values == ["10.1.2.3"]
        assert (await server.ask("11-1-2-3.test")).values == ["192.0.2.1"]
        assert (await server.ask("10-1.test")).rcode == "SERVFAIL"


async def test_empty_output_is_no_record():
    answer = "{{ if eq .Type `A` }}{{ .Name }} 5 A 10.0.0.1{{ end }}"
    async with serving(f'template IN ANY {{\nanswer "{answer}"\n}}') as server:
        assert (await server.ask("a.test")).values == ["10.0.0.1"]
        reply = await server.ask("a.test", "AAAA")
    assert (reply.rcode, reply.answer) == ("NOERROR", [])


@pytest.mark.parametrize("rcode", ["NXDOMAIN", "SERVFAIL"])
async def test_extended_error(rcode):
    async with serving(f'template ANY ANY {{\nrcode {rcode}\nederror 21 "no way"\n}}') as server:
        reply = await server.ask("a.test", udp_size=1232)
        assert (reply.rcode, reply.options) == (rcode, ((15, b"\0\x15no way"),))
        assert (await server.ask("a.test")).options is None


async def test_a_template_for_another_class_gets_its_queries():
    async with serving('template CH TXT {\nanswer "{{ .Name }} 0 CH TXT hello"\n}') as server:
        assert (await server.ask("id.", "TXT", klass="CH")).answer == ['id. 0 CH TXT "hello"']


async def test_an_alias_to_itself_ends():
    async with serving('template IN A {\nanswer "{{ .Name }} 5 CNAME {{ .Name }}"\n}') as server:
        assert set((await server.ask("a.test")).values) == {"a.test."}


async def test_an_answer_made_for_one_client_is_not_replayed_to_another():
    async with serving('template IN A {\nanswer "{{ .Name }} 5 A {{ .Remote }}"\n}') as server:
        for client in ["10.0.0.1"] * 3 + ["10.0.0.2"]:
            assert (await server.ask("a.test", client=client)).values == [client]


@pytest.mark.replay("both")
def test_metrics_and_logged_failures(serve):
    server = serve(""". {
        prometheus METRICS
        errors
        template IN A test {
            match ^([^.]*)
            answer "{{ .Name }} 5 A 10.0.0.{{ parseInt (index .Match 1) 10 16 }}"
        }
    }""")
    rcodes = [server.rcode(f"{label}.test") for label in ["1", "1", "1", "1", "x", "300", "300"]]
    assert rcodes == ["NOERROR"] * 4 + ["SERVFAIL"] * 3
    labels = {"zone": "test.", "class": "IN", "type": "A"}
    assert server.metric("coredns_template_matches_total", **labels) == 7
    assert server.metric("coredns_template_template_failures_total", section="answer") == 1
    assert server.metric("coredns_template_rr_failures_total", **labels) == 2
    server.wait_for_log(":4: answer: parseInt: 'x' is not a number")


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ('answer "a {{ range .Match }}"', "character 6 ('range .Match }}'): this range has no"),
        ('answer "{{ with .Name }}{{ break }}{{ end }}"', "not inside a range"),
        ('answer "{{ with $a, $b := .Match }}{{ end }}"', "expected ="),
        ('answer "{{ range $a := .Match }}{{ end }}{{ $a }}"', "$a is not defined"),
        ('answer "{{ with .Question }}{{ .Zone }}{{ end }}"', ".Question.Zone is unknown"),
        ('answer "{{ .Name | html }}"', "html is not supported"),
        ('answer "{{ . }}"', "character 4 ('. }}'): this form is not supported"),
        ('answer "{{ .name }}"', "did you mean '.Name'"),
        ('answer "{{ .Name.__class__ }}"', "unknown or not supported"),
        ('answer "{{ printff 1 }}"', "did you mean 'printf'"),
        ('answer "{{ printf `%T` 1 }}"', "'%T' is not supported"),
        ('answer "{{ parseInt .Name }}"', "takes 3 arguments, not 1"),
        ('answer "{{ .Name 1 }}"', "not a function"),
        ('answer "{{ 1.5 }}"', "only whole numbers"),
        ('answer "{{ if 1 }}{{ $a := 1 }}{{ end }}{{ $a }}"', "$a is not defined"),
        ('answer "{{ if 1 }}a"', "has no {{ end }}"),
        ('answer "a{{ end }}"', "this end has no if"),
        ('answer "{{ }}"', "expected a value"),
        ('answer "a {{ .Name"', "character 3 ('{{ .Name'): this {{ is never closed"),
        (f'answer "{{{{ {"(" * 500} }}}}"', "nested deeper than the limit of 50"),
        ("answer {{ .Name }} 60 IN A 10.0.0.1", 'put each record in "double quotes"'),
        ("match (", "not an RE2"),
        ("var len 1", "is taken"),
        ("var a-b 1", "is not a name"),
        ("expr later == 1", "unknown name 'later'"),
        ("rcode NXDOMIAN", "not a DNS response code"),
        ("ederror 65536", "from 0 to 65535"),
        ("anwser a", "did you mean 'answer'"),
    ],
    ids=lambda text: text[:40],
)
def test_mistakes_are_refused_with_their_position(option, said):
    refusal = refusal_of(f"template IN A {{\n{option}\n}}")
    assert refusal.startswith("Corefile:3: ") and said in refusal


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ("{{ range .Name }}{{ end }}", "range cannot go through 'web-1f.test.'"),
        ("{{ range .Match }}{{ .Name }}{{ end }}", "write $.Name"),
        ("{{ range 9999999999 }}{{ end }}", "limit of 100000 steps"),
        ("{{ range 9999999999 }}abc{{ end }}", "limit of 8192"),
    ],
)
@pytest.mark.replay("either")
async def test_a_range_that_cannot_run_gives_servfail(form, said, caplog):
    async with serving(f"errors\n{text_template(form)}") as server:
        assert (await server.ask("web-1f.test", "TXT")).rcode == "SERVFAIL"
    assert said in caplog.text


async def test_the_dot_holds_a_querys_text_escaped():
    form = "{{ range .Match }}{{ with . }}{{ . }}{{ end }}{{ end }}"
    async with serving(text_template(form, "")) as server:
        assert (await server.ask(r"a\034\032b.test", "TXT")).values == [r'"a\" b.test."']


HOSTS = "hosts FILE {\n10.0.0.1 db.apps.test\nfallthrough\n}\n"


@pytest.mark.parametrize(
    ("directives", "said"),
    [
        ("template IN A {\nupstream\n}", "Corefile:3: upstream: CoreDNS has retired"),
        ('template IN A {\nanswer "a. 5 A 1.2.3"\n}', "will get SERVFAIL"),
        (HOSTS + "template IN A apps.test", "hides the hosts entry db.apps.test."),
        (HOSTS + "template ANY ANY test {\nmatch ^web\n}", "hides the hosts entry"),
        (HOSTS + "template IN A test {\nmatch ^db\nfallthrough\n}", "hides the hosts entry"),
        (HOSTS + "template IN A test {\nmatch ^web\nfallthrough\n}", None),
        (HOSTS + "template IN A other.test", None),
        (HOSTS + "template ANY AAAA", None),
    ],
)
def test_warnings(directives, said, tmp_path):
    (hosts := tmp_path / "hosts").touch()
    warnings = warnings_of(directives.replace("FILE", str(hosts)))
    assert [said in warning for warning in warnings] == ([True] if said else [])
