"""Profiles made of samples of the event loop's stack."""

import asyncio
import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from types import FrameType
from typing import Self

from .stacks import Stack, fold, stack_of

SAMPLE_SECONDS = 0.01
MAX_STACKS = 2000
_measuring = threading.Lock()


class UnavailableError(Exception):
    """Why a profile cannot be made now."""


@contextmanager
def one_at_a_time() -> Iterator[None]:
    if not _measuring.acquire(blocking=False):
        raise UnavailableError("another profile is being made; wait for it to end")
    try:
        yield
    finally:
        _measuring.release()


def _count(counts: Counter[Stack], stack: Stack, amount: int) -> None:
    counts[stack if len(counts) < MAX_STACKS or stack in counts else ()] += amount


async def cpu_profile(seconds: int) -> str:
    """By a timer signal. A sampling thread would see only where the loop lets go of the GIL."""
    if threading.current_thread() is not threading.main_thread():
        raise UnavailableError("the server does not run in the main thread, which gets signals")
    counts = Counter[Stack]()

    def sample(number: int, frame: FrameType | None) -> None:
        if frame:
            _count(counts, stack_of(frame), 1)

    with one_at_a_time():
        earlier = signal.signal(signal.SIGPROF, sample)
        signal.setitimer(signal.ITIMER_PROF, SAMPLE_SECONDS, SAMPLE_SECONDS)
        try:
            await asyncio.sleep(seconds)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            # By default, a signal that is still on its way would end the process.
            signal.signal(signal.SIGPROF, earlier if callable(earlier) else signal.SIG_IGN)
    return fold(counts)


class BlockProfile:
    """Milliseconds for each stack in which the loop has not turned for at least `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = max(seconds, SAMPLE_SECONDS)
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.get_ident()
        self._counts, self._lock = Counter[Stack](), threading.Lock()
        self._stopped = threading.Event()

    async def __aenter__(self) -> Self:
        threading.Thread(target=self._watch, name="pprof", daemon=True).start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._stopped.set()

    def folded(self) -> str:
        with self._lock:
            return fold(self._counts)

    def _watch(self) -> None:
        turned = threading.Event()
        while not self._stopped.wait(SAMPLE_SECONDS):
            turned.clear()
            began = counted = monotonic()
            try:
                self._loop.call_soon_threadsafe(turned.set)
            except RuntimeError:
                return  # the loop is closed
            while not turned.wait(SAMPLE_SECONDS) and not self._stopped.is_set():
                frame, now = sys._current_frames().get(self._loop_thread), monotonic()
                if frame and now - began >= self._seconds:
                    with self._lock:
                        _count(self._counts, stack_of(frame), round((now - counted) * 1000))
                    counted = now
