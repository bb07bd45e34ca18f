"""A reply as a client got it, in a form that is easy to compare."""

from dataclasses import dataclass, field

from ..wire.codes import AA, AD, CD, RA, RD, TC
from ..wire.query import Query
from ..wire.response import Response

_FLAGS = {"aa": AA, "tc": TC, "rd": RD, "ra": RA, "ad": AD, "cd": CD}


@dataclass(frozen=True)
class Reply:
    rcode: str
    flags: frozenset[str]
    answer: list[str]
    """Zone-file lines, as in "a.test. 30 IN A 192.0.2.1"."""
    authority: list[str]
    additional: list[str]
    values: list[str] = field(repr=False)
    """The data of the answer's records, as `dig +short` prints it."""
    options: tuple[tuple[int, bytes], ...] | None = field(repr=False)
    """EDNS options; None without an OPT record."""
    wire: bytes = field(repr=False, compare=False)

    @staticmethod
    def read(wire: bytes, query: Query) -> "Reply":
        response = Response.from_wire(wire, query)
        sections = response.records()
        answer, authority, additional = ([str(record) for record in part] for part in sections)
        flags = frozenset(name for name, bit in _FLAGS.items() if response.flags & bit)
        values = [record.value for record in sections[0]]
        return Reply(
            response.rcode, flags, answer, authority, additional, values, response.options, wire
        )
