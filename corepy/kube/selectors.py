"""Kubernetes label selectors, such as `tier in (web, api),!canary`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_EXISTS = re.compile(rf"(!?)\s*({_KEY})")
_EQUALS = re.compile(rf"({_KEY})\s*(==|=|!=)(.*)")
_IN_SET = re.compile(rf"({_KEY})\s+(in|notin)\s*\((.*)\)")
_VALUE = re.compile(rf"(?:{_NAME})?")
_TERM = re.compile(r"(?:^|,)((?:[^,(]|\([^)]*\)?)*)")


@dataclass(frozen=True)
class _Requirement:
    key: str
    values: frozenset[str] | None  # None: any value
    negated: bool

    def matches(self, labels: Mapping[str, str | None]) -> bool:
        found = self.key in labels and (
            self.values is None or (labels[self.key] or "") in self.values
        )
        return found != self.negated


@dataclass(frozen=True)
class Selector:
    """A parsed selector. The default one matches everything, and is false."""

    text: str = ""
    requirements: tuple[_Requirement, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Selector":
        """Raise ValueError, with the term at fault, if `text` is not a selector."""
        if not text.strip():
            return cls()
        return cls(text, tuple(_requirement(term.strip()) for term in _TERM.findall(text)))

    def matches(self, labels: Mapping[str, str | None] | None) -> bool:
        return not self.requirements or all(r.matches(labels or {}) for r in self.requirements)

    def __bool__(self) -> bool:
        return bool(self.requirements)


def _requirement(term: str) -> _Requirement:
    if found := _EXISTS.fullmatch(term):
        return _Requirement(found[2], None, negated=bool(found[1]))
    if found := _EQUALS.fullmatch(term) or _IN_SET.fullmatch(term):
        values = frozenset(value.strip() for value in found[3].split(","))
        if all(_VALUE.fullmatch(value) for value in values):
            return _Requirement(found[1], values, negated=found[2] in ("!=", "notin"))
    forms = "KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A, B) or KEY notin (A, B)"
    raise ValueError(f"cannot read {term!r} as {forms}")
