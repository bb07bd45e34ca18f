"""The tutorial's and the guides' code runs as it is printed."""

import re
import subprocess
import sys

import corepy
from tests.support.diagnosis import corepy as run_corepy
from tests.support.pages import DOCS, fenced
from tests.support.server import eventually

TUTORIAL = "writing-plugins.md"


def run_pytest(folder):
    command = [sys.executable, "-m", "pytest", "-q"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_the_tutorial(serve, tmp_path):
    first, second, tests, backend = fenced(TUTORIAL, "python")
    corefiles = fenced(TUTORIAL, "corefile")
    (tmp_path / "hello.py").write_text(first)
    server = serve(corefiles[0])
    assert server.values("hello.test") == ["192.0.2.1"]

    (tmp_path / "hello.py").write_text(second)
    (tmp_path / "lab.py").write_text(backend)
    server.write(corefiles[1].replace("control", "control CONTROL"))
    eventually(lambda: server.values("hello.test") == ["192.0.2.2"])
    assert server.ask("hello.test").answer[0].ttl == 5

    command, *shown = fenced(TUTORIAL, "console")[1].splitlines()
    ran = run_corepy(*command.replace("8153", str(server.ports["CONTROL"])).split()[2:])
    varying = re.compile(r"[\d.]+ ms|\(\S*Corefile[.\d]*|:\d{4,5}")
    assert varying.sub("", ran.out).split() == varying.sub("", " ".join(shown)).split()

    (tmp_path / "test_hello.py").write_text(tests)
    assert "3 passed in" in run_pytest(tmp_path)


def test_the_testing_guide(tmp_path):
    (tmp_path / "test_guide.py").write_text("\n".join(fenced("testing.md", "python")))
    assert "2 passed in" in run_pytest(tmp_path)


def test_the_reference_covers_the_public_api():
    pages = ("plugin-api", "plugin-reference", "encrypted-dns", "backends")
    text = "".join((DOCS / f"{name}.md").read_text() for name in pages)
    code = " ".join(re.findall(r"`([^`\n]+)`", text))
    names = set(corepy.__all__)
    for cls in (corepy.Plugin, corepy.Request, corepy.Response, corepy.Directive, corepy.Record):
        names |= {name for name in vars(cls) if not name.startswith("_")}
    internal = {"trace", "refuse_unread_options"}
    assert names - internal - set(re.findall(r"\w+", code)) == set()
