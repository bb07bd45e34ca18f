"""Which of the names on the search path the user meant. `a.b` may be a pod of b, or a in b."""

from enum import IntEnum, auto

from corepy import nearest
from corepy.kube.model import key
from corepy_plugins.kubernetes import names
from corepy_plugins.kubernetes.names import Query

from . import hostnames
from .endpoints import find_pod
from .scene import Scene
from .server import Step

_OUTSIDE_ENDINGS = ("arpa", "com", "edu", "gov", "info", "internal", "io", "local", "net", "org")


class _Sign(IntEnum):
    """What speaks for a reading, from the weakest to the strongest."""

    NONE = auto()
    AS_WRITTEN = auto()
    TAKEN_BY_COREFILE = auto()
    FORM_OF_ENDPOINT = auto()
    FORM_OF_OTHER_NAMESPACE = auto()
    FORM_OF_PORT = auto()
    NEAR_SERVICE = auto()
    SERVICE_ELSEWHERE = auto()
    NEAR_NAMESPACE = auto()
    OUTSIDE_ENDING = auto()
    KNOWN_POD = auto()
    KNOWN_NAMESPACE = auto()
    KNOWN_SUBDOMAIN = auto()
    KNOWN_SERVICE = auto()
    SPELLED_OUT = auto()


def most_likely(name: str, steps: list[Step], domain: str) -> Step:
    return max(steps, key=lambda step: _sign(name.removesuffix("."), step, domain))


def _sign(name: str, step: Step, domain: str) -> _Sign:
    as_written, scene = step.name == f"{name}.", step.scene
    if as_written and (scene or step.name.endswith("." + domain)):
        return _Sign.SPELLED_OUT
    if as_written:
        *rest, ending = name.split(".")
        outside = rest and (ending in _OUTSIDE_ENDINGS or "svc" in rest)
        return _Sign.OUTSIDE_ENDING if outside else _Sign.AS_WRITTEN
    if scene is None:
        return _Sign.TAKEN_BY_COREFILE
    query = scene.query_for(step.seen_as[0])
    if query is None or not query.service:
        return _Sign.NONE
    if step.name == names.under(name, domain):  # It ends with .svc or .pod.
        return _Sign.SPELLED_OUT
    return _in_cluster(
        scene, query, names_namespace=step.name == names.under(f"{name}.svc", domain)
    )


def _in_cluster(scene: Scene, query: Query, names_namespace: bool) -> _Sign:
    inventory, namespace = scene.inventory, query.namespace
    if key(namespace, query.service) in inventory.services:
        return _Sign.KNOWN_SERVICE
    for pod in inventory.pods_with(namespace, {}):
        if query.service in (pod.spec.subdomain, hostnames.subdomain_of(scene.facts, pod)):
            return _Sign.KNOWN_SUBDOMAIN
    services = inventory.services.values()
    elsewhere = any(x.name == query.service for x in services)
    if names_namespace:
        if namespace in inventory.namespaces:
            return _Sign.KNOWN_NAMESPACE
        if nearest(namespace, inventory.namespaces) or elsewhere:
            return _Sign.NEAR_NAMESPACE
        return _Sign.FORM_OF_OTHER_NAMESPACE
    if not (query.endpoint or query.port):
        return _Sign.KNOWN_NAMESPACE
    if query.endpoint and find_pod(scene, namespace, query.endpoint, None):
        return _Sign.KNOWN_POD
    if elsewhere:
        return _Sign.SERVICE_ELSEWHERE
    if nearest(query.service, (x.name for x in services if x.namespace == namespace)):
        return _Sign.NEAR_SERVICE
    is_port = query.port and query.protocol in ("tcp", "udp", "sctp")
    return _Sign.FORM_OF_PORT if is_port else _Sign.FORM_OF_ENDPOINT
