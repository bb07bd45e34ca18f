"""Fields that are declared once, in a msgspec Struct, and the values that they take.

A value may come as JSON, or as text from a Corefile, a flag or a URL. Its reader checks it and
gives it in one spelling. The readers' errors say more than msgspec's own would.
"""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

import msgspec

from ..corefile.errors import suggest
from ..corefile.values import format_duration, parse_duration, parse_integer, parse_network
from ..wire.codes import RCODE_NAMES, RCODES, TYPE_NAMES, TYPES

S = TypeVar("S", bound=msgspec.Struct)
Schema = dict[str, Any]

NAMESPACE_PATTERN = "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"
_MAX_PLAIN_RCODE = 15
_DECIMAL = re.compile(r"[0-9]+\.?[0-9]*|\.[0-9]+")


class Field(NamedTuple):
    word: str
    """Its name in JSON, in a Corefile and as a flag."""
    attribute: str
    description: str
    metavar: str
    """What stands for its value in a usage line. A switch has none."""
    read: Callable[[object], Any]
    schema: Schema
    """As JSON Schema."""

    @property
    def is_switch(self) -> bool:
        return self.read is read_switch

    @property
    def is_list(self) -> bool:
        return bool(self.schema["type"] == "array")


def declare(
    description: str, metavar: str, read: Callable[[object], Any], **schema: Any
) -> msgspec.Meta:
    """`schema` adds to the JSON Schema of the field's type, or overrides it."""
    extra = {"metavar": metavar, "read": read}
    return msgspec.Meta(description=description, extra=extra, extra_json_schema=schema)


def switch(description: str) -> msgspec.Meta:
    return declare(description, "", read_switch)


@cache
def fields_of(struct: type[msgspec.Struct]) -> dict[str, Field]:
    """By word, in the order of their declaration."""
    fields = {}
    for info in msgspec.structs.fields(struct):
        assert get_origin(info.type) is Annotated
        kind, meta = get_args(info.type)
        schema = msgspec.json.schema(kind)
        schema = next((x for x in schema.get("anyOf", ()) if x["type"] != "null"), schema)
        schema |= {"description": meta.description, **meta.extra_json_schema}
        word = info.encode_name
        fields[word] = Field(word, info.name, meta.description, schema=schema, **meta.extra)
    return fields


def read_struct(struct: type[S], given: Mapping[str, object]) -> S:
    """Raises ValueError. A null counts as left out."""
    fields, values = fields_of(struct), {}
    for word, value in given.items():
        if word not in fields:
            raise ValueError(f"unknown field {word!r:.100}; {suggest(str(word), fields)}")
        if value is not None:
            values[fields[word].attribute] = read_field(fields[word], value)
    return struct(**values)


def read_field(field: Field, value: object) -> Any:
    try:
        return field.read(value)
    except ValueError as error:
        raise ValueError(f"{field.word}: {error}") from None


def read_text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r:.100} is not a string")
    return value


def read_switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{value!r:.100} is neither true nor false")
    return value


def as_number(value: object) -> float | None:
    """A JSON number, or plain digits as text."""
    if isinstance(value, bool):
        return None
    if isinstance(value, int | float) or (isinstance(value, str) and _DECIMAL.fullmatch(value)):
        return float(str(value))
    return None


def read_type(value: object) -> str:
    if as_number(value) is None:
        return TYPE_NAMES[TYPES[read_text(value)]]
    return TYPE_NAMES[parse_integer(str(value), 1, 65535)]


def read_rcode(value: object) -> str:
    code = RCODES[read_text(value)] if as_number(value) is None else parse_integer(str(value))
    if code > _MAX_PLAIN_RCODE:
        raise ValueError(f"{value} fits only in a reply with EDNS; use a code from 0 to 15")
    return RCODE_NAMES[code]


def read_network(value: object) -> str:
    return str(parse_network(read_text(value)))


def read_namespace(value: object) -> str:
    if not re.fullmatch(NAMESPACE_PATTERN, read_text(value)):
        raise ValueError(f"{value!r:.100} is not the name of a namespace")
    return read_text(value)


def read_probability(value: object) -> float:
    chance = as_number(value)
    if chance is None or not 0 <= chance <= 1:
        raise ValueError(f"{value!r:.100} is not a number from 0 to 1")
    return chance


def integer_reader(low: int, high: int = 2**63 - 1) -> Callable[[object], int]:
    return lambda value: parse_integer(str(value), low, high)


def seconds_reader(most: float) -> Callable[[object], float]:
    def read(value: object) -> float:
        seconds = as_number(value)
        if seconds is None:
            seconds = parse_duration(str(value))
        if not 0 < seconds <= most:
            limit = format_duration(most)
            raise ValueError(f"{value} is out of range; use more than 0, up to {limit}")
        return seconds

    return read


def read_moment(value: object) -> float:
    if (seconds := as_number(value)) is not None:
        return seconds
    with suppress(ValueError):
        return time.time() - parse_duration(str(value))
    with suppress(ValueError):
        # The + of a time zone arrives as a space unless the client escaped it.
        moment = datetime.fromisoformat(re.sub(r"(?<=:\d\d)([.\d]*) ", r"\1+", str(value)))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise ValueError(f"{value!r:.100} is not Unix seconds, an RFC 3339 time or an age such as 30s")
