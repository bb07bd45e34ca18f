"""acl: allow, refuse, filter or drop queries by zone, type and client address."""

from typing import NamedTuple

from corepy import TYPES, Counter, Directive, Handler, Plugin, Request, Response, provides, suggest

from ..shared.interfaces import AccessList
from ..shared.networks import Networks

_ACTIONS = ("allow", "block", "filter", "drop")
_USAGE = "write: ACTION [type TYPE...] [net CIDR...]"
# The response code and the extended error (RFC 8914) of each action that replies.
_REPLIES = {"block": ("REFUSED", 15), "filter": ("NOERROR", 17)}

_ALLOWED = Counter("coredns_acl_allowed_requests_total", "Queries let in.", ("server", "view"))
_STOPPED = {
    action: Counter(
        f"coredns_acl_{done}_requests_total", f"Queries {done}.", ("server", "zone", "view")
    )
    for action, done in {"block": "blocked", "filter": "filtered", "drop": "dropped"}.items()
}


class Policy(NamedTuple):
    """None stands for every type, or every client."""

    action: str
    types: frozenset[int] | None
    networks: Networks | None

    def applies_to(self, request: Request) -> bool:
        # The client comes last: a query whose fate does not depend on it can be replayed.
        return (self.types is None or request.query.qtype in self.types) and (
            self.networks is None or request.client in self.networks
        )


@provides(AccessList)
class Acl(Plugin):
    """acl [ZONES...] { ACTION [type TYPE...] [net CIDR...] }"""

    name = "acl"
    in_diagnosis = "run"
    repeatable = True
    replayable = True
    sees_dns_updates = True

    def __init__(self, directive: Directive) -> None:
        self._lists = [
            (use.zones(default=self.block.zones), [_read_policy(line) for line in use.options])
            for use in directive.occurrences
        ]

    async def serve(self, request: Request, next: Handler) -> Response:
        action, zone = self._decide(request)
        if action == "allow":
            request.count(_ALLOWED.labels(request.origin.server, request.view))
            return await next(request)
        request.count(_STOPPED[action].labels(request.origin.server, zone, request.view))
        if action == "drop":
            return request.drop()
        rcode, extended_error = _REPLIES[action]
        response = request.fail(rcode)
        response.add_extended_error(extended_error)
        return response

    def _decide(self, request: Request) -> tuple[str, str]:
        """The action of the first policy that applies, and that policy's zone."""
        for zones, policies in self._lists:
            if zone := zones.match(request.name):
                for policy in policies:
                    if policy.applies_to(request):
                        return policy.action, zone
        return "allow", ""


def _read_policy(line: Directive) -> Policy:
    action = line.name.lower()
    if action not in _ACTIONS:
        raise line.error("acl has no such action", suggest(action, _ACTIONS))
    types, networks = set(), []
    wildcards, section = set(), ""
    for index, word in enumerate(line.args):
        if word.lower() in ("type", "net"):
            section = word.lower()
            following = line.text(index + 1, "").lower()
            if following in ("", "type", "net"):
                raise line.error(f"nothing follows {word!r}", _USAGE)
        elif not section:
            raise line.error(f"expected type or net before {word!r}", _USAGE)
        elif word == "*":
            wildcards.add(section)
        elif section == "type":
            types.add(line.value(index, TYPES.__getitem__))
        else:
            networks.append(line.network(index))
    everyone = {network.version for network in networks if not network.prefixlen} == {4, 6}
    return Policy(
        action,
        frozenset(types) if types and "type" not in wildcards else None,
        Networks(networks) if networks and not everyone and "net" not in wildcards else None,
    )
