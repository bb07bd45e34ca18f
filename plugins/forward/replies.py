"""Reading what an upstream sends, also when it was cut short on the way."""

from struct import Struct

from corepy import AD, RA, RCODE_NAMES, RD, TC, Query, Response, WireError, answers_question

HEADER_SIZE = 12
_COUNTS = Struct("!HHH")
_RECORD_FIELDS_SIZE = 10
_POINTER = 0xC0
_MAX_LABEL = 63
_QR = 0x8000
_BARE_ERRORS = ("FORMERR", "SERVFAIL", "NOTIMP", "REFUSED")
"""A server that did not read the query may not repeat it. These say nothing of the name."""


def read_stream_reply(message: bytes, query: Query) -> Response:
    """Nothing cuts a message that has its length in front, so only its sender can say TC."""
    try:
        return Response.from_wire(message, query)
    except WireError:
        if _bare_flags(message, query) and (refusal := _bare_error(message, query)):
            return refusal
        if not (answers_question(message, query) and int.from_bytes(message[2:4]) & TC):
            raise
    return _salvage(message, query)


def read_datagram_reply(message: bytes, query: Query) -> Response:
    try:
        return Response.from_wire(message, query)
    except WireError:
        if answers_question(message, query):
            return _salvage(message, query)
        if not (flags := _bare_flags(message, query)):
            raise
        if flags & TC:
            return _empty("NOERROR", flags, query)
        if refusal := _bare_error(message, query):
            return refusal
        if not any(message[6:HEADER_SIZE]) or message[4:6] != b"\0\1":
            raise
        return _empty("NOERROR", flags | TC, query)  # it promises records, and was cut


def _bare_flags(message: bytes, query: Query) -> int:
    """The flags of a response that has no question, or ends inside the right one. Else 0."""
    question = query.data[HEADER_SIZE : HEADER_SIZE + len(query.qname) + 4].lower()
    rest, flags = message[HEADER_SIZE:].lower(), int.from_bytes(message[2:4])
    is_cut = len(rest) < len(question) and question.startswith(rest)
    is_bare = message[4:6] == b"\0\0" or (message[4:6] == b"\0\1" and is_cut)
    return flags if is_bare and len(message) >= HEADER_SIZE and flags & _QR else 0


def _bare_error(message: bytes, query: Query) -> Response | None:
    rcode = RCODE_NAMES[message[3] & 0xF]
    flags = int.from_bytes(message[2:4]) & ~TC
    return _empty(rcode, flags, query) if rcode in _BARE_ERRORS else None


def _empty(rcode: str, flags: int, query: Query) -> Response:
    return Response(rcode, flags & (TC | RD | RA), query.qname, relayed=True)


def read_check_reply(message: bytes, query: Query) -> Response:
    """A bare header will do: some servers refuse a health check without repeating it."""
    if len(message) < HEADER_SIZE or message[2] < 0x80:
        raise WireError("this is not a response")
    return Response("NOERROR", 0, query.qname)


def _salvage(message: bytes, query: Query) -> Response:
    """The records before the cut, with TC. Other damage is a WireError, unless TC was set."""
    flags = int.from_bytes(message[2:4])
    try:
        response = Response.from_wire(_whole_records(message, query), query)
    except WireError:
        if not flags & TC:
            raise
        return _empty("NOERROR", flags, query)
    response.flags = response.flags & ~AD | TC  # a part of a signed set is not authentic
    return response


def _whole_records(message: bytes, query: Query) -> bytes:
    """The message up to the first record that it does not hold whole, with the counts to match."""
    end, counts = HEADER_SIZE + len(query.qname) + 4, [0, 0, 0]
    for section, promised in enumerate(_COUNTS.unpack_from(message, 6)):
        for _ in range(promised):
            if (record_end := _end_of_record(message, end)) > len(message):
                return message[:6] + _COUNTS.pack(*counts) + message[HEADER_SIZE:end]
            end = record_end
            counts[section] += 1
    raise WireError("the reply is damaged, but not cut short")


def _end_of_record(message: bytes, at: int) -> int:
    """It lies beyond the message if the record is cut."""
    while at < len(message) and 0 < message[at] < _POINTER:
        if message[at] > _MAX_LABEL:
            raise WireError("a label is too long")
        at += message[at] + 1
    at += (2 if at < len(message) and message[at] else 1) + _RECORD_FIELDS_SIZE
    return at + int.from_bytes(message[at - 2 : at])
