"""One zone of a secondary, kept as fresh as its SOA record's timers ask (RFC 1035, 3.3.13)."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from random import uniform
from struct import unpack
from typing import NamedTuple, Protocol

from corepy import format_address, format_duration, now
from corepy.zone.data import Zone, is_newer
from corepy.zone.server import ServedZone

from ..shared.zone.peers import Address
from .primary import PrimaryError, ask_serial, fetch_zone

FIRST_RETRY, LAST_RETRY = 0.25, 10.0
"""Seconds between attempts while there is no zone to take a timer from."""
MIN_PAUSE = 0.1
"""Seconds between checks, however many NOTIFY messages come."""


class Copy(NamedTuple):
    zone: Zone
    confirmed: float
    """When a primary last had no newer one."""


Copies = dict[tuple[str, str], Copy]
"""By origin and catalog member id. It outlives a reload."""


class Owner(Protocol):
    """The plugin, as its zones see it."""

    log: logging.Logger
    turns: asyncio.Semaphore

    def room_for(self, replica: "Replica") -> int: ...

    def prepare(self, replica: "Replica", zone: Zone) -> Callable[[], None]:
        """What to do once these contents are served. A ValueError refuses them."""


class Replica(ServedZone):
    trouble = "has not been transferred yet"

    def __init__(self, origin: str, primaries: list[Address], member_id: str = "") -> None:
        super().__init__(origin)
        self.primaries, self.member_id = primaries, member_id
        self.copies: Copies = {}
        self.key = origin, member_id
        self._confirmed = 0.0
        self._notified = asyncio.Event()

    def resume(self, copies: Copies) -> None:
        """Go on from what the configuration before a reload had."""
        self.copies = copies
        if copy := copies.get(self.key):
            self._confirmed = copy.confirmed
            self.replace(copy.zone)

    def notify(self) -> None:
        self._notified.set()

    async def follow(self, owner: Owner) -> None:
        backoff = FIRST_RETRY
        while True:
            self._notified.clear()
            async with owner.turns:
                troubles = await self._refresh(owner)
            if self.zone and not troubles:
                self._confirmed, backoff = now(), FIRST_RETRY
                self.copies[self.key] = Copy(self.zone, self._confirmed)
                pause = _timers(self.zone)[0] * uniform(0.9, 1)
            elif self.zone and (left := self._confirmed + _timers(self.zone)[2] - now()) > 0:
                pause = min(_timers(self.zone)[1], left)
            else:
                self._expire(owner.log)
                pause, backoff = backoff, min(backoff * 2, LAST_RETRY)
            if troubles:
                entry = "cannot refresh %s, retrying in %s: %s"
                owner.log.warning(entry, self.origin, format_duration(pause), "; ".join(troubles))
            await asyncio.sleep(MIN_PAUSE)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause - MIN_PAUSE):
                    await self._notified.wait()

    def _expire(self, log: logging.Logger) -> None:
        if self.zone:
            log.error("Zone %s is expired", self.origin)
            self.trouble = "has expired, for no primary answers"
            self.copies.pop(self.key, None)
            self.replace(None)

    async def _refresh(self, owner: Owner) -> list[str]:
        """Take the zone from the first primary that has a newer one. Return what went wrong."""
        troubles, is_current, is_behind = [], False, False
        for primary in self.primaries:
            try:
                if self.zone:
                    if (serial := await ask_serial(primary, self.origin)) == self.zone.serial:
                        is_current = True
                        continue
                    self._refuse_older(serial)
                    is_behind = True
                zone = await fetch_zone(primary, self.origin, lambda: owner.room_for(self))
                self._refuse_older(zone.serial)
                finish = owner.prepare(self, zone)
            except (PrimaryError, ValueError) as error:
                troubles.append(f"{format_address(*primary)}: {error}")
                continue
            self.replace(zone)
            owner.log.info("Transferred: %s from %s", self.origin, format_address(*primary))
            finish()
            return []
        return [] if is_current and not is_behind else troubles

    def _refuse_older(self, serial: int) -> None:
        """A primary whose serial went back confirms nothing, so our copy expires in time."""
        if self.zone and not is_newer(serial, self.zone.serial):
            fix = f"raise it above {self.zone.serial}, or restart this server"
            raise PrimaryError(f"its serial has gone back to {serial}; {fix}")


def _timers(zone: Zone) -> list[int]:
    """Refresh, retry and expire, in seconds."""
    return [max(seconds, 1) for seconds in unpack("!3I", zone.soa[0].rdata[-16:-4])]
