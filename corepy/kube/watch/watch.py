"""A plugin's view of one kind of object. See docs/watching.md."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Callable, Hashable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from inspect import iscoroutinefunction
from typing import Any

from corepy import Block, Request, Version, Versions

from ...steps import Steps, run_between_queries
from ..kinds import Right, plural_of
from ..selectors import Selector
from .fields import Tree, field_tree, only
from .table import Document, Feed, Resource, Table, table_key

Json = dict[str, Any]
Index = Callable[[Json], Iterable[Hashable] | None]
Convert = Callable[[Json], Json]
OnChange = Callable[[Json | None, Json | None], object]

_VERSIONS = 1024


class Watch:
    """The objects of one kind, as plain dicts. They are shared, so never change one.

    A method that takes the request marks it, so that a cached or replayed answer is dropped when
    what it read changes. Outside a query, pass None.
    """

    def __init__(
        self,
        api_version: str,
        kind: str,
        log: logging.Logger,
        index: Index | None,
        labels: str,
        fields: Iterable[str],
        on_change: OnChange | None,
        resource: str | None,
        convert: Convert | None = None,
    ) -> None:
        if not kind[:1].isupper() or not re.fullmatch(r"v1|[^/]+/[^/]+", api_version):
            example = 'such as "networking.k8s.io/v1", "Ingress"'
            raise ValueError(f"{api_version!r}, {kind!r} is not an apiVersion and kind, {example}")
        if iscoroutinefunction(index) or iscoroutinefunction(on_change):
            raise ValueError("index and on_change cannot be async: nothing would await them")
        self.api_version, self.kind = api_version, kind
        self.version = Version()
        """Moves with every change."""
        self._index, self._on_change, self._log = index, on_change, log
        fields = (fields,) if isinstance(fields, str) else tuple(sorted(fields))
        self._wanted = (api_version, kind, resource or plural_of(kind), labels, fields, convert)
        self._shared = _Shared(*self._wanted)
        self._held: dict[str, tuple[Json, frozenset[Hashable]]] = {}
        self._by_key: dict[Hashable, dict[str, Json]] = {}
        self._versions = Versions(_VERSIONS)
        self._synced = asyncio.Event()
        self._traced: set[tuple[str, type]] = set()

    def find(self, request: Request | None, key: Hashable) -> list[Json]:
        """The objects to which `index` gave this key, in order of namespace and name."""
        if self._index is None:
            raise TypeError(f"find needs an index: pass index= when watching {self.kind}")
        if request is not None:
            request.depend_on(self._versions[key])
        found = self._by_key.get(key)
        return sorted(found.values(), key=_identity) if found else []

    def get(self, request: Request | None, namespace: str, name: str) -> Json | None:
        """`namespace` is "" for a kind that has none."""
        key = table_key(namespace, name)
        if request is not None:
            request.depend_on(self._versions[key])
        return held[0] if (held := self._held.get(key)) else None

    def all(self, request: Request | None = None) -> list[Json]:
        """Every object, in order of namespace and name."""
        if request is not None:
            request.depend_on(self.version)
        return sorted((item for item, _ in self._held.values()), key=_identity)

    @property
    def synced(self) -> bool:
        """Whether the first full listing is in. Until then, absence proves nothing."""
        return self._synced.is_set()

    @property
    def served(self) -> bool:
        """False while the API server is known not to have the kind."""
        return self._shared.table.served

    async def wait_synced(self) -> None:
        await self._synced.wait()

    # For the plugin that hands watches out

    @property
    def rights(self) -> list[Right]:
        return self._shared.resource.rights

    async def open(self, block: Block, feed: Feed) -> None:
        """Equal watches share their objects, in all blocks and across reloads."""
        self._shared = await block.share((feed, *self._wanted), partial(self._shared.filled, feed))
        await run_between_queries(self._catch_up())

    def close(self) -> None:
        self._shared.watches.pop(self, None)
        self._on_change = None  # it refers to the plugin, which can now be freed

    def _catch_up(self) -> Steps[None]:
        shared = self._shared
        shared.watches[self] = False
        for key in list(shared.table.entries):
            self._update(key)
            yield
        shared.watches[self] = True
        if shared.synced:
            self._mark_synced()

    def _mark_synced(self) -> None:
        self._synced.set()
        self._versions.bump_all()
        self.version.bump()

    def _update(self, key: str) -> None:
        new = self._shared.table.entries.get(key)
        old, old_keys = self._held.get(key, (None, frozenset()))
        if new is old:
            return
        new_keys = (new and self._guarded("index", self._keys_of, new)) or frozenset()
        for gone in old_keys - new_keys:
            del self._by_key[gone][key]
            if not self._by_key[gone]:
                del self._by_key[gone]
        if new is None:
            del self._held[key]
        else:
            self._held[key] = new, new_keys
            for present in new_keys:
                self._by_key.setdefault(present, {})[key] = new
        for touched in (key, *old_keys, *new_keys):
            self._versions.bump(touched)
        self.version.bump()
        if self._on_change:
            self._guarded("on_change", self._on_change, old, new)

    def _keys_of(self, item: Json) -> frozenset[Hashable]:
        keys = self._index(item) if self._index else None
        return frozenset([keys] if isinstance(keys, str) else keys or ())

    def _guarded(self, role: str, function: Callable[..., Any], *items: Json | None) -> Any:
        """One odd object must not stop the watch of all the others."""
        try:
            return function(*items)
        except Exception as error:
            name = "/".join(filter(None, _identity(items[-1] or items[0] or {})))
            first = (role, type(error)) not in self._traced  # It may fail for every object.
            self._traced.add((role, type(error)))
            message = "%s failed for %s %.320s: %.320r"
            self._log.error(message, role, self.kind, name, error, exc_info=first)
            return None


class _Shared:
    """One table of objects, and the watches that read it."""

    def __init__(
        self,
        api_version: str,
        kind: str,
        name: str,
        labels: str,
        fields: tuple[str, ...],
        convert: Convert | None,
    ) -> None:
        self.watches: dict[Watch, bool] = {}
        """For each, whether it has caught up with the objects that were here before it."""
        kept, changed = partial(_kept, field_tree(fields), convert), partial(_changed, self.watches)
        self.table = Table(Selector.parse(labels), kept, changed)
        self.resource = Resource(api_version, kind, name, Document, self.table)
        self.synced = False

    @asynccontextmanager
    async def filled(self, feed: Feed) -> AsyncIterator["_Shared"]:
        async with feed.filling([self.resource], self._mark_synced):
            yield self

    def _mark_synced(self) -> None:
        self.synced = True
        for watch, caught_up in self.watches.items():
            if caught_up:
                watch._mark_synced()


def _kept(fields: Tree, convert: Convert | None, item: Document) -> Json:
    kept: Json = only(item.body, fields)
    kept["metadata"].pop("managedFields", None)
    return convert(kept) if convert else kept


def _changed(watches: Iterable[Watch], key: str, old: Json | None, new: Json | None) -> None:
    for watch in watches:
        watch._update(key)


def _identity(item: Json) -> tuple[str, str]:
    return item["metadata"].get("namespace") or "", item["metadata"]["name"]
