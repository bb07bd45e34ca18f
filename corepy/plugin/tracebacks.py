"""Tracebacks trimmed to a plugin author's code."""

import asyncio
import traceback
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import Any

from .light_task import LightTask
from .registry import BUILT_IN, installed_plugins, origin_of

MAX_FRAMES = 20
_MACHINERY = (
    str(Path(__file__).parents[1]) + "/",
    *(str(Path(asyncio.__file__).parents[1] / name) for name in ("asyncio", "concurrent")),
    "<frozen",
)


def _authors_frames(frames: Iterable[tuple[FrameType, int]]) -> traceback.StackSummary:
    built_in = {
        point.module.partition(".")[0]
        for point in installed_plugins().values()
        if origin_of(point) == BUILT_IN
    }
    outside_core = [f for f in frames if not f[0].f_code.co_filename.startswith(_MACHINERY)]
    authors = [
        (frame, line)
        for frame, line in outside_core
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in built_in
    ]
    return traceback.StackSummary.extract(iter((authors or outside_core)[-MAX_FRAMES:]))


def summary(error: BaseException) -> str:
    """The exception's type and message."""
    return traceback.format_exception_only(error)[-1].strip()[:1000]


def trimmed_traceback(error: BaseException) -> str:
    frames = _authors_frames(traceback.walk_tb(error.__traceback__))
    return "Traceback (most recent call last):\n" + "".join(frames.format()) + summary(error)


def raised_at(error: BaseException, file: str | None = None) -> str:
    """The place in the author's code, or in this file, where an exception came from."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno or 1}"
    frames = list(_authors_frames(traceback.walk_tb(error.__traceback__)))
    frames = [frame for frame in frames if frame.filename == file] or frames
    return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else file or ""


def waiting_at(task: asyncio.Task[Any] | LightTask) -> str:
    """Where a task is suspended."""
    frames = []
    awaited: Any = task.get_coro()
    while frame := getattr(awaited, "cr_frame", None) or getattr(awaited, "gi_frame", None):
        frames.append((frame, frame.f_lineno))
        awaited = getattr(awaited, "cr_await", None) or getattr(awaited, "gi_yieldfrom", None)
    return "It waits at:\n" + "".join(_authors_frames(frames).format())


def running_at(frame: FrameType) -> str:
    stack = traceback.walk_stack(frame)
    in_loop = takewhile(lambda step: step[0].f_code is not asyncio.Runner.run.__code__, stack)
    return "It runs at:\n" + "".join(_authors_frames(reversed(list(in_loop))).format())
