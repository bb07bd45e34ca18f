"""Severities, silencing, and the formats that CI reads."""

import json
import shlex
import shutil

import pytest
import yaml

from corepy_commands.causes.cause import Cause
from corepy_commands.lint import formats
from corepy_commands.lint.formats import Outcome
from tests.support.diagnosis import (
    CASES,
    ROOT,
    corepy,
    deployment,
    findings,
    save,
    service,
    stateful_set,
)


def unserved(name):
    return stateful_set(name, replicas=3), service(f"{name}-svc", name)


@pytest.fixture
def both(tmp_path):
    """A warning and an error."""
    return "-f", save(tmp_path, *unserved("db"), service("web", "wbe"), deployment("web"))


@pytest.mark.parametrize(
    ("flags", "status", "left"),
    [
        ("", 1, 2),
        ("--fail-on error", 1, 2),
        ("--ignore selector-matches-nothing", 0, 1),
        ("--ignore selector-matches-nothing --fail-on warning", 1, 1),
        ("--ignore selector-matches-nothing --ignore no-such-service", 0, 0),
        ("--ignore selector-matches-nothing,no-such-service", 0, 0),
    ],
)
def test_the_exit_status(both, flags, status, left):
    ran = corepy("lint", *both, *flags.split(), "-o", "json")
    report = json.loads(ran.out)
    assert (ran.status, len(report["findings"]), report["ignored"]) == (status, left, 2 - left)


def test_a_misspelled_code_is_refused(both):
    ran = corepy("lint", *both, "--ignore", "no-such-servce")
    assert ran.status == 2 and "did you mean 'no-such-service'?" in ran.err


@pytest.mark.parametrize(
    ("text", "left"),
    [("no-such-port, no-such-service", 1), ("all", 1), ("no-such-port", 2), ("x", 2)],
)
def test_an_annotation_silences_its_own_object(tmp_path, text, left):
    marked, its = unserved("db")
    marked["metadata"]["annotations"] = {"corepy.test/ignore": text}
    path = save(tmp_path, marked, its, *unserved("other"))
    assert len(findings("-f", path)) == left
    assert ("is no code" in corepy("lint", "-f", path).err) == (text == "x")


def test_sarif(both, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    both[1].rename("my app.yaml")
    log = json.loads(corepy("lint", "-f", tmp_path, "-o", "sarif").out)
    (run,) = log["runs"]
    assert log["version"] == "2.1.0"
    assert [(x["ruleId"], x["level"]) for x in run["results"]] == [
        ("no-such-service", "warning"),
        ("selector-matches-nothing", "error"),
    ]
    assert {x["ruleId"] for x in run["results"]} <= {
        x["id"] for x in run["tool"]["driver"]["rules"]
    }
    assert run["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20app.yaml"},
        "region": {"startLine": findings("-f", tmp_path)[0]["line"]},
    }


def test_a_result_without_a_file_has_a_location_too(tmp_path):
    (result,) = formats._sarif(
        Outcome(), [Cause("no-such-port", "a {0}", "b", "Service shop/web")]
    )["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "cluster/Service/shop/web"},
        "region": {"startLine": 1},
    }
    assert "{{0}}" in result["message"]["text"]


def test_github_annotations_keep_text_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path, service("web", "50%\n::notice::x"), deployment("web"), name="a,b.yaml")
    (line,) = corepy("lint", "-f", "a,b.yaml", "-o", "github").out.splitlines()
    assert line.startswith("::error file=a%2Cb.yaml,line=6,title=selector-matches-nothing::Service")
    assert "50%25" in line


def test_the_pre_commit_hook_checks_the_repository(tmp_path, monkeypatch):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    monkeypatch.chdir(tmp_path)
    shutil.copy(CASES / "broken-clients.yaml", tmp_path)
    program, *arguments = *shlex.split(hook["entry"]), *hook["args"]
    assert (program, hook["pass_filenames"], corepy(*arguments).status) == ("corepy", False, 1)
