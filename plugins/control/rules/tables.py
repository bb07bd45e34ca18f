"""The records and faults in force, whether they came over HTTP or from objects."""

import secrets
from typing import Any, Generic, TypeVar

from corepy import Version, now

from .allowance import Allowance
from .fault import Fault, FaultSet
from .index import RuleIndex
from .records import Override
from .waiting import HeldQueries

MAX_RECORDS = 10_000
MAX_FAULTS = 1000
_MAX_ENDED = 10_000

T = TypeVar("T", Override, Fault)


class Table(Generic[T]):
    """Items by id, and those of objects. Each change voids the answers that were kept."""

    def __init__(self, version: Version, noun: str, limit: int) -> None:
        self.items: dict[int, T] = {}
        self.of_objects: dict[T, str | None] = {}
        """Each with its object's NAMESPACE/NAME, if it is listed. HTTP cannot change these."""
        self._noun, self._allowance = noun, Allowance(f"all {noun}s together")
        # So that an id from before a restart names nothing. Generated clients have 32 bits for it.
        self.last_id = self._before_first = secrets.randbelow(1 << 30)
        self._version, self._limit = version, limit

    def add(self, item: T) -> int:
        if len(self.items) >= self._limit:
            raise ValueError(f"there are {self._limit} already, which is the limit; delete some")
        self._allowance.take([item])
        self.last_id += 1
        self.items[self.last_id], item.source = item, f"the {self._noun} {self.last_id}"
        self._admit(item)
        return self.last_id

    def gave_out(self, id: int) -> bool:
        return self._before_first < id <= self.last_id

    def remains(self, id: int) -> dict[str, int]:
        """What is still known of an item that has ended."""
        return {}

    def remove(self, id: int) -> None:
        if id in self.items:
            self._allowance.give_back([self.items[id]])
            self._dismiss(self.items.pop(id))

    def clear(self) -> None:
        for id in list(self.items):
            self.remove(id)

    def add_for_object(self, item: T, object: str | None) -> None:
        """Its namespace's allowance has had room for it."""
        self.of_objects[item] = object
        self._admit(item)

    def remove_for_object(self, item: T) -> None:
        del self.of_objects[item]
        self._dismiss(item)

    def get(self, id: int) -> dict[str, Any] | None:
        item = self.items.get(id)
        return {"id": id, **self.describe(item)} if item and self._in_force(item) else None

    def listing(self) -> list[dict[str, Any]]:
        return [found for id in self.items if (found := self.get(id))] + [
            {"id": None, **self.describe(item), "object": object}
            for item, object in self.of_objects.items()
            if object and self._in_force(item)
        ]

    def _admit(self, item: T) -> None:
        self._added(item)
        self._version.bump()

    def _dismiss(self, item: T) -> None:
        self._removed(item)
        self._version.bump()

    def _in_force(self, item: T) -> bool:
        return True

    def _added(self, item: T) -> None:
        raise NotImplementedError

    def _removed(self, item: T) -> None:
        raise NotImplementedError

    def describe(self, item: T) -> dict[str, Any]:
        raise NotImplementedError


class FaultTable(Table[Fault]):
    def __init__(self, version: Version, held: HeldQueries) -> None:
        super().__init__(version, "fault", MAX_FAULTS)
        self._held = held
        self._final_hits: dict[int, int] = {}
        self.index = FaultSet()

    def add(self, item: Fault) -> int:
        # One that has run out stays while it holds queries, so that deleting it releases them.
        for id in [id for id, f in self.items.items() if f.over and f not in self._held]:
            self.remove(id)
        return super().add(item)

    def remove(self, id: int) -> None:
        if id in self.items:
            self._final_hits[id] = self.items[id].hits
            if len(self._final_hits) > _MAX_ENDED:
                del self._final_hits[next(iter(self._final_hits))]
        super().remove(id)

    def remains(self, id: int) -> dict[str, int]:
        hits = self.items[id].hits if id in self.items else self._final_hits.get(id)
        return {} if hits is None else {"hits": hits}

    def _in_force(self, item: Fault) -> bool:
        return not (item.used_up or item.over)

    def _added(self, item: Fault) -> None:
        item.removed = False
        self.index.add(item)

    def _removed(self, item: Fault) -> None:
        item.removed = True
        self.index.remove(item)
        self._held.release(item)

    def describe(self, item: Fault) -> dict[str, Any]:
        found = {**item.spec.body(), "hits": item.hits}
        if item.spec.duration:
            found["seconds_left"] = max(0, round(item.began + item.spec.duration - now(), 1))
        return found


class RecordTable(Table[Override]):
    def __init__(self, version: Version) -> None:
        super().__init__(version, "record", MAX_RECORDS)
        self.index = RuleIndex[Override]()

    def _added(self, item: Override) -> None:
        self.index.add(item)

    def _removed(self, item: Override) -> None:
        self.index.remove(item)

    def describe(self, item: Override) -> dict[str, Any]:
        namespace = item.scope.namespace
        return {"record": item.spec.line} | ({"namespace": namespace} if namespace else {})
