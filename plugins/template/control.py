"""`if`, `with` and `range`, each as a function of the query."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..shared.expression.source import Token
from ..shared.expression.values import EvaluationError, check_size, kind_of, show
from .fields import Facts, Getter

Render = Callable[[Facts], str]


def sequence(parts: Sequence[Render]) -> Render:
    def render(facts: Facts) -> str:
        facts.spend(1 + len(parts))
        text = ""
        for part in parts:
            text += part(facts)
            check_size(len(text))
            if facts.jump:
                break
        return text

    return render


def branch(value: Getter, dot: Token, then: Render, otherwise: Render) -> Render:
    """`if` and `with`. Only in `with` does the dot stand for the value."""

    def render(facts: Facts) -> str:
        facts.locals[dot] = found = value(facts)
        return (then if found else otherwise)(facts)

    return render


def loop(
    value: Getter, dot: Token, variables: Sequence[Token], body: Render, otherwise: Render
) -> Render:
    """`range`. One variable gets each item, and two get its index or key as well."""

    def render(facts: Facts) -> str:
        items = value(facts)
        facts.locals.update(dict.fromkeys(variables, items))
        text, is_empty = "", True
        for key, item in _entries(items, len(variables)):
            is_empty, facts.locals[dot] = False, item
            facts.locals.update(zip(reversed(variables), (item, key), strict=False))
            text += body(facts)
            check_size(len(text))
            jump, facts.jump = facts.jump, ""
            if jump == "break":
                break
        return otherwise(facts) if is_empty else text

    return render


def _entries(items: Any, variables: int) -> Iterable[tuple[Any, Any]]:
    if isinstance(items, dict):
        return sorted(items.items())
    if isinstance(items, list):
        return enumerate(items)
    if kind_of(items) is int and variables < 2:
        return enumerate(range(items))
    if items is None:
        return ()
    raise EvaluationError(f"range cannot go through {show(items)!r:.100}")


def jump(keyword: str) -> Render:
    """`break` and `continue`."""

    def render(facts: Facts) -> str:
        facts.jump = keyword
        return ""

    return render
