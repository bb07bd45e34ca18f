"""Finding the addresses of the controller behind an Ingress, a Gateway or the like."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from corepy import Request
from corepy.kube import Watch

from .claims import NotFoundError
from .controllers import (
    CLASSES_WITH_A_SERVICE_FOR_EACH_GATEWAY,
    INDEXED_LABELS,
    INSTANCE,
    NAME,
    PRODUCTS,
    Label,
    cluster_ips,
    external_addresses,
    hosts,
    is_of_other_controller,
    labels_of,
    taking_traffic,
)
from .documents import Json, Place, annotation, mapping, place, service_host, text, title, values
from .kinds import CLASS, DEFAULT_CLASS, GATEWAY_API, ISTIO, RELEASE_NAMESPACE, kind_of

_LOOPBACK = ("localhost.", "127.0.0.1", "::1")
_MAX_ALIASES = 4
_GATEWAY = GATEWAY_API, "Gateway"


class Settings(NamedTuple):
    """What the directive says."""

    services: Mapping[str, Place] = {}
    """The `service` lines by class, with "" for the one without."""
    external: bool = False


class Destination(NamedTuple):
    hosts: tuple[str, ...]
    """IP addresses, or names."""
    description: str


class Finder:
    """It serves one query."""

    def __init__(
        self,
        watches: Mapping[tuple[str, str], Watch],
        request: Request | None,
        settings: Settings,
        cluster_domain: str,
    ) -> None:
        self._watches, self._services, self._request = watches, watches["", "Service"], request
        self._settings, self._domain = settings, cluster_domain
        self._known: dict[Hashable, Destination] = {}

    def destination(self, item: Json) -> Destination:
        """Raises NotFoundError."""
        # Hundreds of Ingresses or routes may share one host, and so one controller.
        alike = place(item) if item["kind"] in ("Service", "Gateway") else _written_class(item)
        key = kind_of(item).id, alike, *external_addresses(item)
        if key not in self._known:
            self._known[key] = self._destination(item)
        return self._known[key]

    def _destination(self, item: Json) -> Destination:
        in_status = external_addresses(item)
        if self._settings.external and in_status:
            return Destination(tuple(in_status), "the addresses in its status")
        service = item if item["kind"] == "Service" else self._service_of(item)
        if service is None:
            return Destination(_reachable(item), "the addresses in its status")
        if not self._settings.external:
            # A headless or ExternalName Service has only its name.
            found = cluster_ips(service) or [service_host(*place(service)) + self._domain]
            return Destination(tuple(found), title(service))
        if found := external_addresses(service):
            return Destination(tuple(found), f"the external addresses of {title(service)}")
        raise NotFoundError(f"{title(service)} has no external address yet")

    def behind(self, backend: str) -> Iterable[str]:
        """The name of a backend, and those that ExternalName Services make of it."""
        for _ in range(_MAX_ALIASES):
            yield backend
            if not (aliases := hosts(self._at([backend]), "spec.externalName")):
                return
            backend = aliases[0]

    def _service_of(self, item: Json) -> Json | None:
        """None if the addresses in its status are the only way to its controller."""
        class_name, class_object = self._class_of(item)
        usual = class_name or kind_of(item).product
        if told := self._settings.services.get(usual) or self._settings.services.get(""):
            if service := self._services.get(self._request, *told):
                return service
            raise NotFoundError(
                "the Corefile names the Service {}/{}, which is absent".format(*told)
            )
        if selector := mapping(item, "spec.selector"):
            if found := self._selected(item, selector):
                return found[0]
            cause = "no Service has the labels in its selector"
        else:
            found = self._candidates(item, class_name, class_object)
            # Several Services for the same pods are as good as each other.
            if len(set(map(_pods_of, found))) == 1:
                return min(found, key=lambda service: len(place(service)[1]))
            if _reachable(item):
                return None
            cause = _doubt(found, usual)
        line = f"service NAMESPACE/NAME {usual}".strip()
        raise NotFoundError(f"{cause}; add `{line}` to the ingress directive")

    def _class_of(self, item: Json) -> tuple[str, Json | None]:
        kind = kind_of(item)
        if kind.id[0] == GATEWAY_API:
            name = text(item, "spec.gatewayClassName")
            return name, self._watches[GATEWAY_API, "GatewayClass"].get(self._request, "", name)
        if kind.id[0] == ISTIO:
            return "", None
        watch = self._watches["networking.k8s.io", "IngressClass"]
        if name := _written_class(item):
            return name, watch.get(self._request, "", name)
        classes = watch.all(self._request)
        if kind.product:
            classes = [x for x in classes if kind.product in _usual_classes(x)]
        usual = [x for x in classes if annotation(x, DEFAULT_CLASS).lower() == "true"] or classes
        return (place(usual[0])[1], usual[0]) if len(usual) == 1 else ("", None)

    def _having(self, keys: Iterable[Hashable]) -> list[Json]:
        found = {place(s): s for key in keys for s in self._services.find(self._request, key)}
        return list(found.values())

    def _labelled(self, labels: Iterable[Label]) -> list[Json]:
        return self._having(("label", *label) for label in labels)

    def _at(self, addresses: Iterable[str]) -> list[Json]:
        # The name of a Service counts in any cluster domain.
        return self._having(("address", "".join(x.partition(".svc.")[:2])) for x in addresses)

    def _selected(self, gateway: Json, selector: dict[str, str]) -> list[Json]:
        """Those for the pods of an Istio Gateway, in any namespace. Each of them serves it."""
        indexed = [label for label in selector.items() if label[0] in INDEXED_LABELS]
        services = self._labelled(indexed[:1]) or self._services.all(self._request)
        found = [x for x in services if selector.items() <= labels_of(x).items()]
        home = place(gateway)[0]
        return sorted(taking_traffic(found, set()) or found, key=lambda x: place(x)[0] != home)

    def _candidates(self, item: Json, class_name: str, class_object: Json | None) -> list[Json]:
        ports = {port for port in values(item, "spec.listeners.port") if isinstance(port, int)}
        if kind_of(item).id == _GATEWAY:
            for owner in (("gateway", *place(item)), ("class", class_name)):
                if made := self._having([owner]):
                    return taking_traffic(made, ports) or made
        addresses = external_addresses(item) or hosts(item, "spec.addresses.value")
        at_address = taking_traffic(self._at(addresses), ports)
        labels = _labels_for(item, class_name, class_object)
        installed = self._labelled(labels)
        labelled = taking_traffic(_of_installation(installed, class_object), ports)
        if both := [service for service in at_address if service in labelled]:
            return both
        # Every load balancer of a desktop cluster is at localhost, so that proves little.
        if all(address in _LOOPBACK for address in addresses):
            if found := labelled or at_address:
                return found
            return taking_traffic(self._pending(item, class_name, class_object, installed), ports)
        # A controller may report its node's address, where another one's load balancer is too.
        if labelled:
            at_address = [s for s in at_address if not is_of_other_controller(s, labels)]
        # With no class, the labels were only a guess, and the status knows better.
        return at_address or (labelled if class_name or kind_of(item).product else [])

    def _pending(
        self, item: Json, class_name: str, class_object: Json | None, installed: list[Json]
    ) -> list[Json]:
        """Weaker signs of an Ingress's controller, for when it has no address to go by."""
        if item["kind"] != "Ingress":
            return []
        release = mapping(class_object, "metadata.labels").get(INSTANCE)
        if (found := self._having([("balancer of", release)])) or installed:
            return found
        usual = _usual_classes(class_object) if class_object else [class_name]
        others = [p for p in PRODUCTS if p.stands_in_for and p.stands_in_for in usual]
        return self._labelled(label for product in others for label in product.labels)


