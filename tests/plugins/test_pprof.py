import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from corepy import load_configuration
from tests.support.editing import refusal_of
from tests.support.server import Process, eventually

SOURCE = """\
import asyncio, time
from corepy import Plugin

class Hoard(list):
    pass

def burn():
    began = time.process_time()
    while time.process_time() < began + 0.03:
        pass

class Busy(Plugin):
    name = "busy"
    kept = []

    async def idle(self):
        await asyncio.Event().wait()

    def activate(self):
        for _ in range(3):
            self.block.spawn(self.idle())

    async def serve(self, request, next):
        match request.name:
            case "burn.": burn()
            case "sleep.": time.sleep(0.3)
            case "hoard.": self.kept.append(Hoard(range(20_000)))
        return request.reply()
"""
COREFILE = ". {\n bind 127.0.0.1\n python busy.py\n busy\n pprof HEALTH {\n block\n }\n}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pprof")
    (folder / "busy.py").write_text(SOURCE)
    process = Process(folder, COREFILE)
    try:
        process.wait_until_listening()
        yield process
    finally:
        assert process.stop() == 0


def get(server, page):
    return server.get("HEALTH", f"/debug/pprof{page}")


def while_asking(server, name, page):
    with ThreadPoolExecutor(1) as pool:
        getting = pool.submit(get, server, page)
        while not getting.done():
            server.ask(name)
            time.sleep(0.02)
    return getting.result()[1]


def test_the_index_lists_the_pages(server):
    assert get(server, "") == get(server, "/")
    assert "/debug/pprof/profile?seconds=30" in get(server, "/")[1]
    assert get(server, "/trace")[0] == 404
    assert get(server, "/profile?seconds=301")[0] == get(server, "/allocs?seconds=x")[0] == 400


def test_stacks_of_tasks_and_threads(server):
    for page in ("/tasks", "/goroutine?debug=1"):
        assert re.search(r"\n3 at:\n.*\n    Busy.idle \(.*busy.py:17\)", get(server, page)[1])
    assert re.search(r"\nwatchdog:\n(    .*\n)*    Watchdog._watch ", get(server, "/threads")[1])


def test_the_profile_finds_the_function_that_uses_the_cpu(server):
    lines = while_asking(server, "burn", "/profile?seconds=1").splitlines()
    counts = [
        (int(line.rpartition(" ")[2]), "Busy.serve" in line and ";burn (" in line) for line in lines
    ]
    assert sum(n for n, is_burn in counts if is_burn) > sum(n for n, _ in counts) / 2


def test_one_profile_is_made_at_a_time(server):
    with ThreadPoolExecutor(2) as pool:
        pages = pool.map(get, [server] * 2, ["/profile?seconds=2", "/allocs?seconds=2"])
    assert sorted(status for status, _ in pages) == [200, 409]


def test_the_block_profile_finds_a_call_that_blocks_and_outlives_a_reload(server):
    server.ask("sleep")
    assert server.reload()
    assert eventually(lambda: re.search(r"busy.py:26\) [1-9]\d*\n", get(server, "/block")[1]))


def test_memory(server):
    assert "busy.py:27" in while_asking(server, "hoard", "/allocs?seconds=1").splitlines()[2]
    assert re.search(
        r"resident now: \d+ kB\n(.*\n)+ +\d{6,} +\d+  .*Hoard", get(server, "/heap")[1]
    )


def test_without_the_option_the_block_page_says_how_to_get_it(serve):
    server = serve("a {\n pprof HEALTH\n}\nb {\n pprof HEALTH {\n block 0\n }\n}")
    assert get(server, "/block") == (409, "nothing is recorded; add the option block to pprof\n")


def test_by_default_it_listens_only_on_loopback():
    [pprof] = load_configuration("Corefile", ". {\n pprof\n}").plugins
    assert pprof.address == ("localhost", 6053)


@pytest.mark.parametrize(
    ("text", "said"),
    [("6053", "not an address"), ("{\n block x\n }", "'x'"), ("{\n blok\n }", "did you mean")],
)
def test_refusals(text, said):
    assert said in refusal_of(f". {{\n pprof {text}\n}}")
