"""What a plugin's author sees when the plugin goes wrong."""

import re

import pytest

from tests.support.server import Process, eventually

SOURCE = """\
import asyncio, sys, time
from corepy import Plugin

def helper():
    return {}["key"]

class Bad(Plugin):
    name = "bad"

    async def serve(self, request, next):
        match request.name.split(".")[0]:
            case "raises": helper()
            case "exits": sys.exit(1)
            case "base": raise BaseException("odd")
            case "closes": raise GeneratorExit
            case "cancels": raise asyncio.CancelledError
            case "recurses": return await self.serve(request, next)
            case "hangs": await asyncio.Event().wait()
            case "blocks": time.sleep(1)
            case "none": return None
            case "text": return "192.0.2.1"
            case "unawaited": return next(request)
            case "record": return request.reply("a. 5 IN A 999.1.1.1")
            case "passes": return await next("a.test.")
            case "spoils":
                response = request.reply()
                field, value = SPOILED[request.name.split(".")[1]]
                setattr(response, field, value)
                return response
            case "appends":
                response = request.reply()
                response.answer.append(42)
                return response
        return request.reply(f"{request.name} 5 IN A 192.0.2.1")

    def observe(self, request, response, sent):
        assert request.name != "observed."

SPOILED = {
    "rcode": ("rcode", "FINE"), "flags": ("flags", "aa"), "body": ("body", b"x"),
    "options": ("options", 5),
}
"""
COREFILE = ". {\n bind 127.0.0.1\n python bad.py\n bad\n loadbalance\n cache\n whoami\n}"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    (folder / "bad.py").write_text(SOURCE)
    process = Process(folder, COREFILE)
    try:
        process.wait_until_listening()
        yield process
    finally:
        process.stop()


@pytest.fixture
def server(running):
    assert running.reload()  # which forgets the log's rate limits
    return running


def entry(server, text):
    """The log entry with this text, and its indented lines."""
    pattern = rf"^\[\w+\] .*{re.escape(text)}.*\n(?: .*\n)*"
    return eventually(lambda: re.search(pattern, server.log, re.M))[0]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("raises", "KeyError: 'key'"),
        ("exits", "SystemExit"),
        ("base", "BaseException: odd"),
        ("closes", "GeneratorExit"),
        ("cancels", "CancelledError"),
        ("recurses", "RecursionError"),
        ("hangs", "await asyncio.Event().wait()"),
        ("none", "serve returned NoneType"),
        ("text", "serve returned str"),
        ("unawaited", "an await is missing"),
        ("record", "'999.1.1.1' is not an IP address"),
        ("passes", 'next("a.test.")'),
        ("appends", "42"),
        ("spoils.rcode", "FINE"),
        ("spoils.flags", ""),
        ("spoils.body", ""),
        ("spoils.options", ""),
    ],
)
def test_it_costs_one_query_and_one_entry_about_the_authors_code(server, name, words):
    assert server.rcode(name, use_edns=0, timeout=30) == "SERVFAIL"
    assert server.values("fine") == ["192.0.2.1"]
    logged = entry(server, f"{name}. A")
    assert logged.startswith("[ERROR] plugin/bad: ")
    assert words in logged
    assert "bad.py" in logged
    assert all(file.endswith("bad.py") for file in re.findall(r'File "(.*)"', logged))
    assert len(logged.splitlines()) < 50


def test_a_fault_in_observe_costs_nothing(server):
    assert server.values("observed") == ["192.0.2.1"]
    assert "AssertionError" in entry(server, "observed. A")


def test_the_log_is_rate_limited(server):
    assert {server.rcode("raises.often") for _ in range(200)} == {"SERVFAIL"}
    eventually(lambda: server.rcode("raises.often") and "more entries were left out" in server.log)
    assert server.log.count("raises.often. A") < 100


def test_a_plugin_that_blocks_the_loop_is_named(server):
    assert server.values("blocks") == ["192.0.2.1"]
    server.wait_for_log("time.sleep(1)")
    assert entry(server, "blocked the event loop").startswith("[WARNING] plugin/bad: ")
    assert entry(server, "blocked the event loop").count("File ") == 1


@pytest.mark.parametrize(
    ("method", "words"),
    [
        ("def __init__(self, directive): directive.args[0]", "IndexError"),
        ("def link(self): self.block.plugin('gone').store", "AttributeError"),
        ("async def start(self): open('/no/such/file')", "FileNotFoundError"),
        ("async def warm_up(self): sys.exit(3)", "RuntimeError: it raised SystemExit(3)"),
    ],
)
def test_a_fault_in_setting_up_aborts_the_reload(server, method, words):
    path = server.folder / "bad.py"
    path.write_text(SOURCE.replace('    name = "bad"\n', f'    name = "bad"\n    {method}\n'))
    try:
        assert not server.reload()
    finally:
        path.write_text(SOURCE)
    assert "bad.py:9" in entry(server, f"bad: {words}")
    assert server.values("fine") == ["192.0.2.1"]
