"""Knowing that a watch continues the history that a table was listed from.

The API server cannot tell: after etcd is restored from a backup, it accepts a resource version
of the lost history without a word, whether the new one has reached that number or not. But a
restore stops the API server, so the history is the same for as long as it was never away.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import time

LONGEST_GAP = 2
"""Seconds without contact in which no cluster is stopped, restored and started."""
_TICK = 0.5


class Continuity:
    """It reads the wall clock, because the monotonic one stands still while a machine sleeps."""

    def __init__(self) -> None:
        self._contact: float | None = None

    @property
    def holds(self) -> bool:
        return self._contact is not None and abs(time() - self._contact) <= LONGEST_GAP

    @property
    def missed(self) -> float:
        """The length of a gap that has not been noted yet, or else 0."""
        return 0 if self._contact is None or self.holds else abs(time() - self._contact)

    def begin(self) -> None:
        self._contact = time()

    def extend(self) -> bool:
        """Note a contact with the server. Return whether there was no gap before it."""
        self._contact = time() if self.holds else None
        return self._contact is not None

    def lose(self) -> None:
        self._contact = None

    @contextmanager
    def attending(self, on_gap: Callable[[], object] = bool) -> Iterator[None]:
        """An open request counts as contact, but only while this process runs to see it end."""

        async def keep_contact() -> None:
            while True:
                await asyncio.sleep(_TICK)
                if self.missed:
                    on_gap()
                self.extend()

        task = asyncio.create_task(keep_contact())
        try:
            yield
        finally:
            task.cancel()
