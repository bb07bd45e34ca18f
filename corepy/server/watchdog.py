"""Names the plugin that blocks the event loop."""

import asyncio
import sys
import threading
import time
import traceback
from types import FrameType

from ..plugin.base import Plugin
from ..plugin.tracebacks import running_at
from ..report.logs import RateLimit, plugin_logger

BLOCKED_SECONDS = 0.15
_PAUSE_SECONDS = 0.1


class Watchdog:
    """A thread that pings the loop, and looks at its stack if it does not answer."""

    def __init__(self, plugins: list[Plugin]) -> None:
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.get_ident()
        self._by_code: dict[object, str] = {}
        self._by_file: dict[str, str] = {}
        for plugin in plugins:
            for member in vars(type(plugin)).values():
                if code := getattr(member, "__code__", None):
                    self._by_code[code] = self._by_file[code.co_filename] = plugin.name
        self._limit = RateLimit(burst=5, per_second=0.1)
        self._stopped = threading.Event()
        if plugins:
            threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.wait(_PAUSE_SECONDS):
            answered = threading.Event()
            try:
                self._loop.call_soon_threadsafe(answered.set)
            except RuntimeError:
                return  # the loop is closed
            warned = False
            while not answered.wait(BLOCKED_SECONDS) and not self._stopped.is_set():
                warned = warned or self._warn(sys._current_frames().get(self._loop_thread))

    def _warn(self, top: FrameType | None) -> bool:
        codes = [frame.f_code for frame, _ in traceback.walk_stack(top)] if top else []
        names = [self._by_code.get(code) for code in codes]
        names += [self._by_file.get(code.co_filename) for code in codes]
        name = next(filter(None, names), None)
        if top and name and self._limit.allows(time.monotonic()):
            plugin_logger(name).warning(
                "blocked the event loop for over %d ms, and every query waited; "
                "await an async call, or use asyncio.to_thread",
                BLOCKED_SECONDS * 1000,
                extra={"details": running_at(top)},
            )
        return name is not None
