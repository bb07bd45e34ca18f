"""A fault: which queries it hits, and what it does to them."""

from collections.abc import Iterable, Iterator
from ipaddress import ip_address
from itertools import count as counter
from operator import attrgetter
from random import Random

from corepy import AA, RA, TC, Request, Response, format_duration, now, parse_network
from corepy.control.fault import FaultSpec
from corepy.control.pattern import NamePattern

from .index import PatternIndex
from .scope import Scope

_RETRY = "tcp", "dns"
"""Where a client goes after a truncated reply."""
_serials = counter()


class Fault:
    source = "a fault"
    """What to call it in the log."""
    spares_server = False
    """A new replica asks itself before it counts as started. An object must not prevent that."""
    seniority: tuple[str, ...] = ()
    """Its object's creation time and name, which every replica sees alike."""
    hits = 0
    removed = False

    def __init__(self, spec: FaultSpec) -> None:
        self.spec, self.scope = spec, Scope(spec.namespace)
        self.name = NamePattern(spec.name)
        self.exceptions = [NamePattern(text) for text in spec.except_]
        self.began, self.serial = now(), next(_serials)
        self._clients = parse_network(spec.client) if spec.client else None
        self._dice = Random(spec.seed)

    def __str__(self) -> str:
        return f"{self.source} on {self.name.text}"

    @property
    def expired(self) -> bool:
        return self.spec.duration is not None and now() >= self.began + self.spec.duration

    @property
    def over(self) -> bool:
        return self.removed or self.hits == self.spec.count or self.expired

    def concerns(self, request: Request) -> bool:
        """Whether it could hit this question, from some client."""
        if self.spec.truncate and (request.depth or (request.transport, request.scheme) == _RETRY):
            return False
        name = request.name
        if self.spec.type not in (None, request.type) or not self.name.matches(name) or self.over:
            return False
        return not (self.exceptions and any(spared.matches(name) for spared in self.exceptions))

    def takes_address(self, request: Request) -> bool:
        client = request.client
        if (
            self.spares_server
            and client == request.origin.address
            and not ip_address(client).is_loopback
        ):
            return False
        return self._clients is None or ip_address(client) in self._clients

    def strikes(self) -> bool:
        """Decide for a query that it covers, and count the hit."""
        if self.over or (
            self.spec.probability is not None and self._dice.random() >= self.spec.probability
        ):
            return False
        self.hits += 1
        return True

    def response(self, request: Request) -> Response:
        if self.spec.truncate:
            # Without AA or RA, glibc takes an empty reply for a lame server's and ignores its TC.
            return request.respond(flags=TC | AA | RA)
        if self.spec.rcode in ("NOERROR", "NXDOMAIN"):
            return request.reply(rcode=self.spec.rcode)
        return request.fail(self.spec.rcode) if self.spec.rcode else silence(request)

    def effect(self) -> str:
        """What it does to a query, for a person."""
        if self.spec.delay:
            text = f"delays it by {format_duration(self.spec.delay)}"
        elif self.spec.rcode:
            text = f"answers it with {self.spec.rcode}"
        else:
            text = "drops it" if self.spec.drop else "truncates it over UDP"
        if self.spec.probability is not None:
            text += f" {self.spec.probability:.0%} of the time"
        return f"{self.source} {text}" + (" if it would leave the cluster" * self.spec.outside)


def silence(request: Request) -> Response:
    # A plugin that looks a name up has no time-out to run into: it gets what one would bring.
    return request.fail() if request.depth else request.drop()


class FaultSet:
    """Faults, indexed by name. A change makes a new set."""

    def __init__(self, faults: Iterable[Fault] = ()) -> None:
        self._faults = list(faults)
        self.plain = _index([fault for fault in self._faults if not fault.spec.outside])
        self.outside = _index([fault for fault in self._faults if fault.spec.outside])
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
