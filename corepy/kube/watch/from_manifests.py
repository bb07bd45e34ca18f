"""Manifest files as a feed. Edits are followed in small steps, between queries."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from math import inf
from pathlib import Path
from time import monotonic

from corepy import ConfigError, FileWatch, printable

from ...steps import Pacer, run_between_queries
from ..manifests.decode import Losses
from ..manifests.derive import derive
from ..manifests.files import read_file, read_objects
from ..manifests.inventory import Inventory
from ..manifests.render import (
    CHART,
    find_sources,
    inputs_of,
    is_marker,
    outermost,
    refuse_variants,
    render_async,
    title_of,
)
from ..model import Object
from ..source import Source
from .snapshot import Snapshot

POLL_SECONDS = 0.25
RENDER_AGAIN_SECONDS = 30
"""After a failure, whose cause may be a remote base or a program that is missing."""
_POLL_SHARE = 0.05
"""The most of the time that goes to looking at files, however many there are."""


@asynccontextmanager
async def open_feed(source: Source, log: logging.Logger) -> AsyncIterator[Snapshot]:
    """Raises ConfigError."""
    files = ManifestFiles(source.manifests, source.namespace, log)
    snapshot = Snapshot(await files.load())
    task = asyncio.create_task(files.follow(snapshot))
    try:
        yield snapshot
    finally:
        task.cancel()
        await asyncio.wait([task])


class ManifestFiles:
    def __init__(self, paths: Sequence[Path], namespace: str, log: logging.Logger) -> None:
        self._paths, self._namespace, self._log = paths, namespace, log
        self._watch, self._rendered = FileWatch(), _Rendered(namespace, log)
        self._order: list[Path] = []
        """Files and markers. Of two objects with one name, the later wins."""
        self._objects: dict[Path, list[Object]] = {}
        self._unreadable: set[Path] = set()
        """Files that failed for a cause that can pass without an edit, such as no descriptor."""
        self._errors: dict[object, str] = {}

    async def load(self) -> Inventory:
        """The first reading. Raises ConfigError."""
        self._order = await self._find()
        for path in self._order:
            if not is_marker(path):
                await self._read(path)
        await self._rendered.read([*filter(is_marker, self._order)])
        return await self._derive()

    async def follow(self, snapshot: Snapshot) -> None:
        pause = POLL_SECONDS
        while True:
            await asyncio.sleep(pause)
            try:
                began = monotonic()
                found = await self._find()
                markers = [*filter(is_marker, found)]
                files = await self._due([*found, *self._objects])
                wait = await self._rendered.wait(markers)
                pause = max(POLL_SECONDS, (monotonic() - began) / _POLL_SHARE)
                # While a kustomization is being replaced, its folder looks like loose files.
                if not wait and await self._update(found, files, None if wait is None else markers):
                    changed = await snapshot.replace(await self._derive())
                    if changed:
                        self._log.info("the manifests were edited; objects changed: %d", changed)
                self._errors.pop(self, None)
            except ConfigError as error:
                self._complain(self, error)

    async def _find(self) -> list[Path]:
        found, pacer = [], Pacer()
        for top in self._paths:
            if not os.path.exists(top) and self._order:  # noqa: PTH110 - Path.exists may raise
                raise ConfigError(str(top), 0, "the manifests are gone", "put them back")
            for path in find_sources(top):
                found.append(path)
                await pacer.take_turns()
        return found

    async def _due(self, paths: Iterable[Path]) -> list[Path]:
        due, pacer = [], Pacer()
        for path in dict.fromkeys(paths):
            if not is_marker(path):
                wait = self._watch.wait([path])
                if wait == 0 or (wait is None and path in self._unreadable):
                    due.append(path)
            await pacer.take_turns()
        return due

    async def _update(
        self, found: list[Path], files: list[Path], markers: list[Path] | None
    ) -> bool:
        """Whether any objects may have changed. What has an error keeps the objects that it had."""
        changed, present = False, set(found)
        for path in filter(present.__contains__, files):
            try:
                await self._read(path)
                changed = True
            except ConfigError as error:
                self._complain(path, error)
        if markers is not None:
            try:
                await self._rendered.read(markers)
                self._errors.pop(self._rendered, None)
                changed = True
            except ConfigError as error:
                self._complain(self._rendered, error)
        # A file that is there but not found has become a part of a kustomization or a chart.
        for path in self._objects.keys() - present:
            if path in files or (self._rendered not in self._errors and os.path.exists(path)):  # noqa: PTH110
                del self._objects[path]
                self._watch.forget(path)
                self._unreadable.discard(path)
                self._errors.pop(path, None)
                changed = True
        kept = [*self._objects, *self._rendered.objects]
        self._order = [*(path for path in kept if path not in present), *found]
        return changed

    async def _read(self, path: Path) -> None:
        self._watch.note(path)
        self._unreadable.discard(path)
        self._objects.setdefault(path, [])
        try:
            steps = read_file(path, losses := Losses(), keep_fields=False)
            self._objects[path] = await run_between_queries(steps)
            _warn(self._log, losses)
        except ConfigError as error:
            if isinstance(error.__context__, OSError):
                self._unreadable.add(path)
            raise
        self._errors.pop(path, None)

    async def _derive(self) -> Inventory:
        objects = self._objects | self._rendered.objects
        items = (item for path in self._order for item in objects.get(path, ()))
        return await run_between_queries(derive(items, self._namespace))

    def _complain(self, subject: object, error: ConfigError) -> None:
        if self._errors.get(subject) != str(error):
            self._errors[subject] = str(error)
            self._log.error("%s (keeping the last good data)", printable(str(error)))


def _warn(log: logging.Logger, losses: Losses) -> None:
    for error in losses.objects:
        log.warning("%s (the object is left out)", printable(str(error)))


class _Rendered:
    """What Kustomize folders and charts give. They change together, for one may use another."""

    def __init__(self, namespace: str, log: logging.Logger) -> None:
        self.objects: dict[Path, list[Object]] = {}
        self._namespace, self._log, self._watch = namespace, log, FileWatch()
        self._inputs: dict[Path, set[Path]] = {}
        """For each marker, as of the latest attempt."""
        self._stale: set[Path] = set()
        self._retry_at = inf

    async def wait(self, markers: list[Path]) -> float | None:
        """As `FileWatch.wait`."""
        waits, pacer = [0.0] if monotonic() >= self._retry_at else [], Pacer()
        for marker in {*markers, *self._inputs}:
            if (wait := self._watch.wait(self._files_of(marker))) is not None:
                waits.append(wait)
            elif (marker in markers) != (marker in self._inputs):
                waits.append(0)
            await pacer.take_turns()
        return max(waits, default=None)

    def _files_of(self, marker: Path) -> set[Path]:
        """A chart gains templates with no edit of its other files."""
        known = self._inputs.get(marker)
        return known if known and marker.name != CHART else {*(known or ()), *inputs_of(marker)}

    async def read(self, markers: list[Path]) -> None:
        """Raises ConfigError, and then nothing has changed."""
        self._retry_at = monotonic() + RENDER_AGAIN_SECONDS
        self._stale.update(x for x in markers if self._watch.wait(self._files_of(x)) is not None)
        before = set().union(*self._inputs.values())
        for path in before.union(markers):  # first, for they say which the other inputs are
            self._watch.note(path)
        self._inputs = {marker: inputs_of(marker) for marker in markers}
        now = set().union(*self._inputs.values())
        for path in now - before:
            self._watch.note(path)
        for path in before - now:
            self._watch.forget(path)
        objects: dict[Path, list[Object]] = {}
        makers: dict[tuple[str, str], Path] = {}
        for marker in outermost(markers):
            if marker in self._stale or marker not in self.objects:
                text = await render_async(marker, self._namespace)
                steps = read_objects(text, title_of(marker), losses := Losses(), keep_fields=False)
                objects[marker] = await run_between_queries(steps)
                _warn(self._log, losses)
            else:
                objects[marker] = self.objects[marker]
            refuse_variants(objects[marker], marker.parent, makers)
        self.objects, self._stale, self._retry_at = objects, set(), inf
