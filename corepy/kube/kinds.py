"""Kinds of object, and the rights that reading or writing them takes."""

from collections import defaultdict
from typing import NamedTuple

from corepy import Configuration

ANY_VERSION = "*"
UPDATES_LABEL = "corepy.test/updates"
"""On each ConfigMap that keeps a zone's dynamic updates."""


class Right(NamedTuple):
    group: str
    resource: str
    verb: str
    name: str = ""
    """Of one object in the server's own namespace. Without it, all objects of the cluster."""


class Location(NamedTuple):
    api_version: str
    resource: str

    @property
    def path(self) -> str:
        """Of its objects in all namespaces."""
        return f"{root_of(self.api_version)}/{self.resource}"


def root_of(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def plural_of(kind: str) -> str:
    """The usual name of a kind's resource, for when there is no API server to ask."""
    name = kind.lower()
    if name.endswith("y") and name[-2:-1] not in "aeiou":
        return f"{name[:-1]}ies"
    if name.endswith(("ss", "us", "x", "ch", "sh")):
        return f"{name}es"
    return name if name.endswith("s") else f"{name}s"


def rbac_rules(configuration: Configuration) -> list[dict[str, list[str]]]:
    """The rules of a ClusterRole that lets these plugins do all that they have asked for."""
    verbs: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for right in _rights_of(configuration):
        if not right.name:
            verbs[right.group, right.resource].add(right.verb)
    rules: defaultdict[tuple[str, frozenset[str]], list[str]] = defaultdict(list)
    for (group, resource), wanted in sorted(verbs.items()):
        rules[group, frozenset(wanted)].append(resource)
    return [
        {"apiGroups": [group], "resources": resources, "verbs": sorted(wanted)}
        for (group, wanted), resources in rules.items()
    ]


def role_rules(configuration: Configuration) -> list[dict[str, list[str]]]:
    """The rules of a Role in the server's own namespace. Each is for one object."""
    verbs: defaultdict[tuple[str, str, str], set[str]] = defaultdict(set)
    for right in _rights_of(configuration):
        if right.name:
            verbs[right.group, right.resource, right.name].add(right.verb)
    return [
        {"apiGroups": [group], "resources": [resource], "resourceNames": [name], "verbs": sorted(v)}
        for (group, resource, name), v in sorted(verbs.items())
    ]


def _rights_of(configuration: Configuration) -> list[Right]:
    plugins = configuration.plugins
    return [right for each in plugins for right in getattr(each, "kubernetes_api_rights", list)()]
