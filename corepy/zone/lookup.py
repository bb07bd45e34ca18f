"""The answer that a zone gives to one query."""

from itertools import islice

from ..plugin.request import Request
from ..wire.codes import TYPE_NAMES
from ..wire.names import encode_name
from ..wire.record import Record
from ..wire.response import Response
from .data import Zone, wildcard_below
from .partial import PartialZone

MAX_CHAIN = 16
MAX_HOSTS = 1000
"""Whose addresses are added to one answer. Hardly more fit in a message."""
_WANT_ADDRESSES = ("MX", "SRV", "SVCB", "HTTPS")
_HUGE_SET = 500
_CUT_EARLY = ("SRV", "TXT", "NAPTR", "SVCB", "HTTPS")
"""Their data is never compressed, and `loadbalance` leaves their order alone."""
_RECORD_HEAD = 12


class Lookup:
    def __init__(self, zone: Zone, request: Request) -> None:
        self._zone, self._request = zone, request
        self._partial = zone if isinstance(zone, PartialZone) else None
        self._type, self._signed = request.type, request.dnssec_ok
        self._answer: list[Record] = []
        self._proofs: list[Record] = []

    async def respond(self) -> Response | None:
        """None if the zone has no record at all for the name: see `absent`."""
        name, zone = self._request.name, self._zone
        if self._partial:
            await self._partial.fetch_path(name)
        is_bare = zone.soa_is_made_up and name == zone.origin and len(zone.nodes[name]) == 1
        if is_bare and self._type != "SOA":
            return None  # the store has nothing for it, so it may fall through
        if name == zone.origin and self._type == "NS" and (servers := self._find(name, "NS")):
            return self._request.reply(servers, additional=await self._glue(servers))
        path = zone.path_to(name)
        for step in path:
            if self._is_cut(step, name):
                return await self._refer(step)
            if step != name and "DNAME" in zone.nodes[step]:
                return await self._redirect(step)
        if path[-1] == name:
            return await self._from_node(name) if zone.nodes[name] else None
        if (wildcard := wildcard_below(path[-1])) not in zone.nodes:
            return None
        self._request.set_metadata("zone/wildcard", wildcard)
        return await self._from_node(wildcard)

    def absent(self) -> Response:
        name = self._request.name
        if name in self._zone.nodes:
            return self._negative("NOERROR", name)
        return self._negative("NXDOMAIN", name, wildcard_below(self._zone.path_to(name)[-1]))

    def _find(self, name: str, type: str) -> list[Record]:
        return self._zone.find(name, type, self._signed)

    def _is_cut(self, step: str, name: str) -> bool:
        """A DS record at a cut is the parent's to give."""
        delegated = step != self._zone.origin and "NS" in self._zone.nodes[step]
        return delegated and not (step == name and self._type == "DS")

    async def _from_node(self, owner: str) -> Response:
        name = self._request.name
        aliased = self._type != "CNAME" and "CNAME" in self._zone.nodes[owner]
        records = self._find(owner, "CNAME" if aliased else self._type)
        if not records:
            return self._negative("NOERROR", owner, name)
        if owner != name:
            records = [record._replace(name=name) for record in records]
            self._proofs = self._zone.proofs(name) if self._signed else []
        self._answer += records
        return await self._follow(records[0]) if aliased else await self._positive()

    async def _redirect(self, owner: str) -> Response:
        name, records = self._request.name, self._find(owner, "DNAME")
        self._answer += records
        target = name.removesuffix(owner.lstrip(".")) + _target(records[0]).lstrip(".")
        if target == name:
            return self._request.fail(error=f"the DNAME at {owner} points to itself")
        try:
            alias = Record(name, "CNAME", records[0].ttl, encode_name(target))
        except ValueError:
            return self._request.reply(self._answer, rcode="YXDOMAIN")
        self._answer.append(alias)
        return await self._positive() if self._type == "CNAME" else await self._follow(alias)

    async def _follow(self, alias: Record) -> Response:
        """Add what a CNAME leads to. A name that the file does not list is asked of the server."""
        zone, seen = self._zone, {alias.name}
        while (name := _target(alias)) not in seen and len(seen) < MAX_CHAIN:
            seen.add(name)
            if self._partial and zone.holds(name):
                await self._partial.fetch_path(name)
            for step in zone.path_to(name) if zone.holds(name) else ():
                if self._is_cut(step, name):
                    return await self._refer(step)
            if not zone.nodes.get(name):
                return await self._ask_server(name)
            aliases = self._find(name, "CNAME")
            self._answer += aliases or self._find(name, self._type)
            if not aliases:
                if self._type == "NS" and name != zone.origin:
                    # The zone's own NS records would make this look like a referral.
                    return self._negative("NOERROR")
                break
            alias = aliases[0]
        response = await self._positive()
        if _target(alias) == self._request.name and not zone.nodes.get(self._request.name):
            # The circle goes through a wildcard or a DNAME, so no record in the zone ends it.
            response.rcode, response.error = "SERVFAIL", f"the CNAME at {alias.name} loops"
        return response

    async def _ask_server(self, name: str) -> Response:
        reply = await self._request.lookup(name, self._type)
        answer, authority, _ = reply.records()
        self._answer = list(dict.fromkeys(self._answer + answer))
        if self._signed and self._zone.holds(name):
            self._proofs += (record for record in authority if _is_proof(record))
        is_empty = reply.rcode == "NOERROR" and not (answer or reply.truncated)
        if reply.rcode == "NXDOMAIN" or is_empty:
            return self._negative(reply.rcode)
        response = await self._positive()
        response.truncated |= reply.truncated
        if reply.rcode == "SERVFAIL":
            response.rcode, response.error = reply.rcode, reply.error
        return response

    def _truncated(self) -> Response | None:
        """For a huge answer that cannot fit, just enough of it to fill the reply."""
        if len(self._answer) < _HUGE_SET or self._type not in _CUT_EARLY:
            return None
        room = self._request.max_size
        for count, record in enumerate(self._answer, 1):
            room -= _RECORD_HEAD + len(record.rdata) if record.type == self._type else 0
            if room < 0:
                self._request.forbid_caching()  # nor what another plugin makes of this part
                response = self._request.reply(self._answer[:count])
                response.truncated = True
                return response
        return None

    async def _positive(self) -> Response:
        if response := self._truncated():
            return response
        wanting = (record for record in self._answer if record.type in _WANT_ADDRESSES)
        hosts = [*filter(self._zone.holds, map(_target, islice(wanting, MAX_HOSTS)))]
        return self._request.reply(
            self._answer,
            authority=[*self._find(self._zone.origin, "NS"), *dict.fromkeys(self._proofs)],
            additional=await self._addresses(hosts) if hosts else (),
        )

    def _negative(self, rcode: str, *denied: str) -> Response:
        proofs = self._proofs + self._zone.proofs(*denied) if self._signed else []
        authority = [*self._find(self._zone.origin, "SOA"), *dict.fromkeys(proofs)]
        return self._request.reply(self._answer, authority=authority, rcode=rcode)

    async def _refer(self, cut: str) -> Response:
        servers = self._zone.find(cut, "NS")
        security = (self._find(cut, "DS") or self._find(cut, "NSEC")) if self._signed else []
        response = self._request.reply(
            self._answer, authority=servers + security, additional=await self._glue(servers)
        )
        response.authoritative = bool(self._answer)
        return response

    async def _glue(self, servers: list[Record]) -> list[Record]:
        """The addresses of name servers that lie within what they serve."""
        suffix = "." + servers[0].name.lstrip(".")
        hosts = (_target(record) for record in servers if record.type == "NS")
        return await self._addresses([host for host in hosts if f".{host}".endswith(suffix)])

    async def _addresses(self, hosts: list[str]) -> list[Record]:
        if self._partial:
            await self._partial.fetch(hosts)
        return [
            record
            for host in dict.fromkeys(hosts)
            for record in self._find(host, "A") + self._find(host, "AAAA")
        ]


def _is_proof(record: Record) -> bool:
    covered = TYPE_NAMES[int.from_bytes(record.rdata[:2])] if record.type == "RRSIG" else None
    return "NSEC" in (record.type, covered)


def _target(record: Record) -> str:
    # Their data starts as an MX record's does: a priority, then a name.
    like = record._replace(type="MX") if record.type in ("SVCB", "HTTPS") else record
    return (like.target or ".").lower()
