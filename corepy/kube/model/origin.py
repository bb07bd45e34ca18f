"""Where an object and its fields are written."""

import json
from dataclasses import dataclass
from typing import Any

from .tree import Fields, descend

FieldPath = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Place:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Origin:
    """Where an object is written."""

    def __init__(self, file: str, body: Fields) -> None:
        self.file = file
        self.body = body
        self._packed = ""

    def place(self, *path: str | int) -> Place:
        return Place(self.file, descend(self.body, *path)[1])

    def forget_fields(self) -> None:
        """Keep only the line where it starts, and the document as compact text."""
        self._packed = self._as_json()
        self.body = Fields(self.body.line)

    def document(self) -> dict[str, Any]:
        """A plain copy of the object as it is written."""
        document: dict[str, Any] = json.loads(self._as_json())
        return document

    def _as_json(self) -> str:
        return self._packed or json.dumps(self.body, separators=(",", ":"))


def dotted(path: FieldPath) -> str:
    """A field's path as people write it: spec.ports[0].name."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]
