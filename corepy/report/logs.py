"""Log entries in CoreDNS's form: `[LEVEL] plugin/NAME: text`."""

import logging
import time
import traceback
from collections.abc import Callable

from ..redaction import hide_secrets
from .output import write_line

BURST = 200
PER_SECOND = 20
"""For each logger. Entries beyond that are counted, and the count is logged."""

log = logging.getLogger("corepy")
_PLUGIN_PREFIX = "corepy.plugin."
_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160), 0x2028, 0x2029)}


def plugin_logger(name: str) -> logging.Logger:
    return logging.getLogger(_PLUGIN_PREFIX + name)


def printable(text: str) -> str:
    """Text that cannot end a log line or steer a terminal."""
    return text if text.isprintable() else text.translate(_CONTROLS)


class RateLimit:
    """A token bucket that remembers how many it refused."""

    def __init__(self, burst: int, per_second: float) -> None:
        self._burst, self._per_second = burst, per_second
        self._tokens, self._at = float(burst), 0.0
        self._refused = 0

    def allows(self, now: float) -> bool:
        self._tokens = min(self._burst, self._tokens + (now - self._at) * self._per_second)
        self._at = now
        if self._tokens < 1:
            self._refused += 1
            return False
        self._tokens -= 1
        return True

    def take_note(self) -> str:
        """Words to append to an entry, if others were refused before it."""
        refused, self._refused = self._refused, 0
        return f" ({refused} more entries were left out)" if refused else ""


class LineHandler(logging.Handler):
    def __init__(self, write: Callable[[str], None] = write_line) -> None:
        super().__init__()
        self._write = write
        self._limits: dict[str, RateLimit] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.name not in self._limits:
            self._limits[record.name] = RateLimit(BURST, PER_SECOND)
        limit = self._limits[record.name]
        if not limit.allows(time.monotonic()):
            return
        source = "" if record.name == log.name else f"{record.name}: "
        level = "FATAL" if record.levelno >= logging.CRITICAL else record.levelname
        try:
            message = record.getMessage()
        except (TypeError, ValueError):
            message = f"{record.msg} {record.args}"
        source = source.replace(_PLUGIN_PREFIX, "plugin/")
        lines = [f"[{level}] {source}{hide_secrets(message)}{limit.take_note()}"]
        details: str = getattr(record, "details", "")
        if record.exc_info and record.exc_info[1]:
            details += "".join(traceback.format_exception(record.exc_info[1]))
        # Indented, so that no line of it can pass for an entry of its own.
        lines += ["    " + line for line in hide_secrets(details).splitlines()]
        self._write("\n".join(map(printable, lines)))


def log_to_stdout() -> None:
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging.getLogger().handlers[:] = [LineHandler()]
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
