"""dns64 [PREFIX]: make AAAA records from A records, for clients behind NAT64 (RFC 6147)."""

from ipaddress import IPv6Network

from corepy import CD, TC, TYPES, Counter, Directive, Handler, Plugin, Record, Request, Response

from ..shared.repeats import merged_uses

WELL_KNOWN_PREFIX = "64:ff9b::/96"
TTL_WITHOUT_SOA = 600
_RESERVED_BYTE = 8
_TRANSLATED = Counter(
    "coredns_dns64_requests_translated_total", "Queries that dns64 translated.", ("server",)
)


class Dns64(Plugin):
    name = "dns64"
    in_diagnosis = "run"
    repeatable = True
    replayable = True

    def __init__(self, directive: Directive) -> None:
        directive = merged_uses(self)
        directive.expect(0, 1, "[PREFIX]")
        self._prefix = directive.value(0, _parse_prefix, _parse_prefix(WELL_KNOWN_PREFIX))
        for option in directive.known_options("prefix", "translate_all", "allow_ipv4"):
            if option.name == "prefix":
                option.expect(1, usage="PREFIX")
                self._prefix = option.value(0, _parse_prefix)
            else:
                option.expect(0)
        self._translate_all = directive.option("translate_all") is not None
        self._allow_ipv4 = directive.option("allow_ipv4") is not None

    async def serve(self, request: Request, next: Handler) -> Response:
        if request.type != "AAAA" or request.klass != "IN":
            return await next(request)
        # The address that was asked has the client's family, and reading it allows replay.
        if not self._allow_ipv4 and ":" not in request.origin.address:
            return await next(request)
        if request.dnssec_ok and request.query.flags & CD:
            return await next(request)  # the client validates, and a made-up record is bogus
        original = await next(request)
        if not self._needs_translation(original):
            return original
        found = await request.lookup(request.name, "A")
        if found.error or found.dropped or found.rcode not in ("NOERROR", "NXDOMAIN"):
            return found
        request.count(_TRANSLATED.labels(request.origin.server))
        soa_ttls = (record.ttl for record in original.records()[1] if record.type == "SOA")
        ttl = min(soa_ttls, default=TTL_WITHOUT_SOA)
        answer, authority, additional = found.records()
        response = request.respond(flags=found.flags & TC)
        response.set_records([self._translate(r, ttl) for r in answer], authority, additional)
        return response

    def _needs_translation(self, response: Response) -> bool:
        if response.error or response.dropped or response.rcode == "NXDOMAIN":
            return False
        # What was cut off a truncated reply may be real AAAA records.
        return self._translate_all or not (
            response.truncated or TYPES["AAAA"] in response.body.answer_types
        )

    def _translate(self, record: Record, max_ttl: int) -> Record:
        if record.type != "A":
            return record
        address = self._prefix + record.rdata
        if len(self._prefix) <= _RESERVED_BYTE:  # RFC 6052, section 2.2
            address = address[:_RESERVED_BYTE] + b"\0" + address[_RESERVED_BYTE:]
        return Record(record.name, "AAAA", min(record.ttl, max_ttl), address.ljust(16, b"\0"))


def _parse_prefix(text: str) -> bytes:
    try:
        network = IPv6Network(text, strict=False)
    except ValueError:
        raise ValueError(f"{text!r} is not an IPv6 prefix such as {WELL_KNOWN_PREFIX}") from None
    if network.prefixlen not in range(32, 97, 8):
        raise ValueError(f"the length of {text} must be a multiple of 8, from 32 to 96")
    return network.network_address.packed[: network.prefixlen // 8]
