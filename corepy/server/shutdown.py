"""Ending the process on time, whatever its plugins do.

A plugin can block the event loop, swallow a cancellation, or leave a thread that never returns.
So signals are taken outside the loop, and threads end the process when the loop does not.
"""

import _thread
import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import NoReturn

from ..plugin.tracebacks import running_at, waiting_at
from ..report.logs import log, printable
from ..report.output import STDOUT

BLOCKED_SECONDS = 5
"""After a signal to stop, the event loop may be blocked for this long."""
LEFTOVER_SECONDS = 1
"""For the tasks and threads that remain when every plugin has stopped."""
_MAX_SHOWN = 5


class Shutdown:
    def __init__(self, loop: asyncio.AbstractEventLoop, pidfile: str | None) -> None:
        self._loop, self._pidfile = loop, pidfile
        self._signalled = False
        self._code, self._complaint = 0, ""
        self._earlier_threads = set(threading.enumerate())
        self._earlier_handlers: dict[int, object] = {}
        self._done = threading.Event()

    def take_signals(self, on_exit: Callable[[], None], on_reload: Callable[[], None]) -> None:
        """The two are called in the event loop."""

        def handle(number: int, frame: FrameType | None) -> None:
            # This interrupts any code, which may hold a lock. So it takes none, not even to log.
            if number == signal.SIGUSR1:
                self._call_in_loop(on_reload)
            elif number != signal.SIGHUP:
                at_once, self._signalled = self._signalled or number == signal.SIGQUIT, True
                _thread.start_new_thread(self._supervise, (number, at_once, on_exit))

        for number in ("SIGTERM", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGHUP"):
            known = signal.Signals[number]
            self._earlier_handlers[known] = signal.signal(known, handle)

    def _call_in_loop(self, callback: Callable[[], None]) -> bool:
        try:
            self._loop.call_soon_threadsafe(callback)
        except RuntimeError:
            return False  # the loop is closed
        return True

    def _supervise(self, number: int, at_once: bool, on_exit: Callable[[], None]) -> None:
        log.info("%s: Shutting down servers then terminating", signal.Signals(number).name)
        if at_once:
            self._exit()
        self._call_in_loop(on_exit)
        responded = threading.Event()
        while not self._done.wait(0.25) and self._call_in_loop(responded.set):
            if not responded.wait(BLOCKED_SECONDS) and not self._done.is_set():
                details = {"details": _place_of(threading.main_thread())}
                log.warning("Exiting although the event loop is blocked", extra=details)
                self._exit()
            responded.clear()

    def limit_leftovers(self, code: int, complaint: str = "") -> None:
        """The server has stopped. If the process then lingers, end it with this code and text."""
        self._code, self._complaint = code, complaint
        threading.Thread(target=self._end_leftovers, name="shutdown", daemon=True).start()

    def _end_leftovers(self) -> None:
        if self._done.wait(LEFTOVER_SECONDS):
            return
        try:
            places = [*map(waiting_at, asyncio.all_tasks(self._loop))]
            places += map(_place_of, self._leftover_threads())
            details = {"details": "".join(places[:_MAX_SHOWN])}
            log.warning("Exiting although a plugin's task or thread has not ended", extra=details)
        finally:
            self._exit()

    def _leftover_threads(self) -> list[threading.Thread]:
        return [t for t in set(threading.enumerate()) - self._earlier_threads if not t.daemon]

    def finish(self) -> None:
        """The loop is closed. Python itself exits from here on, unless a thread holds it up."""
        if self._leftover_threads():
            self._complaint = ""  # the caller is about to print it
            return
        self._done.set()
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, handler)  # type: ignore[arg-type]

    def _exit(self) -> NoReturn:
        if self._pidfile:
            with suppress(OSError):
                Path(self._pidfile).unlink()
        STDOUT.flush()
        if self._complaint:
            with suppress(OSError):
                os.write(2, printable(self._complaint).encode(errors="backslashreplace") + b"\n")
        os._exit(self._code)


def _place_of(thread: threading.Thread) -> str:
    frame = sys._current_frames().get(thread.ident or 0)
    return running_at(frame) if frame else ""
