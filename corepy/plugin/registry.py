"""The plugins and commands that installed packages register through entry points."""

from functools import cache
from importlib.metadata import Distribution, EntryPoint, entry_points

from .base import Plugin

DISTRIBUTION = "corepy-dns"
BUILT_IN = "built in"


@cache
def registered(group: str) -> dict[str, EntryPoint]:
    points = sorted(entry_points(group=group), key=lambda point: origin_of(point) == BUILT_IN)
    return {point.name: point for point in points}


def installed_plugins() -> dict[str, EntryPoint]:
    return registered("corepy.plugins")


def is_built_in(plugin: Plugin) -> bool:
    return plugin.block.origins[plugin.name] == BUILT_IN


def origin_of(point: EntryPoint) -> str:
    if point.dist is None:
        return point.value
    name, version = _name_and_version(point.dist)
    return BUILT_IN if name == DISTRIBUTION else f"{name} {version}"


@cache
def _name_and_version(distribution: Distribution) -> tuple[str, str]:
    return distribution.name, distribution.version


def load_installed(name: str) -> type[Plugin]:
    plugin = installed_plugins()[name].load()
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
        raise TypeError(f"its entry point {installed_plugins()[name].value} is not a Plugin class")
    if getattr(plugin, "name", None) != name:
        raise TypeError(f"its class must set name = {name!r}, as its entry point says")
    return plugin
