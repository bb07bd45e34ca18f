"""A reply costs what is sent: of a large Service, only the endpoints that can fit are read."""

from collections.abc import Callable, Iterator
from itertools import islice

import msgspec

from . import addresses
from .entries import Endpoint

_ADDRESS_RECORD = {"A": 16, "AAAA": 28}
_SRV_RECORD = 20
"""Without the labels of its target, which is never compressed."""
_LEAST_WEIGHT_AT = 51
"""From so many targets on, each has the weight 1, so the rest need no counting."""


class Target(msgspec.Struct, frozen=True, gc=False):
    """One host and port that a name leads to."""

    host: str
    port: int | None = None
    endpoint: Endpoint | None = None


class Limit(msgspec.Struct, gc=False):
    """What a client asks for, and the bytes that it takes."""

    type: str
    room: int
    zone: int
    """The length of the zone's name."""


class Sample(list[Target]):
    """More targets than a reply has room for, from a random one on. There are others."""

    total = 0
    """How many there are, as far as an SRV record's weight depends on it."""


def within(
    limit: Limit, targets: Callable[[bool], Iterator[Target]], pod_names: bool
) -> list[Target]:
    """Enough targets for the same reply as all would give, apart from what is cut off it."""
    if limit.type == "SRV":
        if sample := _locations(limit, targets(True), pod_names):
            sample.total = len(list(islice(targets(False), _LEAST_WEIGHT_AT)))
            return sample
        return list(targets(False))
    if sample := _addresses(limit, targets(True)):
        return sample
    # An address of another family only shows that the name exists and is no alias.
    wanted, other = list[Target](), list[Target]()
    for target in targets(False):
        if addresses.is_name(target.host) or _type_of(target.host) == limit.type:
            wanted.append(target)
        elif not other:
            other.append(target)
    return wanted + other


def _type_of(address: str) -> str:
    return "AAAA" if ":" in address else "A"


def _addresses(limit: Limit, targets: Iterator[Target]) -> Sample | None:
    if limit.type not in _ADDRESS_RECORD:
        return None
    most, ipv6 = limit.room // _ADDRESS_RECORD[limit.type], limit.type == "AAAA"
    found: dict[str, Target] = {}
    for target in targets:
        host = target.host
        if (":" in host) is ipv6 and host[-1] != ".":
            found[host] = target
            if len(found) > most:
                return Sample(found.values())
    return None


def _locations(limit: Limit, targets: Iterator[Target], pod_names: bool) -> Sample | None:
    room, sample = limit.room, Sample()
    seen: set[tuple[str, int]] = set()
    for target in targets:
        endpoint = target.endpoint
        if endpoint and target.port is not None and not addresses.is_name(target.host):
            # Endpoints that share a name, as the two families of one pod do, share a record.
            record = endpoint.label(pod_names), target.port
            if record not in seen:
                seen.add(record)
                sample.append(target)
                room -= _SRV_RECORD + len(record[0]) + len(endpoint.service) + limit.zone
                if room < 0:
                    return sample
    return None
