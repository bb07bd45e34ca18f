"""A fault's `count` is of look-ups. This tells which queries belong to one that it has hit.

A look-up is A and AAAA, under several search domains, each sent again after a failure. glibc, musl
and c-ares send a query again with the same id. Go takes a new one, and is known by its EDNS record.
"""

from time import time
from typing import Literal
from zlib import crc32

import msgspec

from corepy.control.fault import FaultSpec

from ...shared.lookups import Lookup

OPEN_SECONDS = 15
"""How long a look-up may pause. A resolver tries twice, and waits 5 s each time."""
_STEP_SECONDS = 5
"""The same for the next search domain, if the one before was answered."""
_PAIR_SECONDS = 2
_MAX_OPEN = 128
_MAX_QUERIES = 48
_GO_UDP_SIZE = 1232
_PAIR = {"A", "AAAA"}

Verdict = Literal["repeat", "join", "begin", "supersede", "miss"]
"""With `supersede` it misses too, and shows that the client has gone on to another look-up."""
MISSES = "supersede", "miss"


class Sent(msgspec.Struct, array_like=True):
    name: int
    """A checksum, as each written name is, so that a status stays small."""
    type: str
    id: int
    time: float


class OpenLookup(msgspec.Struct):
    client: str
    written: list[int]
    queries: list[Sent]
    superseded: bool = False
    """A query for a further search domain is the next look-up's."""


class Claim(msgspec.Struct):
    """A query that a counted fault covers."""

    client: str
    written: list[int]
    query: Sent
    may_begin: bool
    """The fault's probability has not spared it."""
    retries_anew: bool
    """If it fails, its sender tries once more with another id."""
    patience: float

    @staticmethod
    def of(lookup: Lookup, spec: FaultSpec, may_begin: bool) -> "Claim":
        request, edns = lookup.request, lookup.request.query.edns
        written = [crc32(name.encode()) for name in lookup.written]
        like_go = edns is not None and edns.udp_size == _GO_UDP_SIZE and not edns.options
        fails = spec.drop or spec.rcode not in (None, "NOERROR", "NXDOMAIN")
        query = Sent(written[-1], request.type, request.query.id, round(time(), 3))
        patience = OPEN_SECONDS if spec.drop else _STEP_SECONDS
        return Claim(request.client, written, query, may_begin, like_go and fails, patience)


class Usage(msgspec.Struct):
    """For a DNSFault in a cluster, the replicas share it as `status.usage`."""

    generation: int = 0
    revision: int = 0
    """Grows with each write of the status."""
    hits: int = 0
    lookups: list[OpenLookup] = []

    @property
    def is_open(self) -> bool:
        """Whether more queries may come for a look-up that it has hit."""
        return any(_is_recent(lookup, time()) for lookup in self.lookups)

    def judge(self, claim: Claim, count: int) -> tuple[Verdict, OpenLookup | None]:
        query = claim.query
        own = [lookup for lookup in reversed(self.lookups) if _may_hold(lookup, claim)]
        for lookup in own:
            if (query.name, query.type, query.id) in (
                (x.name, x.type, x.id) for x in lookup.queries
            ):
                return "repeat", lookup
        for lookup in own:
            if _continues(lookup, claim):
                return "join", lookup
        if claim.may_begin and self.hits < count:
            return "begin", None
        return ("supersede", own[0]) if own and not own[0].superseded else ("miss", None)

    def take(self, claim: Claim, count: int) -> Verdict:
        verdict, lookup = self.judge(claim, count)
        if verdict == "join" and lookup:
            lookup.written = [name for name in lookup.written if name in claim.written]
            lookup.queries.append(claim.query)
        elif verdict == "supersede":
            for earlier in self.lookups:
                earlier.superseded |= _may_hold(earlier, claim)
        elif verdict == "begin":
            self.hits += 1
            recent = [each for each in self.lookups if _is_recent(each, claim.query.time)]
            new = OpenLookup(claim.client, claim.written, [claim.query])
            self.lookups = [*recent, new][-_MAX_OPEN:]
        return verdict


def _is_recent(lookup: OpenLookup, moment: float) -> bool:
    return bool(lookup.queries) and moment - lookup.queries[-1].time < OPEN_SECONDS


def _may_hold(lookup: OpenLookup, claim: Claim) -> bool:
    return (
        lookup.client == claim.client
        and _is_recent(lookup, claim.query.time)
        and not set(lookup.written).isdisjoint(claim.written)
    )


def _continues(lookup: OpenLookup, claim: Claim) -> bool:
    query, sent, last = claim.query, lookup.queries, lookup.queries[-1]
    if len(sent) >= _MAX_QUERIES or query.time - last.time > claim.patience:
        return False
    if query.type != last.type and {query.type, last.type} != _PAIR:
        return False
    step = [each for each in sent if each.name == query.name]
    if not step:
        return not lookup.superseded
    if query.name != last.name:
        return False  # that look-up has gone on to another search domain
    same = [each for each in step if each.type == query.type]
    if not same:
        return query.time - step[0].time < _PAIR_SECONDS
    return claim.retries_anew and len(same) == 1
