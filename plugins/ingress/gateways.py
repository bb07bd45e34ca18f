"""Which Gateways serve a claim, by the rules of the Gateway API and of Istio."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import msgspec

from corepy import Request
from corepy.kube import Watch
from corepy.kube.model.workloads import LabelSelector

from .claims import Claim, NotFoundError, UnansweredError, covers, key_of, narrowness
from .documents import Json, Place, mapping, place, referred, text, texts, title, values
from .kinds import GATEWAY_API, ISTIO, kind_of

_WEB_ROUTES = "HTTPRoute", "GRPCRoute"
_ROUTES_OF_PROTOCOL = {
    "HTTP": _WEB_ROUTES,
    "HTTPS": _WEB_ROUTES,
    "TLS": ("TLSRoute",),
    "TCP": (),
    "UDP": (),
}


class Attachment(NamedTuple):
    front: Json
    """The object that says which controller takes the requests: a Gateway, or the claim's own."""
    key: str
    """What the claim and the listener both cover."""


class NoGatewayError(NotFoundError):
    """A route has no parent that is known here."""


class Gateways:
    """As one query sees them."""

    def __init__(self, watches: Mapping[tuple[str, str], Watch], request: Request | None) -> None:
        self._watches, self._request = watches, request

    def attachments(self, claim: Claim, name: str) -> list[Attachment]:
        """Raises UnansweredError if there is none."""
        item, (group, kind) = claim.item, kind_of(claim.item).id
        if group == ISTIO:
            return self._in_istio(claim, name)
        if group != GATEWAY_API:
            return [Attachment(item, claim.key)]
        if claim.listener is not None:
            gateway = self._gateway_of(item)
            _require_accepted_listener(item, claim.listener)
            return [Attachment(gateway, claim.key)]
        parents = list(values(item, "spec.parentRefs"))
        if parents and all(text(x, "kind") in ("Service", "ServiceEntry") for x in parents):
            raise UnansweredError("it is a route inside a mesh, which has no address of its own")
        found, errors = [], []
        for reference in parents:
            parent_group, kind = _kind_in(reference)
            if parent_group != GATEWAY_API or kind not in ("Gateway", "ListenerSet"):
                continue
            if parent := self._get(GATEWAY_API, kind, referred(reference, item)):
                try:
                    found.append(self._attach(claim, reference, parent, name))
                except UnansweredError as error:
                    errors.append(error)
        if found:
            return found
        raise (
            errors[0]
            if errors
            else NoGatewayError("no Gateway in its parentRefs exists; create it")
        )

    def _get(self, group: str, kind: str, where: Place) -> Json | None:
        return self._watches[group, kind].get(self._request, *where)

    def _gateway_of(self, parent: Json) -> Json:
        """`parent` is a Gateway or a ListenerSet."""
        _require_accepted(values(parent, "status.conditions"), title(parent))
        if parent["kind"] == "Gateway":
            return parent
        reference = next(values(parent, "spec.parentRef"), None)
        if not (gateway := self._get(GATEWAY_API, "Gateway", referred(reference, parent))):
            raise NotFoundError(f"the Gateway of {title(parent)} does not exist; create it")
        allowed = next(values(gateway, "spec.allowedListeners.namespaces"), None)
        if not self._admits(allowed, "None", gateway, parent):
            raise UnansweredError(
                f"the allowedListeners of {title(gateway)} refuse {title(parent)}"
            )
        return self._gateway_of(gateway)

    def _attach(self, claim: Claim, reference: Json, parent: Json, name: str) -> Attachment:
        route, gateway = claim.item, self._gateway_of(parent)
        wanted = _identity(reference, route)
        statuses = [
            status
            for status in values(route, "status.parents")
            if _identity(next(values(status, "parentRef"), None), route) == wanted
        ]
        _require_accepted(values(statuses, "conditions"), f"its attachment to {title(parent)}")
        *_, section, port = wanted
        listeners = list(values(parent, "spec.listeners"))
        for keeps, lack in (
            (lambda x: section in ("", text(x, "name")), f"is called {section}"),
            (lambda x: port is None or port in values(x, "port"), f"has the port {port}"),
            (lambda x: covers(_key_of(x), name), "takes this host"),
            (partial(_takes_kind, route["kind"]), f"takes a {route['kind']} for this host"),
            (
                partial(self._takes_namespace, parent, route),
                f"has allowedRoutes for the namespace {place(route)[0]}",
            ),
        ):
            if not (listeners := list(filter(keeps, listeners))):
                raise UnansweredError(f"no listener of {title(parent)} that it asks for {lack}")
        accepted = [x for x in listeners if not _refusal(_conditions_of(parent, x))]
        if not accepted:
            _require_accepted_listener(parent, listeners[0])
        keys = [claim.key, *(_key_of(listener) or "" for listener in accepted)]
        return _narrowest(gateway, keys)

    def _takes_namespace(self, parent: Json, route: Json, listener: Json) -> bool:
        return self._admits(
            next(values(listener, "allowedRoutes.namespaces"), None), "Same", parent, route
        )

    def _admits(self, allowed: object, default: str, owner: Json, applicant: Json) -> bool:
        how, namespace = text(allowed, "from") or default, place(applicant)[0]
        if how != "Selector":
            return how == "All" or (how == "Same" and namespace == place(owner)[0])
        try:
            selector = msgspec.convert(next(values(allowed, "selector"), None), LabelSelector)
        except msgspec.ValidationError:
            return False
        labels = mapping(self._get("", "Namespace", ("", namespace)), "metadata.labels")
        return selector.matches(labels | {"kubernetes.io/metadata.name": namespace})

    def _in_istio(self, claim: Claim, name: str) -> list[Attachment]:
        item = claim.item
        if item["kind"] == "ServiceEntry":
            raise UnansweredError("a ServiceEntry is for the mesh's proxies, and changes no DNS")
        if claim.listener is not None:
            gateways, found = [item], [Attachment(item, claim.key)]
        elif not claim.gateways:
            raise UnansweredError("it is only for the mesh; name a Gateway in its gateways")
        else:
            gateways = [x for at in claim.gateways if (x := self._get(ISTIO, "Gateway", at))]
            if not gateways:
                raise NoGatewayError("no Gateway in its gateways exists; create it")
            bound = ((gateway, list(_server_keys(gateway, item, name))) for gateway in gateways)
            found = [_narrowest(gateway, [claim.key, *keys]) for gateway, keys in bound if keys]
        if not found:
            cause = f"{title(gateways[0])} does not take this host from its namespace"
            raise UnansweredError(f"{cause}; compare the servers' hosts and its exportTo")
        if inbound := [x for x in found if not _is_for_egress(x.front)]:
            return inbound
        raise UnansweredError(f"{title(found[0].front)} is for traffic that leaves the mesh")


