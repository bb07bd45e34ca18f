"""Sharing time: with the queries in this process, and with the API server's other clients."""

import asyncio
import random
import time

TURN = 0.002
"""Seconds that an informer works before queries get the event loop again."""
FIRST_DELAY = 0.1
LONGEST_DELAY = 2.0
"""Short, because answers must be current within 5 s of the API server's return."""


class Pacer:
    def __init__(self) -> None:
        self._turn_ends = 0.0

    async def take_turns(self) -> None:
        """Call between small pieces of work."""
        if time.monotonic() >= self._turn_ends:
            await asyncio.sleep(0)
            self._turn_ends = time.monotonic() + TURN


class Backoff:
    def __init__(self) -> None:
        self._delay = FIRST_DELAY

    def reset(self) -> None:
        self._delay = FIRST_DELAY

    def next_delay(self) -> float:
        """Each is about twice the last, and spread so that replicas do not move in step."""
        delay, self._delay = self._delay, min(2 * self._delay, LONGEST_DELAY)
        return delay * random.uniform(0.6, 1)
