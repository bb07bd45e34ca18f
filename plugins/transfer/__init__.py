"""transfer: hand out the zones of the block's other plugins, by AXFR and IXFR."""

from asyncio import Semaphore
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain

from corepy import (
    Directive,
    Handler,
    Plugin,
    Record,
    Request,
    Response,
    Zones,
    format_address,
    provides,
)
from corepy.zone.data import Zone, serial_of
from corepy.zone.server import ZoneNotifier, ZoneProvider

from ..shared.zone.peers import Address
from .notify import send_notify
from .outgoing import Copy, Outgoing, Transfers
from .rule import Rule

MESSAGE_SIZE = 16_000
"""Bytes of records. Other queries get a turn between messages."""
MAX_NOTIFYING = 32
"""Zones that one secondary is told of at once."""


@provides(ZoneNotifier)
class Transfer(Plugin):
    name = "transfer"
    repeatable = True
    replayable = True
    in_diagnosis = "skip"

    def __init__(self, directive: Directive) -> None:
        self._rules: dict[str, Rule] = {}
        for use in directive.occurrences:
            rule = Rule(use, self.block.zones)
            for zone in rule.zones:
                self._rules.setdefault(zone, rule)
        self._zones = Zones(self._rules)
        self._notifying: dict[tuple[str, Address], bool] = {}
        """The NOTIFY messages that are under way, and whether another is due after each."""
        self._turns: dict[Address, Semaphore] = defaultdict(lambda: Semaphore(MAX_NOTIFYING))

    def link(self) -> None:
        self._transfers = [p.transfer for p in self.block.find_all(ZoneProvider)]
        if not self._transfers:
            fix = "put it in the block that has the zone"
            self.block.warn(self.directive, f"no plugin here has a zone to transfer; {fix}")

    async def start(self) -> None:
        self._outgoing = await self.block.share(self.name, lambda: nullcontext(Transfers()))

    def _rule_for(self, name: str) -> Rule | None:
        zone = self._zones.match(name)
        return self._rules[zone] if zone else None

    def notify(self, zone: str) -> None:
        """Tell the zone's secondaries, in the background, that it has changed."""
        if rule := self._rule_for(zone):
            for secondary in rule.secondaries:
                is_under_way = (zone, secondary) in self._notifying
                self._notifying[zone, secondary] = True
                if not is_under_way:
                    self.block.spawn(self._notify(zone, secondary, rule.source))

    async def _notify(self, zone: str, secondary: Address, source: str | None) -> None:
        """One at a time, so that a burst of updates does not use up the sockets."""
        while self._notifying[zone, secondary]:
            self._notifying[zone, secondary] = False
            async with self._turns[secondary]:
                trouble = await send_notify(zone, secondary, source)
            if trouble:
                entry = 'notify for zone "%s" was not accepted by %s: %s'
                self.log.warning(entry, zone, format_address(*secondary), trouble)
        del self._notifying[zone, secondary]

    async def serve(self, request: Request, next: Handler) -> Response:
        if request.type not in ("AXFR", "IXFR"):
            return await next(request)
        if request.transport != "tcp":
            return request.fail("REFUSED")
        if (rule := self._rule_for(request.name)) is None:
            return await next(request)
        if not rule.allows(request.client):
            return request.fail("REFUSED")
        for transfer in self._transfers:
            if (records := transfer(request.name)) is not None:
                records = await records if isinstance(records, Awaitable) else records
                return self._respond(request, iter(records), self._copy(records))
        return await next(request)

    def _copy(self, records: Iterable[Record]) -> Copy | None:
        if not isinstance(records, Zone):
            return None
        # It names the same zone after a reload, and another in each view.
        zone = records.origin, self.block.view, *self.block.served()
        return Copy(zone, records.snapshot(), records.size)

    def _respond(self, request: Request, records: Iterator[Record], copy: Copy | None) -> Response:
        soa = next(records)
        serial = serial_of(soa)
        if request.type == "IXFR" and _is_up_to_date(request, serial):
            entry = 'Outgoing noop, incremental transfer for up to date zone "%s" to %s'
            self.log.info(entry + " for %d SOA serial", request.name, request.client, serial)
            return request.reply(soa)
        messages = self._messages(request, chain([soa], records, [soa]), serial)
        response = next(messages)
        response.more = outgoing = Outgoing(request, messages, self.log, copy)
        self._outgoing.add(outgoing)
        return response

    def _messages(
        self, request: Request, records: Iterable[Record], serial: int
    ) -> Iterator[Response]:
        count = 0
        for batch in _batches(records):
            count += len(batch)
            yield request.reply(batch)
        entry = 'Outgoing transfer of %d records of zone "%s" to %s for %d SOA serial'
        self.log.info(entry, count, request.name, request.client, serial)


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in records:
        needed = len(record.name) + 11 + len(record.rdata)
        if batch and size + needed > MESSAGE_SIZE:
            yield batch
            batch, size = [], 0
        batch.append(record)
        size += needed
    yield batch


def _is_up_to_date(request: Request, serial: int) -> bool:
    """Whether the SOA record in an IXFR query has this serial. If in doubt, it has not."""
    import dns.exception
    import dns.message
    import dns.rdatatype

    try:
        authority = dns.message.from_wire(request.query.data, keyring=False).authority
    except dns.exception.DNSException:
        return False
    return any(r.rdtype == dns.rdatatype.SOA and r[0].serial == serial for r in authority if r)
