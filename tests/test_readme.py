"""The README's commands and code do what it shows, and a wheel is complete."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from corepy.testing import Harness
from tests.support.pages import fenced

ROOT = Path(__file__).parents[1]
README = "../README.md"


@pytest.mark.needs("dig")
def test_dig_prints_what_the_first_screen_shows(serve, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    example = (ROOT / "Corefile.example").read_text()
    server = serve(example.replace(":1053", ":PORT").replace("/etc/resolv.conf", "127.0.0.1:9"))
    shown = re.findall(r"^\$ (dig .*)\n(.*\n)", fenced(README, "console")[0], re.MULTILINE)
    assert len(shown) == 2
    for command, output in shown:
        command = command.replace("1053", str(server.port))
        assert subprocess.check_output(command, shell=True, text=True) == output


async def test_the_plugin_answers(tmp_path):
    (tmp_path / "hello.py").write_text(fenced(README, "python")[0])
    async with Harness(". {\n python hello.py\n hello\n}", folder=tmp_path) as server:
        assert (await server.ask("hello.test")).values == ["192.0.2.1"]


def test_the_test_passes(dns, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")  # a proxy would look the name up in the client's place
    module = {}
    exec(fenced(README, "py")[0], module)
    module["test_an_outage"](dns)
    assert {query.rcode for query in dns.queries()} == {"SERVFAIL"}


def test_a_wheel_holds_every_module(tmp_path):
    packages = {
        "corepy": "corepy",
        "plugins": "corepy_plugins",
        "commands": "corepy_commands",
        "corepy_pytest": "corepy_pytest",
    }
    for name in packages:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "import setuptools.build_meta as backend; backend.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    expected = {
        f"{installed}/{path.relative_to(tmp_path / name)}"
        for name, installed in packages.items()
        for path in (tmp_path / name).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
