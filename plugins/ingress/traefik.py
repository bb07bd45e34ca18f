"""Traefik's rules, in the syntax of versions 2 and 3: ``Host(`a.test`) && !Path(`/admin`)``."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from .claims import covers, key_of

MAX_DEPTH = 32
"""Of brackets. A rule that nests deeper claims nothing."""
_TOKEN = re.compile(r'`[^`]*`|"(?:[^"\\]|\\.)*"|\w+|&&|\|\||\S')
_HOST_MATCHERS = ("host", "hostheader", "hostsni")


class Matcher(NamedTuple):
    keys: frozenset[str] | None
    """The hosts that it takes, with "" for any. None if it is about something else."""
    negated: bool


class Group(NamedTuple):
    combine: Callable[[Iterator[bool]], bool]
    parts: list["Rule"]


Rule = Matcher | Group


def parse_rule(text: str) -> Rule | None:
    """None if it is malformed, for Traefik then drops the route."""
    tokens = ["", *reversed(_TOKEN.findall(text))]
    with suppress(ValueError, IndexError):
        rule = _chain(tokens, "||", False, 0)
        return rule if tokens == [""] else None
    return None


def named_keys(rule: Rule) -> set[str]:
    """The hosts that the rule names, other than to leave them out."""
    if isinstance(rule, Group):
        return set().union(*map(named_keys, rule.parts))
    return set(rule.keys) - {""} if rule.keys and not rule.negated else set()


def may_match(rule: Rule, name: str) -> bool:
    """Whether some request for this host can match."""
    if isinstance(rule, Group):
        return rule.combine(may_match(part, name) for part in rule.parts)
    return rule.keys is None or any(covers(key, name) for key in rule.keys) != rule.negated


def _chain(tokens: list[str], operator: str, negated: bool, depth: int) -> Rule:
    """Negation is carried down to the matchers, which swaps `||` and `&&` on the way."""
    parts: list[Rule] = []
    while not parts or _take(tokens, operator):
        if operator == "||":
            parts.append(_chain(tokens, "&&", negated, depth))
        else:
            parts.append(_operand(tokens, negated, depth))
    return Group(any if (operator == "||") != negated else all, parts) if parts[1:] else parts[0]


def _operand(tokens: list[str], negated: bool, depth: int) -> Rule:
    while _take(tokens, "!"):
        negated = not negated
    if depth < MAX_DEPTH and _take(tokens, "("):
        rule = _chain(tokens, "||", negated, depth + 1)
    else:
        rule = _matcher(tokens, negated)
    if not _take(tokens, ")"):
        raise ValueError("a bracket is not closed")
    return rule


def _matcher(tokens: list[str], negated: bool) -> Matcher:
    name, words = tokens.pop(), []
    if not (name.isidentifier() and _take(tokens, "(")):
        raise ValueError("a matcher is missing")
    while len(tokens[-1]) > 1 and tokens[-1][0] in '`"':
        words.append(tokens.pop()[1:-1])
        if not _take(tokens, ","):
            break
    if name.lower() not in _HOST_MATCHERS:
        return Matcher(None, negated)
    keys = ("" if word == "*" else key_of(word) for word in words)
    return Matcher(frozenset(key for key in keys if key is not None), negated)


def _take(tokens: list[str], token: str) -> bool:
    return tokens[-1] == token and bool(tokens.pop())
