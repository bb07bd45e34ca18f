"""Plugins that will not end, and signals and streams at odd times, against a real process."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import COREPY, eventually, free_port

SOURCE = """\
import asyncio, sys, threading, time
from corepy import Plugin
from corepy.server import hooks, shutdown

hooks.DRAIN_SECONDS = hooks.STOP_SECONDS = hooks.SUPERSEDED_SECONDS = 0.1
shutdown.BLOCKED_SECONDS = 2

async def swallow():
    while True:
        try:
            await asyncio.sleep(600)
        except:
            pass

def block():
    print("blocking", flush=True)
    while True:
        try:
            time.sleep(600)
        except:
            pass

async def leave():
    sys.exit(3)

class Stuck(Plugin):
    name = "stuck"
"""
COREFILE = ". {\n bind 127.0.0.1\n python stuck.py\n stuck\n whoami\n}"


def write_plugin(folder, *methods):
    (folder / "stuck.py").write_text(SOURCE + "".join(f"    {line}\n" for line in methods))


@pytest.fixture
def stuck(serve, tmp_path):
    def start(*methods, **how):
        write_plugin(tmp_path, *methods)
        return serve(COREFILE, "-pidfile", "pid", **how)

    return start


@pytest.mark.parametrize(
    ("methods", "place"),
    [
        (["def activate(self): self.block.spawn(asyncio.to_thread(block))"], "time.sleep(600)"),
        (["def activate(self): threading.Thread(target=block).start()"], "time.sleep(600)"),
        (["def activate(self): asyncio.get_running_loop().call_later(0.5, block)"], "sleep(600)"),
        (
            [
                "def activate(self): self.block.spawn(swallow()); print('blocking')",
                "async def drain(self): await swallow()",
                "async def stop(self): await swallow()",
            ],
            "await asyncio.sleep(600)",
        ),
        (["async def start(self): print('blocking'); await swallow()"], "await asyncio.sleep(600)"),
    ],
    ids=["to_thread", "thread", "loop", "tasks", "start"],
)
def test_sigterm_ends_the_process_and_the_log_says_what_held_it_up(stuck, methods, place):
    server = stuck(*methods, wait=False)
    server.wait_for_log("blocking\n", seconds=60)
    assert server.stop() == 0
    assert place in server.log.partition("Exiting although")[2]
    assert not (server.folder / "pid").exists()


def test_sigquit_ends_a_blocked_process_at_once(stuck):
    server = stuck("def activate(self): shutdown.BLOCKED_SECONDS = 600; block()", wait=False)
    server.wait_for_log("blocking\n", seconds=60)
    server.process.send_signal(signal.SIGQUIT)
    assert server.process.wait(15) == 0


def test_a_start_that_hangs_in_a_thread_exits_with_its_error(stuck):
    warm_up = "async def warm_up(self): await asyncio.to_thread(block)"
    server = stuck("hooks.START_SECONDS = 0.1", warm_up, wait=False)
    assert server.process.wait(60) == 1
    assert ":4: stuck: warm_up took over 0.1 s\n" in server.log


def test_a_warm_up_that_hangs_gives_way_to_the_next_reload(stuck, tmp_path):
    server = stuck()
    write_plugin(tmp_path, "async def warm_up(self): print('warming'); await swallow()")
    server.process.send_signal(signal.SIGUSR1)
    server.wait_for_log("warming\n")
    write_plugin(tmp_path, "async def serve(self, request, next): return request.deny()")
    server.process.send_signal(signal.SIGUSR1)
    server.wait_for_log("Reloading complete")
    assert "stuck: warm_up had not ended at the next reload" in server.log
    assert server.rcode("a.test") == "NXDOMAIN"


def test_sys_exit_in_a_task_a_callback_or_a_hook_does_not_end_the_server(stuck):
    server = stuck(
        "async def stop(self): sys.exit(3)",
        "def activate(self):",
        "    self.block.spawn(leave())",
        "    self.task = asyncio.create_task(leave())",
        "    asyncio.get_running_loop().call_soon(sys.exit, 3)",
        "    sys.exit(3)",
    )
    server.wait_for_log("tried to end the process")
    server.wait_for_log("background task failed")
    assert server.reload()
    assert "activate failed" in server.log and "stop failed" in server.log
    assert server.rcode("a.test") == "NOERROR"
    assert server.stop() == 0


@pytest.mark.parametrize("command", [COREPY, [Path(sys.executable).with_name("corepy")]])
def test_sigusr1_while_corepy_is_being_imported(command, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, signal, sys\n"
        "def hook(event, args):\n"
        "    if event == 'import' and args[0] == 'corepy.clock':\n"
        "        print('sent')\n"
        "        os.kill(os.getpid(), signal.SIGUSR1)\n"
        "sys.addaudithook(hook)\n"
    )
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert subprocess.check_output([*command, "-version"], env=env).startswith(b"sent\ncorepy-")


def test_a_program_that_imports_corepy_keeps_its_signals():
    code = "import corepy, signal; assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("closing", [">&-", "<&- >&- 2>&-"])
def test_with_closed_standard_streams_it_exits_cleanly(closing, tmp_path):
    write_plugin(tmp_path, "def activate(self): open('up', 'w').close()")
    (tmp_path / "Corefile").write_text(COREFILE)
    command = ["sh", "-c", f'exec "$@" {closing}', "sh", *COREPY, "-p", str(free_port())]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        try:
            eventually((tmp_path / "up").exists, 60)
        finally:
            process.terminate()
    assert process.returncode == 0


def test_what_a_plugin_prints_to_a_closed_pipe_does_not_change_the_exit_code(stuck):
    server = stuck(
        "async def stop(self): print('bye')", stdout=subprocess.PIPE, env={"PYTHONUNBUFFERED": ""}
    )
    server.process.stdout.close()
    assert server.stop() == 0


def test_the_log_does_not_cut_into_a_line_that_a_plugin_prints(stuck):
    server = stuck(
        "def activate(self): print('half', end='')",
        "async def stop(self): print(' a line')",
        env={"PYTHONUNBUFFERED": "1"},
    )
    server.wait_for_log("corepy-")
    assert server.stop() == 0 and "half a line\n" in server.log
