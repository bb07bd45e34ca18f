"""dnssec: sign replies on the fly."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from corepy import (
    TYPES,
    Directive,
    Gauge,
    Handler,
    Plugin,
    Record,
    Request,
    Response,
    Steps,
    Zones,
    before_scrape,
    now,
    run_between_queries,
)
from corepy.zone.server import OPCODE

from ..shared.extras import require_extra
from .denial import deny_signed_child, deny_type
from .signatures import Signatures

if TYPE_CHECKING:
    from .keys import Key

MAX_ADDITIONAL = 64
"""Sets of additional records that get a signature, which they may go without (RFC 4035)."""
MAX_SIGNED = 65535
"""Bytes. A larger answer is cut short on any transport, so no signature could be checked."""
KEY_TTL = 3600
_REPLAY_SECONDS = 60
_ENTRIES = Gauge("coredns_dnssec_cache_entries", "Signatures in the cache.", ["server", "type"])


class Dnssec(Plugin):
    """dnssec [ZONES...] { key file KEY...; cache_capacity CAPACITY }"""

    name = "dnssec"
    replayable = True
    in_diagnosis = "skip"

    def __init__(self, directive: Directive) -> None:
        require_extra(directive, "dnssec", "cryptography")
        self._zones = directive.zones(default=self.block.zones)
        self._keys: list[Key] = []
        capacity = 10_000
        for option in directive.known_options("key", "cache_capacity"):
            if option.name == "key":
                self._keys += self._read_keys(option)
            else:
                option.expect(1, usage="CAPACITY")
                capacity = option.integer()
        if not directive.option("key"):
            self.block.warn(directive, "it signs nothing; add key file KEY in its braces")
        self.zones = self._zones if self._keys else ()
        self._signatures = Signatures(self._keys, capacity)
        self._servers: set[str] = set()
        self._stop_measuring: Callable[[], None] | None = None

    def _read_keys(self, option: Directive) -> list["Key"]:
        from .keys import read_key

        if option.expect(2, None, "file KEY...")[0] == "aws_secretsmanager":
            cause = "corepy does not support aws_secretsmanager"
            raise option.error(cause, "mount the key's two files, and write key file KEY")
        option.choice(0, ["file"])
        keys = [key for name in option.args[1:] if (key := read_key(option, name, self.block))]
        for key in keys:
            if not any(map(Zones([key.owner]).covers, self._zones)):
                cause = f"a key for {key.owner} cannot sign any of {', '.join(self._zones)}"
                raise option.error(cause, "use a key that was made for one of them")
        return keys

    def activate(self) -> None:
        self._stop_measuring = before_scrape(self._measure)

    async def stop(self) -> None:
        if self._stop_measuring:
            self._stop_measuring()

    def _measure(self) -> None:
        for server in self._servers:
            _ENTRIES.labels(server, "signature").set(len(self._signatures))

    async def serve(self, request: Request, next: Handler) -> Response:
        if request.query.flags & OPCODE or request.type in ("AXFR", "IXFR"):
            return await next(request)
        if request.type == "DNSKEY" and request.name in self._zones:
            data = dict.fromkeys(key.public.to_wire() or b"" for key in self._keys)
            response = request.reply(Record(request.name, "DNSKEY", KEY_TTL, key) for key in data)
        else:
            response = await next(request)
        if request.dnssec_ok and response.rcode in ("NOERROR", "NXDOMAIN") and not response.dropped:
            self._servers.add(request.origin.server)
            request.replay_until(now() + _REPLAY_SECONDS)
            await run_between_queries(self._sign_response(request, response))
        return response

    def _sign_response(self, request: Request, response: Response) -> Steps[None]:
        body = response.body
        if response.truncated and body.answers:
            return  # a signature holds only for a whole set
        if body.compressed and body.answers and body.ttl_offsets[body.answers - 1] > MAX_SIGNED:
            return
        yield
        is_referral = response.kind == "delegation"
        answer, authority, additional = response.records()
        yield
        name = _end_of_chain(request, answer)
        soa = next((record for record in authority if record.type == "SOA"), None)
        is_answered = any(request.type in (record.type, "ANY") for record in answer)
        if is_referral:
            cut = next(record for record in authority if record.type == "NS")
            proofs = [record for record in authority if record.type == "DS"]
            if not proofs and (zone := self._zones.match(cut.name.lower())):
                proofs = [deny_signed_child(cut.name.lower(), zone, cut.ttl)]
            proofs = yield from self._signed(request, proofs)
            response.set_records((), dict.fromkeys(authority + proofs), additional)
            return
        zone = self._zones.match(name)
        if soa and zone and not is_answered and not any(map(_signs_soa, authority)):
            denial = deny_type(name, request.type, zone, soa.ttl)
            if request.type == "NSEC":
                answer, authority = [*answer, denial], []
            else:
                authority = [soa, denial]
            response.rcode = "NOERROR"
        answer = yield from self._signed(request, answer)
        authority = yield from self._signed(request, authority)
        additional = yield from self._signed(request, additional, MAX_ADDITIONAL)
        yield
        response.set_records(answer, authority, additional)

    def _signed(
        self, request: Request, records: list[Record], limit: int | None = None
    ) -> Steps[list[Record]]:
        """The records, and after them the signatures of those in the zones."""
        sets: dict[tuple[str, str], list[Record]] = {}
        for record in records:
            if record.type != "RRSIG":
                sets.setdefault((record.name.lower(), record.type), []).append(record)
        signatures = []
        for (name, _), members in list(sets.items())[:limit]:
            if zone := self._zones.match(name):
                signatures += yield from self._signatures.of(members, zone, request)
        # What an inner look-up brought has been through here already.
        known = {record.rdata for record in records if record.type == "RRSIG"}
        return records + [record for record in signatures if record.rdata not in known]


def _end_of_chain(request: Request, answer: list[Record]) -> str:
    """The name that a denial is about: the question's, or the last that its CNAMEs lead to."""
    aliases = {r.name.lower(): (r.target or "").lower() for r in answer if r.type == "CNAME"}
    name = request.name
    while name in aliases:
        name = aliases.pop(name)
    return name


def _signs_soa(record: Record) -> bool:
    """Then the zone is signed already, and brings its own proofs."""
    return record.type == "RRSIG" and int.from_bytes(record.rdata[:2]) == TYPES["SOA"]
