"""A fault: which queries it hits, and what it does to them."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address
from random import Random
from typing import Any

from corepy import TC, Request, Response, now

from .fields import EFFECTS, FIELDS
from .pattern import NamePattern

PodFinder = Callable[[str], Any]
"""From an address to the kubernetes plugin's pod, or None."""


@dataclass(eq=False)
class Fault:
    name: NamePattern | None = None
    rcode: str | None = None
    delay: float | None = None
    drop: bool = False
    truncate: bool = False
    type: str | None = None
    client: IPv4Network | IPv6Network | None = None
    namespace: str | None = None
    probability: float | None = None
    seed: int | None = None
    count: int | None = None
    duration: float | None = None

    hits: int = field(default=0, init=False)
    began: float = field(default_factory=now, init=False)

    def __post_init__(self) -> None:
        if self.name is None:
            raise ValueError("the name is missing; add one, such as db.* or *.example.com")
        effects = [effect for effect in EFFECTS if getattr(self, effect)]
        if len(effects) != 1:
            found = f"this one has {' and '.join(effects)}" if effects else "this one has none"
            raise ValueError(f"a fault has exactly one of {', '.join(EFFECTS)}; {found}")
        if self.seed is not None and self.probability is None:
            raise ValueError("a seed does nothing without a probability; add one, or remove it")
        self._name, self._dice = self.name, Random(self.seed)

    @property
    def over(self) -> bool:
        expired = self.duration is not None and now() >= self.began + self.duration
        return expired or self.hits == self.count

    def concerns(self, request: Request) -> bool:
        """Whether it could hit this question, from some client."""
        if self.truncate and (request.transport != "udp" or request.depth):
            return False
        return self.type in (None, request.type) and self._name.matches(request.name)

    def strikes(self, client: str, pod_at: PodFinder | None) -> bool:
        """Decide, and count the hit."""
        if self.client and ip_address(client) not in self.client:
            return False
        if self.namespace:
            pod = pod_at(client) if pod_at else None
            if pod is None or pod.namespace != self.namespace:
                return False
        if self.probability is not None and self._dice.random() >= self.probability:
            return False
        self.hits += 1
        return True

    def describe(self) -> dict[str, Any]:
        values = {word: getattr(self, word) for word in FIELDS}
        values |= {"name": self._name.text, "client": self.client and str(self.client)}
        given = {word: v for word, v in values.items() if v is not None and v is not False}
        return given | {"hits": self.hits}


async def inflict(
    faults: Iterable[Fault], request: Request, pod_at: PodFinder | None
) -> Response | None:
    """Wait out every delay that hits. Then the oldest other fault that hits gives the response."""
    live = [fault for fault in faults if fault.concerns(request) and not fault.over]
    if not live:
        return None
    # Hit or missed, the outcome is this query's alone. A look-up's would reach a cache.
    request.forbid_caching()
    client = request.client
    delay = sum(fault.delay for fault in live if fault.delay and fault.strikes(client, pod_at))
    hit = next((fault for fault in live if not fault.delay and fault.strikes(client, pod_at)), None)
    if delay:
        request.extend_deadline(delay)
        await asyncio.sleep(delay)
    return _response(hit, request) if hit else None


def _response(fault: Fault, request: Request) -> Response:
    if fault.truncate:
        return request.respond(flags=TC)
    if fault.rcode in ("NOERROR", "NXDOMAIN"):
        return request.reply(rcode=fault.rcode)
    if fault.rcode:
        return request.fail(fault.rcode)
    # A plugin that looks a name up has no time-out to run into: it gets what one would bring.
    return request.fail() if request.depth else request.drop()
