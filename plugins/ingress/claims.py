"""Claims to host names, and the index that finds those that cover a name.

A claim's key is the name, `*.NAME` for a wildcard of one label, or `**.NAME` for one of any depth.
The empty key stands for whatever hosts the listeners of a route's Gateways have.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from corepy import Request, Version, Versions

from .documents import Json, Place

_HOST = re.compile(r"(\*\.)?([a-z0-9_-]{1,63}\.)+")
_MAX_NAME = 254
_ONE_LABEL, _ANY_DEPTH = "*.", "**."


class Claim(NamedTuple):
    item: Json
    key: str
    backends: Iterable[str] = ()
    """Where the proxy sends the requests: host names, with `NAME.NAMESPACE.svc.` for a Service."""
    listener: Json | None = None
    """Set if the claim is that of a Gateway's listener, which serves nothing without a route."""
    gateways: Iterable[Place] = ()
    """Those that a route asks to attach to."""
    allows: Callable[[str], bool] | None = None
    """Set if the object's own rule may leave out a name that the key covers."""


class UnansweredError(Exception):
    """A claim does not answer a name. The text says why."""


class NotFoundError(UnansweredError):
    """A claim leads nowhere, which is worth a line in the log. The text says what to do."""


def key_of(host: str, *, any_depth: bool = False) -> str | None:
    name = host.strip().lower().removesuffix(".") + "."
    if len(name) > _MAX_NAME or not _HOST.fullmatch(name) or name == "localhost.":
        return None
    return "*" + name if any_depth and name.startswith(_ONE_LABEL) else name


def covers(key: str | None, name: str) -> bool:
    return key is not None and (not key or key in _keys_covering(name))


def narrowness(key: str) -> int:
    """Among keys that cover one name, the exact one has the most, and then the nearest wildcard."""
    return len(key.lstrip("*"))


def _keys_covering(name: str) -> Iterator[str]:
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
        self._by_key: dict[str | Place, dict[Hashable, list[Claim]]] = {}
        """A claim with the empty key is kept under the places of its Gateways."""
        self._keys_of: dict[Hashable, set[str | Place]] = {}
        self._versions, self._wildcards_version = Versions(1024), Version()
        self._wildcards = 0

    def replace(self, owner: Hashable, claims: Iterable[Claim]) -> None:
        """Make these the claims of one object."""
        for key in self._keys_of.pop(owner, ()):
            del self._by_key[key][owner]
            if not self._by_key[key]:
                del self._by_key[key]
            self._changed(key, -1)
        made: dict[str | Place, list[Claim]] = {}
        for claim in claims:
            for key in [claim.key] if claim.key else claim.gateways:
                made.setdefault(key, []).append(claim)
        for key, own in made.items():
            self._by_key.setdefault(key, {})[owner] = own
            self._changed(key, 1)
        if made:
            self._keys_of[owner] = set(made)

    def _changed(self, key: str | Place, step: int) -> None:
        if isinstance(key, str) and key.startswith("*"):
            self._wildcards += step
            self._wildcards_version.bump()
        else:
            self._versions.bump(key)

    def covering(self, request: Request | None, name: str) -> list[Claim]:
        if request is not None:
            request.depend_on(self._versions[name])
            request.depend_on(self._wildcards_version)
        if not self._wildcards:
            return self._of(name) if name in self._by_key else []
        keys = _keys_covering(name)
        return [claim for key in keys if key in self._by_key for claim in self._of(key)]

    def without_hosts(self, request: Request | None, gateway: Place) -> list[Claim]:
        """Those of the routes that take their hosts from this Gateway's listeners."""
        if request is not None:
            request.depend_on(self._versions[gateway])
        return self._of(gateway)

    def _of(self, key: str | Place) -> list[Claim]:
        return [claim for own in self._by_key.get(key, {}).values() for claim in own]

    def names(self) -> list[str]:
        """All that are claimed, with wildcards as a zone file has them."""
        return sorted({key.replace("**", "*") for key in self._by_key if isinstance(key, str)})
