"""update: change zones by dynamic updates (RFC 2136)."""

import asyncio
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial

from corepy import (
    CLASSES,
    Directive,
    Handler,
    Record,
    Request,
    Response,
    WireError,
    run_between_queries,
)
from corepy.zone.data import Zone
from corepy.zone.server import OPCODE, ServedZone, ZoneServer, notify_secondaries

from .changes import Changes
from .policy import Policy
from .transaction import Transaction, UpdateError

MAX_MEMORY = 16
"""MiB for the changes to all zones of a block, unless `max_memory` says otherwise."""
MAX_WAITING = 1 << 20
"""Bytes of messages that wait for their turn."""
_UPDATE = 5 << 11


class Update(ZoneServer):
    """update [ZONES...] { key NAME...; unsigned [CIDR...]; max_memory MIB; fallthrough }"""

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
        self._changes: dict[str, Changes] = {}
        self._waiting = 0
        self.block.takes_dns_updates = True

    def link(self) -> None:
        super().link()
        block = self.block
        self._others = [p for p in block.plugins if isinstance(p, ZoneServer) and p is not self]
        secondary = block.plugin("secondary")
        for origin, policy in self._policies.items():
            if secondary and origin in secondary.served:
                raise policy.use.error(f"{origin} is a secondary zone", "update its primary")
            if not block.zones.covers(origin):
                block.warn(policy.use, f"no update for {origin} comes to this block")
            policy.find_keys(block, origin)

    async def start(self) -> None:
        self._turn = await self.block.share(self.name, lambda: nullcontext(asyncio.Lock()))
        for origin in self._policies:
            key = self.name, origin, self.block.view
            changes = await self.block.share(key, partial(_new_changes, origin))
            self._changes[origin], self.served[origin] = changes, ServedZone(origin, changes.blank)
            for server in (self, *self._others):
                if server.name != "secondary":
                    server.overlays[origin] = changes

    def activate(self) -> None:
        for origin in self.served:
            if self._server_of(origin) is self:
                notify_secondaries(self.block, origin)

    def _server_of(self, origin: str) -> ZoneServer:
        return next((other for other in self._others if origin in other.served), self)

    def transfer(self, zone: str) -> Iterable[Record] | None:
        return super().transfer(zone) if self._server_of(zone) is self else None

    async def serve(self, request: Request, next: Handler) -> Response:
        if request.query.flags & OPCODE == _UPDATE:
            return await self._update(request)
        if origin := self.origin_of(request.name):
            for other in self._others:
                request.depend_on(other.listing)
                if len(other.origin_of(request.name) or "") >= len(origin):
                    return await next(request)
        return await super().serve(request, next)

    async def _update(self, request: Request) -> Response:
        try:
            await self._admit(request)
        except (UpdateError, WireError) as error:
            rcode = error.rcode if isinstance(error, UpdateError) else "FORMERR"
            entry = "%s for an update of %s from %s: %s"
            self.log.info(entry, rcode, request.name, request.client, error)
            return request.fail(rcode)
        return request.fail("NOERROR")

    async def _admit(self, request: Request) -> None:
        query = request.query
        if request.type != "SOA":
            raise UpdateError("FORMERR", "its zone section is not of type SOA")
        if query.qclass != CLASSES["IN"] or request.name not in self._policies:
            raise UpdateError("NOTAUTH", f"update has only {', '.join(self._policies)}")
        self._policies[request.name].check(request)
        if self._waiting + len(query.data) > MAX_WAITING:
            raise UpdateError("SERVFAIL", "too many updates are waiting")
        self._waiting += len(query.data)
        try:
            async with self._turn:
                await self._apply(request)
        finally:
            self._waiting -= len(query.data)

    async def _apply(self, request: Request) -> None:
        origin, changes = request.name, self._changes[request.name]
        base = self._base(origin)
        sets = await run_between_queries(Transaction(changes.over(base)).run(request.query.data))
        if not sets:
            return
        growth = changes.size_after(base, sets) - changes.size
        if growth > max(0, self._max_size - sum(each.size for each in self._changes.values())):
            cause = f"the changes would take over {self._max_size >> 20} MiB; raise max_memory"
            raise UpdateError("REFUSED", cause)
        changes.commit(base, sets)
        entry = "%s changed %d sets of records in %s, which has the serial %d now"
        who = f"{request.client} with the key {k}" if (k := request.signed_by) else request.client
        self.log.info(entry, who, len(sets), origin, changes.over(base).serial)
        notify_secondaries(self.block, origin)

    def _base(self, origin: str) -> Zone:
        server = self._server_of(origin)
        if origin not in server.overlays:
            raise UpdateError("NOTAUTH", "a catalog has made it a secondary zone")
        if (base := server.served[origin].zone) is None:
            raise UpdateError("SERVFAIL", "the zone's file is not loaded")
        if base.find(origin, "RRSIG"):
            raise UpdateError("REFUSED", "the zone's file is signed; sign with dnssec instead")
        return base


def _new_changes(origin: str) -> nullcontext[Changes]:
    return nullcontext(Changes(origin))
