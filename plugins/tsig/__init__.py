"""tsig: check the signatures of queries, sign their replies, and refuse unsigned ones."""

from collections.abc import Callable

from msgspec.structs import replace

from corepy import TYPES, Directive, Handler, Plugin, Request, Response, WireError, Zones, provides

from ..shared.interfaces import SigningKeys
from ..shared.zone.messages import find_signature
from .keys import read_secrets
from .signature import Transaction, with_additionals

_OPCODES = {"QUERY": 0, "IQUERY": 1, "STATUS": 2, "NOTIFY": 4, "UPDATE": 5}
_CAUSES = {
    "BADKEY": "its key or algorithm is unknown",
    "BADSIG": "its signature does not match the secret",
    "BADTIME": "its time is too far from this server's clock",
}


@provides(SigningKeys)
class Tsig(Plugin):
    name = "tsig"
    replayable = True
    sees_dns_updates = True
    in_diagnosis = "skip"
    zones: Zones

    def __init__(self, directive: Directive) -> None:
        self.zones = directive.zones(default=self.block.zones)
        directive.known_options("secret", "secrets", "require", "require_opcode")
        self._own = read_secrets(directive, self.block)
        self.key_names = frozenset(self._own)
        self._types = _required(directive.option("require"), TYPES.__getitem__, "TYPE")
        self._opcodes = _required(directive.option("require_opcode"), _opcode, "OPCODE")

    def link(self) -> None:
        """As in CoreDNS, the blocks on one port know each other's keys."""
        self._secrets: dict[str, bytes] = {}
        ports = {port for _, port in self.block.keys}
        for other in self.block.configuration.find_all(Tsig):
            if any(port in ports for _, port in other.block.keys):
                self._secrets |= other._own
        self._secrets |= self._own

    def knows(self, key_name: str) -> bool:
        return key_name in self._secrets

    async def serve(self, request: Request, next: Handler) -> Response:
        query, data = request.query, request.query.data
        has_more = int.from_bytes(data[10:12]) > (query.edns is not None)
        try:
            start = find_signature(data) if has_more else None
            transaction = Transaction(data, start, self._secrets) if start else None
        except WireError:
            return request.fail("FORMERR")
        if transaction is None:
            if query.qtype in self._types or query.flags >> 11 & 0xF in self._opcodes:
                request.forbid_caching()  # an inner look-up passes only for a signed query
                if not request.signed_by:
                    return request.fail("REFUSED")
            return await next(request)
        request.sign_replies(transaction)
        if cause := _CAUSES.get(transaction.error):
            entry = "refused a message from %s for %s with the key %s: %s"
            self.log.warning(entry, request.client, request.name, transaction.key_name, cause)
            return request.fail("NOTAUTH")
        bare = replace(query, data=with_additionals(data[:start], -1))
        return await next(replace(request, query=bare))


def _required(option: Directive | None, parse: Callable[[str], int], what: str) -> range | set[int]:
    if option is None or option.expect(1, None, f"all|none|{what}...")[0] == "none":
        return set()
    if option.args[0] == "all":
        return range(1 << 16)
    return {option.value(index, parse) for index in range(len(option.args))}


def _opcode(word: str) -> int:
    if word.upper() not in _OPCODES:
        raise ValueError(f"{word!r} is not an opcode; write one of {', '.join(_OPCODES)}")
    return _OPCODES[word.upper()]
