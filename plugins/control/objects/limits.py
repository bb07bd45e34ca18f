"""How much memory each namespace's objects get, judged without reading them."""

from enum import Enum
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from ..crds import MAX_OBJECT_RECORDS
from ..rules.allowance import FAULT_BYTES, MAX_BYTES, PATTERN_BYTES, RECORD_BYTES

MAX_TOTAL_BYTES = 24 << 20
MAX_BLOCK_BYTES = 3 << 20
"""For the names of a namespace's objects that are over its limit."""
SMALL_BYTES = 2048
"""A longer spec is fetched when there is room for it, and read between queries."""
_SELECTOR_BYTES = 30
"""Of memory, for each character."""
_MOST_HALVINGS = MAX_BYTES.bit_length()

Json = dict[str, Any]
_encode = msgspec.json.Encoder(enc_hook=str).encode


class Room(Enum):
    """How much of an object is kept."""

    RULES = "rules"
    NAMES = "names"
    NOTHING = "nothing"


class Outline(NamedTuple):
    """Stands in a watch's table for a large spec, or a large `status.lastValid`."""

    digest: bytes
    size: int


class LastValid(msgspec.Struct):
    """What an object was about when it was last in force. Its status keeps that as JSON."""

    generation: int
    spec: msgspec.Raw


def outlined(document: Json) -> Json:
    """The object, with outlines in place of what is large."""
    kind, status = document["kind"], document.get("status")
    if not is_small(spec := document.get("spec")):
        document = document | {"spec": Outline(_digest(spec), _size(kind, spec))}
    if isinstance(status, dict) and isinstance(text := status.get("lastValid"), str):
        document = document | {"status": status | {"lastValid": outline_of_last_valid(kind, text)}}
    return document


def outline_of_last_valid(kind: str, text: str) -> str | Outline:
    return text if len(text) <= SMALL_BYTES else Outline(_digest(text), _stored_size(kind, text))


def read_last_valid(text: object) -> LastValid | None:
    if not isinstance(text, str):
        return None
    try:
        stored = msgspec.json.decode(text, type=LastValid)
        msgspec.json.decode(stored.spec, type=dict)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return stored


def is_small(value: object) -> bool:
    return not isinstance(value, Outline) and length_of(value) <= SMALL_BYTES


def length_of(value: object) -> int:
    try:
        return len(_encode(value))
    except (TypeError, ValueError, OverflowError):  # YAML can hold what JSON cannot
        return len(str(value))


def size_of(kind: str, spec: object, last_valid: object) -> int:
    """About the bytes of memory that an object's rules take, or else its blocked names."""
    return max(_size(kind, spec), _stored_size(kind, last_valid))


def _stored_size(kind: str, text: object) -> int:
    if isinstance(text, Outline):
        return text.size
    stored = read_last_valid(text)
    return _size(kind, msgspec.json.decode(stored.spec)) if stored else 0


def _size(kind: str, spec: object) -> int:
    if isinstance(spec, Outline):
        return spec.size
    given = spec if isinstance(spec, dict) else {}

    def count(word: str) -> int:
        items = given.get(word)
        return min(len(items), 2 * MAX_OBJECT_RECORDS) if isinstance(items, list) else 0

    text = length_of(spec)
    text += _SELECTOR_BYTES * length_of(given["podSelector"]) if "podSelector" in given else 0
    if kind == "DNSRecord":
        return text + RECORD_BYTES * max(1, count("records"))
    return text + FAULT_BYTES + PATTERN_BYTES * (count("except") + count("answer"))


def _digest(value: object) -> bytes:
    return blake2b(msgspec.json.encode(value, order="sorted"), digest_size=16).digest()


class Shares:
    """One limit for each kind in each namespace, which is halved until all of them fit.

    So only those that ask for most lose anything, and the order of arrival does not matter.
    """

    def __init__(self) -> None:
        self._totals = [0] * (_MOST_HALVINGS + 1)
        """What all would take after so many halvings."""
        self.limit = MAX_BYTES

    def change(self, before: int, after: int) -> None:
        """The objects of one kind in one namespace now ask for another number of bytes."""
        for halvings in range(_MOST_HALVINGS + 1):
            limit = MAX_BYTES >> halvings
            self._totals[halvings] += min(after, limit) - min(before, limit)
        fitting = (n for n, total in enumerate(self._totals) if total <= MAX_TOTAL_BYTES)
        self.limit = MAX_BYTES >> next(fitting)

    def divide(self, sizes: list[int]) -> list[Room]:
        """The room for each of a namespace's objects, if the first go first."""
        rooms, rules, names = [], self.limit, MAX_BLOCK_BYTES * self.limit // MAX_BYTES
        for size in sizes:
            if size <= rules:
                room, rules = Room.RULES, rules - size
            elif size <= names:
                room, names = Room.NAMES, names - size
            else:
                room = Room.NOTHING
            rooms.append(room)
        return rooms

    def refusal(self, kind: str, namespace: str) -> str:
        what = f"the {kind}s of the namespace {namespace} would be over"
        if self.limit == MAX_BYTES:
            return f"{what} {MAX_BYTES >> 20} MiB; delete some"
        total = f"the {MAX_TOTAL_BYTES >> 20} MiB for all namespaces"
        return f"{what} {self.limit >> 10} KiB, their present share of {total}; delete some"
