"""A zone's records, by name and type."""

from bisect import bisect_right
from collections.abc import Iterator
from copy import copy
from itertools import chain
from weakref import ref

from ..corefile.zones import Zones
from ..wire.codes import TYPES
from ..wire.names import encode_name
from ..wire.record import Record

MAX_RECORDS = 1_000_000
MAX_SET = 4096
"""Records of one name and type: more than a message can hold."""
MAX_DATA = 256 << 20
RECORD_OVERHEAD, NODE_OVERHEAD = 300, 400
"""Bytes of memory for a record apart from its data, and for a name."""

Node = dict[str, list[Record]]
"""A name's records by type. A name that only has names below it has an empty one."""


class Snapshot:
    """A zone's nodes at one time, which all of its readers share."""

    def __init__(self, nodes: dict[str, Node]) -> None:
        self.nodes = dict(nodes)
        self.changed: dict[str, None] = {}
        """The names that `put` has changed since."""


class Zone:
    _snapshot: "ref[Snapshot] | None" = None

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.holds = Zones([origin]).covers
        self.nodes: dict[str, Node] = {origin: {}}
        self.soa: list[Record] = []
        self.soa_is_made_up = False
        self._children: dict[str, int] = {}
        self._records = self._data = 0
        self._nsec_owners: list[tuple[list[bytes], str]] = []

    def add(self, record: Record) -> None:
        if record.type in ("NSEC3", "NSEC3PARAM"):
            raise ValueError("NSEC3 is not supported; sign the zone with NSEC")
        self._snapshot = None
        self._records, self._data = self._records + 1, self._data + len(record.rdata)
        if self._records > MAX_RECORDS or self._data > MAX_DATA:
            limits = f"{MAX_RECORDS} records and {MAX_DATA >> 20} MiB of data"
            raise ValueError(f"a zone is limited to {limits}; split it")
        if record.type == "SOA":
            self.soa = self.nodes[self.origin]["SOA"] = [record]
            return
        self._make_node(record.name)
        records = self.nodes[record.name].setdefault(record.type, [])
        if len(records) >= MAX_SET:
            raise ValueError(f"{record.name} has more than {MAX_SET} {record.type} records")
        records.append(record)
        if record.type == "NSEC":
            self._nsec_owners.append((_canonical_key(record.name), record.name))

    def ensure_soa(self, serial: int) -> None:
        """Denials and transfers need one, and a backend's store may have none."""
        if not self.soa:
            server, mailbox = (x + self.origin.lstrip(".") for x in ("ns.dns.", "hostmaster."))
            self.add(Record.of_soa(self.origin, 30, server, mailbox, serial, 7200, 1800, 86400, 30))
            self.soa_is_made_up = True

    def finish(self) -> None:
        self._nsec_owners.sort()

    def _make_node(self, name: str) -> None:
        while name not in self.nodes:
            self.nodes[name] = {}
            name = parent_of(name)
            self._children[name] = self._children.get(name, 0) + 1

    def copy(self) -> "Zone":
        """A zone for `put` to change. It shares the nodes, which `put` only ever replaces."""
        other = copy(self)
        other._snapshot = None
        other.nodes, other._children = dict(self.nodes), dict(self._children)
        return other

    def put(self, name: str, type: str, records: list[Record]) -> None:
        """Replace the records of one name and type. A name that is left with nothing goes."""
        if snapshot := self._snapshot and self._snapshot():
            snapshot.changed[name] = None
        self._make_node(name)
        before = self.nodes[name].get(type, ())
        self._records += len(records) - len(before)
        self._data += sum(len(x.rdata) for x in records) - sum(len(x.rdata) for x in before)
        node = self.nodes[name] = {**self.nodes[name], type: records}
        if type == "SOA":
            self.soa = records
        if not records:
            del node[type]
        while not self.nodes[name] and name not in self._children and name != self.origin:
            del self.nodes[name]
            name = parent_of(name)
            self._children[name] -= 1
            if not self._children[name]:
                del self._children[name]

    @property
    def serial(self) -> int:
        return serial_of(self.soa[0])

    @property
    def size(self) -> int:
        """About the bytes of memory that it takes."""
        return self._data + self._records * RECORD_OVERHEAD + len(self.nodes) * NODE_OVERHEAD

    def find(self, name: str, type: str, signed: bool = False) -> list[Record]:
        """A new list of these records; if `signed`, with their signatures."""
        node = self.nodes.get(name, {})
        records = list(node.get(type, ()))
        if signed and records:
            covered = TYPES[type].to_bytes(2)
            records += (sig for sig in node.get("RRSIG", ()) if sig.rdata.startswith(covered))
        return records

    def path_to(self, name: str) -> list[str]:
        """The names that exist from the origin down to this one, which is in the zone."""
        path = [name]
        while path[-1] != self.origin:
            path.append(parent_of(path[-1]))
        return [step for step in reversed(path) if step in self.nodes]

    def proofs(self, *names: str) -> list[Record]:
        """The signed NSEC records that are at these names or span them."""
        owners = self._nsec_owners
        if not owners:
            return []
        places = (bisect_right(owners, _canonical_key(n), key=lambda o: o[0]) for n in names)
        found = dict.fromkeys(owners[place - 1][1] for place in places)
        return [record for owner in found for record in self.find(owner, "NSEC", True)]

    def snapshot(self) -> Snapshot:
        """What a reader that starts now keeps in memory."""
        snapshot = self._snapshot and self._snapshot()
        if not snapshot or len(snapshot.changed) > len(self.nodes) // 16:
            snapshot = Snapshot(self.nodes)
            self._snapshot = ref(snapshot)
        return snapshot

    def __iter__(self) -> Iterator[Record]:
        """Every record within the zone, the SOA first. A later `put` does not show in it."""
        snapshot = self.snapshot()
        soa, newer = self.soa, {name: self.nodes.get(name, {}) for name in snapshot.changed}
        yield from soa
        older = (pair for pair in snapshot.nodes.items() if pair[0] not in newer)
        for name, node in chain(older, newer.items()):
            if self.holds(name):
                yield from (r for kind, records in node.items() if kind != "SOA" for r in records)


def serial_of(soa: Record) -> int:
    return int.from_bytes(soa.rdata[-20:-16])


def is_newer(serial: int, other: int) -> bool:
    """Serials wrap around (RFC 1982)."""
    return 0 < (serial - other) % 2**32 < 2**31


def parent_of(name: str) -> str:
    return name.partition(".")[2] or "."


def wildcard_below(name: str) -> str:
    return "*." + name.lstrip(".")


def _canonical_key(name: str) -> list[bytes]:
    """Sorts as RFC 4034, section 6.1, says."""
    return [encode_name(label)[1:-1] for label in name.split(".")[-2::-1] if label]
