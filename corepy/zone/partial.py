"""As much of a zone as one query needs, read from a store that is asked for each name."""

from collections.abc import Awaitable, Callable, Iterable

from ..wire.record import Record
from .data import Zone, parent_of, wildcard_below


class PartialZone(Zone):
    def __init__(
        self,
        origin: str,
        find: Callable[[str], Awaitable[list[Record]]],
        has_children: Callable[[str], Awaitable[object]],
        serial: int,
    ) -> None:
        super().__init__(origin)
        self._find, self._has_children, self._serial = find, has_children, serial
        self._fetched: set[str] = set()

    async def fetch_path(self, name: str) -> None:
        """The names from the origin down to this one, or to the wildcard that may stand for it.

        Nothing is asked below an absent name, so a query cannot cost more than the zone is deep.
        """
        path = [name]
        while path[-1] != self.origin:
            path.append(parent_of(path[-1]))
        for step in reversed(path):
            if not await self._exists(step):
                await self._exists(wildcard_below(parent_of(step)))
                return

    async def fetch(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._fetched:
                self._fetched.add(name)
                for record in await self._find(name):
                    self.add(record)
                if name == self.origin:
                    self.ensure_soa(self._serial)

    async def _exists(self, name: str) -> bool:
        await self.fetch([name])
        if name not in self.nodes and await self._has_children(name):
            self._make_node(name)
        return name in self.nodes

    def proofs(self, *names: str) -> list[Record]:
        """Only the whole zone shows which NSEC record spans a name."""
        return []
