"""The records of a whole message, for transfers, updates and their signatures."""

from collections.abc import Iterator
from struct import unpack_from

import dns.exception
import dns.name
import dns.rdata
import dns.wire

from corepy import CLASSES, TYPE_NAMES, TYPES, Record, WireError, decode_name

ANSWER, AUTHORITY = range(2)
_IN, _TSIG = CLASSES["IN"], TYPES["TSIG"]
# dnspython lacks these types of RFC 1035. Their data is so many names, which may be compressed.
_OLD_TYPES = {"MD": 1, "MF": 1, "MB": 1, "MG": 1, "MR": 1, "MINFO": 2}


def records_in(message: bytes) -> Iterator[tuple[int, Record]]:
    """Each record of the first two sections, with its section. Owners are in lower case.

    A record of a class other than IN may have no data, as in an update. Damage is a WireError.
    """
    try:
        parser = dns.wire.Parser(message, 12)
        questions, *counts = unpack_from("!3H", message, 4)
        for _ in range(questions):
            dns.name.from_wire_parser(parser)
            parser.get_bytes(4)
        for section, count in enumerate(counts):
            for _ in range(count):
                name = decode_name(dns.name.from_wire_parser(parser).to_digestable())
                kind, klass, ttl, size = parser.get_struct("!HHIH")
                rdata = b""
                if size or klass == _IN:
                    with parser.restrict_to(size):
                        rdata = _read_data(parser, kind)
                yield section, Record(name, TYPE_NAMES[kind], ttl, rdata, klass)
    except dns.exception.DNSException as error:
        raise WireError(f"a record is damaged: {error}") from None


def find_signature(message: bytes) -> int | None:
    """Where the TSIG record starts, in a message whose records the server has found whole."""
    questions, *counts = unpack_from("!4H", message, 4)
    at, total = 12, sum(counts)
    for _ in range(questions):
        at = _skip_name(message, at) + 4
    for index in range(total):
        start, at = at, _skip_name(message, at)
        kind, size = unpack_from("!H6xH", message, at)
        at += 10 + size
        if kind == _TSIG:
            if index != total - 1 or not counts[2] or at != len(message):
                raise WireError("the TSIG record is not the last one")
            return start
    return None


def _skip_name(message: bytes, at: int) -> int:
    while 0 < message[at] < 64:
        at += message[at] + 1
    return at + (2 if message[at] else 1)


def _read_data(parser: dns.wire.Parser, kind: int) -> bytes:
    if names := _OLD_TYPES.get(TYPE_NAMES[kind]):
        return b"".join(dns.name.from_wire_parser(parser).to_wire() or b"" for _ in range(names))
    return dns.rdata.from_wire_parser("IN", f"TYPE{kind}", parser).to_wire() or b""
