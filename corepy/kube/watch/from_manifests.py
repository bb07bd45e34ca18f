"""Manifest files as a feed. Edits are followed in small steps, between queries."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from time import monotonic

from corepy import ConfigError, file_stamp, printable

from ...steps import Steps, run_between_queries
from ..manifests.derive import derive
from ..manifests.files import find_manifests, read_file
from ..manifests.inventory import Inventory
from ..model import Object
from ..source import Source
from .snapshot import Snapshot

POLL_SECONDS = 0.25
SETTLE_SECONDS = 0.1
"""Files must stay the same for this long, so that one is not read between two writes."""
_POLL_SHARE = 0.05
"""The most of the time that goes to looking at files, however many there are."""

Stamps = dict[Path, tuple[int, ...] | None]

# Shared, so that a file is parsed once for the Corefile's check, the start and each reload.
_last_parsed: dict[Path, tuple[object, list[Object]]] = {}


@asynccontextmanager
async def open_feed(source: Source, log: logging.Logger) -> AsyncIterator[Snapshot]:
    """Raises ConfigError."""
    files = ManifestFiles(source.manifests, source.namespace)
    snapshot = Snapshot(await run_between_queries(files.load()))
    task = asyncio.create_task(files.follow(snapshot, log))
    try:
        yield snapshot
    finally:
        task.cancel()
        await asyncio.wait([task])


class ManifestFiles:
    def __init__(self, paths: Sequence[Path], namespace: str) -> None:
        self._paths, self._namespace = paths, namespace
        self._stamps: Stamps = {}
        self._objects: dict[Path, list[Object]] = {}
        self._unreadable: dict[Path, str] = {}
        """Files that failed for a cause that can pass without an edit, such as no descriptor."""

    def load(self) -> Steps[Inventory]:
        """The first reading. Raises ConfigError."""
        for error in (yield from self._read((yield from self._scan()))):
            raise error
        return (yield from self._derive())

    async def follow(self, snapshot: Snapshot, log: logging.Logger) -> None:
        pause, failure = POLL_SECONDS, ""
        while True:
            await asyncio.sleep(pause)
            try:
                began = monotonic()
                stamps = await run_between_queries(self._scan())
                pause = max(POLL_SECONDS, (monotonic() - began) / _POLL_SHARE)
                if stamps != self._stamps or self._unreadable:
                    await asyncio.sleep(SETTLE_SECONDS)
                    inventory = await run_between_queries(self._read_if_still(stamps, log))
                    if inventory and (changed := await snapshot.replace(inventory)):
                        log.info("the manifests were edited; objects changed: %d", changed)
                failure = ""
            except ConfigError as error:
                if str(error) != failure:
                    _complain(log, error)
                failure = str(error)

    def _read_if_still(self, stamps: Stamps, log: logging.Logger) -> Steps[Inventory | None]:
        if (yield from self._scan()) != stamps:
            return None
        before = self._stamps, set(self._unreadable)
        for error in (yield from self._read(stamps)):
            _complain(log, error)
        return None if before == (stamps, set(self._unreadable)) else (yield from self._derive())

    def _read(self, stamps: Stamps) -> Steps[list[ConfigError]]:
        """Return the new errors. A file with an error keeps the objects that it had."""
        before, self._stamps, errors = self._stamps, stamps, []
        retried, self._unreadable = self._unreadable, {}
        for path in before.keys() - stamps.keys():
            self._objects.pop(path, None)
            _last_parsed.pop(path, None)
        for path, stamp in stamps.items():
            if path in before and stamp == before[path] and path not in retried:
                continue
            try:
                if path not in _last_parsed or _last_parsed[path][0] != stamp:
                    _last_parsed[path] = stamp, (yield from read_file(path, keep_fields=False))
                self._objects[path] = _last_parsed[path][1]
            except ConfigError as error:
                if isinstance(error.__context__, OSError):
                    self._unreadable[path] = str(error)
                if str(error) != retried.get(path):
                    errors.append(error)
        return errors

    def _derive(self) -> Steps[Inventory]:
        items = (item for path in self._stamps for item in self._objects.get(path, ()))
        return derive(items, self._namespace)

    def _scan(self) -> Steps[Stamps]:
        stamps = {}
        for path in find_manifests(self._paths):
            stamps[path] = file_stamp(path)
            if stamps[path] is None and path in self._paths:  # Perhaps an editor is replacing it.
                raise ConfigError(str(path), 0, "the manifests are gone", "put them back")
            yield
        return stamps


def _complain(log: logging.Logger, error: ConfigError) -> None:
    log.error("%s (keeping the last good data)", printable(str(error)))
