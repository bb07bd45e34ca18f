"""Checking a message's TSIG record and signing the replies to it (RFC 8945), with dnspython."""

from collections.abc import Mapping
from struct import pack
from time import time
from typing import Any, cast

import dns.exception
import dns.name
import dns.rdata
import dns.tsig
import dns.wire
from dns.rdtypes.ANY.TSIG import TSIG

from corepy import CLASSES, RCODES, TYPES, WireError, decode_name

FUDGE = 300
"""Seconds by which the clocks may differ, for a reply."""
_HEAD = pack("!HHI", TYPES["TSIG"], CLASSES["ANY"], 0)
_MAC_SIZES = {name: size for name, size in dns.tsig.mac_sizes.items() if name != dns.tsig.GSS_TSIG}


class Transaction:
    """One signed message and its replies. A damaged TSIG record is a WireError."""

    def __init__(self, message: bytes, start: int, secrets: Mapping[str, bytes]) -> None:
        try:
            parser = dns.wire.Parser(message, start)
            self._owner = dns.name.from_wire_parser(parser)
            if parser.get_bytes(len(_HEAD)) != _HEAD:
                raise WireError("the TSIG record has the wrong class or TTL")
            with parser.restrict_to(parser.get_uint16()):
                self._theirs = cast(TSIG, dns.rdata.from_wire_parser("ANY", "TSIG", parser))
        except dns.exception.DNSException:
            raise WireError("the TSIG record is damaged") from None
        self.key_name = decode_name(self._owner.to_digestable())
        self._key: dns.tsig.Key | None = None
        self._context: Any = None
        self.error = self._verify(message, start, secrets.get(self.key_name))
        """NOERROR, BADKEY, BADSIG or BADTIME."""
        mac_size = _MAC_SIZES[self._theirs.algorithm] if self._key else 0
        self.size = len(self._pack(self._unsigned())) + mac_size

    def _verify(self, message: bytes, start: int, secret: bytes | None) -> str:
        theirs = self._theirs
        if secret is None or theirs.algorithm not in _MAC_SIZES:
            return "BADKEY"
        key = dns.tsig.Key(self._owner, secret, theirs.algorithm)
        try:
            # The time is judged after the MAC, as only a key's holder may get a signed reply.
            dns.tsig.validate(message, key, self._owner, theirs, theirs.time_signed, b"", start)  # type: ignore[no-untyped-call]
        except dns.exception.DNSException:
            return "BADSIG"
        self._key = key
        return "BADTIME" if abs(time() - theirs.time_signed) > theirs.fudge else "NOERROR"

    def _unsigned(self) -> TSIG:
        signed_at, other = int(time()), b""
        if self.error == "BADTIME":
            signed_at, other = self._theirs.time_signed, signed_at.to_bytes(6)
        fields = {"time_signed": signed_at, "fudge": FUDGE, "mac": b"", "other": other}
        return cast(TSIG, self._theirs.replace(error=RCODES[self.error], **fields))

    def _pack(self, record: TSIG) -> bytes:
        data = record.to_wire() or b""
        # In the sender's letter case: Go clients look for their secret under this very name.
        return (self._owner.to_wire() or b"") + _HEAD + len(data).to_bytes(2) + data

    def sign(self, message: bytes) -> bytes:
        """Add the TSIG record. Each message's MAC covers that of the one before it."""
        record = self._unsigned()
        if self._key:
            record, self._context = dns.tsig.sign(  # type: ignore[no-untyped-call]
                message,
                self._key,
                record,
                record.time_signed,
                self._theirs.mac,
                self._context,
                True,
            )
        return with_additionals(message, +1) + self._pack(record)


def with_additionals(message: bytes, change: int) -> bytes:
    """The message, with another count of additional records in its header."""
    return message[:10] + (int.from_bytes(message[10:12]) + change).to_bytes(2) + message[12:]
