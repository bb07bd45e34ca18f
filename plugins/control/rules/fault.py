"""A fault: which queries it hits, and what it does to them."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from enum import Enum
from ipaddress import ip_address
from itertools import count as counter
from random import Random

from corepy import AA, RA, TC, Request, Response, format_duration, now, parse_network
from corepy.control.fault import FaultSpec
from corepy.control.pattern import NamePattern
from corepy.control.record import read_answer

from ...shared.lookups import Lookup
from .index import Bucket, RuleIndex, anchor_in, rules_for
from .marks import FAULTED, Mark, has_acted
from .records import answer
from .scope import Scope
from .usage import MISSES, Claim, Usage, Verdict

_RETRY = "tcp", "dns"
"""Where a client goes after a truncated reply."""
_serials = counter()


class Reach(Enum):
    ALWAYS = "always"
    IF_ANSWERED = "if answered"
    """The query is a search step. If its name does not exist, the look-up only passes here."""


class Fault:
    source = "a fault"
    """What to call it in the log."""
    spares_server = False
    """A new replica asks itself before it counts as started. An object must not prevent that."""
    seniority: tuple[str, ...] = ()
    """Its object's creation time and name, which every replica sees alike."""
    arbiter: Callable[[Request, Claim], Awaitable[Verdict]] | None = None
    """Decides in place of `usage`, where several replicas share the count."""
    on_first_hit: Callable[[], None] | None = None
    hits = 0
    removed = False

    def __init__(self, spec: FaultSpec) -> None:
        self.spec, self.scope = spec, Scope(spec.namespace)
        self.name = NamePattern(spec.name)
        self.anchor = anchor_in(self.name.anchor)
        self.exceptions = [NamePattern(text) for text in spec.except_]
        self.began, self.serial = now(), next(_serials)
        self.usage = Usage()
        self._answers = [read_answer(text) for text in spec.answer]
        self._clients = parse_network(spec.client) if spec.client else None
        self._dice = Random(spec.seed)

    def __str__(self) -> str:
        return f"{self.source} on {self.name.text}"

    @property
    def expired(self) -> bool:
        return self.spec.duration is not None and now() >= self.began + self.spec.duration

    @property
    def used_up(self) -> bool:
        return self.spec.count is not None and self.usage.hits >= self.spec.count

    @property
    def over(self) -> bool:
        """One that is used up still hits the rest of its last look-ups."""
        return self.removed or self.expired or (self.used_up and not self.usage.is_open)

    # Which queries

    def reach(self, lookup: Lookup) -> Reach | None:
        request, pattern = lookup.request, self.name
        if self.spec.truncate and (request.depth or (request.transport, request.scheme) == _RETRY):
            return None
        # What needs no look at the client comes first, for then the reply can be replayed.
        is_named = pattern.matches(request.name)
        if self.over or (pattern.is_literal and not is_named):
            return None
        if any(spared.matches(request.name) for spared in self.exceptions):
            return None
        written, home = lookup.written, self.scope.namespace or lookup.namespace
        if not (pattern.covers(written, home) and self._takes_address(request)):
            return None
        if any(spared.covers(written, home) for spared in self.exceptions):
            return None
        if pattern.service:
            return self._reach_of_service(lookup)
        if not is_named or (lookup.is_search_step and self._may_only_pass(lookup, home)):
            return Reach.IF_ANSWERED
        return Reach.ALWAYS

    def _reach_of_service(self, lookup: Lookup) -> Reach | None:
        name, zones = lookup.request.name, lookup.paths.cluster_zones
        if not zones.covers(name):
            return None
        # Under `svc/shop`, `db.shop.shop.svc.cluster.local` is the first step for `db.shop`.
        service, _, rest = name.split(".", 2)
        is_own = service == self.name.service and rest.removeprefix("svc.") in (*zones, "")
        return Reach.ALWAYS if is_own and rest.startswith("svc.") else Reach.IF_ANSWERED

    def _may_only_pass(self, lookup: Lookup, home: str | None) -> bool:
        """Whether a search step that matches letter for letter may be on its way elsewhere."""
        if self.exceptions:
            steps = lookup.later_steps()
            if any(spared.covers([step], home) for step in steps for spared in self.exceptions):
                return True
        if self.name.is_literal or not self.name.has_wildcard:
            return False
        if self.spec.delay or (self.spec.outside and lookup.answered_later):
            return True
        # With `outside`, the name itself may well be inside, as an ingress host is.
        full = lookup.full_name
        return full is not None and (self.spec.outside or not self.name.matches(full))

    def _takes_address(self, request: Request) -> bool:
        client = request.client
        if (
            self.spares_server
            and client == request.origin.address
            and not ip_address(client).is_loopback
        ):
            return False
        return self._clients is None or ip_address(client) in self._clients

    @property
    def is_certain(self) -> bool:
        """It puts something else in the place of the answer, for each query that it covers."""
        return not (self.spec.delay or self.spec.truncate) and self.spec.probability in (None, 1)

    async def strikes(self, lookup: Lookup) -> bool:
        """Decide for a query that it reaches, and count the hit."""
        request, spec = lookup.request, self.spec
        # The target of a CNAME is part of the same look-up.
        if self.over or ((spec.delay or spec.answer) and has_acted(request, self.serial)):
            return False
        lucky = spec.probability is None or self._dice.random() < spec.probability
        verdict: Verdict = "begin" if lucky else "miss"
        if spec.count and self.arbiter:
            await request.trace.need_task()
            verdict = await self.arbiter(request, Claim.of(lookup, spec, lucky))
        elif spec.count:
            verdict = self.usage.take(Claim.of(lookup, spec, lucky), spec.count)
        if verdict == "begin":
            self.hits += 1
            if self.hits == 1 and self.on_first_hit:
                self.on_first_hit()
        return verdict not in MISSES

    # What it does

    def mark(self, request: Request) -> None:
        mark = Mark(0, self.source, self.action, True, self.serial)
        request.reads.extend([FAULTED, (mark, 0)])

    async def response(self, lookup: Lookup) -> Response:
        request = lookup.request
        if self._answers:
            return await answer(self._answers, self.scope, lookup)
        if self.spec.truncate:
            # Without AA or RA, glibc takes an empty reply for a lame server's and ignores its TC.
            return request.respond(flags=TC | AA | RA)
        if self.spec.rcode in ("NOERROR", "NXDOMAIN"):
            return request.reply(rcode=self.spec.rcode)
        return request.fail(self.spec.rcode) if self.spec.rcode else silence(request)

    @property
    def action(self) -> str:
        if self.spec.delay:
            return f"delays it by {format_duration(self.spec.delay)}"
        if self.spec.rcode or self.spec.answer:
            return f"answers it with {self.spec.rcode or ', '.join(self.spec.answer)}"
        return "drops it" if self.spec.drop else "truncates it over UDP"

    def effect(self, reach: Reach) -> str:
        """What it does to a query, for a person."""
        text = f"{self.source} {self.action}"
        if self.spec.probability is not None:
            text += f" {self.spec.probability:.0%} of the time"
        if self.spec.outside:
            return f"{text} if it would leave the cluster"
        return text if reach is Reach.ALWAYS else f"{text} if the name exists"


