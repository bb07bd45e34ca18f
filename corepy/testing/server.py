"""A real corepy process on a free port, for one test."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from ..control.embedded import NOTHING_EXISTS
from .running import RunningServer

START_SECONDS = 90
STOP_SECONDS = 15


class StartError(Exception):
    """The server did not start. The message is its output."""


class DnsServer(RunningServer):
    """`with DnsServer(corefile) as dns:` serves on `dns.host` and `dns.port`, under control.

    It is a process of its own, so it answers whatever the test's thread or event loop is doing.
    Files that the Corefile names are looked for in `folder`.
    """

    def __init__(self, corefile: str = NOTHING_EXISTS, *, folder: str | Path = ".") -> None:
        self._log = ""
        with ExitStack() as exits:
            self._output = exits.enter_context(tempfile.TemporaryFile("a+b"))
            host, port, control = self._start(corefile, folder, exits)
            self._exits = exits.pop_all()
        super().__init__(host, port, control)

    def _start(self, corefile: str, folder: str | Path, exits: ExitStack) -> tuple[str, int, str]:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                process = subprocess.Popen(
                    # -P keeps files in `folder`, such as a dns.py, from hiding real modules.
                    [sys.executable, "-P", "-m", f"{__package__}.child", str(theirs.fileno())],
                    cwd=folder,
                    stdin=subprocess.PIPE,
                    stdout=self._output,
                    stderr=self._output,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            exits.callback(self._end, process)
            assert process.stdin
            ours.settimeout(START_SECONDS)
            try:
                process.stdin.write(json.dumps(corefile).encode() + b"\n")
                process.stdin.flush()
                with ours.makefile() as report:
                    host, port, control = json.load(report)
            except (OSError, ValueError):
                self._end(process)
                raise StartError(self.log.strip() or "corepy did not start") from None
        return host, port, control

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        if process.returncode is None:
            try:
                process.communicate(timeout=STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self._log = self.log

    @property
    def log(self) -> str:
        """All that the server has printed."""
        if self._output.closed:
            return self._log
        file = self._output.fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")

    def close(self) -> None:
        with self._exits:
            self.end_changes()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
