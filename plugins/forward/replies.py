"""Reading what an upstream sends, also when it was cut short on the way."""

from struct import Struct

from corepy import AD, RA, RD, TC, Query, Response, WireError, answers_question

HEADER_SIZE = 12
_COUNTS = Struct("!HHH")
_RECORD_FIELDS_SIZE = 10
_POINTER = 0xC0
_MAX_LABEL = 63


def read_stream_reply(message: bytes, query: Query) -> Response:
    """Nothing cuts a message that has its length in front, so only its sender can say TC."""
    try:
        return Response.from_wire(message, query)
    except WireError:
        if not (answers_question(message, query) and int.from_bytes(message[2:4]) & TC):
            raise
    return _salvage(message, query)


def read_datagram_reply(message: bytes, query: Query) -> Response:
    try:
        return Response.from_wire(message, query)
    except WireError:
        if not answers_question(message, query):
            raise
    return _salvage(message, query)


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
        return Response("NOERROR", flags & (TC | RD | RA), query.qname)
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
