"""Standard output that never makes a query wait."""

import os
import select
import threading
import time
from collections import deque

from .metrics import Counter

MAX_WAITING_BYTES = 4 << 20
_LINE_OVERHEAD = 64
_GATHER_SECONDS = 0.005
_DROPPED = Counter(
    "corepy_log_lines_dropped_total", "Log lines dropped because standard output was not read."
)


class Output:
    """A thread writes the lines. If nobody reads them, new ones are dropped and counted."""

    def __init__(self, descriptor: int = 1) -> None:
        self._descriptor = descriptor
        self._lines: deque[str] = deque()
        self._wake = threading.Event()
        self._idle = True
        self._bytes_in = self._bytes_out = 0  # apart, for another thread adds to the second
        self._thread: threading.Thread | None = None
        self._dropped = _DROPPED.labels()

    def write_line(self, line: str) -> None:
        if self._bytes_in - self._bytes_out >= MAX_WAITING_BYTES:
            self._dropped.value += 1
            return
        self._bytes_in += len(line) + _LINE_OVERHEAD
        self._lines.append(line)
        if self._idle:
            self._idle = False
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="output", daemon=True)
                self._thread.start()
            self._wake.set()

    def flush(self, seconds: float = 1) -> None:
        """Wait a little for the lines to be written, as before an exit."""
        deadline = time.monotonic() + seconds
        while (self._lines or not self._idle) and time.monotonic() < deadline:
            time.sleep(0.001)

    def _run(self) -> None:
        lines = self._lines
        while True:
            self._wake.wait()
            self._wake.clear()
            while lines:
                time.sleep(_GATHER_SECONDS)
                batch = [lines.popleft() for _ in range(len(lines))]
                self._write(("\n".join(batch) + "\n").encode(errors="backslashreplace"))
                self._bytes_out += sum(map(len, batch)) + len(batch) * _LINE_OVERHEAD
            self._idle = True
            if lines:
                self._wake.set()

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._descriptor, rest) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except OSError:
                self._dropped.value += bytes(rest).count(b"\n")
                return


STDOUT = Output()
write_line = STDOUT.write_line
