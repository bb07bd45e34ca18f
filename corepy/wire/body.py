"""The three record sections of a reply, packed and ready to send."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate
from random import random
from struct import Struct

import msgspec

from .codes import AAAA, IN, MAX_TTL, A

RECORD_FIELDS = Struct("!HHIH")
ADDRESS_SIZE = {A: 4, AAAA: 16}
_pack_ttl = Struct("!I").pack_into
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
    compressed: bool = False
    """Packing it again would make it no smaller."""

    @staticmethod
    def of_addresses(addresses: Sequence[bytes], ttl: int) -> "Body":
        """Packed addresses of one family, owned by the question. It fits any question."""
        if not addresses:
            return EMPTY
        width = len(addresses[0])
        kind = A if width == 4 else AAAA
        head = QUESTION_POINTER + RECORD_FIELDS.pack(kind, IN, ttl, width)
        return address_body(head + head.join(addresses), kind, len(addresses), ttl)

    @staticmethod
    def of_answers(kind: int, ttl: int, data: Sequence[bytes]) -> "Body":
        """The data of records of one type, not A, AAAA or MX, that the question owns."""
        records = [QUESTION_POINTER + RECORD_FIELDS.pack(kind, IN, ttl, len(x)) + x for x in data]
        offsets = tuple(accumulate(map(len, records[:-1]), initial=6))
        return (
            Body(b"".join(records), len(data), 0, 0, offsets, ttl, ttl, (kind,), compressed=True)
            if data
            else EMPTY
        )

    def cut(self, room: int) -> tuple[bytes, tuple[int, int, int]]:
        """The leading records that fit in `room` bytes, and each section's count.

        A pointer only leads backwards, so they need no repacking.
        """
        data = self.data

        def end_of(ttl_at: int) -> int:
            return ttl_at + 6 + (data[ttl_at + 4] << 8 | data[ttl_at + 5])

        count = bisect_right(self.ttl_offsets, room, key=end_of)
        answers = min(count, self.answers)
        authorities = min(count - answers, self.authorities)
        end = end_of(self.ttl_offsets[count - 1]) if count else 0
        return data[:end], (answers, authorities, count - answers - authorities)

    def with_ttl(self, ttl: int) -> "Body":
        """The same records, each with this TTL."""
        if self.min_ttl == ttl == self.max_ttl or not self.data:
            return self
        data = bytearray(self.data)
        for at in self.ttl_offsets:
            _pack_ttl(data, at, ttl)
        return self._with(bytes(data), ttl, ttl)

    def shuffled(self) -> "Body":
        """The same records, with each run in a random order."""
        data = self.data
        for start, size, count in self.runs:
            end = start + size * count
            records = [data[at : at + size] for at in range(start, end, size)]
            records.sort(key=_any_place)  # random.shuffle is several times as slow
            data = data[:start] + b"".join(records) + data[end:]
        return self._with(data, self.min_ttl, self.max_ttl)

    def _with(self, data: bytes, min_ttl: int, max_ttl: int) -> "Body":
        """msgspec's `replace` takes twice as long."""
        return Body(
            data,
            self.answers,
            self.authorities,
            self.additionals,
            self.ttl_offsets,
            min_ttl,
            max_ttl,
            self.answer_types,
            self.authority_types,
            self.runs,
            self.runs_suffice,
            self.compressed,
        )


EMPTY = Body()


_any_place = partial(next, iter(random, None))
"""A random number for any record, which `next` takes as its default. It runs no bytecode."""


def address_body(data: bytes, kind: int, count: int, ttl: int) -> Body:
    """For address records of one type and TTL, whose owners all point to the question."""
    offsets, types, runs = _address_layout(kind, count)
    return Body(data, count, 0, 0, offsets, ttl, ttl, types, (), runs, True, True)


@lru_cache(maxsize=32)
def _address_layout(
    kind: int, count: int
) -> tuple[tuple[int, ...], tuple[int, ...], tuple[Run, ...]]:
    size = 12 + ADDRESS_SIZE[kind]
    return tuple(range(6, count * size, size)), (kind,), ((0, size, count),) if count > 1 else ()
