"""The names that objects claim, and the claims that cover a name."""

import re
from collections.abc import Iterator

from corepy import Request, Version, Versions

from .documents import Json, annotation, place, text, texts, values

HOSTNAME = "external-dns.alpha.kubernetes.io/hostname"
ROUTES = ("HTTPRoute", "GRPCRoute", "TLSRoute")
_RANKS = ("Service", "Ingress", *ROUTES, "Gateway")
_HOST = re.compile(r"(\*\.)?([a-z0-9_-]{1,63}\.)+")
_MAX_NAME = 254
_ONE_LABEL, _ANY_DEPTH = "*.", "**."


def _hosts(item: Json) -> list[str]:
    if item["kind"] == "Service":
        return annotation(item, HOSTNAME).split(",")
    if item["kind"] == "Ingress":
        # A wildcard certificate says nothing of which names the controller serves.
        certified = [host for host in texts(item, "spec.tls.hosts") if "*" not in host]
        return [*texts(item, "spec.rules.host"), *certified]
    if {text(parent, "kind") for parent in values(item, "spec.parentRefs")} == {"Service"}:
        return []  # a route inside a mesh, which no controller stands in front of
    return texts(item, "spec.hostnames", "spec.listeners.hostname")


def key_of(host: str, kind: str) -> str | None:
    """The name, `*.NAME` for a wildcard of one label, or `**.NAME` for one of any depth."""
    name = host.strip().lower().removesuffix(".") + "."
    if len(name) > _MAX_NAME or not _HOST.fullmatch(name):
        return None
    return "*" + name if name.startswith("*.") and kind != "Ingress" else name


def keys_covering(name: str) -> Iterator[str]:
    """The most exact first."""
    yield name
    # Such a name is no host. cert-manager follows a CNAME at _acme-challenge.HOST.
    if not name.startswith("_"):
        name = name.partition(".")[2]
        yield _ONE_LABEL + name
        while name:
            yield _ANY_DEPTH + name
            name = name.partition(".")[2]


class Claims:
    def __init__(self) -> None:
        self._by_key: dict[str, dict[tuple[str, str, str], Json]] = {}
        self._versions, self._wildcards_version = Versions(1024), Version()
        self._wildcards = 0

    def update(self, old: Json | None, new: Json | None) -> None:
        for item in (old, new):
            if item is None:
                continue
            identity = item["kind"], *place(item)
            for key in filter(None, {key_of(host, item["kind"]) for host in _hosts(item)}):
                claimants = self._by_key.setdefault(key, {})
                if item is new:
                    claimants[identity] = item
                else:
                    claimants.pop(identity, None)
                if not claimants:
                    del self._by_key[key]
                if key.startswith("*"):
                    self._wildcards += 1 if item is new else -1
                    self._wildcards_version.bump()
                else:
                    self._versions.bump(key)

    def covering(self, request: Request) -> list[Json]:
        """The objects that claim this name, the one that wins first."""
        name = request.name
        request.depend_on(self._versions[name])
        request.depend_on(self._wildcards_version)
        if not self._wildcards:
            return self.of(name) if name in self._by_key else []
        return [item for key in keys_covering(name) if key in self._by_key for item in self.of(key)]

    def of(self, key: str) -> list[Json]:
        return sorted(self._by_key[key].values(), key=_rank)

    def claimed(self) -> list[str]:
        return sorted(self._by_key)


def _rank(item: Json) -> tuple[int, str, tuple[str, str]]:
    """As in the Gateway API, the older of two objects wins."""
    return _RANKS.index(item["kind"]), text(item, "metadata.creationTimestamp"), place(item)
