"""The five ways to match a name, each as a function that replaces what it matched."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from corepy import normalize_name, parse_regex

from .words import Words

Substitution = Callable[[str], str | None]
"""The new name, or None if the name does not match."""

MATCH_TYPES = ("exact", "prefix", "suffix", "substring", "regex")
_REGEX_HABIT = re.compile(r"\\[.1-9](?![0-9]{2})|\$")
_GROUP = re.compile(r"\{(0|[1-9][0-9]{0,3})\}")
_ONLY_GROUPS = "only the groups of a regex rule are, as {1}, and environment variables, as {$NAME}"


class Pattern(NamedTuple):
    kind: str
    old: str
    new: str
    substitute: Substitution

    @property
    def ending(self) -> str:
        return self.old if self.kind in ("exact", "suffix") else ""


def read_match_type(words: Words, arguments: int) -> str:
    """The match type may be left out if just the rule's other `arguments` follow."""
    if words.peek() in MATCH_TYPES and "." in words.peek(1) and len(words) <= arguments:
        return words.choice("match type", MATCH_TYPES)  # it is another word that is missing
    if len(words) <= arguments or (words.peek(arguments) == "answer" and "." in words.peek()):
        return "exact"
    return words.choice("match type", MATCH_TYPES)


def absolute(text: str) -> str:
    """A name, or a part of one, spelled as `Request.name` is."""
    try:
        return normalize_name(text)
    except ValueError:
        return text.lower().removesuffix(".") + "."


def read_pattern(
    words: Words, kind: str, *, replaces: bool = True, spell: Callable[[str], str] = absolute
) -> Pattern:
    """FROM, and TO if the rule `replaces`."""
    if kind == "regex":
        regex = words.value("regular expression", parse_regex)
        written = words.take("replacement") if replaces else ""
        if _REGEX_HABIT.search(written):
            words.warn(
                f"{written} is a name, not a pattern; write plain dots, and a group as {{1}}"
            )
        else:
            words.warn_of_placeholder(_GROUP.sub("", written), _ONLY_GROUPS)
        new = spell(written)
        if missing := [number for number in _GROUP.findall(new) if int(number) > regex.groups]:
            cause = f"{new!r} uses the group {{{missing[0]}}}, which {regex.pattern!r} lacks"
            words.warn(f"{cause}; put that part of the expression in ( )")
        return Pattern(kind, regex.pattern, new, _by_regex(regex, new))
    written = words.take("name to match")
    if not written:
        raise words.error("the name to match is empty")
    replacement = words.take("replacement") if replaces else ""
    if any(mark in written for mark in "*^$("):
        words.warn(f"{written!r} is matched letter for letter; a pattern needs regex or suffix")
    else:
        words.warn_of_placeholder(f"{written} {replacement}", _ONLY_GROUPS)
    old, new = spell(written), spell(replacement) if replaces else ""
    return Pattern(kind, old, new, by_text(kind, old, new))


def by_text(kind: str, old: str, new: str) -> Substitution:
    substitutions: dict[str, Substitution] = {
        "exact": lambda name: new if name == old else None,
        "prefix": lambda name: new + name[len(old) :] if name.startswith(old) else None,
        "suffix": lambda name: name[: -len(old)] + new if name.endswith(old) else None,
        "substring": lambda name: name.replace(old, new) if old in name else None,
    }
    return substitutions[kind]


def _by_regex(regex: Any, new: str) -> Substitution:
    # One pass, so that a "{2}" in a query's name is not taken for a group.
    numbers = "|".join(map(str, range(regex.groups + 1)))
    first, *rest = re.split(rf"\{{({numbers})\}}", new)
    pieces = list(zip(map(int, rest[::2]), rest[1::2], strict=True))

    def substitute(name: str) -> str | None:
        if (match := regex.search(name)) is None:
            return None
        return str(first + "".join([(match[group] or "") + text for group, text in pieces]))

    return substitute
