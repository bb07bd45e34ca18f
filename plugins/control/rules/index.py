"""Rules by the names that they may match."""

from collections.abc import Iterable
from typing import Generic, TypeVar

from corepy.control.pattern import NamePattern

T = TypeVar("T")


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
