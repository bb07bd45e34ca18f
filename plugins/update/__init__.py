"""update: change zones by dynamic updates (RFC 2136)."""

import asyncio
from collections import Counter
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from corepy import (
    CLASSES,
    Configuration,
    Directive,
    Handler,
    Request,
    Response,
    WireError,
    provides,
    run_between_queries,
)
from corepy.zone.data import Zone
from corepy.zone.server import (
    OPCODE,
    ServedZone,
    Transferred,
    ZoneNotifier,
    ZoneServer,
    notify_secondaries,
)

from .place import Place, read_place
from .policy import Policy
from .store import StoreError
from .transaction import Transaction, UpdateError
from .zone import UpdatedZone

if TYPE_CHECKING:
    from corepy.kube.kinds import Right

MAX_MEMORY = 16
"""MiB for the changes to all zones of a block, unless `max_memory` says otherwise."""
MAX_WAITING = 1 << 20
"""Bytes of messages that wait for their turn. One client may take half of what others leave."""
STORE_SECONDS = 30
"""Added to an update's time once it is being stored, so that its reply tells what happened."""
READ_SECONDS = 5
"""For how long a start or reload waits for the changes in the cluster."""
_UPDATE = 5 << 11


@provides(ZoneNotifier)
class Update(ZoneServer):
    """update [ZONES...] { key NAME...; unsigned [CIDR...]; store ...; max_memory MIB }"""

    name = "update"
    before = "file"
    sees_dns_updates = True
    in_diagnosis = "remote"

    def __init__(self, directive: Directive) -> None:
        self._policies: dict[str, Policy] = {}
        self._max_size = MAX_MEMORY << 20
        for use in directive.occurrences:
            if not use.args and "." in self.block.zones:
                raise use.error("its zones are not named", "write: update ZONE...")
            policy = Policy(use)
            for origin in use.zones(default=self.block.zones):
                if self._policies.setdefault(origin, policy) is not policy:
                    raise use.error(f"an earlier update has {origin}", "merge the two")
            if option := use.option("max_memory"):
                option.expect(1, usage="MIB")
                self._max_size = option.integer(low=1) << 20
        super().__init__(
            self._policies, (z for u in directive.occurrences for z in u.fallthrough())
        )
        self._places: dict[str, Place] = {}
        self._updated: dict[str, UpdatedZone] = {}
        self._is_active = False
        self._waiting = Counter[str]()
        """Bytes, by client address."""
        self.block.takes_dns_updates = True

    def link(self) -> None:
        super().link()
        block = self.block
        self._others = [p for p in block.plugins if isinstance(p, ZoneServer) and p is not self]
        for origin, policy in self._policies.items():
            if any(p.name == "secondary" and origin in p.served for p in self._others):
                raise policy.use.error(f"{origin} is a secondary zone", "update its primary")
            if not block.zones.covers(origin):
                block.warn(policy.use, f"no update for {origin} comes to this block")
            policy.find_keys(block, origin)
            self._places[origin] = place = read_place(policy.use, block, origin)
            if block.checking:
                place.check(block)

    def kubernetes_api_rights(self) -> list["Right"]:
        return [right for place in self._places.values() for right in place.rights()]

    async def start(self) -> None:
        self._refuse_moves()
        for origin, place in self._places.items():
            store = await place.open(self.block, self.log)
            file, notify = partial(self._file, origin), partial(self._notify, origin)
            self._updated[origin] = zone = UpdatedZone(store, file, notify, self.log)
            self.served[origin] = ServedZone(origin, zone.blank)
            for server in (self, *self._others):
                if server.name != "secondary":
                    server.overlays[origin] = zone

    def _refuse_moves(self) -> None:
        """A reload must not leave changes behind in a place that is no longer read."""
        running = self.block.host.configuration
        places = _places_of(self.block.configuration)
        for old in _updates(running) if running else ():
            for origin, place in self._places.items():
                was = old._places.get(origin)
                is_left = was and was.view == place.view and was not in places
                if is_left and old._updated[origin].store.changes.by_name:
                    cause = f"the changes to {origin} are in {was}, not in {place}"
                    raise place.use.error(cause, "undo that, or restart the server to leave them")

    async def warm_up(self) -> None:
        """At a start, a zone whose changes are not read gets SERVFAIL. A reload fails instead."""
        deadline, running = monotonic() + READ_SECONDS, self.block.host.configuration
        for origin, zone in self._updated.items():
            place = self._places[origin]
            while not zone.store.is_read and monotonic() < deadline:
                await asyncio.sleep(0.01)
            if zone.store.is_read:
                await zone.settle()
            elif running and place not in _places_of(running):
                raise place.use.error(zone.store.trouble or f"{place} is still not read")

    def ready(self) -> bool:
        return all(zone.ready() for zone in self._updated.values())

    def activate(self) -> None:
        self._is_active = True
        for origin, zone in self._updated.items():
            zone.is_behind()
            self.block.spawn(zone.follow())
            if self._server_of(origin) is self:
                self._notify(origin)

    async def stop(self) -> None:
        self._is_active = False
        for zone in self._updated.values():
            zone.close()

    def notify(self, zone: str) -> None:
        """Its file may have changed. The secondaries are told again once that has a serial."""
        if updated := self._updated.get(zone):
            updated.is_behind()

    def _notify(self, origin: str) -> None:
        if self._is_active:
            notify_secondaries(self.block, origin)

    def _file(self, origin: str) -> Zone | None:
        server = self._server_of(origin)
        return server.served[origin].zone if origin in server.overlays else None

    def _server_of(self, origin: str) -> ZoneServer:
        return next((other for other in self._others if origin in other.served), self)

    def transfer(self, zone: str) -> Transferred:
        return super().transfer(zone) if self._server_of(zone) is self else None

    async def serve(self, request: Request, next: Handler) -> Response:
        if request.query.flags & OPCODE == _UPDATE:
            return await self._update(request)
        if origin := self.origin_of(request.name):
            if self._updated[origin].is_behind():
                await self._updated[origin].catch_up()
            for other in self._others:
                request.depend_on(other.listing)
                if len(other.origin_of(request.name) or "") >= len(origin):
                    return await next(request)
        return await super().serve(request, next)

    async def _update(self, request: Request) -> Response:
        try:
            await self._admit(request)
        except (UpdateError, StoreError, WireError) as error:
            rcode = "FORMERR" if isinstance(error, WireError) else error.rcode
            say = self.log.error if isinstance(error, StoreError) else self.log.info
            entry = "%s for an update of %s from %s: %s"
            say(entry, rcode, request.name, request.client, error)
            return request.fail(rcode)
        return request.fail("NOERROR")

    async def _admit(self, request: Request) -> None:
        query = request.query
        if request.type != "SOA":
            raise UpdateError("FORMERR", "its zone section is not of type SOA")
        if query.qclass != CLASSES["IN"] or request.name not in self._policies:
            raise UpdateError("NOTAUTH", f"update has only {', '.join(self._policies)}")
        self._policies[request.name].check(request)
        own = self._waiting[request.client] + len(query.data)
        if own + self._waiting.total() + len(query.data) > MAX_WAITING:
            raise UpdateError("SERVFAIL", "too many updates are waiting")
        self._waiting[request.client] = own
        try:
            store, work = self._updated[request.name].store, partial(self._apply, request)
            await store.transact(work, on_turn=lambda: request.extend_deadline(STORE_SECONDS))
        finally:
            self._waiting -= Counter({request.client: len(query.data)})

    async def _apply(self, request: Request) -> None:
        origin, zone = request.name, self._updated[request.name]
        await zone.rebase()
        if origin not in self._server_of(origin).overlays:
            raise UpdateError("NOTAUTH", "a catalog has made it a secondary zone")
        if self._file(origin) is None or zone.served is None:
            raise UpdateError("SERVFAIL", "the zone's file is not loaded")
        if zone.served.find(origin, "RRSIG"):
            raise UpdateError("REFUSED", "the zone's file is signed; sign with dnssec instead")
        sets = await run_between_queries(Transaction(zone.served).run(request.query.data))
        if not sets:
            return
        entry = zone.entry_for(sets)
        room = self._max_size - sum(each.store.changes.size for each in self._updated.values())
        if zone.store.changes.growth(entry.changes) > max(0, room):
            cause = f"the changes would take over {self._max_size >> 20} MiB; raise max_memory"
            raise UpdateError("REFUSED", cause)
        await zone.store.commit(entry)
        said = "%s changed %d sets of records in %s, which has the serial %d now"
        who = f"{request.client} with the key {k}" if (k := request.signed_by) else request.client
        self.log.info(said, who, len(sets), origin, entry.serial)


def _updates(configuration: Configuration) -> list[Update]:
    return [plugin for plugin in configuration.plugins if isinstance(plugin, Update)]


def _places_of(configuration: Configuration) -> set[Place]:
    return {place for plugin in _updates(configuration) for place in plugin._places.values()}
