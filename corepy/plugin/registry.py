"""The plugins and commands that installed packages register through entry points."""

from functools import cache
from importlib.metadata import Distribution, EntryPoint, entry_points

DISTRIBUTION = "corepy-dns"
BUILT_IN = "built in"


@cache
def registered(group: str) -> dict[str, EntryPoint]:
    points = sorted(entry_points(group=group), key=lambda point: origin_of(point) == BUILT_IN)
    return {point.name: point for point in points}


def installed_plugins() -> dict[str, EntryPoint]:
    return registered("corepy.plugins")


def origin_of(point: EntryPoint) -> str:
    if point.dist is None:
        return point.value
    name, version = _name_and_version(point.dist)
    return BUILT_IN if name == DISTRIBUTION else f"{name} {version}"


@cache
def _name_and_version(distribution: Distribution) -> tuple[str, str]:
    return distribution.name, distribution.version
