"""The records in a response's `answer`, `authority` and `additional` lists."""

from typing import Any

import dnslib

from .codes import IN, TYPE_NAMES, TYPES
from .names import decode_name, encode_name, join_labels, labels_of
from .record import Record

# dnslib changes the data of some other types when it packs them again, so those stay opaque.
_DECODED = frozenset({"A", "AAAA", "CNAME", "NS", "PTR", "MX", "SOA", "SRV", "TXT"})


class _UncompressedBuffer(dnslib.DNSBuffer):  # type: ignore[misc]
    def encode_name(self, name: Any) -> None:
        self.append(_wire_name(name))

    encode_name_nocompress = encode_name


def _wire_name(name: Any) -> bytes:
    return join_labels(list(dnslib.DNSLabel(name).label), name)


class _TypeNumber(int):
    """It also equals its name, so that `rtype != "A"` cannot let every record through."""

    def __eq__(self, other: object) -> bool:
        return TYPE_NAMES[int(self)] == other if isinstance(other, str) else int(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


class EditableRecord(dnslib.RR):  # type: ignore[misc]
    """It reads like a `Record`, with names in lower case, and can be edited as a dnslib RR."""

    @property
    def name(self) -> str:
        return decode_name(_wire_name(self.rname)).lower()

    @property
    def type(self) -> str:
        return TYPE_NAMES[self.rtype]

    @property
    def address(self) -> str | None:
        return from_rr(self).address

    @property
    def target(self) -> str | None:
        target = from_rr(self).target
        return target and target.lower()

    @property
    def value(self) -> str:
        return from_rr(self).value

    def with_target(self, target: str) -> "EditableRecord":
        return to_rr(from_rr(self).with_target(target))

    def __eq__(self, other: object) -> bool:
        """As in dnslib, the TTL and the letter case of the name do not count."""
        if not isinstance(other, dnslib.RR | Record):
            return False
        theirs = other if isinstance(other, Record) else from_rr(other)
        ours = from_rr(self)._replace(name=self.name, ttl=0)
        return ours == theirs._replace(name=theirs.name.lower(), ttl=0)


def to_rr(record: Record) -> EditableRecord:
    rdata = dnslib.RD(record.rdata)
    if record.type in _DECODED and (record.klass == IN or record.type == "TXT"):
        try:
            decoded = dnslib.RDMAP[record.type].parse(
                dnslib.DNSBuffer(record.rdata), len(record.rdata)
            )
        except (dnslib.DNSError, ValueError):
            pass  # bytes that dnslib cannot spell stay opaque too
        else:
            rdata = decoded
    owner = dnslib.DNSLabel(labels_of(encode_name(record.name)))
    return EditableRecord(owner, _TypeNumber(TYPES[record.type]), record.klass, record.ttl, rdata)


def from_rr(rr: Any) -> Record:
    if not isinstance(rr, dnslib.RR) or not isinstance(rr.rdata, dnslib.RD):
        raise TypeError(f"a record is a zone-file line, a dnslib RR or a Record, not {rr!r:.100}")
    buffer = _UncompressedBuffer()
    rr.rdata.pack(buffer)
    name = decode_name(_wire_name(rr.rname))
    return Record(name, TYPE_NAMES[rr.rtype], rr.ttl, bytes(buffer.data), rr.rclass)
