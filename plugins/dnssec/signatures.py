"""RRSIG records for sets of records, each made once and kept for some days."""

from collections import OrderedDict
from collections.abc import Sequence
from hashlib import sha256
from time import time
from typing import TYPE_CHECKING

import dns.name
import dns.rdata
import dns.rdataset

from corepy import TYPES, Counter, Record, Request, Steps, encode_name

if TYPE_CHECKING:
    from .keys import Key

ORIGINAL_TTL = 3600
"""The records' own may have been counted down by a cache already."""
BACKDATED, VALID, REUSED = 3 * 3600, 8 * 86400, 6 * 86400
"""Seconds."""
MAX_BYTES = 4 << 20
_ENTRY_OVERHEAD = 300

_HITS = Counter("coredns_dnssec_cache_hits_total", "Signatures used again.", ["server"])
_MISSES = Counter("coredns_dnssec_cache_misses_total", "Signatures made anew.", ["server"])


class Signatures:
    def __init__(self, keys: Sequence["Key"], capacity: int) -> None:
        self._for_keys = [key for key in keys if key.signs_keys] or keys
        self._for_data = [key for key in keys if not key.signs_keys] or keys
        self._capacity, self.size = capacity, 0
        self._made: OrderedDict[bytes, tuple[int, list[bytes]]] = OrderedDict()
        """When they were made and their data, by a digest of what they sign."""

    def __len__(self) -> int:
        return len(self._made)

    def of(self, records: list[Record], zone: str, request: Request) -> Steps[list[Record]]:
        """For records of one name and type."""
        first, moment = records[0], int(time())
        signed = sorted({record.rdata for record in records})
        digest = sha256(repr((zone, first.name.lower(), first.type, signed)).encode()).digest()
        made, signatures = self._made.get(digest, (0, []))
        if made <= moment < made + REUSED:
            request.count(_HITS.labels(request.origin.server))
            self._made.move_to_end(digest)
        else:
            _MISSES.labels(request.origin.server).inc()
            request.forbid_replay()  # a repeat is a hit, and is counted as one
            signatures = yield from self._sign(first, signed, zone, moment)
            self._keep(digest, moment, signatures)
        return [Record(first.name, "RRSIG", first.ttl, rdata) for rdata in signatures]

    def _sign(self, first: Record, data: list[bytes], zone: str, moment: int) -> Steps[list[bytes]]:
        kind = f"TYPE{TYPES[first.type]}"
        parsed = []
        for rdata in data:
            parsed.append(dns.rdata.from_wire("IN", kind, rdata, 0, len(rdata)))
            yield
        records = dns.rdataset.from_rdata_list(ORIGINAL_TTL, parsed)
        owner, signer = (dns.name.from_wire(encode_name(n), 0)[0] for n in (first.name, zone))
        signatures = []
        for key in self._for_keys if first.type == "DNSKEY" else self._for_data:
            yield
            signatures.append(
                key.sign((owner, records), signer, moment - BACKDATED, moment + VALID)
            )
        return signatures

    def _keep(self, digest: bytes, moment: int, signatures: list[bytes]) -> None:
        if digest in self._made:
            self.size -= _weight(self._made.pop(digest)[1])
        self._made[digest] = moment, signatures
        self.size += _weight(signatures)
        while self.size > MAX_BYTES or len(self._made) > self._capacity:
            self.size -= _weight(self._made.popitem(last=False)[1][1])


def _weight(signatures: list[bytes]) -> int:
    return _ENTRY_OVERHEAD + sum(len(signature) + 41 for signature in signatures)
