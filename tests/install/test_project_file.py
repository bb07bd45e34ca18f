"""corepy.yaml. tests/kind has a cluster that acts on one."""

import re
from pathlib import Path

import pytest

from corepy import ConfigError
from corepy_commands.deploy.settings.project import find_project_file, read_project_file
from tests.install.distributions import secret
from tests.install.site import HELLO

MANUAL = Path(__file__).parents[2] / "docs/install.md"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The manual's example."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dns").mkdir()
    (tmp_path / "dns/hello.py").write_text(HELLO.read_text())
    (tmp_path / "corepy.yaml").write_text(
        re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.S)[1]
    )
    return tmp_path / "corepy.yaml"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_reads_the_same_however_it_was_saved(project, encoding):
    clean = read_project_file(project)
    project.write_text(project.read_text().rstrip(), encoding=encoding, newline="\r\n")
    assert read_project_file(project) == clean
    assert [ref.kind for ref in clean["rules"]] == ["DNSRecord", "DNSFault"]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("replica: 2", 1, "did you mean 'replicas'"),
        ("add: []\nreplicas: true", 2, "replicas: write a whole number"),
        ("add: [log]\nadd: [any]", 2, "given twice"),
        ("add: log", 1, "not a list"),
        ("add:\n  - log\n  - a: b", 3, "put it in quotes"),
        ("add:\n\t- log", 2, "not YAML"),
        ("add: [log]\n\x07", 2, "control character"),
        ("- log", 1, "not a mapping"),
        ("add: " + "[" * 5000, 1, "nested"),
        ("add: &a [log]\nplugins: *a", 2, "aliases"),
        ("plugins:\n  - dns/hello.py\n  - none.py", 3, "there is no file"),
        ("records:\n  - a.test A 192.0.2.1\n  - b.test A 300", 3, "300"),
        ("faults:\n  - {name: a, delay: 1s}\n  - {name: b, dealy: 1s}", 3, "'delay'"),
        ("faults: [!!python/name:os.system x]", 1, "constructor"),
        ("env:\n  A: b\n  NOT_SET_ANYWHERE:", 3, "is not set here"),
        ("env: {POD_NAME: a}", 1, "sets POD_NAME itself"),
        ("version: 2", 1, "newer"),
    ],
)
def test_a_mistake_names_its_line(project, text, line, cause):
    project.write_text(text)
    with pytest.raises(ConfigError, match=rf"corepy.yaml:{line}: .*{cause}"):
        read_project_file(project)


def test_it_is_found_within_the_repository_and_a_manifest_is_not_taken_for_it(project, monkeypatch):
    monkeypatch.chdir("dns")
    assert find_project_file() is None
    (project.parent / ".git").mkdir()
    Path("corepy.yaml").write_text("apiVersion: v1\nkind: Namespace\n")
    assert find_project_file().resolve() == project
    assert list(read_project_file(find_project_file())["plugins"]) == ["hello.py"]


def test_flags_win_and_a_bad_directive_names_the_files_line(site, project):
    assert "kubectl -n kube-system create secret generic dns-login" in site.refusal()
    site.api.create(secret("dns-login", PASSWORD="open-sesame-42"))
    text = site.dry_run("--replicas", 7, "--add", "hello 192.0.2.8", "--env", "B=c")
    for part in ("replicas: 7", "hello 192.0.2.8", "name: B", "name: LEVEL", "create DNSFault"):
        assert part in text
    assert "192.0.2.7" not in text
    assert "sesame" not in text
    project.write_text("add:\n  - log\n  - lgo\n")
    assert "corepy.yaml:3: unknown directive" in site.refusal()


def test_a_key_goes_into_a_secret_also_if_it_begins_like_a_path(site):
    key = "/25ldmVyLXByaW50LXRoaXMta2V5"
    text = site.dry_run("--add", f"tsig {{\n secret key.test. {key}\n}}")
    assert ("secret key.test. {$COREPY_KEY_1}" in text, "create Secret" in text) == (True, True)
