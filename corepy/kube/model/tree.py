"""Mappings and lists that remember their lines, and the builder that both parsers drive."""

from dataclasses import dataclass
from typing import Any

MAX_DEPTH = 200
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_TEXT = 16 << 20


class Malformed(Exception):
    """A fault in a file's text. The reader adds the file's name."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line
        self.message = message
        self.unrendered: tuple[str | int, ...] = ()
        """The path of the field, if the fault is that it holds a template's placeholder."""


class Fields(dict[str, Any]):
    """A mapping, with the line where it starts and the line of each key."""

    __slots__ = ("line", "lines")

    def __init__(self, line: int) -> None:
        self.line = line
        self.lines: dict[str, int] = {}


class Items(list[Any]):
    """A list, with the line where it starts and the line of each item."""

    __slots__ = ("line", "lines")

    def __init__(self, line: int) -> None:
        self.line = line
        self.lines: dict[int, int] = {}


def descend(root: Fields, *path: str | int) -> tuple[Any, int]:
    """The value at PATH (None if absent) and the line of the deepest step that is written."""
    node: Any = root
    line = root.line
    for step in path:
        if step not in getattr(node, "lines", ()):
            return None, line
        node, line = node[step], node.lines[step]
    return node, line


@dataclass(slots=True)
class _Open:
    node: Fields | Items
    anchor: str | None
    values_before: int
    text_before: int
    key: str | None = None
    key_line: int = 0


class Builder:
    """Builds documents without recursion, and counts what aliases would expand to."""

    def __init__(self) -> None:
        self._open = [_Open(Items(1), None, 0, 0)]
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """Each one's node, and the values and characters that it stands for."""
        self._values = self._text = self._aliased = self._aliased_text = 0

    @property
    def wants_key(self) -> bool:
        top = self._open[-1]
        return top.key is None and isinstance(top.node, Fields)

    def take(self) -> Items | None:
        """The documents that have ended since the last call, so that a file is never held whole."""
        documents = self._open[0].node
        if not documents:
            return None
        assert isinstance(documents, Items)
        self._open[0].node = Items(1)
        return documents

    def open(self, node: Fields | Items, anchor: str | None = None) -> None:
        if len(self._open) > MAX_DEPTH:
            raise Malformed(node.line, f"nested deeper than the limit of {MAX_DEPTH} levels")
        self._open.append(_Open(node, anchor, self._values, self._text))

    def close(self) -> None:
        done = self._open.pop()
        self._add(done.node, done.node.line)
        if done.anchor:
            sizes = self._values - done.values_before, self._text - done.text_before
            self._anchors[done.anchor] = done.node, *sizes

    def scalar(self, value: Any, line: int, anchor: str | None = None) -> None:
        self._add(value, line)
        self._text += (length := len(value) if isinstance(value, str) else 0)
        if anchor:
            self._anchors[anchor] = value, 1, length

    def alias(self, anchor: str, line: int) -> None:
        if anchor not in self._anchors:
            raise Malformed(line, "this alias has no finished anchor before it")
        value, size, length = self._anchors[anchor]
        self._text += length
        self._aliased_text += length
        self._values += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES or self._aliased_text > MAX_ALIASED_TEXT:
            limit = f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_TEXT >> 20} MiB of text"
            raise Malformed(line, f"alias bomb: aliases expand past the limit of {limit}")
        self._add(value, line)

    def _add(self, value: Any, line: int) -> None:
        self._values += 1
        top = self._open[-1]
        if isinstance(top.node, Items):
            top.node.lines[len(top.node)] = line
            top.node.append(value)
        elif top.key is None:
            if isinstance(value, Fields | Items):
                raise Malformed(line, "a key must be text, not a mapping or a list")
            top.key, top.key_line = str(value), line
        else:
            self._set(top.node, top.key, value, top.key_line)
            top.key = None

    def _set(self, fields: Fields, key: str, value: Any, line: int) -> None:
        if key == "<<":
            _merge(fields, value, line)
            return
        # A repeated key wins, as in kubectl; but two objects run together would lose the first.
        if key == "metadata" and len(self._open) == 2 and fields.lines.get(key, 0) >= fields.line:
            raise Malformed(line, "a second 'metadata' in one document: is a '---' missing above?")
        if value is None:  # To Kubernetes, null means absent.
            fields.pop(key, None)
            fields.lines.pop(key, None)
        else:
            fields[key], fields.lines[key] = value, line


def _merge(fields: Fields, value: Any, line: int) -> None:
    for source in value if isinstance(value, Items) else [value]:
        if not isinstance(source, Fields):
            raise Malformed(line, "the merge key '<<' takes a mapping or a list of mappings")
        for key in source:
            if key not in fields:
                fields[key], fields.lines[key] = source[key], source.lines[key]
