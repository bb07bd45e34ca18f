"""A zone as one block serves it: its file with the changes on top, under a stored serial."""

import asyncio
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from hashlib import sha256
from time import time

from corepy import Record, Steps, Version, run_between_queries
from corepy.zone.data import Zone, is_newer, serial_of

from .changes import Entry, Sets, changes_for, merge, with_serial
from .store import Store, StoreError, next_serial

RETRY_SECONDS = 2
HOLD_SECONDS = 1
"""For how long queries wait while an edit of the file gets its serial."""


class UpdatedZone:
    """`file` gives the zone without the changes, and `on_change` is called when this one moves."""

    def __init__(
        self,
        store: Store,
        file: Callable[[], Zone | None],
        on_change: Callable[[], None],
        log: logging.Logger,
    ) -> None:
        self.store, self.origin, self.version = store, store.changes.origin, Version()
        self.blank = _blank_zone(self.origin)
        """The zone to start from if no file has it."""
        self.served: Zone | None = None
        self._file, self._on_change, self._log = file, on_change, log
        self._base: Zone | None = None
        """The file that `served` was made from."""
        self._digest = ""
        """Of that file."""
        self._counted: str | None = None
        """The digest of the last file for which this server saw to it that the serial rose."""
        self._outdated, self._settled = asyncio.Event(), asyncio.Event()
        self._trouble = ""
        store.listeners.append(self._show)

    def close(self) -> None:
        self.store.listeners.remove(self._show)

    def ready(self) -> bool:
        is_pending = self.served is None and self.store.is_read and self._file() is not None
        return self.store.ready() and not is_pending

    def over(self, base: Zone) -> Zone | None:
        self.is_behind()
        return self.served

    def is_behind(self) -> bool:
        """Whether the file has changed. If so, `follow` takes it in."""
        if self._file() in (self._base, None):
            return False
        if not self._outdated.is_set():
            self._outdated.set()
            self._settled.clear()
        return True

    async def catch_up(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(HOLD_SECONDS if self.store.is_read else 0):
                await self._settled.wait()

    async def follow(self) -> None:
        while await self._outdated.wait():
            while not await self.settle():
                await asyncio.sleep(RETRY_SECONDS)
            self._outdated.clear()
            self.is_behind()

    async def settle(self) -> bool:
        """Serve the file as it now is. Return whether that has a serial of its own."""
        try:
            await self.store.transact(self.rebase)
            self._trouble = ""
        except StoreError as error:
            if self.store.is_read:
                if str(error) != self._trouble:
                    self._log.error("%s; until then the serial of %s stays", error, self.origin)
                await self.store.exclusively(lambda: self.rebase(can_store=False))
            self._trouble = str(error)
            self._outdated.set()
        self._settled.set()
        return not self._trouble

    async def rebase(self, *, can_store: bool = True) -> None:
        """Within a transaction. A serial is stored before it is served, so it never goes back."""
        if (base := self._file()) is None:
            return
        changes, digest, merged = self.store.changes, self._digest, self.served
        if base is not self._base:
            digest = "" if base is self.blank else await run_between_queries(_digest_of(base))
            merged = await run_between_queries(self._merged(base))
        if can_store:
            # Replicas get an edit at different times. Each raises the serial once, when it does.
            counted = changes.file if self._counted is None else self._counted
            if changes.serial is None or (
                digest != counted and is_newer(base.serial, changes.serial)
            ):
                await self.store.commit(Entry(base.serial, digest, []))
            elif digest != counted:
                await self.store.commit(Entry(next_serial(changes.serial), digest, []))
            self._counted = digest
        if base is not self._base:
            self._base, self._digest, self.served = base, digest, merged
            self._show(())

    def entry_for(self, sets: Sets) -> Entry:
        """Within a transaction, after `rebase`."""
        assert self._base
        assert self.served
        soa = sets.get((self.origin, "SOA"))
        serial = serial_of(soa[0]) if soa else next_serial(self.served.serial)
        changes = changes_for(sets, self._base, self.served, self.store.changes)
        return Entry(serial, self._digest, changes)

    def _merged(self, base: Zone) -> Steps[Zone]:
        zone, hidden = base.copy(), list[str]()
        for name in self.store.changes.by_name:
            hidden += (f"{name} {kind}" for kind in self._put(zone, base, name))
            yield
        if hidden:
            entry = "the file of %s has records that clash with updates, which win: %.500s; %s"
            self._log.warning(entry, self.origin, ", ".join(hidden), "change them by an update")
        return zone

    def _put(self, zone: Zone, base: Zone, name: str) -> list[str]:
        node, hidden = merge(base.nodes.get(name, {}), self.store.changes.by_name.get(name, {}))
        for kind in node.keys() | zone.nodes.get(name, {}).keys():
            zone.put(name, kind, node.get(kind, []))
        return hidden

    def _show(self, names: Collection[str]) -> None:
        """Queries see all of an entry at once."""
        if self._base and self.served:
            for name in names:
                self._put(self.served, self._base, name)
            changes = self.store.changes
            # Another serial would spoil the signature of a signed file that has no changes.
            is_sealed = not changes.by_name and self._base.find(self.origin, "RRSIG")
            serial = self._base.serial if is_sealed or changes.serial is None else changes.serial
            self.served.put(self.origin, "SOA", [with_serial(self.served.soa[0], serial)])
            self.version.bump()
            self._on_change()


def _digest_of(zone: Zone) -> Steps[str]:
    digest = sha256()
    for record in zone:
        digest.update(f"{record.name} {record.type} {record.ttl} {record.rdata.hex()}\n".encode())
        yield
    return digest.hexdigest()[:16]


def _blank_zone(origin: str) -> Zone:
    """Its serial is the time, so that it is higher after a restart even if nothing is stored."""
    zone, below = Zone(origin), origin.lstrip(".")
    server, timers = f"ns.dns.{below}", (7200, 1800, 86400, 30)
    zone.add(Record.of_soa(origin, 30, server, f"hostmaster.{below}", int(time()), *timers))
    zone.add(Record.of_target(origin, "NS", 30, server))
    return zone
