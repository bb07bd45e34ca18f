"""One DNSRecord or DNSFault, and what this replica has made of it."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from time import time
from typing import NamedTuple

import msgspec

from corepy import Steps, now

from ..rules.fault import Fault
from ..rules.records import Override
from . import blocking
from .limits import Json, LastValid, Room, read_last_valid, size_of
from .specs import read_fault, reading_records
from .usage import SharedUsage

Rules = list[Override | Fault]


class Reading(NamedTuple):
    rules: Rules
    essence: LastValid | None
    error: str | None
    blocks: Rules
    """What is to act if the rules do not."""
    last_valid: LastValid | None


@dataclass(eq=False, slots=True)
class Loaded:
    """One generation of an object."""

    document: Json
    """As its watch has it, so perhaps with outlines."""
    size: int = 0
    room: Room | None = None
    """What it was read for. None until it is read."""
    replaces: "Loaded | None" = None
    """The generation that acts until then."""
    rules: Rules = field(default_factory=list)
    essence: LastValid | None = None
    """This generation's, if it is valid."""
    in_force: bool = False
    problem: tuple[str, str] | None = None
    """The reason and the message, if it is not in force."""
    blocks: Rules = field(default_factory=list)
    """What acts in its place then."""
    earlier: LastValid | None = None
    """The essence of the last generation that was in force."""
    known_last_valid: object = None
    """The status's `lastValid` when it was read."""
    is_decided: bool = False
    """No work is left that could change its verdict, so its status may be written."""
    usage: SharedUsage | None = None
    seniority: tuple[str, ...] = ()
    """The same on every replica. In a conflict, the one that has acted for longer stays."""
    writes: int = 0
    written_version: object = None
    """The resourceVersion that is known to be outdated."""
    no_write_before: float = 0

    @property
    def key(self) -> str:
        return "{namespace}/{name}".format_map(self.document["metadata"])

    @property
    def created(self) -> str:
        return str(self.document["metadata"].get("creationTimestamp") or "")

    @property
    def stored_status(self) -> Json:
        status = self.document.get("status")
        return status if isinstance(status, dict) else {}

    @property
    def status(self) -> Json:
        """Empty unless it is about this generation."""
        status, generation = self.stored_status, self.generation
        return status if generation and status.get("observedGeneration") == generation else {}

    @property
    def generation(self) -> int:
        generation = self.document["metadata"].get("generation")
        return generation if isinstance(generation, int) else 0

    @property
    def fault(self) -> Fault | None:
        return self.rules[0] if self.rules and isinstance(self.rules[0], Fault) else None

    @property
    def last_valid(self) -> LastValid | None:
        return self.essence if self.in_force else self.earlier

    @property
    def effect(self) -> str:
        """The end of the message about its problem."""
        if self.room is Room.NOTHING:
            return "; until then all names outside the cluster get SERVFAIL"
        return "; until then its names get SERVFAIL" * bool(self.blocks)

    def is_read_for(self, room: Room) -> bool:
        if self.room is not room:
            return False
        is_current = self.known_last_valid == self.stored_status.get("lastValid")
        return self.in_force or room is Room.NOTHING or is_current

    def read_status(self) -> None:
        kind, spec = self.document["kind"], self.document.get("spec")
        self.size = size_of(kind, spec, self.stored_status.get("lastValid"))
        started = str(self.status.get("startedAt") or "never")
        self.seniority = started, self.created, self.key
        if fault := self.fault:
            # So that it ends at one time on all replicas, and a restart does not revive it.
            with suppress(ValueError):
                fault.began = now() - max(0, time() - datetime.fromisoformat(started).timestamp())
        if self.usage:
            self.usage.read(self.document)

    def reading(self, whole: Json, room: Room) -> Steps[Reading]:
        """`whole` is its document without outlines. This changes nothing."""
        if room is Room.NOTHING:
            return Reading([], None, None, [], None)
        (kind, *place), spec = identity(whole), whole.get("spec")
        rules: Rules = []
        essence = error = None
        if room is Room.RULES:
            try:
                if kind == "DNSRecord":
                    rules += yield from reading_records(spec, *place)
                else:
                    rules.append(read_fault(spec, *place))
                text = msgspec.json.encode(blocking.essence(kind, whole["spec"]), order="sorted")
                essence = LastValid(self.generation, msgspec.Raw(text))
            except ValueError as mistake:
                rules, error = [], str(mistake)
        earlier = self.last_valid
        stored = read_last_valid(Loaded(whole).stored_status.get("lastValid"))
        if stored and (not earlier or stored.generation > earlier.generation):
            earlier = stored
        blocks = yield from self.blocking(spec, earlier)
        return Reading(rules, essence, error, blocks, earlier)

    def blocking(self, spec: object, earlier: LastValid | None) -> Steps[Rules]:
        kind, *place = identity(self.document)
        specs = [spec, msgspec.json.decode(earlier.spec)] if earlier else [spec]
        return blocking.blocks(kind, specs, *place)


def identity(document: Json) -> tuple[str, str, str]:
    return document["kind"], document["metadata"]["namespace"], document["metadata"]["name"]


def content(document: Json) -> tuple[object, ...]:
    metadata = document["metadata"]
    return metadata.get("uid"), metadata.get("generation"), document.get("spec")
