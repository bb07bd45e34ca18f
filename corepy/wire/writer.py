"""Writing records, with name compression."""

from collections.abc import Sequence
from struct import error as StructError

from .body import RECORD_FIELDS
from .codes import HEADER_SIZE, TYPES
from .names import encode_name, read_name
from .record import Record

MAX_POINTER = 0x3FFF
# For each type with names in its data: the bytes before them, how many names, the bytes after.
NAMES_IN_DATA = {
    TYPES[name]: layout
    for names, layout in {
        "NS MD MF CNAME MB MG MR PTR DNAME": (0, 1, 0),
        "MINFO RP": (0, 2, 0),
        "SOA": (0, 2, 20),
        "MX AFSDB RT KX": (2, 1, 0),
        "PX": (2, 2, 0),
        "SRV": (6, 1, 0),
    }.items()
    for name in names.split()
}
# RFC 3597 allows compression only in the types of RFC 1035.
_LAST_COMPRESSIBLE = TYPES["MX"]


class _Writer:
    def __init__(self, qname: bytes | None) -> None:
        self.out = bytearray(HEADER_SIZE)
        self._compressing = qname is not None
        self._offsets: dict[bytes, int] = {}
        self._name(qname or b"\0", compress=False)
        self.out += bytes(4)

    def record(self, record: Record) -> None:
        out, kind, rdata = self.out, TYPES[record.type], record.rdata
        self._name(encode_name(record.name), self._compressing)
        out += RECORD_FIELDS.pack(kind, record.klass, record.ttl, len(rdata))
        if kind not in NAMES_IN_DATA:
            out += rdata
            return
        start = len(out)
        at, names, _ = NAMES_IN_DATA[kind]
        out += rdata[:at]
        for _ in range(names):
            name, at = read_name(rdata, at)
            self._name(name, self._compressing and kind <= _LAST_COMPRESSIBLE)
        out += rdata[at:]
        out[start - 2 : start] = (len(out) - start).to_bytes(2)

    def _name(self, name: bytes, compress: bool) -> None:
        out, offsets, lower = self.out, self._offsets, name.lower()
        start, at = len(out), 0
        while length := name[at]:
            suffix = lower[at:]
            if suffix not in offsets:
                if start + at <= MAX_POINTER:
                    offsets[suffix] = start + at
            elif compress:
                out += name[:at] + (0xC000 | offsets[suffix]).to_bytes(2)
                return
            at += length + 1
        out += name


def pack_body(
    qname: bytes | None, sections: Sequence[Sequence[Record]], room: int | None = None
) -> tuple[bytes, list[int]]:
    """Pack records until `room` bytes are full. Return them, and each section's count."""
    writer = _Writer(qname)
    out, counts = writer.out, [0, 0, 0]
    start = len(out)
    for index, records in enumerate(sections):
        for record in records:
            end = len(out)
            try:
                writer.record(record)
            except StructError:
                raise ValueError(f"the TTL or the size of {record.name} is out of range") from None
            if room is not None and len(out) - start > room:
                return bytes(out[start:end]), counts
            counts[index] += 1
    return bytes(out[start:]), counts
