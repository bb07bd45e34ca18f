"""A fault: which queries it hits, and what it does to them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address
from itertools import count as counter
from operator import attrgetter
from random import Random
from typing import Any, Self

from corepy import AA, RA, TC, Request, Response, format_duration, now

from .access import is_loopback
from .fields import EFFECTS, FIELDS
from .pattern import NamePattern, PatternIndex
from .scope import EVERYONE, Scope

_RETRY = "tcp", "dns"
"""Where a client goes after a truncated reply."""
_serials = counter()


@dataclass(eq=False)
class Fault:
    name: NamePattern
    rcode: str | None = None
    delay: float | None = None
    drop: bool = False
    truncate: bool = False
    outside: bool = False
    exceptions: tuple[NamePattern, ...] = ()
    type: str | None = None
    client: IPv4Network | IPv6Network | None = None
    scope: Scope = EVERYONE
    probability: float | None = None
    seed: int | None = None
    count: int | None = None
    duration: float | None = None

    source: str = field(default="a fault", init=False)
    """What to call it in the log."""
    spares_server: bool = field(default=False, init=False)
    """A new replica asks itself before it counts as started. An object must not prevent that."""
    hits: int = field(default=0, init=False)
    began: float = field(default_factory=now, init=False)
    seniority: tuple[str, ...] = field(default=(), init=False)
    """Its object's creation time and name, which every replica sees alike."""
    serial: int = field(default_factory=lambda: next(_serials), init=False)
    removed: bool = field(default=False, init=False)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From values that `FIELDS` has read."""
        values = dict(values)
        if values.get("outside"):
            values.setdefault("name", NamePattern("*"))
        if "name" not in values:
            raise ValueError("the name is missing; add one, such as db.* or *.example.com")
        scope, exceptions = Scope(values.pop("namespace", None)), values.pop("except", ())
        return cls(**values, scope=scope, exceptions=exceptions)

    def __post_init__(self) -> None:
        effects = [effect for effect in EFFECTS if getattr(self, effect)]
        if len(effects) != 1:
            found = f"this one has {' and '.join(effects)}" if effects else "this one has none"
            raise ValueError(f"a fault has exactly one of {', '.join(EFFECTS)}; {found}")
        if self.seed is not None and self.probability is None:
            raise ValueError("a seed does nothing without a probability; add one, or remove it")
        self._dice = Random(self.seed)

    def __str__(self) -> str:
        return f"{self.source} on {self.name.text}"

    @property
    def expired(self) -> bool:
        return self.duration is not None and now() >= self.began + self.duration

    @property
    def over(self) -> bool:
        return self.removed or self.hits == self.count or self.expired

    def concerns(self, request: Request) -> bool:
        """Whether it could hit this question, from some client."""
        if self.truncate and (request.depth or (request.transport, request.scheme) == _RETRY):
            return False
        name = request.name
        if self.type not in (None, request.type) or not self.name.matches(name) or self.over:
            return False
        return not (self.exceptions and any(spared.matches(name) for spared in self.exceptions))

    def takes_address(self, request: Request) -> bool:
        client = request.client
        if self.spares_server and client == request.origin.address and not is_loopback(client):
            return False
        return self.client is None or ip_address(client) in self.client

    def strikes(self) -> bool:
        """Decide for a query that it covers, and count the hit."""
        if self.over or (self.probability is not None and self._dice.random() >= self.probability):
            return False
        self.hits += 1
        return True

    def response(self, request: Request) -> Response:
        if self.truncate:
            # Without AA or RA, glibc takes an empty reply for a lame server's and ignores its TC.
            return request.respond(flags=TC | AA | RA)
        if self.rcode in ("NOERROR", "NXDOMAIN"):
            return request.reply(rcode=self.rcode)
        return request.fail(self.rcode) if self.rcode else silence(request)

    def effect(self) -> str:
        """What it does to a query, for a person."""
        if self.delay:
            text = f"delays it by {format_duration(self.delay)}"
        elif self.rcode:
            text = f"answers it with {self.rcode}"
        else:
            text = "drops it" if self.drop else "truncates it over UDP"
        if self.probability is not None:
            text += f" {self.probability:.0%} of the time"
        return f"{self.source} {text}" + (" if it would leave the cluster" * self.outside)

    def body(self) -> dict[str, Any]:
        """As `POST /faults` takes it."""
        special = {
            "name": self.name.text,
            "except": [spared.text for spared in self.exceptions] or None,
            "client": self.client and str(self.client),
            "namespace": self.scope.namespace,
        }
        values = {
            word: special[word] if word in special else getattr(self, word) for word in FIELDS
        }
        return {word: v for word, v in values.items() if v is not None and v is not False}


def silence(request: Request) -> Response:
    # A plugin that looks a name up has no time-out to run into: it gets what one would bring.
    return request.fail() if request.depth else request.drop()


class FaultSet:
    """Faults, indexed by name. A change makes a new set."""

    def __init__(self, faults: Iterable[Fault] = ()) -> None:
        self._faults = list(faults)
        self.plain = _index([fault for fault in self._faults if not fault.outside])
        self.outside = _index([fault for fault in self._faults if fault.outside])
        """Each is None if there is no such fault."""

    def __iter__(self) -> Iterator[Fault]:
        return iter(self._faults)


def _index(faults: list[Fault]) -> PatternIndex[Fault] | None:
    return PatternIndex((fault.name, fault) for fault in faults) if faults else None


def concerning(index: PatternIndex[Fault] | None, request: Request) -> list[Fault]:
    """The faults that could hit this question, oldest first, and those of objects last."""
    if index is None or not (candidates := index.candidates(request.name)):
        return []
    found = [fault for fault in candidates if fault.concerns(request)]
    return found if len(found) < 2 else sorted(found, key=attrgetter("seniority", "serial"))
