"""A cause: what is wrong, in which object and field, and how to fix it."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from corepy.kube.model import FieldPath, Labels, Object, Place, dotted

_LISTED = 5


@dataclass(frozen=True)
class Cause:
    code: str
    message: str
    fix: str
    object: str
    """As in "Service shop/web". It may be the object that is missing."""
    field: str = ""
    place: Place | None = None
    item: Object | None = dataclasses.field(default=None, compare=False)
    mild: bool = False
    """It is a guess, or it does harm only to some clients."""
    name: str | None = None
    reason: str | None = None
    """For a finding about a name that a pod uses: the name, and the code of its cause."""

    def about(self, name: str) -> "Cause":
        return dataclasses.replace(self, name=name)

    def as_json(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "message": self.message,
            "object": self.object,
            "field": self.field or None,
            "file": self.place and self.place.file,
            "line": self.place and self.place.line,
            "fix": self.fix,
        }


def blame(
    code: str, item: Object, path: FieldPath, message: str, fix: str, *, mild: bool = False
) -> Cause:
    place = item.origin.place(*path) if item.origin else None
    return Cause(code, message, fix, str(item), dotted(path), place, item, mild)


def listed(words: Iterable[str]) -> str:
    """The first few distinct words, in order."""
    distinct = sorted(set(words))
    more = f" and {len(distinct) - _LISTED} more" if len(distinct) > _LISTED else ""
    return ", ".join(distinct[:_LISTED]) + more


def label_text(labels: Labels) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def not_read(message: str, object: str) -> Cause:
    return Cause("not-checked", message, "ask for the right to list them", object)
