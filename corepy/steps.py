"""Long work done in small steps, so that queries are answered in between."""

import asyncio
from collections.abc import Generator
from time import monotonic
from typing import TypeVar

T = TypeVar("T")
Steps = Generator[None, None, T]
"""Work that yields wherever it may be paused. A thread would starve queries of the GIL."""

TURN_SECONDS = 0.002
"""How long other work runs before queries get the event loop again."""


class Pacer:
    def __init__(self) -> None:
        self._turn_ends = monotonic() + TURN_SECONDS

    async def take_turns(self) -> None:
        """Call between small pieces of work."""
        if monotonic() >= self._turn_ends:
            await asyncio.sleep(0)
            self._turn_ends = monotonic() + TURN_SECONDS


def run_at_once(steps: Steps[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result


async def run_between_queries(steps: Steps[T]) -> T:
    pacer = Pacer()
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result
        await pacer.take_turns()
