"""Records as dnslib objects, for plugins that look at them."""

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


def to_rr(record: Record) -> Any:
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
    return dnslib.RR(owner, TYPES[record.type], record.klass, record.ttl, rdata)


def from_rr(rr: Any) -> Record:
    if not isinstance(rr, dnslib.RR) or not isinstance(rr.rdata, dnslib.RD):
        raise TypeError(f"a record is a zone-file line, a dnslib RR or a Record, not {rr!r:.100}")
    buffer = _UncompressedBuffer()
    rr.rdata.pack(buffer)
    name = decode_name(_wire_name(rr.rname))
    return Record(name, TYPE_NAMES[rr.rtype], rr.ttl, bytes(buffer.data), rr.rclass)
