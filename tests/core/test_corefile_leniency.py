"""Corefiles that CoreDNS starts with despite a mistake, and the warnings that they get."""

import subprocess

import pytest

from corepy import ConfigError, load_configuration
from corepy.testing import Harness
from tests.support.editing import refusal_of, warnings_of
from tests.support.needs import needs
from tests.support.server import free_port


def lines(text):
    return text.replace(";", "\n")


def shape(directives):
    return [(d.name, d.args, shape(d.options)) for d in directives]


def read(text):
    configuration = load_configuration("Corefile", lines(text), checking=True)
    return [(b.keys, shape(b.source.directives)) for b in configuration.blocks]


# Each mistake, the line of its warning, and the clean Corefile that it is read as.
TOLERATED = [
    (". {; cache {; success 10; }", 1, ". {; cache {; success 10; }; }"),
    ("a {; whoami; }; b {; hosts {; }; # end;", 4, "a {; whoami; }; b {; hosts {; }; }"),
    (". {; whoami; }; }", 4, ". {; whoami; }"),
    (". {; whoami; } }; }", 3, ". {; whoami; }"),
    (".; whoami; }; a {; }", 3, ". {; whoami; }; a {; }"),
    (". {}", 1, ". { }"),
    (". {}; whoami", 1, ". {; whoami; }"),
    ("{; whoami; }; a {; whoami; }", 1, "a {; whoami; }"),
    ("{$NOT_SET} {; whoami; }; a {; }", 1, "a {; }"),
    (". {; hosts {; ttl 30 40; }; }", 3, ". {; hosts {; ttl 30; }; }"),
    (". {; cache {; denial 30 40 5 6; }; }", 3, ". {; cache {; denial 30 40 5; }; }"),
    (". {; hosts {; no_reverse ttl 5; }; }", 3, ". {; hosts {; no_reverse; ttl 5; }; }"),
    (
        ". {; forward . 127.0.0.2 { max_fails 3 policy random }; }",
        2,
        ". {; forward . 127.0.0.2 {; max_fails 3; policy random; }; }",
    ),
]
REFUSED = [
    ". {; whoami",
    ". {; cache {; success 10",
    "a {; whoami; }; }; b {; whoami; }",
    "a {}; b {; whoami; }",
    ".: {; whoami; }",
    ". {; hosts {; reload 3s 40; }; }",
    ". {; forward . 127.0.0.2 {; max_fails 3 4; }; }",
]


@pytest.mark.parametrize(("mistaken", "line", "clean"), TOLERATED)
def test_a_tolerated_mistake_is_read_with_one_warning(mistaken, line, clean):
    assert read(mistaken) == read(clean)
    [warning] = warnings_of(lines(mistaken))
    assert warning.startswith(f"Corefile:{line}: ")
    assert not warnings_of(lines(clean))


@pytest.mark.parametrize("text", REFUSED)
def test_what_coredns_refuses_is_refused(text):
    assert refusal_of(lines(text)).startswith("Corefile:")


@needs("coredns")
def test_coredns_starts_with_just_those(tmp_path):
    def starts(text):
        (tmp_path / "Corefile").write_text(lines(text))
        command = ["coredns", "-dns.port", str(free_port())]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=tmp_path, **output) as process:
            started = any(line.startswith(b"CoreDNS-") for line in process.stdout)
            process.kill()
        return started

    assert [
        text for text in ["", *(mistaken for mistaken, _, _ in TOLERATED)] if not starts(text)
    ] == []
    assert [text for text in REFUSED if starts(text)] == []
    assert starts(". {; health 127.0.0.1:; forward . 127.0.0.1:; transfer {; to 127.0.0.1:; }; }")


async def test_a_corefile_without_a_block_starts_but_no_reload_goes_to_one(caplog):
    async with Harness("# nothing yet") as server:
        assert "there is no server block" in caplog.text
        assert await server.reload(". {\n whoami\n}")
        assert not await server.reload("")
        assert (await server.ask("a.test")).rcode == "NOERROR"


def test_the_kubernetes_plugin_takes_the_first_ttl():
    assert read(". {; kubernetes {; ttl 30 40; }") == read(". {; kubernetes {; ttl 30; }; }")


def test_a_missing_brace_in_the_middle_is_still_an_error():
    with pytest.raises(ConfigError, match="a } is missing above it"):
        read("a.test {; whoami; b.test {; whoami; }")


def block(directives):
    return f". {{; {directives}; whoami; }}"


def answer(record):
    return block(f'template IN ANY {{; answer "{record}"; }}')


