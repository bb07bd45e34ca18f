"""Starting the command, so that it cannot tell that something came before it."""

import os
import resource
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ... import terminal
from . import linux

NOT_RUNNABLE, NOT_FOUND = 126, 127
_PASSED_ON = {
    getattr(signal, f"SIG{name}") for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM")
}


def become(command: list[str], variables: Mapping[str, str]) -> NoReturn:
    """The command takes over this process, with its id, its streams and its signals."""
    # Python has changed both of these for itself, the environment by adding LC_CTYPE.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    environment = {**os.environ, **variables}
    if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
        environment.pop("LC_CTYPE", None)
    sys.stdout and sys.stdout.flush()
    try:
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        terminal.error(f"cannot run {command[0]!r}: {getattr(error, 'strerror', error)}")
        os._exit(NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE)


def run_as_child(command: list[str], variables: Mapping[str, str]) -> int:
    """Wait for the command, passing signals on. A negative result is the signal that ended it."""
    awaited = {*_PASSED_ON, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    if not (pid := os.fork()):
        linux.signal_when_parent_ends(signal.SIGKILL)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        become(command, variables)
    while True:
        received = signal.sigwaitinfo(awaited)
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                break
        # What the terminal sends (a positive code) has reached the command too, but for a hang-up.
        elif received.si_code <= 0 or received.si_signo == signal.SIGHUP:
            os.kill(pid, received.si_signo)
    while signal.sigtimedwait(awaited, 0):
        pass
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return os.waitstatus_to_exitcode(status)


def end_like(status: int) -> int:
    """End by the same signal as the command, if that is how it ended."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status if status >= 0 else 128 - status
