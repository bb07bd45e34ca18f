"""Overriding records, by name and by the pods that get them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from corepy import CLASSES, Record, Request, Response, normalize_name, parse_record

from .scope import Scope

DEFAULT_TTL = 5
MAX_NAME_BYTES = 60_000
"""The records of a name must fit in one message."""
MAX_BYTES = 8 << 20
_WIRE_OVERHEAD = 12
_MEMORY_OVERHEAD = 300


class ConflictError(ValueError):
    """The record is sound, but does not go with those that are there."""


def read_record(line: str) -> Record:
    record = parse_record(line, ".", DEFAULT_TTL)
    record = record._replace(name=normalize_name(record.name))
    if record.klass != CLASSES["IN"]:
        raise ValueError("only records of class IN are served")
    if "*" in record.name.removeprefix("*."):
        raise ValueError("a record's wildcard is a whole first label, as in *.example.com")
    return record


@dataclass(eq=False, slots=True)
class Override:
    record: Record
    scope: Scope
    object: str | None = None
    """NAMESPACE/NAME of its DNSRecord. None if it came over HTTP."""


@dataclass(slots=True)
class Group:
    """The overrides of one name that add up. A client gets one group."""

    scope: Scope
    of_objects: bool
    overrides: dict[Override, None] = field(default_factory=dict)
    size: int = 0

    def records(self, name: str) -> list[Record]:
        distinct = {(o.record.type, o.record.rdata): o.record for o in self.overrides}
        return [record._replace(name=name) for record in distinct.values()]


class RecordIndex:
    def __init__(self) -> None:
        self.by_name: dict[str, list[Group]] = {}
        """The group that wins comes first."""
        self._wildcards = self._bytes = 0

    def add(self, override: Override) -> None:
        record = override.record
        group = self._group_of(override) or Group(override.scope, override.object is not None)
        _check(record, group)
        if self._bytes + _weight(record) > MAX_BYTES:
            raise ConflictError(f"all records together would be over {MAX_BYTES >> 20} MiB")
        if not group.overrides:
            groups = self.by_name.setdefault(record.name, [])
            groups.append(group)
            groups.sort(key=_precedence)
        group.overrides[override] = None
        self._account(record, group, 1)

    def remove(self, override: Override) -> None:
        name, group = override.record.name, self._group_of(override)
        assert group is not None
        del group.overrides[override]
        self._account(override.record, group, -1)
        self.by_name[name] = [other for other in self.by_name[name] if other.overrides]
        if not self.by_name[name]:
            del self.by_name[name]

    def _group_of(self, override: Override) -> Group | None:
        key = override.scope, override.object is not None
        groups = self.by_name.get(override.record.name, ())
        return next((group for group in groups if (group.scope, group.of_objects) == key), None)

    def _account(self, record: Record, group: Group, sign: int) -> None:
        group.size += sign * (len(record.rdata) + _WIRE_OVERHEAD)
        self._bytes += sign * _weight(record)
        self._wildcards += sign * record.name.startswith("*.")

    def candidates(self, name: str) -> list[Group]:
        """The name's groups, then those of each wildcard above it. The list must not be changed."""
        found = self.by_name.get(name) or []
        while self._wildcards and name not in ("", "."):
            name = name.partition(".")[2]
            if more := self.by_name.get("*." + name):
                found = found + more
        return found


def group_for(pod: Any, groups: Iterable[Group]) -> Group | None:
    return next((group for group in groups if group.scope.covers(pod)), None)


def _precedence(group: Group) -> tuple[int, bool, str]:
    """It must not depend on the order of arrival, which differs after a replica's restart."""
    selector = group.scope.selector
    return -group.scope.narrowness, group.of_objects, selector.text if selector else ""


def _weight(record: Record) -> int:
    return len(record.name) + len(record.rdata) + _MEMORY_OVERHEAD


def _check(record: Record, group: Group) -> None:
    if first := next(iter(group.overrides), None):
        other = first.record
        same = (other.type, other.rdata) == (record.type, record.rdata)
        if "CNAME" in (record.type, other.type) and not same:
            place = f" in the DNSRecord {first.object}" if first.object else ""
            cause = f"a CNAME stands alone, and there is already {other}{place}"
            raise ConflictError(f"{cause}; delete that")
    if group.size + len(record.rdata) + _WIRE_OVERHEAD > MAX_NAME_BYTES:
        raise ConflictError(f"the records of {record.name} would be over {MAX_NAME_BYTES} bytes")


async def answer(records: list[Record], request: Request) -> Response:
    """A name that is overridden has these records and no others."""
    alias = records[0]
    if alias.type != "CNAME" or request.type in ("CNAME", "ANY"):
        return request.reply(r for r in records if request.type in (r.type, "ANY"))
    found = await request.lookup(alias.target or ".", request.type)
    if found.rcode == "REFUSED" or found.dropped:
        return request.reply(alias)  # the target is not this server's to resolve
    following, authority, _ = found.records()
    response = request.reply(alias, following, authority=authority, rcode=found.rcode)
    response.truncated, response.error = found.truncated, found.error
    return response