NODE_CACHE = "cluster.local {; bind 169.254.20.10; whoami; }; . {; bind 169.254.20.10; whoami; };"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a.test {; errors; cache; rewrite name a.test b.svc; }", ":4: rewrite: no plugin behind"),
        (block("rewrite name a.test {1}.b.test"), "{1} is not expanded"),
        (block("rewrite name regex (.*) {1}.{client_ip} answer auto"), "{client_ip} is not"),
        (block("rewrite edns0 local set 0xffee id-{client_ip}"), "must be the whole data"),
        (block("hosts {; 10.0.0.1 {name}.test; fallthrough; }"), "expands no placeholder"),
        (block("kubernetes ${DOMAIN}"), "write {$DOMAIN}"),
        (block("nsid {hostname}"), "{hostname} stays as it is"),
        (block('log . "{client_ip} {name}"'), "{client_ip} is no placeholder of log"),
        (block("cache {}"), "not as an empty block"),
        (answer("{name} 60 IN A 10.0.0.1"), "does not expand {name}"),
        (answer("{{ .Name }} 60 IN CNAME {1}.test."), "does not expand {1}"),
        (answer('{{ .Name }} 60 IN TXT \\"{remote}\\"'), "does not expand {remote}"),
        (answer("{{ .Name }} 60 IN A web.shop.svc.cluster.local"), "write a CNAME"),
        (answer("{{ .Name }} 60 {{ .Class }} A {{ .Name }}"), "write a CNAME"),
        (answer("{{ .Name }} AAAA {{ index .Match 1 }}.svc.local"), "not '....svc.local'"),
        (answer("{{ .Name }} 60 IN AAAA 10.0.0.1"), "needs the type A"),
        (answer("{{ .Group.a }}.test. 60 IN MX mail.test."), "MX data is wrong"),
        (answer("{{ .Name }}.test. 60 IN A 10.0.0.1"), "empty label"),
        (f"{NODE_CACHE} corp.test {{; whoami; }}", ":9: corp.test: this block lacks the bind"),
    ],
)
def test_a_mistake_gets_a_warning(text, said):
    [warning] = warnings_of(lines(text))
    assert said in warning


@pytest.mark.parametrize(
    "text",
    [
        "a.test {; rewrite name a.test b.test; forward . 10.0.0.1; }",
        block(r"rewrite name regex ^(\p{L}{2})\.test {1}.b.test answer auto"),
        block("rewrite edns0 local set 0xffee {client_ip}"),
        block(r'log . "{\"name\": \"{name}\", \"n\": {\"a\": 1}} {>id} {/a/b}"'),
        block("errors {; consolidate 1m ^a{2}; }"),
        answer('{{ .Name }} 60 IN TXT \\"{json}\\"'),
        answer("{{ .Name }} 60 IN A 10.{{ .Group.a }}.0.{{ index .Match 1 }}"),
        answer("{{ .Name }} 60 IN A {{ .Name }}1"),
        answer("{{ .Name }} 60 IN AAAA fe80::{{ .Group.a }}"),
        answer("{{ .Name }} {{ .Group.ttl }} IN {{ .Type }} {{ .Remote }}"),
        answer("{{ print .Name ` 60 IN A` }} 10.0.0.1"),
        answer("{{ if .Group.a }}a. A 10.0.0.1{{ else }}a. CNAME b.{{ end }}"),
        answer("{{ .Name }} 60 IN CNAME a.{{ .Zone }}"),
        answer("{{ .Name }} 60 IN TXT a name"),
        f"{NODE_CACHE} corp.test {{; bind 169.254.20.10; whoami; }}",
        f"{NODE_CACHE} corp.test:54 {{; whoami; }}",
        f"{NODE_CACHE} cluster.local {{; whoami; }}",
        "a.test {; bind 127.0.0.1; whoami; }; . {; whoami; }; b.test {; whoami; }",
    ],
)
def test_a_sound_corefile_gets_none(text):
    assert warnings_of(lines(text)) == []


@pytest.mark.parametrize(
    ("directive", "effect"),
    [
        ("health :", "any free port"),
        ("ready 127.0.0.1:{$UNSET_PORT}", "any free port"),
        ("prometheus localhost:", "any free port"),
        ("pprof [::1]:", "any free port"),
        ("dnstap listen tcp://127.0.0.1:", "any free port"),
        ("dnstap tcp://127.0.0.1:", "nothing can be reached"),
        ("forward . 127.0.0.1: 2001:db8::", "nothing can be reached"),
        ("forward . tls://[::1]:", "nothing can be reached"),
        ("forward . 127.0.0.1:1053 {; resolver 127.0.0.1:; }", "nothing can be reached"),
        ("grpc . 127.0.0.1:", "nothing can be reached"),
        ("etcd {; endpoint http://127.0.0.1:; }", "nothing can be reached"),
    ],
)
def test_an_empty_port_is_0(directive, effect):
    [warning] = warnings_of(lines(f". {{; {directive}; }}"))
    assert f"is empty and is read as 0, so {effect}" in warning


def test_an_empty_port_is_53_for_transfers():
    peers = "127.0.0.1: [::1]: 2001:db8::"
    text = f"a.test {{; secondary {{; transfer from {peers}; }}; transfer {{; to {peers}; }}; }}"
    configuration = load_configuration("Corefile", lines(text), checking=True)
    rule = configuration.blocks[0].plugin("transfer")._rules["a.test."]
    assert rule.secondaries == [("127.0.0.1", 53), ("::1", 53), ("2001:db8::", 53)]
    assert configuration.warnings == []


async def test_the_server_runs_with_empty_ports(upstream):
    text = (
        f". {{; health 127.0.0.1:; forward . 127.0.0.1: {upstream()} {{; policy sequential; }}; }}"
    )
    async with Harness(lines(text)) as server:
        assert (await server.ask("a.test")).rcode == "NOERROR"
        assert not await server.reload(lines(". {; forward . a.test {; resolver 127.0.0.1:; }; }"))
