"""The OPT record (RFC 6891)."""

from collections.abc import Iterable
from struct import Struct

import msgspec

from .codes import COOKIE, EXPIRE, KEEPALIVE, MIN_UDP_SIZE, NSID, OPT, PADDING, WireError

Option = tuple[int, bytes]

OPT_START = b"\0\0\x29"
"""The empty name and the type."""
_OPT = Struct("!xHHBBHH")
_OPTION = Struct("!HH")
_DNSSEC_OK = 0x8000
# What CoreDNS sends back when the reply brings no options of its own.
_ECHOED = frozenset({NSID, EXPIRE, COOKIE, KEEPALIVE, PADDING})


class Edns(msgspec.Struct, frozen=True, gc=False):
    udp_size: int
    dnssec_ok: bool
    options: tuple[Option, ...]
    version: int
    high_rcode: int
    echo: bytes
    """The OPT record for a reply that has no options of its own."""


def pack_opt(udp_size: int, dnssec_ok: bool, options: Iterable[Option], rcode: int = 0) -> bytes:
    data = b"".join([_OPTION.pack(code, len(value)) + value for code, value in options])
    flags = _DNSSEC_OK if dnssec_ok else 0
    return _OPT.pack(OPT, udp_size, rcode >> 4, 0, flags, len(data)) + data


def make_edns(udp_size: int, dnssec_ok: bool = False, options: Iterable[Option] = ()) -> Edns:
    return read_opt(pack_opt(udp_size, dnssec_ok, options))


def read_opt(record: bytes) -> Edns:
    """Read one whole OPT record, from its empty owner name on."""
    if len(record) < _OPT.size or record[0]:
        raise WireError("an OPT record is cut off or has a name")
    _, udp_size, high_rcode, version, flags, length = _OPT.unpack_from(record)
    options, at = [], _OPT.size
    while at + _OPTION.size <= len(record):
        code, size = _OPTION.unpack_from(record, at)
        at += _OPTION.size + size
        options.append((code, record[at - size : at]))
    if not at == len(record) == _OPT.size + length:
        raise WireError("an EDNS option is cut off")
    udp_size, dnssec_ok = max(udp_size, MIN_UDP_SIZE), bool(flags & _DNSSEC_OK)
    echo = pack_opt(udp_size, dnssec_ok, [option for option in options if option[0] in _ECHOED])
    return Edns(udp_size, dnssec_ok, tuple(options), version, high_rcode, echo)


class _BareOpts(dict[bytes, Edns]):
    """Most OPT records are the same few bytes, so each is read once."""

    def __missing__(self, record: bytes) -> Edns:
        edns = read_opt(record)
        if not edns.options:
            if len(self) >= 256:
                self.clear()
            self[record] = edns
        return edns


OPT_RECORDS = _BareOpts()
