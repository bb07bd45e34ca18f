"""docs/troubleshooting.md and docs/lint.md show real output, and list every cause."""

import re
import shlex

import pytest

from tests.support.diagnosis import CASES, ROOT, corepy, explain

PAGE = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("troubleshooting", "lint"))
TRANSCRIPTS = dict(re.findall(r"^\$ corepy (.*)\n((?:(?![$`]).*\n)*)", PAGE, re.MULTILINE))
ROWS = re.findall(r"^\| `(\S+\.yaml)` \| `(.*)` \| `(.*)` \|$", PAGE, re.MULTILINE)


@pytest.mark.parametrize("command", TRANSCRIPTS)
def test_the_output_is_real(monkeypatch, command):
    monkeypatch.chdir(ROOT)
    # The page folds long lines, as a terminal gets them.
    assert corepy(*shlex.split(command)).out.split() == TRANSCRIPTS[command].split()


@pytest.mark.parametrize(("file", "question", "code"), ROWS)
def test_each_case_has_its_cause(file, question, code):
    assert explain(question, "-f", CASES / file)["codes"][0] == code


def test_every_case_is_shown():
    shown = {command.rpartition("/")[2] for command in TRANSCRIPTS} | {row[0] for row in ROWS}
    assert shown == {path.name for path in (ROOT / "docs/cases").iterdir()}


def test_every_code_is_listed():
    files = [*ROOT.glob("commands/causes/**/*.py"), *ROOT.glob("commands/lint/*.py")]
    source = "".join(x.read_text() for x in files)
    codes = set(re.findall(r'(?:blame\(|blame_option\(|Cause\(|code = )\s*"([a-z-]+)"', source))
    first_column = "".join(re.findall(r"^\| ([^|]*)", PAGE, re.MULTILINE))
    assert codes and not codes - set(re.findall(r"`([a-z-]+)`", first_column))
