"""Following edits to manifests. Files are read in a thread; only differences reach the store."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from corepy import ConfigError, file_stamp, printable

from .. import objects
from ..store import Store
from .derive import derive
from .files import find_manifests, read_file
from .inventory import table_of
from .model import Object

POLL_SECONDS = 0.25
SETTLE_SECONDS = 0.1
"""Files must stay the same for this long, so that one is not read between two writes."""
_BATCH = 100

Stamps = dict[Path, tuple[int, ...] | None]


class Changes(NamedTuple):
    put: list[objects.Object]
    deleted: list[objects.Object]


class _Parsed(NamedTuple):
    stamp: tuple[int, ...] | None
    items: list[Object]


# Shared, so that a file is parsed once for the Corefile's check, the start and each reload.
_last_parsed: dict[Path, _Parsed] = {}


class Follower:
    def __init__(self, paths: Sequence[Path], *, pods: bool) -> None:
        self._paths, self._pods = paths, pods
        self._stamps: Stamps = {}
        self._files: dict[Path, list[Object]] = {}
        self._held: dict[tuple[type, str, str], objects.Object] = {}

    def load(self) -> Changes:
        """The first reading. Raises ConfigError."""

        def refuse(error: ConfigError) -> None:
            raise error

        return self._read(self._scan(), refuse)

    async def follow(self, store: Store, log: logging.Logger) -> None:
        def complain(error: ConfigError) -> None:
            log.error("%s (keeping the last good data)", printable(str(error)))

        failure = ""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                changes = await self._next_changes(complain)
            except ConfigError as error:
                if str(error) != failure:
                    complain(error)
                failure = str(error)
                continue
            failure = ""
            if changes.put or changes.deleted:
                await apply(changes, store)
                counts = len(changes.put), len(changes.deleted)
                log.info("manifests changed: %d objects new or changed, %d gone", *counts)

    async def _next_changes(self, complain: Callable[[ConfigError], None]) -> Changes:
        stamps = await asyncio.to_thread(self._scan)
        while stamps != self._stamps:
            await asyncio.sleep(SETTLE_SECONDS)
            earlier, stamps = stamps, await asyncio.to_thread(self._scan)
            if stamps == earlier:
                return await asyncio.to_thread(self._read, stamps, complain)
        return Changes([], [])

    def _scan(self) -> Stamps:
        stamps = {path: file_stamp(path) for path in find_manifests(self._paths)}
        for path in self._paths:
            if path in stamps and stamps[path] is None:  # Perhaps an editor is replacing it.
                raise ConfigError(str(path), 0, "the manifests are gone", "put them back")
        return stamps

    def _read(self, stamps: Stamps, complain: Callable[[ConfigError], None]) -> Changes:
        before, self._stamps = self._stamps, stamps
        for path in before.keys() - stamps.keys():
            self._files.pop(path, None)
            _last_parsed.pop(path, None)
        for path, stamp in stamps.items():
            if path not in before or stamp != before[path]:
                try:
                    self._files[path] = _parse(path, stamp)
                except ConfigError as error:
                    complain(error)
        inventory = derive(item for path in stamps for item in self._files.get(path, ()))
        old, self._held = self._held, {}
        for item in inventory.for_server(pods=self._pods):
            self._held[type(item), item.metadata.namespace, item.metadata.name] = item
        put = [item for key, item in self._held.items() if old.get(key) != item]
        return Changes(put, [item for key, item in old.items() if key not in self._held])


def _parse(path: Path, stamp: tuple[int, ...] | None) -> list[Object]:
    parsed = _last_parsed.get(path)
    if parsed is None or parsed.stamp != stamp:
        parsed = _last_parsed[path] = _Parsed(stamp, read_file(path))
        for item in parsed.items:
            if item.origin:
                item.origin.forget_fields()
    return parsed.items


async def apply(changes: Changes, store: Store) -> None:
    """Additions go first, so that no name that stays is ever missing in between."""
    for count, item in enumerate([*changes.put, *changes.deleted]):
        table = table_of(store, item)
        if count < len(changes.put):
            table.put(item)
        else:
            table.delete(item.metadata.namespace, item.metadata.name)
        if count % _BATCH == _BATCH - 1:
            await asyncio.sleep(0)
