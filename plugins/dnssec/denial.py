"""NSEC records that deny one name or type and reveal no other: "black lies" (RFC 9824)."""

from functools import cache

import dns.name
from dns.rdtypes.ANY.NSEC import Bitmap

from corepy import TYPES, Record, encode_name

# What a name is said to have. A resolver may conclude that it has nothing else.
_ANYWHERE = "A HINFO TXT AAAA LOC SRV CERT SSHFP RRSIG NSEC TLSA HIP OPENPGPKEY SPF"
_AT_CUT = f"{_ANYWHERE} NS"
_AT_APEX = f"{_AT_CUT} SOA MX DNSKEY"


def deny_type(name: str, type: str, zone: str, ttl: int) -> Record:
    """The name exists, without this type."""
    types = _AT_APEX if name == zone else _AT_CUT if type == "DS" else _ANYWHERE
    kept = [kind for kind in types.split() if kind != type or type == "NSEC"]
    wire = encode_name(name)
    return _nsec(name, ttl, b"\1\0" + wire if len(wire) <= 253 else _beside(name, zone), kept)


def deny_signed_child(name: str, zone: str, ttl: int) -> Record:
    """The name is delegated, and has no DS record."""
    return _nsec(name, ttl, _beside(name, zone), _AT_CUT.split())


def _beside(name: str, zone: str) -> bytes:
    """The first possible name after this one and all below it (RFC 4471)."""
    this, origin = (dns.name.from_wire(encode_name(each), 0)[0] for each in (name, zone))
    return this.successor(origin, prefix_ok=False).to_digestable()


def _nsec(name: str, ttl: int, following: bytes, types: list[str]) -> Record:
    return Record(name, "NSEC", ttl, following + _bitmap(*types))


@cache
def _bitmap(*types: str) -> bytes:
    windows = Bitmap.from_rdtypes([TYPES[kind] for kind in types]).windows  # type: ignore[misc]
    return b"".join(bytes([number, len(bits)]) + bits for number, bits in windows)
