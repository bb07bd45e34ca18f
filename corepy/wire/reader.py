"""Reading replies: checking them whole, and taking their records out when asked."""

from struct import error as StructError

from msgspec.structs import replace

from .body import ADDRESS_SIZE, RECORD_FIELDS, Body
from .codes import HEADER_SIZE, IN, OPT, QR, TYPE_NAMES, WireError
from .edns import OPT_RECORDS, Edns
from .names import decode_name, read_name
from .query import HEADER, Query
from .record import Record
from .scanner import IrregularError, only_addresses, scan
from .writer import NAMES_IN_DATA, pack_body

Sections = tuple[list[Record], list[Record], list[Record]]


def answers_question(message: bytes, query: Query) -> bool:
    """Whether this is a response that repeats the query's question. The id is not compared."""
    name_end = HEADER_SIZE + len(query.qname)
    if len(message) < name_end + 4 or not message[2] & QR >> 8 or message[4:6] != b"\0\1":
        return False
    return (
        message[HEADER_SIZE:name_end].lower() == query.qname.lower()
        and message[name_end : name_end + 4] == query.data[name_end : name_end + 4]
    )


def read_reply(message: bytes, query: Query) -> tuple[int, int, Body, Edns | None]:
    """Check a reply to `query`. Return its flags, its rcode, its records, and its OPT record."""
    start = HEADER_SIZE + len(query.qname) + 4
    try:
        _, flags, questions, answers, authorities, additionals = HEADER.unpack_from(message)
        same = message.startswith(query.data[HEADER_SIZE:start], HEADER_SIZE)
        if not (same and questions == 1 and flags & QR) and not answers_question(message, query):
            raise WireError("the reply is to another question")
        try:
            plain = None if authorities else only_addresses(message, start, answers, additionals)
            body, edns = plain or scan(message, start, (answers, authorities, additionals))
        except IrregularError:
            sections, edns = _read_sections(message, start, (answers, authorities, additionals))
            body = build_body(query.qname, *sections)
    except (IndexError, StructError):
        raise WireError("the reply is cut off") from None
    return flags & ~0xF, flags & 0xF | (edns.high_rcode << 4 if edns else 0), body, edns


def _expand(message: bytes, kind: int, at: int, end: int) -> bytes:
    """A record's data with its names uncompressed."""
    before, names, after = NAMES_IN_DATA[kind]
    rdata = message[at : at + before]
    at += before
    for _ in range(names):
        name, at = read_name(message, at)
        rdata += name
    if at + after != end:
        raise WireError(f"a {TYPE_NAMES[kind]} record has the wrong length")
    return rdata + message[at:end]


def _read_sections(
    message: bytes, at: int, counts: tuple[int, ...]
) -> tuple[Sections, Edns | None]:
    sections: Sections = ([], [], [])
    edns = None
    for records, count in zip(sections, counts, strict=True):
        for _ in range(count):
            record_start = at
            owner, at = read_name(message, at)
            kind, klass, ttl, length = RECORD_FIELDS.unpack_from(message, at)
            start, at = at + 10, at + 10 + length
            rdata = message[start:at]
            if len(rdata) < length or (klass == IN and length != ADDRESS_SIZE.get(kind, length)):
                raise WireError(f"a {TYPE_NAMES[kind]} record has the wrong length")
            if kind in NAMES_IN_DATA:
                rdata = _expand(message, kind, start, at)
            if kind != OPT:
                records.append(Record(decode_name(owner), TYPE_NAMES[kind], ttl, rdata, klass))
            elif edns or records is not sections[2]:
                raise WireError("an OPT record is out of place")
            else:
                edns = OPT_RECORDS[message[record_start:at]]
    return sections, edns


def _behind_question(qname: bytes, data: bytes) -> tuple[bytes, int]:
    front = bytes(HEADER_SIZE) + qname + bytes(4)
    return front + data, len(front)


def read_records(qname: bytes, body: Body) -> Sections:
    """The records of a body that was packed for a question with this name."""
    message, start = _behind_question(qname, body.data)
    return _read_sections(message, start, (body.answers, body.authorities, body.additionals))[0]


def build_body(qname: bytes | None, *sections: list[Record]) -> Body:
    """Pack three sections for a question. With no name, uncompressed, for any question."""
    data, counts = pack_body(qname, sections)
    try:
        body = scan(*_behind_question(qname or b"\0", data), tuple(counts))[0]
    except (WireError, IrregularError) as error:
        raise ValueError(f"cannot pack these records: {error}") from None
    return replace(body, compressed=True) if qname else body
