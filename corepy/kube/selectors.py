"""Kubernetes label selectors, such as `tier in (web, api),!canary`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .model.workloads import Requirement

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_EXISTS = re.compile(rf"(!?)\s*({_KEY})")
_EQUALS = re.compile(rf"({_KEY})\s*(==|=|!=)(.*)")
_IN_SET = re.compile(rf"({_KEY})\s+(in|notin)\s*\((.*)\)")
_VALUE = re.compile(rf"(?:{_NAME})?")
_TERM = re.compile(r"(?:^|,)((?:[^,(]|\([^)]*\)?)*)")


@dataclass(frozen=True)
class Selector:
    """A parsed selector. The default one matches everything, and is false."""

    text: str = ""
    requirements: tuple[Requirement, ...] = field(default=(), compare=False)

    @classmethod
    def parse(cls, text: str) -> "Selector":
        """Raise ValueError, with the term at fault, if `text` is not a selector."""
        if not text.strip():
            return cls()
        return cls(text, tuple(_requirement(term.strip()) for term in _TERM.findall(text)))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return not self.requirements or all(r.matches(labels) for r in self.requirements)

    def __bool__(self) -> bool:
        return bool(self.requirements)


def _requirement(term: str) -> Requirement:
    if found := _EXISTS.fullmatch(term):
        return Requirement(key=found[2], operator="DoesNotExist" if found[1] else "Exists")
    if found := _EQUALS.fullmatch(term) or _IN_SET.fullmatch(term):
        values = [value.strip() for value in found[3].split(",")]
        if all(_VALUE.fullmatch(value) for value in values):
            operator = "NotIn" if found[2] in ("!=", "notin") else "In"
            return Requirement(key=found[1], operator=operator, values=values)
    forms = "KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A, B) or KEY notin (A, B)"
    raise ValueError(f"cannot read {term!r} as {forms}")
