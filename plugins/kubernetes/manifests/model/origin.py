"""Where an object and its fields are written."""

from dataclasses import dataclass

from ..tree import Fields, descend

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

    def place(self, *path: str | int) -> Place:
        return Place(self.file, descend(self.body, *path)[1])

    def forget_fields(self) -> None:
        """Free the document, and keep only the line where it starts."""
        self.body = Fields(self.body.line)


def dotted(path: FieldPath) -> str:
    """A field's path as people write it: spec.ports[0].name."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]
