"""Finding the names that a mistyped one surely meant, quickly among thousands."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

_LONG = 8
"""A name of this length is still known with two letters wrong."""


class Spellings:
    """Much stricter than `corepy.nearest`, whose guess is a hint and never the evidence."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._shortened: defaultdict[str, set[str]] = defaultdict(set)
        self._by_part: defaultdict[str, set[str]] = defaultdict(set)
        for name in self._names:
            for form in {name, *_less_one(name)}:
                self._shortened[form].add(name)
            for part in _ends(name):
                self._by_part[part].add(name)

    def typos(self, word: str) -> list[str]:
        """Those that differ by a letter, or by two that changed places. The nearest come first."""
        forms = {word, *_less_one(word)}
        found = self._with_forms(forms, word)
        if not found and len(word) >= _LONG:
            found = self._with_forms({y for x in forms for y in _less_one(x)}, word)
        return sorted(found, key=lambda name: (sorted(name) != sorted(word), name))

    def relatives(self, word: str) -> list[str]:
        """Those with words more or fewer at one end, such as a release's name."""
        return sorted({*self._by_part.get(word, ()), *self._names.intersection(_ends(word))})

    def _with_forms(self, forms: set[str], word: str) -> set[str]:
        return {name for form in forms if form for name in self._shortened.get(form, ())} - {word}


def _less_one(word: str) -> Iterator[str]:
    return (word[:at] + word[at + 1 :] for at in range(len(word)))


def _ends(name: str) -> Iterator[str]:
    for at, letter in enumerate(name):
        if letter == "-":
            yield from (name[:at], name[at + 1 :])
