"""The command cannot tell that `corepy run` came before it."""

import os
import pty
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.server import eventually

BOTH_WAYS = pytest.mark.parametrize("flags", [["--offline"], ["--offline", "--report"]])
COUNTS_INTERRUPTS = """
import signal, socket
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
signal.sigwait([signal.SIGINT])
print(socket.gethostbyname("a.test"), signal.sigtimedwait([signal.SIGINT], 0.3))
"""


def test_streams_status_identity_and_environment(machine):
    script = "cat; echo err >&2; id -u; grep -E '^(Sig[IB]|CapEff)' /proc/self/status; env; exit 7"
    plain = machine.call("sh", "-c", script, input="in\n")
    under = machine.call("corepy", "run", "--", "sh", "-c", script, input="in\n")
    assert (under.returncode, under.stderr) == (7, "err\n")
    assert under.stdout.startswith("in\n65534\n")
    differing = set(under.stdout.splitlines()) ^ set(plain.stdout.splitlines())
    assert {line.partition("=")[0] for line in differing} == {"COREPY_CONTROL", "COREPY_INPUTS"}


@BOTH_WAYS
def test_a_signal_reaches_the_command_and_its_death_is_passed_on(machine, flags):
    script = "trap 'echo got; kill -TERM $$' USR1; echo ready; while :; do sleep 0.05; done"
    with machine.popen("corepy", "run", *flags, "sh", "-c", script) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGUSR1)
        assert process.communicate()[0] == "got\n"
    assert process.returncode == -signal.SIGTERM


@BOTH_WAYS
def test_ctrl_c_comes_once_and_dns_outlives_it(machine, flags):
    ours, theirs = pty.openpty()
    run = ["corepy", "run", *flags, "--override", "a.test A 192.0.2.5"]
    command = ["setsid", "--ctty", *run, "python", "-c", COUNTS_INTERRUPTS]
    with machine.popen(*command, stdin=theirs) as process:
        assert process.stdout.readline() == "ready\n"
        os.write(ours, b"\x03")
        assert process.communicate()[0] == "192.0.2.5 None\n"
    assert process.returncode == 0
    os.close(ours), os.close(theirs)


def processes_with(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            found += [path.parent.name] * (word.encode() in path.read_bytes())
    return found


def test_nothing_outlives_a_command_that_is_killed(machine):
    mark = f"MARK={machine.home}"
    command = ["env", mark, "corepy", "run", "--report", "sh", "-c", "echo; exec sleep 100"]
    with machine.popen(*command) as process:
        process.stdout.readline()
        assert len(processes_with(mark)) >= 4
        process.kill()
    eventually(lambda: not processes_with(mark))


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--", "no-such-program"], 127, "cannot run 'no-such-program'"),
        (["--", "/etc/passwd"], 126, "Permission denied"),
        (["--"], 2, "the command is missing"),
        (["--fault", "name a.test dealy 1s", "echo"], 2, "did you mean 'delay'?"),
        (["--override", "a.test A nonsense", "echo"], 125, "--override: "),
        (["-f", "missing.yaml", "echo"], 125, "error: cannot read /"),
        (["-f", "-", "echo"], 125, "it is empty"),
        (["-conf", "missing", "echo"], 125, "cannot read the Corefile"),
        (["-n", "shop", "echo"], 125, "error: -n needs a cluster; add -f"),
    ],
)
def test_bad_input_is_named_and_the_command_is_not_run(machine, arguments, status, said):
    done = machine.call("corepy", "run", "--offline", *arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert said in done.stderr
    assert "Traceback" not in done.stderr
