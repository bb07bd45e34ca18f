"""Names with wildcards, as faults and the journal's filter take them."""

from collections.abc import Iterable
from typing import Generic, TypeVar

from corepy import normalize_name

T = TypeVar("T")


class NamePattern:
    """`*` stands for any text, dots too: `*.example.com`, `db.*`, `web-*.shop.*`."""

    def __init__(self, text: str) -> None:
        if not text or any(char.isspace() for char in text):
            raise ValueError(f"{text!r:.300} is not a name such as db.example.com or *.example.com")
        self.text = normalize_name(text)
        # Without the dot behind a last *, `db.*` also takes the bare `db.` that ends a search path.
        self._parts = (self.text[:-1] if self.text.endswith("*.") else self.text).split("*")

    def matches(self, name: str) -> bool:
        """One pass with no backtracking, whatever the name."""
        parts = self._parts
        if len(parts) == 1:
            return name == self.text
        at, end = len(parts[0]), len(name) - len(parts[-1])
        if at > end or not name.startswith(parts[0]) or not name.endswith(parts[-1]):
            return False
        for part in parts[1:-1]:
            if (at := name.find(part, at, end)) < 0:
                return False
            at += len(part)
        return True

    @property
    def anchor(self) -> str:
        """A text by which `PatternIndex` finds it: the name, `first.*`, `*.suffix.` or `*`."""
        if len(self._parts) == 1:
            return self.text
        if "." in self._parts[0]:
            return self._parts[0].partition(".")[0] + ".*"
        suffix = self._parts[-1].partition(".")[2]
        return "*." + suffix if suffix else "*"


class PatternIndex(Generic[T]):
    """Finds the few items whose pattern may match a name, however many there are."""

    def __init__(self, items: Iterable[tuple[NamePattern, T]]) -> None:
        self._exact: dict[str, list[T]] = {}
        self._by_first_label: dict[str, list[T]] = {}
        self._by_suffix: dict[str, list[T]] = {}
        self._rest: list[T] = []
        for pattern, item in items:
            anchor = pattern.anchor
            if anchor == "*":
                self._rest.append(item)
            elif anchor.startswith("*."):
                self._by_suffix.setdefault(anchor[2:], []).append(item)
            elif anchor.endswith(".*"):
                self._by_first_label.setdefault(anchor[:-2], []).append(item)
            else:
                self._exact.setdefault(anchor, []).append(item)

    def candidates(self, name: str) -> list[T]:
        """In no particular order. The list must not be changed."""
        found = self._rest
        if name in self._exact:
            found = found + self._exact[name]
        if self._by_first_label and (more := self._by_first_label.get(name.partition(".")[0])):
            found = found + more
        if self._by_suffix:
            while name := name.partition(".")[2]:
                if name in self._by_suffix:
                    found = found + self._by_suffix[name]
        return found
