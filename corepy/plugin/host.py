"""What outlives a reload: shared resources, and the ways to ask the server for something."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from ..corefile.files import Sources

if TYPE_CHECKING:
    from .loader import Configuration

T = TypeVar("T")


@dataclass
class _Shared:
    value: Any
    exits: AsyncExitStack
    users: set[object] = field(default_factory=set)


class Host:
    """The running server, as plugins see it: `self.block.host`."""

    def __init__(self) -> None:
        self.configuration: Configuration | None = None
        """The one that answers queries now."""
        self.sources = Sources()
        """The files of the latest attempt to load one, whether it succeeded or not."""
        self.listening: dict[tuple[str, int], int] = {}
        """For each host and port of the Corefile that has a socket, the port that it got."""
        self.draining = False
        self.exit_code = 0
        self.reload_wanted = False
        self.exit_wanted = False
        self.woken = asyncio.Event()
        self._shared: dict[Hashable, _Shared] = {}

    def request_reload(self) -> None:
        self.reload_wanted = True
        self.woken.set()

    def request_exit(self, code: int = 0) -> None:
        """Stop the server. With a code other than 0 there is no lameduck."""
        self.exit_wanted, self.exit_code = True, self.exit_code or code
        self.woken.set()

    async def acquire(
        self, user: object, key: Hashable, open: Callable[[], AbstractAsyncContextManager[T]]
    ) -> T:
        if key not in self._shared:
            exits = AsyncExitStack()
            self._shared[key] = _Shared(await exits.enter_async_context(open()), exits)
        self._shared[key].users.add(user)
        value: T = self._shared[key].value
        return value

    async def release(self, user: object) -> None:
        """Close what only this user held, newest first."""
        async with AsyncExitStack() as closing:
            for key, shared in list(self._shared.items()):
                shared.users.discard(user)
                if not shared.users:
                    del self._shared[key]
                    closing.push_async_exit(shared.exits)
