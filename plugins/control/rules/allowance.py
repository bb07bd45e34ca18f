"""What a set of rules may hold: so many bytes, and records that go together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .fault import Fault
from .records import Override
from .scope import Scope

MAX_BYTES = 12 << 20
MAX_BLOCK_BYTES = 3 << 20
"""For the names of objects that are not in force."""
MAX_NAME_BYTES = 60_000
"""The records of a name must fit in one message."""
_WIRE_OVERHEAD = 12
_RECORD_BYTES = 1000
_FAULT_BYTES = 8000
_PATTERN_BYTES = 400


class ConflictError(ValueError):
    """The rule is sound, but does not go with those that are there."""


class FullError(ConflictError):
    pass


@dataclass(slots=True)
class _Name:
    overrides: dict[Override, None] = field(default_factory=dict)
    size: int = 0


class Allowance:
    def __init__(self, what: str, for_blocks: bool = False) -> None:
        """`what` is such as "the DNSRecords of the namespace shop"."""
        self._what, self._bytes = what, 0
        self._limit = MAX_BLOCK_BYTES if for_blocks else MAX_BYTES
        self._names: dict[tuple[str, Scope], _Name] = {}

    def take(self, rules: Sequence[Override | Fault], size: int | None = None) -> None:
        """All of them, or none. `size` takes the place of their weight. Raises ConflictError."""
        size = sum(map(weight, rules)) if size is None else size
        if self._bytes + size > self._limit:
            raise FullError(f"{self._what} would be over {self._limit >> 20} MiB; delete some")
        for at, rule in enumerate(rules):
            try:
                self._enter(rule)
            except ConflictError:
                for earlier in rules[:at]:
                    self._leave(earlier)
                raise
        self._bytes += size

    def give_back(self, rules: Sequence[Override | Fault]) -> None:
        for rule in rules:
            self._leave(rule)
            self._bytes -= weight(rule)

    def rivals(self, rule: Override | Fault) -> Iterable[Override]:
        """The records here that have its name, and are for the same pods."""
        name = isinstance(rule, Override) and self._names.get((rule.spec.record.name, rule.scope))
        return name.overrides if name else ()

    def _enter(self, rule: Override | Fault) -> None:
        if not isinstance(rule, Override) or rule.blocks:
            return
        record = rule.spec.record
        name = self._names.get((record.name, rule.scope)) or _Name()
        if first := next(iter(name.overrides), None):
            other = first.spec.record
            same = (other.type, other.rdata) == (record.type, record.rdata)
            if "CNAME" in (record.type, other.type) and not same:
                place = f" in the DNSRecord {first.object}" if first.object else ""
                cause = f"a CNAME stands alone, and there is already {first.spec.line}{place}"
                raise ConflictError(f"{cause}; delete that")
        if name.size + len(record.rdata) + _WIRE_OVERHEAD > MAX_NAME_BYTES:
            raise ConflictError(
                f"the records of {record.name} would be over {MAX_NAME_BYTES} bytes"
            )
        name.overrides[rule] = None
        name.size += len(record.rdata) + _WIRE_OVERHEAD
        self._names[record.name, rule.scope] = name

    def _leave(self, rule: Override | Fault) -> None:
        if isinstance(rule, Override) and not rule.blocks:
            record = rule.spec.record
            name = self._names[record.name, rule.scope]
            del name.overrides[rule]
            name.size -= len(record.rdata) + _WIRE_OVERHEAD
            if not name.overrides:
                del self._names[record.name, rule.scope]


def weight(rule: Override | Fault) -> int:
    """About the bytes of memory that it takes."""
    if isinstance(rule, Override):
        return _RECORD_BYTES + len(rule.spec.record.name) + len(rule.spec.record.rdata)
    texts = (*rule.spec.except_, *rule.spec.answer)
    return _FAULT_BYTES + sum(_PATTERN_BYTES + len(text) for text in texts)
