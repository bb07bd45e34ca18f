"""The values that expressions and templates compute with, and how Go prints them."""

import math
import re
from typing import Any, Self

MAX_VALUE = 8_192
"""Characters and items in one value, with all that it holds."""

# Whole \DDD escapes pass, for that is how a query's name spells its odd bytes.
_ZONE_FILE_SYNTAX = re.compile(r'\\(?![01][0-9][0-9]|2[0-4][0-9]|25[0-5])|[^!-~]|["();@$]')


class EvaluationError(Exception):
    """An expression or template has no value for this query."""


class CorefileText(str):
    """Text that the Corefile wrote, wholly or in part.

    Only what the Corefile wrote may separate the fields of a record. In `escaped`, all other
    parts of the text have lost that power.
    """

    escaped: str

    def __new__(cls, text: str, escaped: str | None = None) -> Self:
        made = super().__new__(cls, text)
        made.escaped = text if escaped is None else escaped
        return made


def escape(value: object) -> str:
    """A value as it may stand in a zone-file line."""
    if isinstance(value, CorefileText):
        return value.escaped
    return _ZONE_FILE_SYNTAX.sub(_as_decimal_escapes, show(value))


def _as_decimal_escapes(match: re.Match[str]) -> str:
    return "".join(f"\\{byte:03d}" for byte in match[0].encode(errors="replace"))


def concatenate(*values: object) -> str:
    text = "".join(map(show, values))
    if any(isinstance(value, CorefileText) for value in values):
        return CorefileText(text, "".join(map(escape, values)))
    return text


def kind_of(value: object) -> type:
    return str if isinstance(value, str) else type(value)


def check_size(size: int) -> None:
    if size > MAX_VALUE:
        raise EvaluationError(f"a value is larger than the limit of {MAX_VALUE}")


def size_of(value: Any) -> int:
    if isinstance(value, str):
        return len(value)
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return len(value) + sum(map(size_of, value)) if isinstance(value, list) else 0


def parse_unsigned(text: str, base: int, bits: int) -> int:
    """Read a number as Go's strconv.ParseUint does, or raise ValueError."""
    if not (base == 0 or 2 <= base <= 36) or not 0 <= bits <= 64:
        raise ValueError(f"cannot read a number of {bits} bits in base {base}")
    try:
        # int() alone would let a sign, spaces, and a prefix such as 0x in base 16 pass.
        if not re.fullmatch("[0-9a-zA-Z]+" if base else "[0-9][0-9a-zA-Z_]*", text):
            raise ValueError
        if base and int(max(text.lower()), 36) >= base:
            raise ValueError
        number = int(text, 8 if base == 0 and re.match("0[0-9_]", text) else base)
    except ValueError:
        raise ValueError(f"{text!r:.100} is not a number in base {base or 10}") from None
    if number >> (bits or 64):
        raise ValueError(f"{text:.100} does not fit in {bits or 64} bits")
    return number


def show(value: object) -> str:
    """A value as Go prints it."""
    match value:
        case str():
            return value
        case None:
            return "<nil>"
        case bool():
            return "true" if value else "false"
        case float() if not math.isfinite(value):
            return {math.inf: "+Inf", -math.inf: "-Inf"}.get(value, "NaN")
        case float() if value.is_integer() and abs(value) < 1e21:
            return str(int(value))
        case list():
            return f"[{' '.join(map(show, value))}]"
        case dict():
            return "map" + show([f"{key}:{show(value[key])}" for key in sorted(value)])
    return str(value)
