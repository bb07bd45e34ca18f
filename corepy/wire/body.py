"""The three record sections of a reply, packed and ready to send."""

from collections.abc import Sequence
from random import shuffle
from struct import Struct

import msgspec

from .codes import AAAA, IN, MAX_TTL, A

RECORD_FIELDS = Struct("!HHIH")
_pack_ttl = Struct("!I").pack
_QUESTION_POINTER = b"\xc0\x0c"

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
        count, width = len(addresses), len(addresses[0])
        kind, size = A if width == 4 else AAAA, 12 + width
        head = _QUESTION_POINTER + RECORD_FIELDS.pack(kind, IN, ttl, width)
        offsets = tuple(range(6, count * size, size))
        runs = ((0, size, count),) if count > 1 else ()
        return Body(head + head.join(addresses), count, 0, 0, offsets, ttl, ttl, (kind,), (), runs)

    def with_ttl(self, ttl: int) -> "Body":
        """The same records, each with this TTL."""
        if self.min_ttl == ttl == self.max_ttl or not self.data:
            return self
        data, packed = bytearray(self.data), _pack_ttl(ttl)
        for at in self.ttl_offsets:
            data[at : at + 4] = packed
        return msgspec.structs.replace(self, data=bytes(data), min_ttl=ttl, max_ttl=ttl)

    def shuffled(self) -> "Body":
        """The same records, with each run in a random order."""
        data = self.data
        for start, size, count in self.runs:
            end = start + size * count
            records = [data[at : at + size] for at in range(start, end, size)]
            shuffle(records)
            data = data[:start] + b"".join(records) + data[end:]
        return msgspec.structs.replace(self, data=data)


EMPTY = Body()
