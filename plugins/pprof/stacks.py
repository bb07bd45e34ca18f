"""Stacks as text. They show places in code, and never a value."""

import asyncio
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any

from corepy import Steps

MAX_DEPTH = 64
Stack = tuple[tuple[CodeType, int], ...]
"""Code and line, from the outermost call inwards."""


def stack_of(frame: FrameType) -> Stack:
    inner = [(each.f_code, line) for each, line in traceback.walk_stack(frame)][:MAX_DEPTH]
    return tuple(reversed(inner))


def _awaited_by(task: asyncio.Task[Any]) -> Stack:
    places: list[tuple[CodeType, int]] = []
    awaited: Any = task.get_coro()
    while (frame := getattr(awaited, "cr_frame", None)) and len(places) < MAX_DEPTH:
        places.append((frame.f_code, frame.f_lineno))
        awaited = awaited.cr_await
    return tuple(places)


def _lines(stack: Stack) -> str:
    return "".join(f"    {code.co_qualname} ({code.co_filename}:{line})\n" for code, line in stack)


def describe_tasks(tasks: Iterable[asyncio.Task[Any]]) -> Steps[str]:
    counts = Counter[Stack]()
    for task in tasks:
        counts[_awaited_by(task)] += 1
        yield
    groups = (f"\n{count} at:\n{_lines(stack)}" for stack, count in counts.most_common())
    return f"{counts.total()} tasks\n{''.join(groups)}"


def describe_threads() -> Steps[str]:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    stacks = {ident: stack_of(frame) for ident, frame in sys._current_frames().items()}
    text = f"{len(stacks)} threads\n"
    for ident, stack in stacks.items():
        text += f"\n{names.get(ident, ident)}:\n{_lines(stack)}"
        yield
    return text


def fold(counts: Counter[Stack]) -> str:
    """A line for each stack, with its count: the input of flame graph tools."""

    def name(code: CodeType, line: int) -> str:
        return f"{code.co_qualname} ({code.co_filename}:{line})".replace(";", ":")

    return "".join(
        f"{';'.join(name(*place) for place in stack) or '(other stacks)'} {count}\n"
        for stack, count in counts.most_common()
    )
