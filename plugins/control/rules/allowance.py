"""What a set of rules may hold: so many bytes, and records that go together."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from .fault import Fault
from .records import Override
from .scope import Scope

MAX_BYTES = 12 << 20
MAX_NAME_BYTES = 60_000
"""The records of a name must fit in one message."""
_WIRE_OVERHEAD = 12
RECORD_BYTES = 1000
FAULT_BYTES = 8000
PATTERN_BYTES = 400


class ConflictError(ValueError):
    """The rule is sound, but does not go with those that are there."""


@dataclass(slots=True)
class _Name:
    overrides: dict[Override, None] = field(default_factory=dict)
    size: int = 0


class RecordSets:
    """The records of each name, which must go together."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, Scope], _Name] = {}

    def take(self, rules: Sequence[Override | Fault]) -> None:
        """All of them, or none. Raises ConflictError."""
        for at, rule in enumerate(rules):
            try:
                self._enter(rule)
            except ConflictError:
                for earlier in rules[:at]:
                    self._leave(earlier)
                raise

    def give_back(self, rules: Sequence[Override | Fault]) -> None:
        for rule in rules:
            self._leave(rule)

    def rivals(self, rule: Override | Fault) -> Collection[Override]:
        """The records here that have its name, and are for the same pods."""
        name = isinstance(rule, Override) and self._names.get((rule.spec.record.name, rule.scope))
        return name.overrides if name else ()

    def _enter(self, rule: Override | Fault) -> None:
        if not isinstance(rule, Override):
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
        if isinstance(rule, Override):
            record = rule.spec.record
            name = self._names[record.name, rule.scope]
            del name.overrides[rule]
            name.size -= len(record.rdata) + _WIRE_OVERHEAD
            if not name.overrides:
                del self._names[record.name, rule.scope]


class Allowance(RecordSets):
    def __init__(self, what: str) -> None:
        """`what` is such as "all records together"."""
        super().__init__()
        self._what, self._bytes = what, 0

    def take(self, rules: Sequence[Override | Fault]) -> None:
        size = sum(map(_weight, rules))
        if self._bytes + size > MAX_BYTES:
            raise ConflictError(f"{self._what} would be over {MAX_BYTES >> 20} MiB; delete some")
        super().take(rules)
        self._bytes += size

    def give_back(self, rules: Sequence[Override | Fault]) -> None:
        super().give_back(rules)
        self._bytes -= sum(map(_weight, rules))


def _weight(rule: Override | Fault) -> int:
    """About the bytes of memory that it takes."""
    if isinstance(rule, Override):
        return RECORD_BYTES + len(rule.spec.record.name) + len(rule.spec.record.rdata)
    texts = (*rule.spec.except_, *rule.spec.answer)
    return FAULT_BYTES + sum(PATTERN_BYTES + len(text) for text in texts)
