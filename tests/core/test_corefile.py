import codecs

import pytest

from corepy import ConfigError, Directive, Zones, load_configuration, parse_corefile, parse_duration

CLEAN = '# é\n(base) {\n    log\n}\na.test:54, b.test {\n    import base\n    hosts "x y" {\n        ttl 5\n    }\n}\n'  # noqa: E501


def shape(directives):
    return [
        (d.name, d.args, shape(d.options)) if d.options else (d.name, d.args) for d in directives
    ]


def blocks(text, path="Corefile"):
    return [(block.keys, shape(block.directives)) for block in parse_corefile(path, text).blocks]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (". { whoami }", [(["."], [("whoami", [])])]),
        (".:53\nlog\nwhoami", [([".:53"], [("log", []), ("whoami", [])])]),
        ("a,\nb\n{\n}", [(["a", "b"], [])]),
        ('. {\n x "a \\"b\\" \\d" "{" c#d\n}', [(["."], [("x", ['a "b" \\d', "{", "c"])])]),
        (
            ". {\n x { a 1\n b }\n y\n}",
            [(["."], [("x", [], [("a", ["1"]), ("b", [])]), ("y", [])])],
        ),
        (". {\n x {$SET}:{$UNSET}53 {1}.a\n {$UNSET}\n}", [(["."], [("x", ["v:53", "{1}.a"])])]),
        ("(s) {\n a 1\n}\n. {\n x {\n import s\n }\n}", [(["."], [("x", [], [("a", ["1"])])])]),
    ],
)
def test_syntax(text, expected, monkeypatch):
    monkeypatch.setenv("SET", "v")
    assert blocks(text) == expected


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("    ", "\t").rstrip().encode(),
        CLEAN.encode("latin-1"),
    ],
)
def test_files_as_people_save_them(saved, tmp_path):
    (tmp_path / "Corefile").write_bytes(saved)
    assert blocks(None, tmp_path / "Corefile") == blocks(CLEAN)


def test_imports_are_relative_to_their_file_and_an_empty_glob_warns_once(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/b.server").write_text("b {\n import inner\n}")
    (tmp_path / "more/a.server").write_text("a {\n import *.none\n import *.none\n}")
    (tmp_path / "more/inner").write_text("\nlog")
    corefile = parse_corefile(tmp_path / "Corefile", "import more/*.server")
    assert [block.keys for block in corefile.blocks] == [["a"], ["b"]]
    log = corefile.blocks[1].directives[0]
    assert (log.file, log.line) == (str(tmp_path / "more/inner"), 2)
    assert len(corefile.warnings) == 1


def test_an_import_cycle_is_refused_by_name(tmp_path):
    (tmp_path / "a").write_text("import b")
    (tmp_path / "b").write_text("import a")
    with pytest.raises(ConfigError, match=r"/[ab] imports itself"):
        parse_corefile(tmp_path / "a")


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (". {\n cahce\n}", 2, "unknown directive 'cahce'; did you mean 'cache'?"),
        (". {\n\n nomad\n}", 3, "'nomad' is a CoreDNS plugin that corepy does not support"),
        (". {\n proxy . x\n}", 2, "retired the 'proxy' plugin; write forward"),
        (". {\n cache {\n  sucess 1\n }\n}", 3, "no option 'sucess'; did you mean 'success'?"),
        (". {\n whoami {\n  x\n }\n}", 3, "whoami has no option 'x'"),
        (". {\n cache {\n  keepttl {\n x }\n }\n}", 4, "keepttl has no option 'x'"),
        (". {\n cache\n cache\n}", 3, "already used in this block, at Corefile:2"),
        (". {\n reload 10\n}", 2, "'10' is not a duration"),
        (". {\n log\n", 1, "never closed"),
        (". {\n log\n}\n}\na {\n}", 4, "closes nothing"),
        (". {\n cache {\n keepttl\n", 2, "never closed"),
        ('. {\n log "a\n}', 2, "quote is never closed"),
        (". {\n cache\n {\n }\n}", 3, "move it to the line above"),
        (".:53{\n log\n", 1, "put spaces around braces"),
        (".:99999 {\n}", 1, "bad port"),
        ("https3://. {\n}", 1, "HTTP/3"),
        ("10.0.0.0/33 {\n}", 1, "not a CIDR"),
        ("a {\n}\nA.:53 {\n}", 3, "is served by Corefile:1 too"),
        ("(base) {\n}\n. {\n import bsae\n}", 4, "did you mean the snippet 'base'?"),
        (". {\n" + "x {\n" * 40, 34, "nested deeper than 32"),
    ],
)
def test_errors_give_the_line_the_cause_and_the_fix(text, line, words):
    with pytest.raises(ConfigError) as caught:
        load_configuration("Corefile", text)
    assert str(caught.value).startswith(f"Corefile:{line}: ")
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "zones"),
    [
        ("Example.ORG", ["example.org."]),
        ("dns://a.test:53", ["a.test."]),
        ("10.0.0.0/8", ["10.in-addr.arpa."]),
        ("10.96.0.0/15", ["96.10.in-addr.arpa.", "97.10.in-addr.arpa."]),
        ("0.0.0.0/0", ["in-addr.arpa."]),
        ("2001:db8::/32", ["8.b.d.0.1.0.0.2.ip6.arpa."]),
        ("0/25.2.0.192.in-addr.arpa", ["0/25.2.0.192.in-addr.arpa."]),
    ],
)
def test_zones(text, zones):
    assert list(Zones([text])) == zones


def test_the_longest_zone_matches_at_label_bounds():
    zones = Zones([".", "test", "a.test"])
    matches = [zones.match(name) for name in ("x.a.test.", "xa.test.", "a.test.", "atest.", ".")]
    assert matches == ["a.test.", "test.", "a.test.", ".", "."]
    assert not Zones().covers("a.")


def test_go_durations():
    texts = ["1h2m3.5s", "500ms", "0", ".5m", "-1s", "10us"]
    assert [*map(parse_duration, texts)] == pytest.approx([3723.5, 0.5, 0, 30, -1, 1e-5])


@pytest.mark.parametrize(
    ("helper", "more", "word", "value"),
    [
        ("value", [int], "5", 5),
        ("text", [], "a", "a"),
        ("integer", [], "5", 5),
        ("duration", [], "5s", 5),
        ("choice", [["a"]], "a", "a"),
        ("address", [], "127.0.0.1:5", ("127.0.0.1", 5)),
    ],
)
def test_an_argument_with_the_default_none_is_optional(helper, more, word, value):
    read = getattr(Directive("x", [word]), helper)
    assert (read(0, *more, None), read(1, *more, None)) == (value, None)
    with pytest.raises(ConfigError, match="is missing"):
        read(1, *more)
