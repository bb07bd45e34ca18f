"""What updates have changed in one zone, record by record, and how that lies over its file."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from typing import Annotated

from msgspec import Meta, Struct

from corepy import Record
from corepy.zone.data import NODE_OVERHEAD, RECORD_OVERHEAD, Node, Zone

Sets = dict[tuple[str, str], list[Record]]
"""Records by name and type. An empty list stands for records that were deleted."""
Uint32 = Annotated[int, Meta(ge=0, le=2**32 - 1)]

BESIDE_ALIAS = frozenset({"CNAME", "RRSIG", "NSEC", "KEY"})
"""The types that may share a name with a CNAME."""
SINGLE = ("SOA", "CNAME", "DNAME")
"""The types of which a name has one record at most."""


class Change(Struct, frozen=True, omit_defaults=True, gc=False):
    """How the records of one name and type differ from the file's. This is a stored format."""

    name: str
    type: str
    ttl: Uint32 | None = None
    """Of them all. None leaves the file's."""
    added: tuple[bytes, ...] = ()
    deleted: tuple[bytes, ...] = ()
    """Each is an `identity`."""

    def __bool__(self) -> bool:
        return bool(self.added or self.deleted) or self.ttl is not None


class Entry(Struct, frozen=True):
    """One step in a zone's history. Each change replaces the earlier one for its name and type."""

    serial: Uint32
    file: str
    """A digest of the records in the zone's file at that time. Empty if there was no file."""
    changes: list[Change]


class Changes:
    """The sum of a zone's entries."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.serial: int | None = None
        """None until the first entry."""
        self.file = ""
        self.by_name: dict[str, dict[str, Change]] = {}
        self.size = 0
        """About the bytes of memory that they take in a zone."""

    def __iter__(self) -> Iterator[Change]:
        return (change for at_name in self.by_name.values() for change in at_name.values())

    def get(self, name: str, type: str) -> Change:
        return self.by_name.get(name, {}).get(type) or Change(name, type)

    def growth(self, changes: Iterable[Change]) -> int:
        return sum(self._weight(c) - self._weight(self.get(c.name, c.type)) for c in changes)

    def add(self, entry: Entry) -> None:
        self.serial, self.file = entry.serial, entry.file
        self.size += self.growth(entry.changes)
        for change in entry.changes:
            at_name = self.by_name.get(change.name, {}) | {change.type: change}
            self.by_name[change.name] = at_name
            if not change:
                del at_name[change.type]
            if not at_name:
                del self.by_name[change.name]

    def after(self, entry: Entry) -> "Changes":
        """A copy with one more entry. It shares what each name has, which `add` only replaces."""
        other = copy(self)
        other.by_name = dict(self.by_name)
        other.add(entry)
        return other

    def _weight(self, change: Change) -> int:
        """Each label below the origin may need a node of its own."""
        if not change:
            return 0
        name, datas = change.name, change.added + change.deleted
        nodes = max(name.count(".") - self.origin.count("."), 1) * (NODE_OVERHEAD + len(name))
        return nodes + sum(RECORD_OVERHEAD + len(name) + len(data) for data in datas)


def identity(record: Record) -> bytes:
    """What makes two records of a name and type the same: the data, with host names folded."""
    if record.type == "SOA":
        return record.rdata[:-20].lower() + record.rdata[-20:]
    target = record.target if record.rdata else None
    return record.with_target(target.lower()).rdata if target else record.rdata


def with_serial(soa: Record, serial: int) -> Record:
    return soa._replace(rdata=soa.rdata[:-20] + serial.to_bytes(4) + soa.rdata[-16:])


def changes_for(sets: Sets, file: Zone, served: Zone, earlier: Changes) -> list[Change]:
    """The changes after which these sets are served, and the rest of their names is as before."""
    hidden: Sets = {
        (name, kind): []
        for name, _ in sets
        for kind in file.nodes.get(name, {}).keys() - served.nodes.get(name, {}).keys()
    }
    return [
        _difference(file.find(*key), records, earlier.get(*key))
        for key, records in (hidden | sets).items()
    ]


def _difference(in_file: list[Record], wanted: list[Record], earlier: Change) -> Change:
    """What was added or deleted before stays so, whether or not the file has it at present."""
    had, kept, added_before = _by_identity(in_file), _by_identity(wanted), set(earlier.added)
    added = tuple(r.rdata for key, r in kept.items() if key not in had or r.rdata in added_before)
    deleted = tuple(sorted({*earlier.deleted, *had} - kept.keys()))
    has_own_ttl = added or any(record.ttl != had[key].ttl for key, record in kept.items())
    return Change(
        earlier.name, earlier.type, wanted[0].ttl if has_own_ttl else None, added, deleted
    )


def merge(in_file: Node, changes: Mapping[str, Change]) -> tuple[Node, list[str]]:
    """A name's records, and the types of which the file's had to give way to an update's."""
    node, hidden = dict(in_file), []
    for kind, change in changes.items():
        records = _by_identity(in_file.get(kind, ()))
        for key in change.deleted:
            records.pop(key, None)
        added = _by_identity(Record(change.name, kind, 0, data) for data in change.added)
        if kind in SINGLE and added and records.keys() - added.keys():
            hidden.append(kind)
            records = {}
        node[kind] = [
            record if change.ttl is None else record._replace(ttl=change.ttl)
            for record in (records | added).values()
        ]
    for kind in (kind for kind, change in changes.items() if change.added):
        for other, rivals in node.items():
            if rivals and "CNAME" in (kind, other) and not BESIDE_ALIAS.issuperset((kind, other)):
                hidden.append(other)
                node[other] = []
    return node, hidden


def _by_identity(records: Iterable[Record]) -> dict[bytes, Record]:
    """The serial is no part of a change: each entry has its own."""
    plain = (with_serial(record, 0) if record.type == "SOA" else record for record in records)
    return {identity(record): record for record in plain}