def _narrowest(gateway: Json, keys: list[str]) -> Attachment:
    if not (key := max(keys, key=narrowness)):
        raise UnansweredError(f"neither it nor its listener of {title(gateway)} names a host")
    return Attachment(gateway, key)


def _key_of(listener: Json) -> str | None:
    name = text(listener, "hostname")
    return name and key_of(name, any_depth=True)


def _kind_in(reference: object) -> tuple[str, str]:
    return text(reference, "group") or GATEWAY_API, text(reference, "kind") or "Gateway"


def _identity(reference: object, route: Json) -> tuple[object, ...]:
    """A parent reference with its defaults filled in. It ends with the section and the port."""
    section, port = text(reference, "sectionName"), next(values(reference, "port"), None)
    return *_kind_in(reference), *referred(reference, route), section, port


def _takes_kind(kind: str, listener: Json) -> bool:
    listed = texts(listener, "allowedRoutes.kinds.kind") or [kind]
    return kind in listed and kind in _ROUTES_OF_PROTOCOL.get(text(listener, "protocol"), listed)


def _refusal(conditions: Iterable[Json]) -> str:
    """The reason of `Accepted: False`. With no word from a controller, an object counts."""
    verdicts = {text(x, "status"): x for x in conditions if text(x, "type") == "Accepted"}
    if "False" not in verdicts or "True" in verdicts:
        return ""
    return text(verdicts["False"], "reason") or "no reason given"


def _require_accepted(conditions: Iterable[Json], what: str) -> None:
    if reason := _refusal(conditions):
        raise UnansweredError(f"the status of {what} says Accepted: False ({reason})")


def _conditions_of(parent: Json, listener: Json) -> Iterator[Json]:
    name = text(listener, "name")
    statuses = [x for x in values(parent, "status.listeners") if text(x, "name") == name]
    return values(statuses, "conditions")


def _require_accepted_listener(parent: Json, listener: Json) -> None:
    what = f"the listener {text(listener, 'name')} of {title(parent)}"
    _require_accepted(_conditions_of(parent, listener), what)


def _server_keys(gateway: Json, service: Json, name: str) -> Iterator[str]:
    """The hosts of an Istio Gateway that let this VirtualService have the name."""
    namespace, home = place(service)[0], place(gateway)[0]
    exported = [namespace if x == "." else x for x in texts(service, "spec.exportTo")] or ["*"]
    if "*" not in exported and home not in exported:
        return
    for written in texts(gateway, "spec.servers.hosts"):
        scope, _, host = written.rpartition("/")
        key = "" if host == "*" else key_of(host, any_depth=True)
        if (home if scope == "." else scope) in ("", "*", namespace) and covers(key, name):
            yield key or ""


def _is_for_egress(gateway: Json) -> bool:
    return any("egress" in value for value in mapping(gateway, "spec.selector").values())
