"""Reading replies: checking them whole, and taking their records out when asked."""

from struct import error as StructError
from typing import NamedTuple

from .body import EMPTY, RECORD_FIELDS, Body, Run
from .codes import AAAA, CNAME, HEADER_SIZE, IN, MAX_TTL, MX, OPT, QR, TYPE_NAMES, A, WireError
from .edns import OPT_RECORDS, Edns
from .names import decode_name, read_name
from .query import HEADER, Query
from .record import Record
from .writer import NAMES_IN_DATA, pack_body

Sections = tuple[list[Record], list[Record], list[Record]]
_ADDRESS_SIZE = {A: 4, AAAA: 16}


class Reply(NamedTuple):
    flags: int
    rcode: int
    body: Body
    edns: Edns | None


def answers_question(message: bytes, query: Query) -> bool:
    """Whether this is a response that repeats the query's question. The id is not compared."""
    name_end = HEADER_SIZE + len(query.qname)
    if len(message) < name_end + 4 or not message[2] & QR >> 8 or message[4:6] != b"\0\1":
        return False
    return (
        message[HEADER_SIZE:name_end].lower() == query.qname.lower()
        and message[name_end : name_end + 4] == query.data[name_end : name_end + 4]
    )


def read_reply(message: bytes, query: Query) -> Reply:
    """Check a reply to `query`, and set its OPT record apart."""
    if not answers_question(message, query):
        raise WireError("the reply is to another question")
    _, flags, _, answers, authorities, additionals = HEADER.unpack_from(message)
    start = HEADER_SIZE + len(query.qname) + 4
    body, edns = scan_body(message, start, answers, authorities, additionals)
    rcode = flags & 0xF | (edns.high_rcode << 4 if edns else 0)
    return Reply(flags & ~0xF, rcode, body, edns)


def scan_body(message: bytes, start: int, *counts: int) -> tuple[Body, Edns | None]:
    try:
        return _scan(message, start, counts)
    except (IndexError, StructError):
        raise WireError("a record is cut off") from None


def _scan(message: bytes, start: int, counts: tuple[int, ...]) -> tuple[Body, Edns | None]:
    at, edns, opt_start, opt_end = start, None, 0, 0
    offsets: list[int] = []
    runs: list[Run] = []
    types: list[tuple[int, ...]] = []
    low, high, runs_suffice = MAX_TTL, 0, True
    for section, count in enumerate(counts):
        seen: dict[int, None] = {}
        run_start = run_size = run_count = 0
        run_owner = b""
        for _ in range(count):
            record_start = at
            owner = message[at : at + 2]
            if owner == b"\xc0\x0c":
                at += 2
            else:
                at = read_name(message, at)[1]
                owner = message[record_start:at]
            kind, klass, ttl, length = RECORD_FIELDS.unpack_from(message, at)
            ttl_at, at = at + 4, at + 10 + length
            if at > len(message):
                raise WireError("a record is cut off")
            if kind == OPT:
                if edns or section != 2:
                    raise WireError("an OPT record is out of place")
                edns, opt_start, opt_end = OPT_RECORDS[message[record_start:at]], record_start, at
                continue
            offsets.append(ttl_at - start)
            low, high = ttl if ttl < low else low, ttl if ttl > high else high
            if kind in _ADDRESS_SIZE and klass == IN:
                if length != _ADDRESS_SIZE[kind]:
                    raise WireError("an address has the wrong length")
                size = at - record_start
                # Records may swap only if no pointer can lead into bytes that differ.
                movable = owner == run_owner or (len(owner) == 2 == len(run_owner))
                if not run_count:
                    run_start, run_size, run_count, run_owner = record_start, size, 1, owner
                elif movable and size == run_size and record_start == run_start + size * run_count:
                    run_count += 1
                else:
                    runs_suffice = False
            else:
                if kind in NAMES_IN_DATA:
                    _expand(message, kind, at - length, at)
                if run_count or kind == MX or (kind == CNAME and seen.keys() - {CNAME}):
                    runs_suffice = False
            seen[kind] = None
        if run_count > 1:
            runs.append((run_start - start, run_size, run_count))
        types.append(tuple(seen))
    if not offsets:
        return EMPTY, edns
    if edns and opt_end != at:
        sections = _read_sections(message, start, counts)
        return build_body(message[HEADER_SIZE : start - 4], *sections), edns
    data = message[start : opt_start or at]
    additionals = counts[2] - 1 if edns else counts[2]
    layout = (tuple(offsets), low, high, types[0], types[1], tuple(runs), runs_suffice)
    return Body(data, counts[0], counts[1], additionals, *layout), edns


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


def _read_sections(message: bytes, at: int, counts: tuple[int, ...]) -> Sections:
    sections: Sections = ([], [], [])
    for records, count in zip(sections, counts, strict=True):
        for _ in range(count):
            owner, at = read_name(message, at)
            kind, klass, ttl, length = RECORD_FIELDS.unpack_from(message, at)
            start, at = at + 10, at + 10 + length
            rdata = message[start:at]
            if kind in NAMES_IN_DATA:
                rdata = _expand(message, kind, start, at)
            if kind != OPT:
                records.append(Record(decode_name(owner), TYPE_NAMES[kind], ttl, rdata, klass))
    return sections


def _behind_question(qname: bytes, data: bytes) -> tuple[bytes, int]:
    front = bytes(HEADER_SIZE) + qname + bytes(4)
    return front + data, len(front)


def read_records(qname: bytes, body: Body) -> Sections:
    """The records of a body that was packed for a question with this name."""
    message, start = _behind_question(qname, body.data)
    return _read_sections(message, start, (body.answers, body.authorities, body.additionals))


def build_body(qname: bytes | None, *sections: list[Record]) -> Body:
    """Pack three sections for a question. With no name, uncompressed, for any question."""
    data, counts = pack_body(qname, sections)
    try:
        return scan_body(*_behind_question(qname or b"\0", data), *counts)[0]
    except WireError as error:
        raise ValueError(f"cannot pack these records: {error}") from None
