import gc
import os
import shutil
import subprocess
import sys
import weakref
import zipfile

import pytest

from corepy import ConfigError, load_configuration
from corepy.testing import Harness
from tests.support.server import COREPY, eventually

HELLO = """\
from corepy import Plugin


class Hello(Plugin):
    name = "hello"
    seen = 0

    async def serve(self, request, next):
        self.seen += 1
        assert request.name != "boom.", "edition one"
        return request.reply(f'{request.name} 5 IN TXT "one {self.seen}"')
"""
COREFILE = ". {\n bind 127.0.0.1\n python hello.py\n hello\n}\n"


@pytest.fixture
def hello(tmp_path):
    (path := tmp_path / "hello.py").write_text(HELLO)
    return path


def load(folder, *directives, **options):
    text = "\n".join([". {", *directives, "}"])
    return load_configuration(folder / "Corefile", text, **options)


async def test_files_and_globs_are_relative_to_the_corefile(tmp_path):
    (folder := tmp_path / "my plugins").mkdir()
    (folder / "a-b.py").write_text(HELLO)
    (folder / "other.py").write_text(HELLO.replace("hello", "other"))
    (folder / "__init__.py").touch()
    corefile = '. {\n hello\n python "my plugins/*.py"\n python "./my plugins/a-b.py"\n}'
    async with Harness(corefile, folder=tmp_path) as server:
        assert (await server.ask("a", "TXT")).values == ['"one 1"']
        assert server.configuration.blocks[0].origins["other"] == str(folder / "other.py")
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_plugin_belongs_to_the_block_that_loads_it(hello):
    with pytest.raises(ConfigError, match="unknown directive 'hello'"):
        load(hello.parent, "python hello.py", "hello", "}", "b.test {", "hello")


def test_two_blocks_share_one_run_of_the_file(hello):
    uses = "python hello.py", "hello"
    blocks = load(hello.parent, *uses, "}", "b.test {", *uses).blocks
    first, second = (block.plugin("hello") for block in blocks)
    assert first is not second
    assert type(first) is type(second)


@pytest.mark.parametrize(
    "data",
    [
        (HELLO + "WORD = 'é'").replace("\n", "\r\n").encode("utf-8-sig"),
        (HELLO + "WORD = 'é'").encode("utf-16"),
        ("# coding: latin-1\n" + HELLO + "WORD = 'é'").encode("latin-1"),
        b"# caf\xe9\n" + (HELLO.replace("    ", "\t") + "WORD = 'é'").encode(),
    ],
    ids=["bom and crlf", "utf-16", "declared", "stray byte and tabs"],
)
def test_a_file_as_people_save_it(hello, data):
    hello.write_bytes(data)
    plugin = load(hello.parent, "python hello.py", "hello").blocks[0].plugin("hello")
    assert sys.modules[type(plugin).__module__].WORD == "é"


