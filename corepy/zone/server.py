"""What `file`, `auto`, `secondary`, `update` and backends share: answering from their zones."""

from collections.abc import Awaitable, Iterable
from typing import Protocol, runtime_checkable

from ..corefile.zones import Zones
from ..plugin.base import Block, Handler, Plugin, provides
from ..plugin.freshness import Version
from ..plugin.request import Request
from ..wire.record import Record
from ..wire.response import Response
from .data import Zone, parent_of
from .lookup import Lookup

OPCODE = 0x7800
Transferred = Iterable[Record] | Awaitable[Iterable[Record]] | None


@runtime_checkable
class ZoneProvider(Protocol):
    """For `transfer`."""

    def transfer(self, zone: str) -> Transferred:
        """The zone's records with the SOA first, or None if it is another's zone."""


class ZoneNotifier(Protocol):
    """`transfer`, for a plugin whose zone has changed."""

    def notify(self, zone: str) -> None: ...


class ServedZone:
    """A zone's present contents, if it has any."""

    trouble = "is not loaded"
    """Why there are none."""

    def __init__(self, origin: str, zone: Zone | None = None) -> None:
        self.origin, self.zone, self.version = origin, zone, Version()

    def replace(self, zone: Zone | None) -> None:
        self.zone = zone
        self.version.bump()


class Overlay(Protocol):
    """Changes that lie on top of a zone."""

    version: Version

    def over(self, base: Zone) -> Zone | None: ...


def notify_secondaries(block: Block, origin: str) -> None:
    for notifier in block.find_all(ZoneNotifier):
        notifier.notify(origin)


@provides(ZoneProvider)
class ZoneServer(Plugin):
    repeatable = True
    replayable = True

    def __init__(self, scope: Iterable[str], fallthrough: Iterable[str]) -> None:
        self.zones = self.scope = Zones(scope)
        """The names that it may answer for."""
        self.served: dict[str, ServedZone] = {}
        self.listing = Version()
        """Bump it when a zone comes or goes."""
        self.overlays: dict[str, Overlay] = {}
        self._fallthrough = Zones(fallthrough)
        self._is_last = False

    def link(self) -> None:
        behind = self.block.plugins[self.block.plugins.index(self) + 1 :]
        self._is_last = all(type(plugin).serve is Plugin.serve for plugin in behind)
        # A diagnosis that does not run the plugin goes by its zones.
        if self._is_last and not (self.block.checking and self.in_diagnosis == "remote"):
            self.zones = None  # it sees all names, to refuse the others

    def origin_of(self, name: str) -> str | None:
        """The closest zone that holds this name."""
        if not self.scope.covers(name):
            return None
        while name not in self.served:
            if name == ".":
                return None
            name = parent_of(name)
        return name

    def contents(self, origin: str) -> Zone | None:
        zone = self.served[origin].zone
        return self.overlays[origin].over(zone) if zone and origin in self.overlays else zone

    def zone_for(self, request: Request, origin: str) -> Zone | None:
        """What one query is answered from."""
        return self.contents(origin)

    def transfer(self, zone: str) -> Transferred:
        return self.contents(zone) if zone in self.served else None

    def notified(self, request: Request, origin: str) -> Response:
        """The reply to a NOTIFY, which only a secondary heeds."""
        return request.drop()

    async def serve(self, request: Request, next: Handler) -> Response:
        request.depend_on(self.listing)
        if (origin := self.origin_of(request.name)) is None:
            return request.fail("REFUSED") if self._is_last else await next(request)
        if request.type in ("AXFR", "IXFR"):
            return request.fail("REFUSED")
        if request.query.flags & OPCODE:
            return self.notified(request, origin)
        request.depend_on(self.served[origin].version)
        if origin in self.overlays:
            request.depend_on(self.overlays[origin].version)
        if (zone := self.zone_for(request, origin)) is None:
            return request.fail(error=f"the zone {origin} {self.served[origin].trouble}")
        lookup = Lookup(zone, request)
        if response := await lookup.respond():
            return response
        return await next(request) if self._fallthrough.covers(request.name) else lookup.absent()
