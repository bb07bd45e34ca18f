"""secondary: serve zones that are transferred from a primary server."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext

from corepy import Directive, Request, Response, Zones
from corepy.zone.data import Zone
from corepy.zone.server import ZoneServer, notify_secondaries

from ..shared.zone.peers import Address, parse_peer
from .catalog import Member, read_catalog
from .replica import Copies, Replica

MAX_MEMORY = 64
"""MiB for all zones of a block, unless `max_memory` says otherwise."""
MAX_REFRESHING = 8


class Secondary(ZoneServer):
    """secondary [ZONES...] { transfer from ADDRESS...; catalog [ZONES...]; fallthrough }"""

    name = "secondary"
    in_diagnosis = "remote"

    def __init__(self, directive: Directive) -> None:
        self._replicas: dict[str, Replica] = {}
        self._allowed: dict[str, Zones] = {}
        """For each catalog, the zones that its members must lie in."""
        self._max_size = MAX_MEMORY << 20
        uses = directive.occurrences
        for use in uses:
            self._read(use)
        scope = [*self._replicas, *(zone for zones in self._allowed.values() for zone in zones)]
        super().__init__(scope, (zone for use in uses for zone in use.fallthrough()))
        self.served.update(self._replicas)
        self.turns = asyncio.Semaphore(MAX_REFRESHING)
        self._members: dict[str, dict[str, Member]] = {}
        self._catalog_of: dict[str, str] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._sizes: dict[str, int] = {}
        self._active = False

    def _read(self, use: Directive) -> None:
        origins = use.zones(default=self.block.zones)
        primaries: list[Address] = []
        for option in use.known_options("transfer", "catalog", "fallthrough", "max_memory"):
            if option.name == "transfer":
                option.expect(2, None, "from ADDRESS...")
                if option.args[0] == "to":
                    raise option.error("transfer to is retired", "use the transfer directive")
                option.choice(0, ["from"])
                primaries += (option.value(at, parse_peer) for at in range(1, len(option.args)))
            elif option.name == "catalog":
                for origin in origins:
                    earlier = self._allowed.get(origin, ())
                    self._allowed[origin] = Zones([*earlier, *option.zones(default=["."])])
            elif option.name == "max_memory":
                option.expect(1, usage="MIB")
                self._max_size = option.integer(low=1) << 20
        if not primaries:
            raise use.error("it has no primary", "add transfer from ADDRESS in its braces")
        self._replicas.update((origin, Replica(origin, primaries)) for origin in origins)

    async def start(self) -> None:
        for replica in list(self._replicas.values()):
            key = self.name, replica.origin, *replica.primaries
            replica.resume(await self.block.share(key, lambda: nullcontext(Copies())))
            self._resume(replica)

    def _resume(self, replica: Replica) -> None:
        if replica.zone:
            try:
                self.prepare(replica, replica.zone)()
            except ValueError:
                replica.replace(None)  # it has become a catalog in this reload, and is none

    def activate(self) -> None:
        self._active = True
        for origin, replica in self._replicas.items():
            self._tasks[origin] = self.block.spawn(replica.follow(self))

    def notified(self, request: Request, origin: str) -> Response:
        replica, client = self._replicas[origin], request.client
        if all(client != host for host, _ in replica.primaries):
            self.log.info("Dropping notify from %s for %s", client, origin)
            return request.drop()
        replica.notify()
        return request.reply()

    def room_for(self, replica: Replica) -> int:
        return self._max_size - sum(self._sizes.values()) + self._sizes.get(replica.origin, 0)

    def prepare(self, replica: Replica, zone: Zone) -> Callable[[], None]:
        origin = replica.origin
        members = read_catalog(zone) if origin in self._allowed else None

        def finish() -> None:
            self._sizes[origin] = zone.size
            if members is not None:
                self._apply(replica, members)
            if self._active:
                notify_secondaries(self.block, origin)

        return finish

    def _apply(self, catalog: Replica, listed: dict[str, Member]) -> None:
        name, allowed = catalog.origin, self._allowed[catalog.origin]
        members = {origin: member for origin, member in listed.items() if allowed.covers(origin)}
        if skipped := len(listed) - len(members):
            entry = "skipped %d members of the catalog %s, which are outside its zones"
            self.log.warning(entry, skipped, name)
        for origin in self._members.get(name, {}).keys() - members.keys():
            if self._catalog_of.get(origin) == name:
                self._remove(origin)
                self.log.info("Removed catalog member zone %s from catalog %s", origin, name)
        self._members[name] = members
        for origin, member in members.items():
            holder, old = self._catalog_of.get(origin), self._replicas.get(origin)
            if old and holder == name and old.member_id == member.id:
                continue
            if old and holder != name:
                if holder is None or self._members[holder][origin].next_catalog != name:
                    entry = "skipped the member %s of the catalog %s: the zone is served already"
                    self.log.warning(entry, origin, name)
                    continue
                if copy := old.copies.get((origin, member.id)):
                    catalog.copies[origin, member.id] = copy
            if old:
                self._remove(origin)
            self._add(Replica(origin, catalog.primaries, member.id), catalog)

    def _add(self, replica: Replica, catalog: Replica) -> None:
        origin = replica.origin
        self._replicas[origin] = self.served[origin] = replica
        self._catalog_of[origin] = catalog.origin
        replica.resume(catalog.copies)
        self._resume(replica)
        self.listing.bump()
        if self._active:
            self._tasks[origin] = self.block.spawn(replica.follow(self))
            self.log.info("Added catalog member zone %s from catalog %s", origin, catalog.origin)

    def _remove(self, origin: str) -> None:
        replica = self._replicas.pop(origin)
        replica.copies.pop(replica.key, None)
        del self.served[origin], self._catalog_of[origin]
        self._sizes.pop(origin, None)
        if task := self._tasks.pop(origin, None):
            task.cancel()
        self.listing.bump()