def silence(request: Request) -> Response:
    # A plugin that looks a name up has no time-out to run into: it gets what one would bring.
    return request.fail() if request.depth else request.drop()


class FaultIndex(dict[str | None, RuleIndex[Fault]]):
    """By the type of query that they are for. It is empty if there is no fault."""

    def add(self, fault: Fault) -> None:
        self.setdefault(fault.spec.type, RuleIndex()).add(fault)

    def remove(self, fault: Fault) -> None:
        self[fault.spec.type].remove(fault)
        if not self[fault.spec.type].buckets:
            del self[fault.spec.type]

    def near(self, request: Request) -> list[Bucket[Fault]]:
        found = self[None].near(request.name) if None in self else []
        return found + self[request.type].near(request.name) if request.type in self else found


class FaultSet:
    def __init__(self, faults: Iterable[Fault] = ()) -> None:
        self._faults: dict[Fault, None] = {}
        self.plain, self.outside = FaultIndex(), FaultIndex()
        for fault in faults:
            self.add(fault)

    def __iter__(self) -> Iterator[Fault]:
        return iter(self._faults)

    def add(self, fault: Fault) -> None:
        self._faults[fault] = None
        (self.outside if fault.spec.outside else self.plain).add(fault)

    def remove(self, fault: Fault) -> None:
        del self._faults[fault]
        (self.outside if fault.spec.outside else self.plain).remove(fault)


def reaching(lookup: Lookup, buckets: list[Bucket[Fault]]) -> dict[Fault, Reach]:
    """The faults that reach this query, oldest first, and those of objects last."""
    ordered = sorted(rules_for(lookup, buckets), key=lambda fault: (fault.seniority, fault.serial))
    return {fault: reach for fault in ordered if (reach := fault.reach(lookup))}
