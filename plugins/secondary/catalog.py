"""Catalog zones (RFC 9432): a zone that lists the other zones to be served."""

from typing import NamedTuple

from corepy.zone.data import Zone

MAX_MEMBERS = 10_000


class Member(NamedTuple):
    id: str
    next_catalog: str | None
    """The catalog that may take the zone over: the `coo` property."""


def read_catalog(zone: Zone) -> dict[str, Member]:
    """The members by their origin. A catalog that the RFC calls broken is a ValueError."""
    below = zone.origin.lstrip(".")
    if not zone.find(zone.origin, "NS"):
        raise ValueError("the catalog has no NS record")
    if [record.rdata for record in zone.find(f"version.{below}", "TXT")] != [b"\x012"]:
        raise ValueError(f'the catalog needs the one record version.{below} TXT "2"')
    members: dict[str, Member] = {}
    for name, node in zone.nodes.items():
        member_id, _, parent = name.partition(".")
        if parent != f"zones.{below}" or "PTR" not in node:
            continue
        origins, heirs = _targets(zone, name), _targets(zone, f"coo.{name}")
        if len(origins) > 1 or len(heirs) > 1:
            raise ValueError(f"the member {name} or its coo has more than one PTR record")
        if origins[0] in members:
            raise ValueError(f"the catalog lists {origins[0]} twice")
        if len(members) >= MAX_MEMBERS:
            raise ValueError(f"the catalog has over {MAX_MEMBERS} members")
        members[origins[0]] = Member(member_id, heirs[0] if heirs else None)
    return members


def _targets(zone: Zone, name: str) -> list[str]:
    return [(record.target or ".").lower() for record in zone.find(name, "PTR")]
