"""The three record sections of a reply, packed and ready to send."""

from collections.abc import Sequence
from functools import lru_cache
from random import shuffle
from struct import Struct

import msgspec
from msgspec.structs import replace

from .codes import AAAA, IN, MAX_TTL, A

RECORD_FIELDS = Struct("!HHIH")
ADDRESS_SIZE = {A: 4, AAAA: 16}
_pack_ttl = Struct("!I").pack
QUESTION_POINTER = b"\xc0\x0c"

Run = tuple[int, int, int]
"""Address records that can change places: where they start, the size of one, how many."""


class Body(msgspec.Struct, frozen=True, gc=False):
    """Its pointers assume that it follows a header and the question that it was packed for."""

    data: bytes = b""
    answers: int = 0
    authorities: int = 0
    additionals: int = 0
    ttl_offsets: tuple[int, ...] = ()
    min_ttl: int = MAX_TTL
    max_ttl: int = 0
    answer_types: tuple[int, ...] = ()
    """Each type once."""
    authority_types: tuple[int, ...] = ()
    runs: tuple[Run, ...] = ()
    runs_suffice: bool = True
    """In each section CNAMEs lead, addresses form one run at the end, and there is no MX."""

    @staticmethod
    def of_addresses(addresses: Sequence[bytes], ttl: int) -> "Body":
        """Packed addresses of one family, owned by the question. It fits any question."""
        if not addresses:
            return EMPTY
        width = len(addresses[0])
        kind = A if width == 4 else AAAA
        head = QUESTION_POINTER + RECORD_FIELDS.pack(kind, IN, ttl, width)
        return address_body(head + head.join(addresses), kind, len(addresses), ttl)

    def with_ttl(self, ttl: int) -> "Body":
        """The same records, each with this TTL."""
        if self.min_ttl == ttl == self.max_ttl or not self.data:
            return self
        data, packed = bytearray(self.data), _pack_ttl(ttl)
        for at in self.ttl_offsets:
            data[at : at + 4] = packed
        return replace(self, data=bytes(data), min_ttl=ttl, max_ttl=ttl)

    def shuffled(self) -> "Body":
        """The same records, with each run in a random order."""
        data = self.data
        for start, size, count in self.runs:
            end = start + size * count
            records = [data[at : at + size] for at in range(start, end, size)]
            shuffle(records)
            data = data[:start] + b"".join(records) + data[end:]
        return replace(self, data=data)


EMPTY = Body()


def address_body(data: bytes, kind: int, count: int, ttl: int) -> Body:
    """For address records of one type and TTL, whose owners all point to the question."""
    offsets, types, runs = _address_layout(kind, count)
    return Body(data, count, 0, 0, offsets, ttl, ttl, types, (), runs)


@lru_cache(maxsize=128)
def _address_layout(
    kind: int, count: int
) -> tuple[tuple[int, ...], tuple[int, ...], tuple[Run, ...]]:
    size = 12 + ADDRESS_SIZE[kind]
    return tuple(range(6, count * size, size)), (kind,), ((0, size, count),) if count > 1 else ()