async def test_dataclasses_typing_and_pickle_work_also_after_a_broken_edit(hello):
    hello.write_text("""
from __future__ import annotations
import dataclasses, pickle, typing
from corepy import Plugin

class Base(Plugin):
    async def serve(self, request, next):
        assert typing.get_type_hints(Row)["other"] == Row | None
        return request.reply(pickle.loads(pickle.dumps(Row())).line)

@dataclasses.dataclass
class Row:
    limit: typing.ClassVar[int] = 1
    other: Row | None = None
    line: str = "a. 5 A 192.0.2.1"

class Hello(Base):
    name = "hello"
Alias = Hello
""")
    async with Harness(COREFILE, folder=hello.parent) as server:
        for broken in ("1 / 0", HELLO.replace('"hello"', '"renamed"')):
            assert (await server.ask("a")).values == ["192.0.2.1"]
            hello.write_text(broken)
            assert not await server.reload()
        assert (await server.ask("a")).values == ["192.0.2.1"]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (HELLO.replace("next):", "next)"), 8, "SyntaxError: expected ':'"),
        (HELLO + " x", 12, "IndentationError"),
        (HELLO + "import json\njson.loads('{')", 13, "JSONDecodeError"),
        (HELLO + "eval('(')", 12, "SyntaxError"),
        (HELLO + "raise SystemExit(3)", 12, "SystemExit: 3"),
        ("\nimport not_installed", 2, "PYTHONPATH"),
        (HELLO + "\0", 12, "NUL"),
        ("", 1, "there is no plugin in this file"),
        (HELLO.replace('name = "hello"', "pass"), 4, "Hello has no name"),
        (HELLO.replace('"hello"', '"two words"'), 4, "make it one word"),
        (HELLO.replace('"hello"', '"python"'), 4, "reserved"),
        (HELLO + "class Again(Hello): pass", 12, "a name of its own"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_broken_file_is_named_with_its_line(hello, text, line, cause):
    hello.write_text(text)
    with pytest.raises(ConfigError, match=cause) as refusal:
        load(hello.parent, "python hello.py", "hello")
    assert (refusal.value.file, refusal.value.line) == (str(hello), line)


def test_what_is_missing_or_unused(hello):
    folder = hello.parent
    with pytest.raises(ConfigError, match=r"Corefile:2: python: cannot read .*gone\.py"):
        load(folder, "python gone.py")
    with pytest.raises(ConfigError, match="write: python FILE"):
        load(folder, "python")
    assert "does not exist here" in load(folder, "python gone.py", checking=True).warnings[0]
    assert "no file matches" in load(folder, "python gone/*.py").warnings[0]
    assert "uses none of the plugins" in load(folder, "python hello.py").warnings[0]


def test_a_check_far_from_the_files_excuses_their_directives_and_a_start_does_not(tmp_path):
    directives = "python /srv/none/*.py", "hello a {\n b {\n c\n }\n}", "cache"
    assert "hello: not checked" in load(tmp_path, *directives, checking=True).warnings[1]
    with pytest.raises(ConfigError, match="unknown directive 'hello'"):
        load(tmp_path, *directives)


def test_a_file_may_replace_a_built_in_plugin(hello):
    hello.write_text(HELLO.replace("hello", "whoami"))
    configuration = load(hello.parent, "python hello.py", "whoami")
    assert type(configuration.blocks[0].plugin("whoami")).__name__ == "Hello"
    assert "replaces the plugin whoami (built in)" in configuration.warnings[0]


async def test_reloads_leak_no_modules(hello, caplog):
    caplog.set_level("CRITICAL", "corepy")  # a captured entry would hold on to its exception

    def modules():
        return {name for name in sys.modules if name.startswith("corepy_file_")}

    before, classes = modules(), weakref.WeakSet()
    async with Harness(COREFILE, folder=hello.parent) as server:
        for number in range(20):
            classes.add(type(server.plugin("hello")))
            hello.write_text(HELLO + ("1 / 0", "", "Hello.name = 'renamed'")[number % 3])
            assert await server.reload() == (number % 3 == 1)
        assert len(modules() - before) == 1
        gc.collect()
        assert len(classes) == 0
    assert modules() == before


def test_a_broken_edit_keeps_the_old_plugin_its_state_and_its_source(serve, hello):
    server = serve(COREFILE)
    assert server.values("a", "TXT") == ['"one 1"']
    hello.write_text("\n\n" + HELLO.replace("one", "two") + "oops(")
    assert not server.reload()
    server.wait_for_log(f"{hello}:14: SyntaxError")
    assert server.values("a", "TXT") == ['"one 2"']
    assert server.rcode("boom") == "SERVFAIL"
    server.wait_for_log('"boom.", "edition one"')

    hello.write_text(HELLO.replace("one", "two"))
    assert server.reload()
    assert server.values("a", "TXT") == ['"two 1"']
    assert server.rcode("boom") == "SERVFAIL"
    server.wait_for_log('"boom.", "edition two"')


def test_a_swap_as_in_a_configmap_volume(serve, tmp_path):
    def publish(edition):
        (folder := volume / f"..{edition}").mkdir(parents=True)
        (folder / "hello.py").write_text(HELLO.replace("one", edition))
        os.utime(folder / "hello.py", (1, 1))  # same size, same time
        (volume / "..data_tmp").symlink_to(folder.name)
        (volume / "..data_tmp").rename(volume / "..data")

    volume = tmp_path / "volume"
    publish("one")
    (volume / "hello.py").symlink_to("..data/hello.py")
    server = serve(". {\n bind 127.0.0.1\n reload 2s 1s\n python volume/*\n hello\n}")
    assert server.values("a", "TXT") == ['"one 1"']
    publish("two")
    shutil.rmtree(volume / "..one")
    eventually(lambda: "two" in server.values("a", "TXT")[0])
    publish("six")
    assert server.reload()
    assert "six" in server.values("a", "TXT")[0]


def test_a_plugin_in_a_separately_installed_package(serve, hello, tmp_path):
    site, wheel = tmp_path / "site", tmp_path / "greeter-1.2-py3-none-any.whl"
    info = {
        "METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1.2\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[corepy.plugins]\ngreet = greeter:Hello\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greeter/__init__.py", HELLO.replace('"hello"', '"greet"'))
        for name, text in info.items():
            archive.writestr(f"greeter-1.2.dist-info/{name}", text)
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--target", site, wheel]
    subprocess.run(install, check=True, capture_output=True)

    env = {"PYTHONPATH": str(site)}
    server = serve(". {\n bind 127.0.0.1\n python hello.py\n hello\n greet\n}", env=env)
    assert server.values("a", "TXT") == ['"one 1"']
    assert server.reload(". {\n bind 127.0.0.1\n python hello.py\n greet\n}")
    assert server.values("a", "TXT") == ['"one 1"']
    listing = [*COREPY, "-plugins", "-conf", server.corefile]
    lines = subprocess.check_output(listing, env=os.environ | env, text=True).splitlines()
    origins = dict(line.split(None, 1) for line in lines)
    assert (origins["greet"], origins["hello"]) == ("greeter 1.2", str(hello))
    assert origins["cache"] == "built in"
