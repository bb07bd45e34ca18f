"""Resources that blocks and reloads share, such as a watch or an HTTP port."""

from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ..steps import Pacer

T = TypeVar("T")


@dataclass
class _Shared:
    value: Any
    exits: AsyncExitStack
    users: set[object] = field(default_factory=set)


class SharedResources:
    def __init__(self) -> None:
        self._shared: dict[Hashable, _Shared] = {}
        self.closed: WeakValueDictionary[int, Any] = WeakValueDictionary()
        """Those that are still in memory."""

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
        pacer = Pacer()
        async with AsyncExitStack() as closing:
            for key, shared in list(self._shared.items()):
                shared.users.discard(user)
                if not shared.users:
                    del self._shared[key]
                    closing.push_async_callback(_close, shared.exits, pacer)
                    with suppress(TypeError):  # not every value can have a weak reference
                        self.closed[id(shared.value)] = shared.value


async def _close(exits: AsyncExitStack, pacer: Pacer) -> None:
    async with exits:
        await pacer.take_turns()
