"""Long work done in small steps, so that queries are answered in between."""

import asyncio
from collections.abc import Generator
from time import monotonic
from typing import TypeVar

T = TypeVar("T")
Steps = Generator[None, None, T]
"""Work that yields wherever it may be paused. A thread would starve queries of the GIL."""

_TURN_SECONDS = 0.002


def run_at_once(steps: Steps[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result


async def run_between_queries(steps: Steps[T]) -> T:
    turn_ends = monotonic() + _TURN_SECONDS
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result
        if monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = monotonic() + _TURN_SECONDS
