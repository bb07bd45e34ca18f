"""Objects that are at hand as a feed: those of manifests, or those that a command has read."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import chain
from typing import Any

from ...steps import Steps, run_between_queries
from ..kinds import group_of
from ..manifests.documents import as_document, cluster_scoped_kinds
from ..manifests.inventory import Inventory
from ..model import Object
from .table import Document, Resource


class Snapshot:
    """A watch gets `documents` if they are given, and else the inventory's objects."""

    client = None

    def __init__(
        self, inventory: Inventory, documents: Iterable[dict[str, Any]] | None = None
    ) -> None:
        self._documents = None if documents is None else list(documents)
        self._resources: list[Resource] = []
        self._writing = asyncio.Lock()
        self._take(inventory)

    @asynccontextmanager
    async def filling(
        self, resources: Sequence[Resource], on_synced: Callable[[], None]
    ) -> AsyncIterator[None]:
        async with self._writing:
            await run_between_queries(self._write(resources))
            self._resources += resources
        try:
            on_synced()
            yield
        finally:
            self._resources = [other for other in self._resources if other not in resources]

    async def replace(self, inventory: Inventory) -> int:
        """Return how many entries of the tables have changed."""
        async with self._writing:
            self._take(inventory)
            return await run_between_queries(self._write(self._resources))

    def _take(self, inventory: Inventory) -> None:
        self._by_kind: defaultdict[str, list[Object]] = defaultdict(list)
        single = (inventory.namespaces, inventory.services, inventory.pods)
        grouped = (inventory.slices, inventory.workloads, inventory.others)
        for item in chain(*(x.values() for x in single), *(y for x in grouped for y in x.values())):
            self._by_kind[item.kind].append(item)
        self._cluster_scoped: set[str] | None = None

    def _write(self, resources: Sequence[Resource]) -> Steps[int]:
        """Deletions go last, so that a name that stays is never missing."""
        changed, vanished = 0, []
        for resource in resources:
            table, unseen = resource.table, set(resource.table.entries)
            for item in self._items(resource):
                key, entry = table.read(item)
                if entry is not None:
                    unseen.discard(key)
                    changed += entry != table.entries.get(key)
                    table.set(key, entry)
                yield
            vanished += [(table, key) for key in unseen]
        for table, key in vanished:
            table.set(key, None)
            yield
        return changed + len(vanished)

    def _items(self, resource: Resource) -> Iterator[Object]:
        if resource.shape is not Document:
            return (x for x in self._by_kind[resource.kind] if isinstance(x, resource.shape))
        # Any version will do, for an API server would convert it.
        wanted = group_of(resource.api_version), resource.kind
        bodies = self._bodies(resource.kind) if self._documents is None else self._documents
        found = (x for x in bodies if (group_of(x["apiVersion"]), x["kind"]) == wanted)
        return (item for item in map(Document.of, found) if item.name)

    def _bodies(self, kind: str) -> Iterator[dict[str, Any]]:
        for item in self._by_kind[kind]:
            if self._cluster_scoped is None:
                definitions = self._by_kind["CustomResourceDefinition"]
                self._cluster_scoped = cluster_scoped_kinds(definitions)
            yield as_document(item, namespaced=kind not in self._cluster_scoped)
