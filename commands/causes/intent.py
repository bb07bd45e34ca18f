"""Which of the names on the search path the user meant. `a.b` may be a pod of b, or a in b."""

from enum import IntEnum, auto

from corepy import nearest
from corepy.kube.model import key
from corepy_plugins.kubernetes import names
from corepy_plugins.kubernetes.names import Query
from corepy_plugins.shared.public_names import has_public_ending

from .pods.endpoints import find_pod
from .server import Server, Step
from .zone import ClusterZone


class _Support(IntEnum):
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
    KNOWN_LAST_LABEL = auto()
    PUBLIC_ENDING = auto()
    KNOWN_POD = auto()
    KNOWN_NAMESPACE = auto()
    KNOWN_SUBDOMAIN = auto()
    OWN_ZONE = auto()
    KNOWN_SERVICE = auto()
    SPELLED_OUT = auto()


def most_likely(server: Server, name: str, steps: list[Step]) -> Step:
    return max(steps, key=lambda step: _support(server, name.removesuffix("."), step, steps))


def cluster_reading(server: Server, name: str, steps: list[Step]) -> Step | None:
    """Of a name that is taken for a public one: the cluster name that it might be instead."""
    for step in steps:
        query, support = step.query, _support(server, name, step, steps)
        if query and query.service in server.facts.homes and support > _Support.FORM_OF_PORT:
            return step
    return None


def _support(server: Server, name: str, step: Step, steps: list[Step]) -> _Support:
    cluster, domain = step.cluster, server.domain
    if step.name == f"{name}.":
        if cluster or step.name.endswith("." + domain):
            return _Support.SPELLED_OUT
        own_notes = {*step.notes.values()} - {
            note for other in steps if other is not step for note in other.notes.values()
        }
        if step.has_own_zone or step.rewritten_to or own_notes or step.result == "NODATA":
            return _Support.OWN_ZONE if "." in name else _Support.AS_WRITTEN
        outside = has_public_ending(name) or "svc" in name.split(".")[:-1]
        return _Support.PUBLIC_ENDING if outside else _Support.AS_WRITTEN
    if cluster is None:
        # Another plugin kept the name from the cluster's records.
        held = server.cluster_of(step.name)
        exists = held and held.service_of(held.query_for(step.name))
        if exists:
            return _Support.KNOWN_SERVICE
        return _Support.OWN_ZONE if step.plugin in step.notes else _Support.TAKEN_BY_COREFILE
    if cluster.is_imported(step.seen_as[0]):
        return _Support.TAKEN_BY_COREFILE
    if (query := step.query) is None or not query.service:
        return _Support.NONE
    if step.name == names.under(name, domain):  # It ends with .svc or .pod.
        return _Support.SPELLED_OUT
    if query.port and not name.startswith("_"):  # Any four labels can be read as an SRV name.
        return _Support.NONE
    return _in_cluster(cluster, query, step.name == names.under(f"{name}.svc", domain))


def _in_cluster(cluster: ClusterZone, query: Query, names_namespace: bool) -> _Support:
    facts, inventory, namespace = cluster.facts, cluster.inventory, query.namespace
    if key(namespace, query.service) in inventory.services:
        return _Support.KNOWN_SERVICE
    if (namespace, query.service) in facts.under_subdomain:
        return _Support.KNOWN_SUBDOMAIN
    elsewhere = query.service in facts.homes
    if names_namespace:
        if namespace in inventory.namespaces:
            # dev, shop and test are namespaces and endings both, as in pkg.go.dev.
            near = elsewhere or facts.service_names.typos(query.service)
            sure = near or not query.endpoint
            return _Support.KNOWN_NAMESPACE if sure else _Support.KNOWN_LAST_LABEL
        if nearest(namespace, inventory.namespaces) or elsewhere:
            return _Support.NEAR_NAMESPACE
        return _Support.FORM_OF_OTHER_NAMESPACE
    if not (query.endpoint or query.port):
        return _Support.KNOWN_NAMESPACE
    if query.endpoint and find_pod(cluster, namespace, query.endpoint, None):
        # A pod may well be called github, but no web site is called db-0.
        return _Support.KNOWN_POD if "-" in query.endpoint else _Support.KNOWN_LAST_LABEL
    if elsewhere:
        return _Support.SERVICE_ELSEWHERE
    if nearest(query.service, (x for x, homes in facts.homes.items() if namespace in homes)):
        return _Support.NEAR_SERVICE
    is_port = query.port and query.protocol in ("tcp", "udp", "sctp")
    return _Support.FORM_OF_PORT if is_port else _Support.FORM_OF_ENDPOINT
