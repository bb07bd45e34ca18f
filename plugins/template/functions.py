"""The functions that a template can call. Each raises ValueError if it has no result."""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ..shared.expression.values import (
    CorefileText,
    check_size,
    concatenate,
    escape,
    kind_of,
    parse_unsigned,
    show,
)

MAX_ARGUMENTS = 256
_VERB = re.compile(r"%([-+0]*)([0-9]{0,3})(?:\.([0-9]{1,3}))?(.?)", re.DOTALL)
_INTEGER_VERBS = {"d": "d", "v": "d", "x": "x", "X": "X", "o": "o", "b": "b"}
_VERBS = frozenset("sqcft%") | _INTEGER_VERBS.keys()
_SPACE = CorefileText(" ")


class Function(NamedTuple):
    apply: Callable[..., Any]
    least: int
    most: int = MAX_ARGUMENTS


def _need(value: Any, *kinds: type) -> Any:
    if kind_of(value) not in kinds:
        raise ValueError(f"{show(value)!r:.100} is the wrong kind of value")
    return value


def _index(items: Any, *keys: Any) -> Any:
    for key in keys:
        if isinstance(items, dict):
            items = items.get(_need(key, str), "")
        elif not 0 <= _need(key, int) < len(_need(items, list, str)):
            raise ValueError(f"the index {key} is out of range")
        else:
            items = ord(items[key]) if isinstance(items, str) else items[key]
    return items


def _slice(items: Any, start: Any = 0, end: Any = None) -> Any:
    size = len(_need(items, list, str))
    end = size if end is None else _need(end, int)
    if not 0 <= _need(start, int) <= end <= size:
        raise ValueError(f"{start} to {end} is out of range")
    return items[start:end]


def _equal(left: Any, *others: Any) -> bool:
    if left is None:
        return None in others
    kind = kind_of(_need(left, str, int, float, bool))
    return any(other is not None and left == _need(other, kind) for other in others)


def _ordering(test: Callable[[Any, Any], bool]) -> Function:
    return Function(lambda a, b: test(_need(a, str, int, float), _need(b, kind_of(a))), 2, 2)


def _print(*values: Any) -> str:
    """A space stands between two values if neither is a string."""
    pieces: list[Any] = []
    for value in values:
        if pieces and not isinstance(pieces[-1], str) and not isinstance(value, str):
            pieces.append(_SPACE)
        pieces.append(value)
    return concatenate(*pieces)


def check_format(layout: str) -> int:
    """How many values a printf format takes."""
    verbs = list(_VERB.finditer(layout))
    for verb in verbs:
        if verb[4] not in _VERBS:
            raise ValueError(f"the format {verb[0]!r} is not supported")
    return sum(verb[4] != "%" for verb in verbs)


def _printf(layout: Any, *values: Any) -> str:
    if (wanted := check_format(_need(layout, str))) != len(values):
        raise ValueError(f"the format takes {wanted} values, not {len(values)}")
    # A format that holds any text of a query is itself text of a query.
    own = CorefileText if layout == escape(layout) and isinstance(layout, CorefileText) else str
    pieces: list[str] = []
    remaining, at = iter(values), 0
    for verb in _VERB.finditer(layout):
        pieces.append(own(layout[at : verb.start()]))
        pieces += ["%"] if verb[4] == "%" else _format(verb, next(remaining), own)
        at = verb.end()
    check_size(sum(map(len, pieces)))
    return concatenate(*pieces, own(layout[at:]))


def _format(verb: re.Match[str], value: Any, own: Callable[[str], str]) -> list[str]:
    flags, width, precision, letter = verb.groups()
    sign = "+" if "+" in flags else ""
    zeros = f"0{width}" if "0" in flags and "-" not in flags and width else ""
    if kind_of(value) is int and letter in _INTEGER_VERBS:
        digits = f"0{int(precision) + bool(sign or value < 0)}" if precision else zeros
        pieces = [format(value, sign + digits + _INTEGER_VERBS[letter])]
    elif letter == "f":
        pieces = [format(_need(value, float), f"{sign}{zeros}.{precision or 6}f")]
    elif letter == "c":
        pieces = [chr(value) if 0 <= _need(value, int) < 0xD800 else "\ufffd"]
    elif letter in "xX":
        text = _need(value, str).encode().hex()
        pieces = [text.upper() if letter == "X" else text]
    elif letter == "q":
        pieces = [own('"'), escape(str(_need(value, str))), own('"')]
    elif letter in "vt" or (letter == "s" and _need(value, str, list) is not None):
        pieces = [show(value)[: int(precision)] if precision else show(value)]
    else:
        raise ValueError(f"{verb[0]} needs a number; parseInt makes one of a string")
    padding = own(("0" if zeros else " ") * (int(width or 0) - sum(map(len, pieces))))
    return [*pieces, padding] if "-" in flags else [padding, *pieces]


def _parse_int(text: Any, base: Any, bits: Any) -> int:
    return parse_unsigned(_need(text, str), _need(base, int), _need(bits, int))


FUNCTIONS = {
    "eq": Function(_equal, 2),
    "ne": Function(lambda left, right: not _equal(left, right), 2, 2),
    "lt": _ordering(operator.lt),
    "le": _ordering(operator.le),
    "gt": _ordering(operator.gt),
    "ge": _ordering(operator.ge),
    "not": Function(operator.not_, 1, 1),
    "index": Function(_index, 1),
    "len": Function(lambda items: len(_need(items, str, list, dict)), 1, 1),
    "slice": Function(_slice, 1, 3),
    "parseInt": Function(_parse_int, 3, 3),
    "print": Function(_print, 0),
    "printf": Function(_printf, 1),
}
