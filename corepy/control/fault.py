"""The fields of a fault. The checks, the flags, the directive's words and the schemas follow it."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

import msgspec

from ..corefile.errors import suggest
from ..corefile.values import format_duration
from . import fields
from .fields import NAMESPACE_PATTERN, declare, switch
from .pattern import read_pattern
from .record import read_answer

MAX_DELAY = 300
MAX_DURATION = 366 * 86400
MAX_EXCEPTIONS = 256
MAX_ANSWERS = 64
EFFECTS = ("rcode", "delay", "drop", "truncate", "answer")
SPANS = ("delay", "duration")
"""The fields that hold seconds."""
_SPAN, _CODE = ["string", "number"], ["string", "integer"]


def _read_exceptions(value: object) -> tuple[str, ...]:
    """A list of patterns, or one text with commas between them."""
    items = value if isinstance(value, list | tuple) else [value]
    words = [word.strip() for item in items for word in fields.read_text(item).split(",")]
    words = list(filter(None, words))
    if len(words) > MAX_EXCEPTIONS:
        raise ValueError(f"there are {len(words)} names, and the limit is {MAX_EXCEPTIONS}")
    return tuple(map(read_pattern, words))


def _read_answers(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    if len(items) > MAX_ANSWERS:
        raise ValueError(f"there are {len(items)}, and the limit is {MAX_ANSWERS}")
    texts = tuple(fields.read_text(item).strip() for item in items)
    types = [read_answer(text).record.type for text in texts]
    if "CNAME" in types and len(types) > 1:
        raise ValueError("a name to lead to stands alone; remove the other answers")
    return texts


Namespace = Annotated[
    str | None,
    declare(
        "Only for the pods of this namespace.",
        "NAMESPACE",
        fields.read_namespace,
        pattern=NAMESPACE_PATTERN,
    ),
]


class FaultSpec(msgspec.Struct, frozen=True, omit_defaults=True, rename={"except_": "except"}):
    """Make one with `read_fault`, which checks it."""

    name: Annotated[
        str,
        declare(
            "The names to hit, as programs write them, or svc/NAME. * stands for any text.",
            "NAME",
            read_pattern,
        ),
    ] = ""
    rcode: Annotated[
        str | None,
        declare("Answer with this code, such as SERVFAIL.", "CODE", fields.read_rcode, type=_CODE),
    ] = None
    delay: Annotated[
        float | None,
        declare(
            "Answer this much later: seconds, or text such as 300ms.",
            "TIME",
            fields.seconds_reader(MAX_DELAY),
            type=_SPAN,
        ),
    ] = None
    drop: Annotated[bool, switch("Send no reply.")] = False
    truncate: Annotated[bool, switch("Over UDP, send an empty reply with TC set.")] = False
    answer: Annotated[
        tuple[str, ...],
        declare(
            "Give this answer: an address, a name to lead to, or TYPE DATA.",
            "ANSWER",
            _read_answers,
            minItems=1,
            maxItems=MAX_ANSWERS,
        ),
    ] = ()
    outside: Annotated[bool, switch("Hit only names that would leave the cluster.")] = False
    except_: Annotated[
        tuple[str, ...],
        declare("Spare these names.", "NAME", _read_exceptions, maxItems=MAX_EXCEPTIONS),
    ] = ()
    type: Annotated[
        str | None,
        declare("Hit only this type of query, such as AAAA.", "TYPE", fields.read_type, type=_CODE),
    ] = None
    client: Annotated[
        str | None,
        declare("Hit only clients in this CIDR, or at this address.", "CIDR", fields.read_network),
    ] = None
    namespace: Namespace = None
    probability: Annotated[
        float | None,
        declare(
            "Hit only this share of queries, from 0 to 1.",
            "P",
            fields.read_probability,
            minimum=0,
            maximum=1,
        ),
    ] = None
    seed: Annotated[
        int | None,
        declare(
            "Make probability repeat the same sequence.",
            "N",
            fields.integer_reader(-(2**63), 2**64),
        ),
    ] = None
    count: Annotated[
        int | None,
        declare("End after so many look-ups.", "N", fields.integer_reader(1), minimum=1),
    ] = None
    duration: Annotated[
        float | None,
        declare(
            "End after this long: seconds, or text such as 2m.",
            "TIME",
            fields.seconds_reader(MAX_DURATION),
            type=_SPAN,
        ),
    ] = None

    def body(self) -> dict[str, Any]:
        """As `POST /faults` takes it."""
        given: dict[str, Any] = msgspec.to_builtins(self)
        return {word: list(v) if isinstance(v, tuple) else v for word, v in given.items()}

    def object_spec(self) -> dict[str, Any]:
        """As the spec of a DNSFault, whose schema takes a fraction of a second only as text."""
        return {word: format_duration(v) if word in SPANS else v for word, v in self.body().items()}


FIELDS = fields.fields_of(FaultSpec)


def read_fault(given: Mapping[str, object]) -> FaultSpec:
    """From fields as JSON or as text. Raises ValueError."""
    spec = fields.read_struct(FaultSpec, given)
    if not (spec.name or spec.outside):
        raise ValueError("the name is missing; add one, such as db.* or *.example.com")
    effects = [effect for effect in EFFECTS if getattr(spec, effect)]
    if len(effects) != 1:
        found = f"this one has {' and '.join(effects)}" if effects else "this one has none"
        raise ValueError(f"a fault has exactly one of {', '.join(EFFECTS)}; {found}")
    if spec.seed is not None and spec.probability is None:
        raise ValueError("a seed does nothing without a probability; add one, or remove it")
    return msgspec.structs.replace(spec, name=spec.name or "*")


class WordError(ValueError):
    def __init__(self, line: int, cause: object) -> None:
        super().__init__(cause)
        self.line = line
        """Counted from 0."""


def read_words(lines: Iterable[Iterable[str]]) -> list[tuple[int, FaultSpec]]:
    """The faults in lines of the `faults` directive, each with its first line. Raises WordError.

    Words may share a line or stand on their own. Each further `name` begins another fault.
    """
    described: list[tuple[int, dict[str, Any]]] = [(0, {})]
    for line, words in enumerate(lines):
        try:
            for word, value in _pairs(deque(words)):
                first, values = described[-1]
                # A fault with `outside` needs no name, so there the line's first word tells.
                if word == "name" and ("name" in values or ("outside" in values and line != first)):
                    described.append((line, {word: value}))
                elif word not in values:
                    values[word] = value
                elif FIELDS[word].is_list:
                    values[word] += value
                else:
                    raise ValueError(f"this fault has {word} twice; begin each fault with its name")
        except ValueError as error:
            raise WordError(line, error) from None
    faults = []
    for line, values in described:
        try:
            faults.append((line, read_fault(values)))
        except ValueError as error:
            raise WordError(line, error) from None
    return faults


def _pairs(words: deque[str]) -> Iterator[tuple[str, Any]]:
    while words:
        word = words.popleft()
        if word not in FIELDS:
            fix = f"write: name {word}" if _is_value(word) else suggest(word, FIELDS)
            raise ValueError(f"unknown word {word!r}; {fix}")
        field = FIELDS[word]
        if not (words or field.is_switch):
            raise ValueError(f"{word} needs a value")
        values = [field.is_switch or words.popleft()]
        while field.is_list and words and _is_value(words[0]):
            values.append(words.popleft())
        yield word, fields.read_field(field, values if field.is_list else values[0])


def _is_value(word: str) -> bool:
    """Whether it is surely no field's name, misspelled or not."""
    return any(char in word for char in ".*:/ ")
