"""Following edits to manifests, in small steps between queries."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from corepy import ConfigError, file_stamp, printable
from corepy.kube.manifests.derive import derive
from corepy.kube.manifests.files import find_manifests, read_file
from corepy.kube.model import Object

from ...shared.datafile import Steps, run_between_queries
from .. import objects
from ..store import Store
from .fill import for_server, table_of

POLL_SECONDS = 0.25
SETTLE_SECONDS = 0.1
"""Files must stay the same for this long, so that one is not read between two writes."""
_POLL_SHARE = 0.05
"""The most of the time that goes to looking at files, however many there are."""

Stamp = tuple[int, ...] | None


class _Parsed(NamedTuple):
    stamp: Stamp
    items: list[Object]


# Shared, so that a file is parsed once for the Corefile's check, the start and each reload.
_last_parsed: dict[Path, _Parsed] = {}


def check(paths: Sequence[Path]) -> Steps[None]:
    """Raise ConfigError if a follower could not load these."""
    items = []
    for path, stamp in (yield from _scan(paths)).items():
        items += yield from _parse(path, stamp)
    yield from derive(items)


class Follower:
    def __init__(self, paths: Sequence[Path], store: Store, *, pods: bool) -> None:
        self._paths, self._store, self._pods = paths, store, pods
        self._stamps: dict[Path, Stamp] = {}
        self._files: dict[Path, list[Object]] = {}
        self._held: dict[tuple[type, str, str], objects.Object] = {}

    def load(self) -> Steps[None]:
        """The first reading. Raises ConfigError."""
        for error in (yield from self._read((yield from _scan(self._paths)))):
            raise error
        yield from self._publish()

    async def follow(self, log: logging.Logger) -> None:
        pause, failure = POLL_SECONDS, ""
        while True:
            await asyncio.sleep(pause)
            try:
                began = monotonic()
                stamps = await run_between_queries(_scan(self._paths))
                pause = max(POLL_SECONDS, (monotonic() - began) / _POLL_SHARE)
                if stamps != self._stamps:
                    await asyncio.sleep(SETTLE_SECONDS)
                    await run_between_queries(self._reload_if_still(stamps, log))
                failure = ""
            except ConfigError as error:
                if str(error) != failure:
                    _complain(log, error)
                failure = str(error)

    def _reload_if_still(self, stamps: dict[Path, Stamp], log: logging.Logger) -> Steps[None]:
        if (yield from _scan(self._paths)) != stamps:
            return
        for error in (yield from self._read(stamps)):
            _complain(log, error)
        if changed := (yield from self._publish()):
            log.info("the manifests were edited; objects changed: %d", changed)

    def _read(self, stamps: dict[Path, Stamp]) -> Steps[list[ConfigError]]:
        """A file with an error keeps the objects that it had."""
        before, self._stamps, errors = self._stamps, stamps, []
        for path in before.keys() - stamps.keys():
            self._files.pop(path, None)
            _last_parsed.pop(path, None)
        for path, stamp in stamps.items():
            if path not in before or stamp != before[path]:
                try:
                    self._files[path] = yield from _parse(path, stamp)
                except ConfigError as error:
                    errors.append(error)
        return errors

    def _publish(self) -> Steps[int]:
        """Write the differences. Deletions go last, so that a name that stays is never missing."""
        inventory = yield from derive(x for path in self._stamps for x in self._files.get(path, ()))
        old, self._held, changed = self._held, {}, 0
        for item in for_server(inventory, pods=self._pods):
            key = type(item), item.metadata.namespace, item.metadata.name
            self._held[key] = item
            if old.pop(key, None) != item:
                table_of(self._store, item).put(item)
                changed += 1
            yield
        for item in old.values():
            table_of(self._store, item).delete(item.metadata.namespace, item.metadata.name)
            yield
        return changed + len(old)


def _scan(paths: Sequence[Path]) -> Steps[dict[Path, Stamp]]:
    stamps = {}
    for path in find_manifests(paths):
        stamps[path] = file_stamp(path)
        if stamps[path] is None and path in paths:  # Perhaps an editor is replacing it.
            raise ConfigError(str(path), 0, "the manifests are gone", "put them back")
        yield
    return stamps


def _parse(path: Path, stamp: Stamp) -> Steps[list[Object]]:
    parsed = _last_parsed.get(path)
    if parsed is None or parsed.stamp != stamp:
        items = yield from read_file(path, keep_fields=False)
        parsed = _last_parsed[path] = _Parsed(stamp, items)
    return parsed.items


def _complain(log: logging.Logger, error: ConfigError) -> None:
    log.error("%s (keeping the last good data)", printable(str(error)))
