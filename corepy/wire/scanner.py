"""One pass over a reply's records, which checks them and finds what a `Body` must know."""

from struct import Struct

from .body import ADDRESS_SIZE, EMPTY, QUESTION_POINTER, RECORD_FIELDS, Body, Run, address_body
from .codes import CNAME, HEADER_SIZE, IN, MAX_TTL, MX, OPT, TYPE_NAMES, WireError
from .edns import OPT_RECORDS, OPT_START, Edns
from .names import MAX_LABEL, MAX_NAME
from .query import TYPE_AND_CLASS
from .writer import NAMES_IN_DATA

_ADDRESS_HEAD = Struct("!6sIH").unpack_from
"""A record up to its address: owner, type and class as one, the TTL, and the length."""
_ADDRESS_KINDS = {
    QUESTION_POINTER + TYPE_AND_CLASS.pack(kind, IN): (kind, width)
    for kind, width in ADDRESS_SIZE.items()
}


class IrregularError(Exception):
    """The records may be sound, but their bytes are not safe to keep and to edit in place."""


def scan(message: bytes, start: int, counts: tuple[int, ...]) -> tuple[Body, Edns | None]:
    """Check the records from `start` on, and take them as they are, without the OPT record."""
    at, edns, opt_start = start, None, 0
    labels: dict[int, int] = {}
    offsets: list[int] = []
    runs: list[Run] = []
    types: list[tuple[int, ...]] = []
    low, high, runs_suffice = MAX_TTL, 0, True
    for section, count in enumerate(counts):
        if not count:
            types.append(())
            continue
        seen: dict[int, None] = {}
        run_start = run_size = run_count = 0
        run_owner = b""
        for _ in range(count):
            record_start = at
            owner = message[at : at + 2]
            if owner == QUESTION_POINTER:
                at += 2
            else:
                at = _skip_name(message, at, labels) if message[at] else at + 1
                owner = message[record_start:at]
            kind, klass, ttl, length = RECORD_FIELDS.unpack_from(message, at)
            ttl_at, at = at + 4, at + 10 + length
            if at > len(message):
                raise WireError("a record is cut off")
            if edns or (kind == OPT and section != 2):
                raise IrregularError("the OPT record is not the last one")
            if kind == OPT:
                edns, opt_start = OPT_RECORDS[message[record_start:at]], record_start
                continue
            offsets.append(ttl_at - start)
            low, high = ttl if ttl < low else low, ttl if ttl > high else high
            if kind in ADDRESS_SIZE and klass == IN:
                if length != ADDRESS_SIZE[kind]:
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
                    _check_names(message, kind, at - length, at, labels)
                if run_count or kind == MX or (kind == CNAME and seen.keys() - {CNAME}):
                    runs_suffice = False
            seen[kind] = None
        if run_count > 1:
            runs.append((run_start - start, run_size, run_count))
        types.append(tuple(seen))
    if not offsets:
        return EMPTY, edns
    data = message[start : opt_start or at]
    additionals = counts[2] - 1 if edns else counts[2]
    layout = (tuple(offsets), low, high, types[0], types[1], tuple(runs), runs_suffice)
    return Body(data, counts[0], counts[1], additionals, *layout), edns


def only_addresses(
    message: bytes, start: int, answers: int, additionals: int
) -> tuple[Body, Edns | None] | None:
    """A short cut for the commonest reply: the name's own addresses, and at most an OPT record."""
    if not answers or len(message) < start + 16:
        return None
    front, ttl, length = _ADDRESS_HEAD(message, start)
    kind, width = _ADDRESS_KINDS.get(front, (0, -1))
    size = 12 + length
    end = start + answers * size
    if length != width or len(message) != end + 11 * additionals:
        return None
    if answers > 1:
        head = message[start : start + 12]
        for at in range(start + size, end, size):
            if not message.startswith(head, at):
                return None
    edns = None
    if additionals:
        if additionals > 1 or not message.startswith(OPT_START, end) or message[-2:] != b"\0\0":
            return None
        edns = OPT_RECORDS[message[end:]]
    return address_body(message[start:end], kind, answers, ttl), edns


def _check_names(message: bytes, kind: int, at: int, end: int, labels: dict[int, int]) -> None:
    before, names, after = NAMES_IN_DATA[kind]
    at += before
    for _ in range(names):
        at = _skip_name(message, at, labels)
    if at + after != end:
        raise WireError(f"a {TYPE_NAMES[kind]} record has the wrong length")


def _skip_name(message: bytes, at: int, labels: dict[int, int]) -> int:
    """`labels` has the offset of each label so far, and the length of the name from there on."""
    if not labels and at != HEADER_SIZE:
        labels[0] = 0  # so that the question is entered only once, even if it is the root
        _skip_name(message, HEADER_SIZE, labels)
    starts = []
    while 0 < (length := message[at]) <= MAX_LABEL:
        starts.append(at)
        at += length + 1
    # A pointer into a TTL or an address would change its meaning when those do.
    rest = labels.get((length << 8 | message[at + 1]) - 0xC000) if length else 1
    if not rest:
        raise IrregularError("a pointer leads to no label")
    for start in starts:
        labels[start] = at - start + rest
    if starts and labels[starts[0]] > MAX_NAME:
        raise WireError("a name is too long")
    return at + (2 if length else 1)
