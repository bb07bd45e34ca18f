import os
import shutil
import socket
import subprocess

import pytest

from tests.support.server import COREPY, eventually


def corepy(*arguments, **how):
    return subprocess.run([*COREPY, *arguments], capture_output=True, text=True, timeout=60, **how)


@pytest.mark.parametrize("flag", ["-version", "--version"])
def test_version(flag):
    assert corepy(flag).stdout.startswith("corepy-0.")


def test_plugins_are_listed_with_their_origin(tmp_path):
    rows = [line.split(None, 1) for line in corepy("-plugins", cwd=tmp_path).stdout.splitlines()]
    assert ["kubernetes", "built in"] in rows


@pytest.mark.parametrize("command", [["-conf"], ["check", "--conf"], ["check"]])
def test_a_bad_corefile_exits_1_without_a_traceback(command, tmp_path):
    (tmp_path / "Corefile").write_text(". {\n  forwrad . 127.0.0.1\n}")
    result = corepy(*command, "Corefile", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr == "Corefile:2: unknown directive 'forwrad'; did you mean 'forward'?\n"


def test_a_missing_corefile_and_an_unknown_command(tmp_path):
    assert "nope: cannot read the Corefile" in corepy("-conf", "nope", cwd=tmp_path).stderr
    assert "did you mean 'check'" in corepy("chekc").stderr


def test_check_prints_the_running_order_and_opens_no_socket():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        text = f".:{port} {{\n whoami\n cache\n health :{port}\n log\n import /only/in/pod\n}}"
        result = corepy("check", "-conf", "-", input=text)
    assert result.returncode == 0
    assert "beside the chain: health\n    chain: log -> cache -> whoami" in result.stdout
    assert "warning: stdin:6: /only/in/pod does not exist here" in result.stdout


def test_banner_pidfile_and_quiet(serve, tmp_path):
    loud = serve("a.test {\n bind 127.0.0.1\n whoami\n}", "-pidfile", "pid")
    loud.wait_for_log(f"a.test.:{loud.port} on 127.0.0.1\ncorepy-")
    assert int((tmp_path / "pid").read_text()) == loud.process.pid
    assert loud.stop() == 0 and not (tmp_path / "pid").exists()
    quiet = serve(". {\n whoami\n log\n}", "--quiet")
    quiet.ask("a.test")
    assert eventually(lambda: quiet.log).startswith("[INFO] 127.0.0.1:")


def test_a_taken_port_is_named(serve):
    first = serve(". {\n whoami\n}")
    second = serve(f"\n.:{first.port} {{\n whoami\n}}", wait=False)
    assert second.process.wait(30) == 1
    assert f":2: cannot listen on :{first.port}: {os.strerror(98)}" in second.log


@pytest.mark.needs("dig")
def test_dig_gets_a_clean_reply(serve):
    server = serve(". {\n whoami\n}")
    command = [shutil.which("dig"), "@127.0.0.1", "-p", str(server.port), "MiXed.Test"]
    output = subprocess.check_output(command, text=True)
    assert "status: NOERROR" in output and "MiXed.Test.\t\t0\tIN\tA\t127.0.0.1" in output
