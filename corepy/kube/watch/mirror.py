"""Applying listings and watch events to a table."""

import logging
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

import msgspec

from corepy import Cell

from ...steps import Pacer
from ..client.replies import UNREADABLE, Event, Page, refusal
from ..model import Metadata, Object
from .table import Document, Resource

_decode_event = msgspec.json.Decoder(Event).decode


class Listing(NamedTuple):
    """How a complete listing differs from the table."""

    began: float
    version: str
    entries: dict[str, object]
    """None for an object that is gone."""


class Mirror:
    """An object that cannot be read counts as absent, as it would after a fresh start."""

    def __init__(self, resource: Resource, log: logging.Logger, skipped: Cell) -> None:
        self.version = ""
        """The resource version that the table has reached."""
        self._replayed = 0
        """Up to this version, the open watch repeats what the last listing had."""
        self._resource, self._table = resource, resource.table
        self._log, self._skipped = log, skipped
        self.api_version = resource.api_version
        """The one that is served."""
        typed = msgspec.json.Decoder(resource.shape).decode
        self._decode = self._document if resource.shape is Document else typed

    async def compare(self, pages: AsyncIterator[Page] | None) -> Listing:
        """It changes nothing, so a listing may break off."""
        table, pacer, began = self._table, Pacer(), time.monotonic()
        changed, vanished, version = {}, set(table.entries), ""
        while pages and (page := await anext(pages, None)):
            version = page.metadata.resource_version
            for raw in page.items or ():
                if (item := self._read(raw)) is not None:
                    key, entry = table.read(item)
                    vanished.discard(key)
                    if entry != table.entries.get(key):
                        changed[key] = entry
                await pacer.take_turns()
        # Deletions last: a Service whose slice was replaced is never without endpoints.
        return Listing(began, version, changed | dict.fromkeys(vanished))

    async def take(self, listing: Listing) -> None:
        pacer = Pacer()
        for key, entry in listing.entries.items():
            self._table.set(key, entry)
            await pacer.take_turns()
        self.version, self._replayed = listing.version, 0

    def skip_replay_from(self, version: str) -> bool:
        """For a watch that was opened before the last listing. False if it would miss events."""
        if not (version.isdecimal() and self.version.isdecimal()):
            return False
        self._replayed = int(self.version) if int(version) <= int(self.version) else 0
        return bool(self._replayed)

    def apply(self, line: bytes | None) -> bool:
        """Take one line of a watch, or None for one too long. An error event raises ApiError.

        False if it may have told of a change that the table now lacks.
        """
        if line is None:
            self._skip("an event", "it is too large")
            return False
        try:
            event = _decode_event(line)
        except UNREADABLE as error:
            if line.strip():
                self._skip("an event", error)
            return not line.strip()
        if event.type == "ERROR":
            raise refusal(event.object)
        if self._replayed:
            version = _name(event.object).resource_version
            if version.isdecimal() and int(version) <= self._replayed:
                return True
            self._replayed = 0
        is_write = event.type in ("ADDED", "MODIFIED")
        if is_write and (item := self._read(event.object)) is not None:
            self._table.put(item)
            self.version = item.metadata.resource_version or self.version
            if self._resource.on_event:
                self._resource.on_event(item)
            return True
        name = _name(event.object)
        if is_write or event.type == "DELETED":
            self._table.delete(name.namespace, name.name)
        self.version = name.resource_version or self.version
        return bool(name.name) or event.type not in ("ADDED", "MODIFIED", "DELETED")

    def _read(self, raw: msgspec.Raw) -> Object | None:
        try:
            item = self._decode(raw)
        except UNREADABLE as error:
            name = _name(raw)
            self._skip(f"{name.namespace}/{name.name}".strip("/") or "an object", error)
            return None
        return item if item.metadata.name else None

    def _document(self, raw: msgspec.Raw) -> Object:
        """The items of a list do not say their kind, and those of a watch do."""
        identity = {"apiVersion": self.api_version, "kind": self._resource.kind}
        return Document.of(identity | msgspec.json.decode(raw, type=dict))

    def _skip(self, what: str, why: object) -> None:
        self._skipped.inc()
        self._log.warning("%s: skipped %.320s: %s", self._resource.name, what, why)


def _name(raw: msgspec.Raw) -> Metadata:
    """What can be read of a bookmark, of a deleted object, and of one that is malformed."""
    try:
        return Document.of(msgspec.json.decode(raw, type=dict)).metadata
    except UNREADABLE:
        return Metadata()