def _written_class(item: Json) -> str:
    return text(item, "spec.ingressClassName") or annotation(item, CLASS)


def _reachable(item: Json) -> tuple[str, ...]:
    """The addresses in its status, but for those that would lead a pod to itself."""
    addresses = external_addresses(item)
    return tuple(x for x in addresses if x not in _LOOPBACK and not x.startswith("127."))


def _doubt(found: list[Json], class_name: str) -> str:
    if found:
        return f"its controller may be behind {' or '.join(map(title, found[:4]))}"
    whose = f"the controller of the class {class_name}" if class_name else "a controller"
    lacks = "" if class_name else "it has no class, "
    return f"{lacks}no Service has an address in its status or the labels of {whose}"


def _pods_of(service: Json) -> Hashable:
    selector = frozenset(mapping(service, "spec.selector").items())
    return (place(service)[0], selector) if selector else place(service)


def _controller(class_object: Json) -> str:
    return text(class_object, "spec.controller") or text(class_object, "spec.controllerName")


def _usual_classes(class_object: Json) -> list[str]:
    return [p.usual_class for p in PRODUCTS if _controller(class_object).startswith(p.controllers)]


def _labels_for(item: Json, class_name: str, class_object: Json | None) -> list[Label]:
    kind = kind_of(item)
    if kind.product:
        products = [p for p in PRODUCTS if p.usual_class == kind.product]
    elif class_object:
        products = [p for p in PRODUCTS if _controller(class_object).startswith(p.controllers)]
    elif kind.id == _GATEWAY and class_name in ("", *CLASSES_WITH_A_SERVICE_FOR_EACH_GATEWAY):
        products = []
    else:
        products = [p for p in PRODUCTS if class_name in ("", p.usual_class)]
    labels = [label for product in products for label in product.labels]
    # A Helm chart gives its class and its Service the same name, whatever the controller.
    if kind.id != _GATEWAY and (name := mapping(class_object, "metadata.labels").get(NAME)):
        labels.append((NAME, name))
    return labels


def _of_installation(services: list[Json], class_object: Json | None) -> list[Json]:
    """A controller may be installed twice, each time with a class of its own."""
    if class_object is None:
        return services
    if instance := mapping(class_object, "metadata.labels").get(INSTANCE):
        same = [service for service in services if labels_of(service).get(INSTANCE) == instance]
        services = same or [service for service in services if INSTANCE not in labels_of(service)]
    namespace = annotation(class_object, RELEASE_NAMESPACE)
    return [service for service in services if place(service)[0] == namespace] or services
