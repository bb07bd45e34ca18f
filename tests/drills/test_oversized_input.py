"""Input that would take minutes to read is refused, with its place and the limit."""

from pathlib import Path

import pytest

from corepy import parse_corefile
from tests.support.editing import refusal_of

MIB = 1 << 20
SERVICE = "apiVersion: v1\nkind: Service\nmetadata:\n  name: a\n"
MANIFESTS = ". {\nkubernetes {\nmanifests m.yaml\n}\n}"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("piece", "times", "said"),
    [
        ("# a comment\n", MIB, "f7:7: the Corefile makes over 50000 imports"),
        ("\n", 14 * MIB, "over 50000 imports"),
        (
            "a b c d e f g h i j\n",
            5000,
            "f8:1: with its imports, the Corefile has over 500000 words",
        ),
        (
            "a" * 100_000 + "\n",
            5,
            "f8:1: with its imports, the Corefile has over 500000 words or 8",
        ),
    ],
    ids=["comments", "blank lines", "many words", "long words"],
)
def test_imports_that_fan_out_over_a_large_file(piece, times, said):
    for number in range(8):
        Path(f"f{number}").write_text(f"import f{number + 1}\n" * 10)
    Path("f8").write_text(piece * times)
    assert said in refusal_of(". {\nimport f0\n}")


def test_snippets_that_fan_out():
    text = "(s0) {\n log\n}\n"
    text += "".join(f"(s{n + 1}) {{\n" + f"import s{n}\n" * 10 + "}\n" for n in range(12))
    assert "over 50000 imports" in refusal_of(text + ". {\n import s12\n}")


def test_one_large_file_under_many_names():
    Path("large").write_text("\n" * 12 * MIB)
    imports = "".join(f"import {'./' * n}large\n" for n in range(1000))
    assert "Corefile:4: the imported files are over 32 MiB" in refusal_of(f". {{\n{imports}}}")


def test_many_blocks_may_import_one_commented_file():
    Path("common").write_text("# a comment\n" * 10_000 + "whoami\n")
    text = "".join(f"z{number}.test {{\nimport common\n}}\n" for number in range(1000))
    blocks = parse_corefile("Corefile", text).blocks
    assert [(x.name, x.line) for block in blocks for x in block.directives] == [
        ("whoami", 10_001)
    ] * 1000


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("a ", "Corefile:2: with its imports, the Corefile has over 500000 words"),
        ("a" * 1023 + " ", "Corefile:2: with its imports, the Corefile has over 500000 words or 8"),
        ("a", "Corefile:2: this word is longer than 256 KiB"),
    ],
    ids=["short", "long", "one"],
)
def test_14_mib_of_words(word, said):
    assert said in refusal_of(". {\n" + word * (14 * MIB // len(word)) + "\n}")


@pytest.mark.parametrize("anchored", ["%s", "[{a: %s}]"])
def test_aliases_that_stand_for_300_mb_of_text(anchored):
    aliases = f"x: &x {anchored % ('a' * MIB)}\ny: [{'*x, ' * 300}]\n"
    Path("m.yaml").write_text(SERVICE + aliases)
    refusal = refusal_of(MANIFESTS)
    assert "m.yaml:6: alias bomb" in refusal and "16 MiB of text" in refusal


@pytest.mark.parametrize("opening", ["${", "{{", "{%"])
def test_a_value_of_100000_openings(opening):
    Path("m.yaml").write_text(SERVICE + f'  labels: {{a: "{opening * 100_000}\\nx"}}\n')
    for corefile, said in (
        (MANIFESTS, "m.yaml:5: unrendered template"),
        (f". {{\nforward . {opening * 100_000}\n}}", "is not an IP address, a host name or a file"),
    ):
        refusal = refusal_of(corefile)
        assert said in refusal and len(refusal) < 300
