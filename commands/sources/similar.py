"""Finding the names and labels that a mistyped one meant, quickly among thousands."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from corepy import nearest
from corepy.kube.model import Labels, Object, Service

_NUMBER = re.compile(r"(?:-v?)?\d+")
_LONG = 8
"""A name of this length is still known with two letters wrong."""
_COMPARED = 50
"""Of more than so many, only those that share a word with a selector are compared with it."""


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


def is_numbered(word: str, name: str) -> bool:
    """They differ only by numbers, as db, db-2 and db-v3 do, which are then meant to differ."""
    return _NUMBER.sub("", word) == _NUMBER.sub("", name)


def is_typo(word: str, name: str) -> bool:
    """Whether nobody would name two things so, as they do db-1 and db-2, or app and api."""
    if is_numbered(word, name):
        return False
    if re.sub("[-_]", "", word) == re.sub("[-_]", "", name):
        return True
    short, long = sorted((word, name), key=len)
    at = next((i for i, letter in enumerate(short) if letter != long[i]), len(short))
    before, after = long[:at], long[at + 1 :]
    inside = before[-1:].isalpha() and after[:1].isalpha()
    if len(short) == len(long):
        swapped = short == before + after[:1] + long[at] + after[1:]
        size = len(re.split("[-.]", before)[-1] + re.split("[-.]", after)[0]) + 1
        return swapped or (inside and size > 5 and short[at + 1 :] == after)
    plural = long[at] == "s" and not after[:1].isalpha() and before[-3:].isalpha() and at > 2
    return short == before + after and (inside or plural or before[-1:] == long[at])


def nearest_of_few(word: str, names: Collection[str]) -> str | None:
    """Among many names some name is always near, and comparing them all takes long."""
    return nearest(word, names) if len(names) <= _COMPARED else None


def _less_one(word: str) -> Iterator[str]:
    return (word[:at] + word[at + 1 :] for at in range(len(word)))


def _ends(name: str) -> Iterator[str]:
    for at, letter in enumerate(name):
        if letter == "-":
            yield from (name[:at], name[at + 1 :])


class Labelled(NamedTuple):
    """A pod, or something with a template for pods."""

    item: Object
    labels: Labels


class LabelIndex:
    """The pods and pod templates of one namespace, by their labels."""

    def __init__(self, members: Iterable[Labelled]) -> None:
        self.members = list(members)
        self._by_word: defaultdict[str, list[Labelled]] = defaultdict(list)
        for member in self.members:
            for word in {member.item.name, *member.labels, *member.labels.values()}:
                self._by_word[word].append(member)
        self._closest: dict[str, Labelled | None] = {}

    def having(self, labels: Labels) -> list[Labelled]:
        groups = (self._by_word.get(value, []) for value in labels.values())
        candidates = min(groups, key=len, default=self.members)
        return [x for x in candidates if labels.items() <= x.labels.items()]

    def closest(self, service: Service) -> Labelled | None:
        """What comes nearest to having the labels of its selector."""

        def nearness(member: Labelled) -> float:
            pairs = service.spec.selector.items()
            return sum(_likeness(x, member.labels) for x in pairs) + (
                member.item.name == service.name
            )

        if service.name not in self._closest:
            self._closest[service.name] = max(self._near(service), key=nearness, default=None)
        return self._closest[service.name]

    def _near(self, service: Service) -> list[Labelled]:
        if len(self.members) <= _COMPARED:
            return self.members
        typos = [
            x for value in service.spec.selector.values() for x in self._spellings.typos(value)
        ]
        groups = sorted((self._by_word.get(x, []) for x in (*_words(service), *typos)), key=len)
        return [x for group in (*groups, self.members) for x in group[:_COMPARED]][:_COMPARED]

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self._by_word)


def _words(service: Service) -> list[str]:
    return [service.name, *service.spec.selector.values(), *service.spec.selector]


def differs_by_typos(selector: Labels, labels: Labels) -> bool:
    return all(
        labels[key] == value or is_typo(value, labels[key])
        if key in labels
        else any(is_typo(key, other) and labels[other] == value for other in labels)
        for key, value in selector.items()
    )


def _likeness(pair: tuple[str, str], labels: Labels) -> float:
    """From 0 to 1: how near the labels come to having this one."""
    key, value = pair
    if key in labels:
        return 1 if labels[key] == value else SequenceMatcher(None, value, labels[key]).ratio()
    keys = (other for other in labels if labels[other] == value)
    return max((SequenceMatcher(None, key, other).ratio() for other in keys), default=0)
