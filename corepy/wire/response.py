"""A response, as plugins pass it back along the chain."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import msgspec

from .body import EMPTY, Body
from .codes import AA, AD, EXTENDED_ERROR, HEADER_SIZE, NS, RA, RCODE_NAMES, SOA, TC
from .edns import Option, pack_opt
from .names import encode_name
from .query import Query
from .reader import Sections, build_body, read_records, read_reply
from .record import Record
from .text import parse_record

AnyRecord: TypeAlias = str | Record | Any
"""A zone-file line, a Record or a dnslib RR."""


def to_records(items: AnyRecord | Iterable[AnyRecord]) -> list[Record]:
    if isinstance(items, Record):
        return [items]
    if isinstance(items, str):
        if "\n" not in items or "(" in items:
            return [parse_record(items)]
        return [parse_record(line) for line in items.splitlines() if line.strip()]
    if isinstance(items, Iterable) and not isinstance(items, bytes | bytearray):
        return [record for item in items for record in to_records(item)]
    from .objects import from_rr

    return [from_rr(items)]


def pack_records(
    answer: Iterable[AnyRecord] = (),
    authority: Iterable[AnyRecord] = (),
    additional: Iterable[AnyRecord] = (),
) -> Body:
    """Pack records once, to answer any question with `Request.respond`."""
    return build_body(None, to_records(answer), to_records(authority), to_records(additional))


_NO_ANSWER = ("SERVFAIL", "REFUSED", "NOTIMP", "FORMERR")


class _Flag:
    def __init__(self, bit: int) -> None:
        self._bit = bit

    def __get__(self, response: "Response", owner: object = None) -> bool:
        return bool(response.flags & self._bit)

    def __set__(self, response: "Response", on: bool) -> None:
        response.flags = response.flags | self._bit if on else response.flags & ~self._bit


class Response(msgspec.Struct, eq=False):
    """Made by a request's `reply`, `deny`, `fail`, `drop` or `respond`. Any part may be changed."""

    rcode: str
    flags: int
    qname: bytes
    """The name, in wire form, that the body was packed for."""
    _body: Body = EMPTY
    options: tuple[Option, ...] | None = None
    """EDNS options. With None, the client's own are echoed as CoreDNS echoes them."""
    firm_ttl: bool = False
    """A cache may shorten the TTL but not raise it."""
    error: str | None = None
    """Why it failed, for the `errors` plugin."""
    dropped: bool = False
    more: "Iterable[Response] | None" = None
    """Messages that follow this one over TCP, as in a zone transfer."""
    udp_size: int = 0
    """If set, a lower limit than the client's EDNS size."""
    relayed: bool = False
    """It is another server's reply."""
    _objects: tuple[list[Any], list[Any], list[Any]] | None = None

    authoritative = _Flag(AA)
    truncated = _Flag(TC)
    recursion_available = _Flag(RA)
    authenticated = _Flag(AD)

    @staticmethod
    def from_wire(message: bytes, query: Query) -> "Response":
        """Take over another server's reply to `query`. A damaged one is a WireError."""
        flags, rcode, body, edns = read_reply(message, query)
        options = edns.options if edns else None
        return Response(RCODE_NAMES[rcode], flags, query.qname, body, options, relayed=True)

    @property
    def gave_up(self) -> bool:
        """Whether this server has no answer, as opposed to a zone's or an upstream's failure."""
        return self.rcode in _NO_ANSWER and not (self.relayed or self.flags & (AA | RA))

    @property
    def answer(self) -> list[Any]:
        """`EditableRecord`s, decoded at the first look. Change the list, or assign another."""
        return self._decoded()[0]

    @answer.setter
    def answer(self, records: Iterable[AnyRecord]) -> None:
        self._assign(0, records)

    @property
    def authority(self) -> list[Any]:
        return self._decoded()[1]

    @authority.setter
    def authority(self, records: Iterable[AnyRecord]) -> None:
        self._assign(1, records)

    @property
    def additional(self) -> list[Any]:
        return self._decoded()[2]

    @additional.setter
    def additional(self, records: Iterable[AnyRecord]) -> None:
        self._assign(2, records)

    def _decoded(self) -> tuple[list[Any], list[Any], list[Any]]:
        if self._objects is None:
            from .objects import to_rr

            answer, authority, additional = ([*map(to_rr, part)] for part in self.records())
            self._objects = answer, authority, additional
        return self._objects

    def _assign(self, section: int, records: Iterable[AnyRecord]) -> None:
        from .objects import to_rr

        self._decoded()[section][:] = [to_rr(record) for record in to_records(records)]

    def records(self) -> Sections:
        """Copies of the answer, authority and additional sections. Faster than dnslib's."""
        return read_records(self.qname, self.body)

    def set_records(
        self,
        answer: Iterable[AnyRecord] = (),
        authority: Iterable[AnyRecord] = (),
        additional: Iterable[AnyRecord] = (),
    ) -> None:
        """Replace all three sections."""
        self.body = build_body(self.qname, *map(to_records, (answer, authority, additional)))

    @property
    def body(self) -> Body:
        """The records in packed form. Assigning it ends any editing of the dnslib lists."""
        if self._objects is not None:
            return build_body(self.qname, *map(to_records, self._objects))
        return self._body

    @body.setter
    def body(self, body: Body) -> None:
        self._body = body
        if self._objects is not None:
            self._objects = None

    def add_option(self, code: int, data: bytes) -> None:
        self.options = (*(self.options or ()), (code, data))

    def add_extended_error(self, code: int, text: str = "") -> None:
        """Attach an Extended DNS Error (RFC 8914). Only a client that uses EDNS gets it."""
        self.add_option(EXTENDED_ERROR, code.to_bytes(2) + text.encode())

    @property
    def kind(self) -> str:
        """One of answer, nodata, nxdomain, delegation, failure (SERVFAIL, NOTIMP) and other."""
        rcode, body = self.rcode, self.body
        if rcode == "NOERROR":
            if body.answers:
                return "answer"
            if SOA in body.authority_types:
                return "nodata"
            return "delegation" if NS in body.authority_types else "answer"
        if rcode == "NXDOMAIN":
            return "nxdomain"
        return "failure" if rcode in ("SERVFAIL", "NOTIMP") else "other"

    @property
    def size(self) -> int:
        """The message's length without compression."""
        size = HEADER_SIZE + len(self.qname) + 4
        for section in self.records():
            size += sum(len(encode_name(r.name)) + 10 + len(r.rdata) for r in section)
        return size if self.options is None else size + len(pack_opt(0, False, self.options))
