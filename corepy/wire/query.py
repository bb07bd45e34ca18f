"""Reading a query: only its header, its question and its OPT record."""

from struct import Struct
from struct import error as StructError

import msgspec

from .codes import HEADER_SIZE, OPCODE, OPT, QR, RCODES, RD, WireError
from .edns import OPT_RECORDS, OPT_START, Edns, pack_opt
from .names import MAX_LABEL, MAX_NAME, PLAIN, decode_name, encode_name, read_name

HEADER = Struct("!HHHHHH")
TYPE_AND_CLASS = Struct("!HH")
NOTIFY, UPDATE = 4 << 11, 5 << 11
# In a name of plain labels of up to 32 bytes, only the lengths are below "!". So one translation
# spells it, with a dot for each length. Any other odd byte becomes one that is not ASCII.
_SHORT_STEPS = tuple(length + 1 if 0 < length <= 32 else 0 for length in range(256))
"""From the length of such a label to the next length."""
_SPELLED = b"." * 33 + bytes(byte if byte in PLAIN else 0xFF for byte in range(33, 256)).lower()
_KIND, _NAME_LIMIT = QR | OPCODE, HEADER_SIZE + MAX_NAME


class Query(msgspec.Struct, frozen=True, gc=False):
    data: bytes
    """The whole message."""
    id: int
    flags: int
    name: str
    """Lower case, with the final dot."""
    qname: bytes
    """The name in wire form, in the client's letter case."""
    qtype: int
    qclass: int
    edns: Edns | None


class BadQueryError(WireError):
    """A query that no plugin gets to see. `reply` is what to send, if anything."""

    def __init__(self, data: bytes, rcode: str | None) -> None:
        super().__init__(rcode)
        self.reply: bytes | None = None
        if rcode:
            query_id, flags = TYPE_AND_CLASS.unpack_from(data)
            flags = QR | flags & (OPCODE | RD) | RCODES[rcode]
            self.reply = HEADER.pack(query_id, flags, 0, 0, 0, 0)


def parse_query(data: bytes) -> Query:
    try:
        query_id, flags, questions, answers, authorities, additionals = HEADER.unpack_from(data)
    except StructError:
        raise BadQueryError(data, None) from None
    if flags & _KIND and flags & _KIND != NOTIFY:
        # Answering a response could set two servers bouncing it for ever.
        raise BadQueryError(data, None if flags & QR else "NOTIMP")
    if questions != 1 or answers > 1 or authorities > 1 or additionals > 2:
        raise BadQueryError(data, "FORMERR")
    at, labels, edns = HEADER_SIZE, 0, None
    try:
        while step := _SHORT_STEPS[data[at]]:
            at += step
            labels += 1
        is_short = not data[at]
        if not is_short:
            at = _end_of_name(data, at)
        if at >= _NAME_LIMIT:
            raise WireError("the name is too long")
        qtype, qclass = TYPE_AND_CLASS.unpack_from(data, at + 1)
        if answers or authorities or additionals:
            edns = _find_opt(data, at + 5, answers + authorities, additionals)
    except (IndexError, StructError, WireError):
        raise BadQueryError(data, "FORMERR") from None
    qname = data[HEADER_SIZE : at + 1]
    name = qname[1:].translate(_SPELLED).decode("latin-1")
    if not (is_short and labels and name.isascii() and name.count(".") == labels):
        name = decode_name(qname.lower())
    return Query(data, query_id, flags, name, qname, qtype, qclass, edns)


def _end_of_name(data: bytes, at: int) -> int:
    while length := data[at]:
        if length > MAX_LABEL:
            raise WireError("the question has a compressed name")
        at += length + 1
    return at


def is_update(data: bytes) -> bool:
    return len(data) >= HEADER_SIZE and data[2] << 8 & (QR | OPCODE) == UPDATE


def parse_update(data: bytes) -> Query:
    """An UPDATE (RFC 2136). Its zone stands as the question, and its sections have no limits."""
    query_id, flags, zones, prerequisites, changes, additionals = HEADER.unpack_from(data)
    try:
        zone = parse_query(HEADER.pack(query_id, 0, zones, 0, 0, 0) + data[HEADER_SIZE:])
        at = HEADER_SIZE + len(zone.qname) + 4
        edns = _find_opt(data, at, prerequisites + changes, additionals)
    except (IndexError, WireError):
        raise BadQueryError(data, "FORMERR") from None
    return Query(data, query_id, flags, zone.name, zone.qname, zone.qtype, zone.qclass, edns)


def _find_opt(data: bytes, at: int, before: int, additionals: int) -> Edns | None:
    if not before and additionals == 1 and data.startswith(OPT_START, at):
        return OPT_RECORDS[data[at : at + 11 + (data[at + 9] << 8 | data[at + 10])]]
    edns = None
    for index in range(before + additionals):
        start = at
        _, at = read_name(data, at)
        is_opt = data[at] << 8 | data[at + 1] == OPT
        at += 10 + (data[at + 8] << 8 | data[at + 9])
        if at > len(data) or (is_opt and (edns or index < before)):
            raise WireError("a record is cut off, or an OPT record is out of place")
        if is_opt:
            edns = OPT_RECORDS[data[start:at]]
    return edns


def make_query(
    name: str | bytes,
    qtype: int,
    qclass: int = 1,
    *,
    id: int = 0,
    flags: int = RD,
    edns: Edns | None = None,
) -> Query:
    """Build a query for a name in text or in wire form."""
    qname = encode_name(name) if isinstance(name, str) else name
    data = HEADER.pack(id, flags, 1, 0, 0, 1 if edns else 0)
    data += qname + TYPE_AND_CLASS.pack(qtype, qclass)
    if edns:
        data += pack_opt(edns.udp_size, edns.dnssec_ok, edns.options)
    return Query(data, id, flags, decode_name(qname.lower()), qname, qtype, qclass, edns)
