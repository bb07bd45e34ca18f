"""What `control` was told and what it saw. There is one for the process, across reloads."""

from typing import Any, Generic, TypeVar

from corepy import CLASSES, Record, Version, normalize_name

from .fault import Fault
from .journal import Journal

MAX_RECORDS = 10_000
MAX_FAULTS = 1000
MAX_NAME_BYTES = 60_000
"""The records of a name must fit in one message."""
_RECORD_OVERHEAD = 12

T = TypeVar("T")


class Table(Generic[T]):
    """Items by id. Each change voids the answers that were kept."""

    def __init__(self, version: Version, limit: int) -> None:
        self.items: dict[int, T] = {}
        self.last_id = 0
        self._version, self._limit = version, limit

    def add(self, item: T) -> int:
        self.sweep()
        if len(self.items) >= self._limit:
            raise ValueError(f"there are {self._limit} already, which is the limit; delete some")
        self.last_id += 1
        self.items[self.last_id] = item
        self._version.bump()
        return self.last_id

    def remove(self, id: int) -> None:
        if self.items.pop(id, None) is not None:
            self._version.bump()

    def clear(self) -> None:
        for id in list(self.items):
            self.remove(id)

    def sweep(self) -> None:
        """Forget what has run out."""

    def describe(self, id: int) -> dict[str, Any]:
        raise NotImplementedError

    def listing(self) -> list[dict[str, Any]]:
        self.sweep()
        return [self.describe(id) for id in self.items]


class FaultTable(Table[Fault]):
    def sweep(self) -> None:
        # No kept answer rests on a fault, so the version stays.
        for id in [id for id, fault in self.items.items() if fault.over]:
            del self.items[id]

    def describe(self, id: int) -> dict[str, Any]:
        return {"id": id, **self.items[id].describe()}


class RecordTable(Table[Record]):
    def __init__(self, version: Version, limit: int) -> None:
        super().__init__(version, limit)
        self._by_name: dict[str, dict[int, Record]] = {}

    def add(self, item: Record) -> int:
        name = normalize_name(item.name)
        record = item._replace(name=name)
        _check(record, list(self._by_name.get(name, {}).values()))
        id = super().add(record)
        self._by_name.setdefault(name, {})[id] = record
        return id

    def remove(self, id: int) -> None:
        if record := self.items.get(id):
            del self._by_name[record.name][id]
            if not self._by_name[record.name]:
                del self._by_name[record.name]
        super().remove(id)

    def describe(self, id: int) -> dict[str, Any]:
        return {"id": id, "record": str(self.items[id])}

    def find(self, name: str) -> list[Record]:
        """The records of this name, or else those of the nearest wildcard above it."""
        found, rest = self._by_name.get(name), name
        while not found and rest not in ("", "."):
            rest = rest.partition(".")[2]
            found = self._by_name.get("*." + rest)
        if not found:
            return []
        distinct = {(record.type, record.rdata): record for record in found.values()}
        return [record._replace(name=name) for record in distinct.values()]


def _check(record: Record, others: list[Record]) -> None:
    if record.klass != CLASSES["IN"]:
        raise ValueError("only records of class IN are served")
    if "*" in record.name.removeprefix("*."):
        raise ValueError("a record's wildcard is a whole first label, as in *.example.com")
    for other in others:
        same = (other.type, other.rdata) == (record.type, record.rdata)
        if "CNAME" in (record.type, other.type) and not same:
            raise ValueError(f"a CNAME stands alone, and there is already {other}; delete that")
    if sum(len(r.rdata) + _RECORD_OVERHEAD for r in (record, *others)) > MAX_NAME_BYTES:
        raise ValueError(f"the records of {record.name} would be over {MAX_NAME_BYTES} bytes")


class State:
    def __init__(self) -> None:
        self.version = Version()
        self.records = RecordTable(self.version, MAX_RECORDS)
        self.faults = FaultTable(self.version, MAX_FAULTS)
        self.journal = Journal()
