"""Finding the Service in front of the controller of an Ingress or a Gateway."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from corepy import Request
from corepy.kube import Watch

from .claims import HOSTNAME, ROUTES, key_of, keys_covering
from .controllers import (
    CLASSES_WITH_A_SERVICE_FOR_EACH_GATEWAY,
    INSTANCE,
    NAME,
    PRODUCTS,
    external_addresses,
    hosts,
    is_of_other_controller,
    labels_of,
    service_keys,
    taking_traffic,
)
from .documents import Json, annotation, mapping, place, text, title, values

_NETWORKING, _GATEWAYS = "networking.k8s.io/v1", "gateway.networking.k8s.io"
_CLASS = "kubernetes.io/ingress.class"
_DEFAULT_CLASS = "ingressclass.kubernetes.io/is-default-class"
_RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
_BALANCER = "status.loadBalancer.ingress.ip status.loadBalancer.ingress.hostname"
_FIELDS = {
    "Service": f"""metadata.labels metadata.annotations.{HOSTNAME} spec.clusterIP spec.clusterIPs
        spec.externalIPs spec.selector spec.ports.name spec.ports.port {_BALANCER}""",
    "Ingress": f"""metadata.annotations.{_CLASS} spec.ingressClassName spec.rules.host
        spec.tls.hosts {_BALANCER}""",
    "Gateway": """spec.gatewayClassName spec.addresses spec.listeners.name spec.listeners.hostname
        spec.listeners.port status.addresses""",
    "Route": "spec.hostnames spec.parentRefs",
    "Class": f"""metadata.labels metadata.annotations.{_DEFAULT_CLASS}
        metadata.annotations.{_RELEASE_NAMESPACE} spec.controller spec.controllerName""",
}
_LOOPBACK = ("localhost.", "127.0.0.1", "::1")


class NotFoundError(Exception):
    """Its text says why, and what to do."""


class Finder:
    def __init__(
        self, kubernetes: Any, told: dict[str, tuple[str, str]], on_claim: Callable[..., None]
    ) -> None:
        """`told` has the `service` lines by class, with "" for the one without."""

        def watch(api_version: str, kind: str, fields: str, **how: Any) -> Watch:
            wanted = ["metadata.creationTimestamp", *_FIELDS[fields].split()]
            made: Watch = kubernetes.watch(api_version, kind, fields=wanted, **how)
            return made

        self._told = told
        self._services = watch("v1", "Service", "Service", index=service_keys, on_change=on_claim)
        self._gateways = watch(f"{_GATEWAYS}/*", "Gateway", "Gateway", on_change=on_claim)
        self._ingress_classes = watch(_NETWORKING, "IngressClass", "Class")
        self._gateway_classes = watch(f"{_GATEWAYS}/*", "GatewayClass", "Class")
        watch(_NETWORKING, "Ingress", "Ingress", on_change=on_claim)
        for kind in ROUTES:
            watch(f"{_GATEWAYS}/*", kind, "Route", on_change=on_claim)

    def gateways_of(self, request: Request | None, route: Json, name: str) -> list[Json]:
        """Those with a listener for this name first."""
        found, covering = [], {None, *keys_covering(name)}
        for parent in values(route, "spec.parentRefs"):
            if (text(parent, "kind") or "Gateway") != "Gateway":
                continue
            namespace, section = text(parent, "namespace"), text(parent, "sectionName")
            gateway = self._gateways.get(
                request, namespace or place(route)[0], text(parent, "name")
            )
            listens = any(
                key_of(text(listener, "hostname"), "Gateway") in covering
                for listener in values(gateway, "spec.listeners")
                if section in ("", text(listener, "name"))
            )
            if gateway:
                found.append((not listens, gateway))
        return [gateway for _, gateway in sorted(found, key=lambda pair: pair[0])]

    def service_of(self, request: Request | None, item: Json) -> Json:
        """`item` is a Service, an Ingress, a Gateway, or a route that has no Gateway."""
        if item["kind"] == "Service":
            return item
        class_name, class_object = self._class_of(request, item)
        if told := self._told.get(class_name) or self._told.get(""):
            if service := self._services.get(request, *told):
                return service
            raise NotFoundError(
                "the Corefile names the Service {}/{}, which is absent".format(*told)
            )
        if item["kind"] in ROUTES:
            raise NotFoundError("no Gateway in its parentRefs exists; create it")
        found = self._candidates(request, item, class_name, class_object)
        # Several Services for the same pods are as good as each other.
        if len(set(map(_pods_of, found))) == 1:
            return min(found, key=lambda service: len(place(service)[1]))
        if found:
            cause = f"its controller may be behind {' or '.join(map(title, found[:4]))}"
        else:
            whose = f"the controller of the class {class_name}" if class_name else "a controller"
            lacks = "" if class_name else "it has no class, "
            cause = f"{lacks}no Service has an address in its status or the labels of {whose}"
        line = f"service NAMESPACE/NAME {class_name}".strip()
        raise NotFoundError(f"{cause}; add `{line}` to the ingress directive")

    def _class_of(self, request: Request | None, item: Json) -> tuple[str, Json | None]:
        if item["kind"] != "Ingress":
            name = text(item, "spec.gatewayClassName")
            return name, self._gateway_classes.get(request, "", name)
        if name := text(item, "spec.ingressClassName") or annotation(item, _CLASS):
            return name, self._ingress_classes.get(request, "", name)
        classes = self._ingress_classes.all(request)
        usual = [c for c in classes if annotation(c, _DEFAULT_CLASS).lower() == "true"] or classes
        return (place(usual[0])[1], usual[0]) if len(usual) == 1 else ("", None)

    def _candidates(
        self, request: Request | None, item: Json, class_name: str, class_object: Json | None
    ) -> list[Json]:
        ports = {port for port in values(item, "spec.listeners.port") if isinstance(port, int)}

        def having(keys: Iterable[Hashable]) -> list[Json]:
            found = {place(s): s for key in keys for s in self._services.find(request, key)}
            return list(found.values())

        if item["kind"] == "Gateway":
            for owner in (("gateway", *place(item)), ("class", class_name)):
                if made := having([owner]):
                    return taking_traffic(made, ports) or made
        addresses = external_addresses(item) or hosts(item, "spec.addresses.value")
        # The name of a Service counts in any cluster domain.
        keys = [("address", "".join(address.partition(".svc.")[:2])) for address in addresses]
        at_address = taking_traffic(having(keys), ports)
        labels = _labels_for(item["kind"], class_name, class_object)
        labelled = having(("label", *label) for label in labels)
        labelled = taking_traffic(_of_installation(labelled, class_object), ports)
        if both := [service for service in at_address if service in labelled]:
            return both
        # Every load balancer of a desktop cluster is at localhost, so that proves little.
        if all(address in _LOOPBACK for address in addresses):
            return labelled or at_address
        # A controller may report its node's address, where another one's load balancer is too.
        if labelled:
            at_address = [s for s in at_address if not is_of_other_controller(s, labels)]
        return at_address or labelled


def _pods_of(service: Json) -> Hashable:
    selector = frozenset(mapping(service, "spec.selector").items())
    return (place(service)[0], selector) if selector else place(service)


def _labels_for(kind: str, class_name: str, class_object: Json | None) -> list[tuple[str, str]]:
    if class_object is None:
        if kind == "Gateway" and class_name in ("", *CLASSES_WITH_A_SERVICE_FOR_EACH_GATEWAY):
            return []
        return [label for p in PRODUCTS if class_name in ("", p.usual_class) for label in p.labels]
    controller = text(class_object, "spec.controller") or text(class_object, "spec.controllerName")
    labels = [label for p in PRODUCTS if controller.startswith(p.controllers) for label in p.labels]
    # A Helm chart gives its class and its Service the same name, whatever the controller.
    if kind == "Ingress" and (name := mapping(class_object, "metadata.labels").get(NAME)):
        labels.append((NAME, name))
    return labels


def _of_installation(services: list[Json], class_object: Json | None) -> list[Json]:
    """A controller may be installed twice, each time with a class of its own."""
    if class_object is None:
        return services
    if instance := mapping(class_object, "metadata.labels").get(INSTANCE):
        same = [service for service in services if labels_of(service).get(INSTANCE) == instance]
        services = same or [service for service in services if INSTANCE not in labels_of(service)]
    namespace = annotation(class_object, _RELEASE_NAMESPACE)
    return [service for service in services if place(service)[0] == namespace] or services
