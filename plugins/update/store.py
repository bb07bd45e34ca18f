"""What holds a zone's changes. Blocks and reloads share one, and its subclasses make it last."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Collection, Coroutine
from time import monotonic
from typing import Self

from .changes import Changes, Entry

CONFLICT_SECONDS = 10
"""For how long a write is tried again while other replicas get in first."""


class StoreError(Exception):
    """The changes could not be read or stored."""

    rcode = "SERVFAIL"


class FullError(StoreError):
    rcode = "REFUSED"


class ConflictError(StoreError):
    """Another replica has written since the changes were read."""


class Store:
    """By itself it keeps them in memory."""

    def __init__(self, origin: str) -> None:
        self.changes = Changes(origin)
        self.is_read = True
        self.trouble = ""
        """Why they are not read, if that is known."""
        self.listeners: list[Callable[[Collection[str]], None]] = []
        """Each is given the names that an entry has changed."""
        self._turn = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        pass

    def ready(self) -> bool:
        return self.is_read

    async def transact(
        self, work: Callable[[], Awaitable[None]], on_turn: Callable[[], object] = bool
    ) -> None:
        """Run `work` alone on the latest changes, and again after a conflict."""

        def begin() -> Coroutine[None, None, None]:
            on_turn()
            return self._until_no_conflict(work)

        await self.exclusively(begin)

    async def exclusively(self, work: Callable[[], Coroutine[None, None, None]]) -> None:
        """Once begun, it ends even if the caller is cancelled: what is stored must be served."""
        await self._turn.acquire()
        task = asyncio.create_task(work())
        task.add_done_callback(lambda _: self._turn.release())
        await asyncio.shield(task)

    async def _until_no_conflict(self, work: Callable[[], Awaitable[None]]) -> None:
        deadline = monotonic() + CONFLICT_SECONDS
        while True:
            try:
                await self._refresh()
                return await work()
            except ConflictError:
                if monotonic() > deadline:
                    raise
                await asyncio.sleep(random.uniform(0, 0.05))

    async def commit(self, entry: Entry) -> None:
        """Within `transact`: store it, and only then serve it."""
        await self._write(entry)
        self._take(entry)

    def _take(self, entry: Entry) -> None:
        self.changes.add(entry)
        names = {change.name for change in entry.changes}
        for listener in self.listeners:
            listener(names)

    async def _refresh(self) -> None:
        """Take in what other servers have stored."""

    async def _write(self, entry: Entry) -> None:
        """Return once it would outlive the process."""


def next_serial(serial: int) -> int:
    """0 is left out, as RFC 2136, section 7.11, asks."""
    return (serial + 1) % 2**32 or 1
