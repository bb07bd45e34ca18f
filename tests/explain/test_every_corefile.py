"""`explain` runs on every Corefile of the tests and the docs, and touches no network."""

import ast
import re
import socket
from textwrap import dedent

import pytest

from corepy import ConfigError, parse_corefile
from corepy.plugin.registry import installed_plugins
from tests.support.diagnosis import ROOT, corepy, deployment, save, service

FENCE = re.compile(r"^ *```corefile\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
NAMES = ("web", "a.example.org")


def in_files():
    paths = [*ROOT.glob("tests/**/Corefile*"), *ROOT.glob("tests/distributions/corefiles/[a-z]*")]
    return [x for x in (*paths, ROOT / "Corefile.example", ROOT / "deploy/Corefile") if x.is_file()]


def in_docs():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        yield from map(dedent, FENCE.findall(page.read_text()))


def in_tests():
    """Each string that is a Corefile, or lines for one. An f-string's fields become an address."""
    for path in ROOT.glob("tests/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            parts = node.values if isinstance(node, ast.JoinedStr) else [node]
            if isinstance(node, ast.JoinedStr | ast.Constant):
                text = "".join(
                    str(x.value) if isinstance(x, ast.Constant) else "127.0.0.1" for x in parts
                )
                if len(words := text.split()) > 1 and installed_plugins().keys() & words[:4]:
                    yield f". {{\n{text}\n}}" if words[0] in installed_plugins() else text


def parses(text):
    try:
        return any(x.directives for x in parse_corefile("Corefile", text, checking=True).blocks)
    except ConfigError:
        return False


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Explains with a Corefile. Only asyncio's own pair of sockets may be opened."""
    opened, real = [], socket.socket.__init__

    def open_socket(self, family=-1, *arguments, **keywords):
        if family != socket.AF_UNIX:
            opened.append(family)
            raise OSError("explain must open no socket")
        real(self, family, *arguments, **keywords)

    monkeypatch.setattr(socket.socket, "__init__", open_socket)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *question, **_: opened.append(question))
    monkeypatch.chdir(tmp_path)
    app = save(tmp_path, service("web"), deployment("web"))

    def run(corefile, names=NAMES):
        if isinstance(corefile, str):
            (tmp_path / "Corefile").write_text(corefile, errors="replace")
        path = tmp_path / "Corefile" if isinstance(corefile, str) else corefile
        for name in names:
            ran = corepy("explain", name, "-f", app, "-conf", path)
            assert not opened and not re.search(r"Traceback|\(at \S+\.py:", ran.err), corefile
            assert {x.name for x in tmp_path.iterdir()} <= {"app.yaml", "Corefile"}, corefile
        return ran

    return run


def test_the_corefiles_of_the_docs_and_those_in_files(run):
    corefiles = [*in_files(), *in_docs()]
    assert len(corefiles) > 60
    assert [ran.err for ran in map(run, corefiles) if ran.status == 2] == []


def test_the_corefiles_inside_tests(run):
    """Many are wrong on purpose, and are refused with their line."""
    results = [run(text, NAMES[1:]).status for text in sorted(set(in_tests())) if parses(text)]
    assert results.count(1) > 300
