"""Why a name in the cluster zone, or a reverse name, has no record of a type."""

from collections.abc import Iterator
from itertools import takewhile

from corepy import nearest
from corepy.kube.model import Service, key
from corepy_plugins.kubernetes import addresses, names
from corepy_plugins.kubernetes.names import Query

from ..sources.facts import Facts
from ..sources.similar import nearest_of_few
from . import aliases
from .cause import Cause, blame, listed, not_read
from .pods import hostnames, readiness
from .pods.endpoints import find_pod
from .services import service_causes
from .zone import ClusterZone, hidden, hidden_endpoints, hidden_namespace

IN_EVERY_CLUSTER = ("kubernetes.default", "kube-dns.kube-system")
_TYPES = ("A", "AAAA", "SRV", "PTR", "TXT")


def causes_for(cluster: ClusterZone, name: str, type: str) -> list[Cause]:
    """Empty only if the name has such records, or is in no zone of the cluster."""
    answer = cluster.records.lookup(name, type)
    if answer is None or answer.records:
        return []
    if cluster.is_imported(name):
        return [_not_imported(name) if answer.rcode == "NXDOMAIN" else _typed(cluster, name)]
    query = cluster.query_for(name)
    if query and (cause := _namespace_left_out(cluster, query)):
        return [cause]
    causes: list[Cause] = []
    if answer.rcode == "NXDOMAIN" and (address := addresses.from_reverse(name)):
        causes = [_reverse_cause(cluster, address)]
    elif query and query.namespace:
        causes = list(dict.fromkeys(_in_namespace(cluster, query, type)))
    return causes or [
        _malformed(cluster, name) if answer.rcode == "NXDOMAIN" else _typed(cluster, name)
    ]


def _namespace_left_out(cluster: ClusterZone, query: Query) -> Cause | None:
    """As in db.svc and db-0.db.svc, where db is a Service."""
    facts, name = cluster.facts, query.namespace
    homes = facts.homes.get(name) if query.kind == "svc" and not query.endpoint else None
    if not homes or (query.service and (name in cluster.inventory.namespaces or query.port)):
        return None
    for home in sorted(homes, key=lambda x: x != facts.namespace):
        labels = ".".join(filter(None, (query.service, name, home, "svc")))
        whole = names.under(labels, cluster.options.primary_zone)
        if not query.service or ((found := cluster.records.lookup(whole)) and found.records):
            message = f"{name} is a Service, and its namespace must stand between it and svc"
            return Cause(
                "malformed-name", message, f"did you mean {whole[:-1]}?", f"Service {home}/{name}"
            )
    return None


def _in_namespace(cluster: ClusterZone, query: Query, type: str) -> Iterator[Cause]:
    namespace, inventory = query.namespace, cluster.inventory
    service = inventory.services.get(key(namespace, query.service))
    if query.kind == "pod" and cluster.options.pods == "disabled":
        message = "pods is disabled, which is the default, so no name under pod exists"
        yield cluster.blame_option(
            "pods-disabled", "pods", message, "set pods verified or insecure"
        )
    elif not cluster.facts.knows("Service", namespace):
        message = f"the Services of namespace {namespace} could not be read"
        yield not_read(message, f"Namespace {namespace}")
    elif not (service or cluster.facts.live) and key(namespace, query.service) in IN_EVERY_CLUSTER:
        message = "a cluster has this Service of its own, but the manifests do not hold it"
        missing = f"Service {namespace}/{query.service}"
        yield Cause("not-checked", message, "ask the live cluster", missing)
    elif namespace not in inventory.namespaces:
        yield _no_such_namespace(cluster, query)
    elif cause := hidden_namespace(cluster, namespace):
        yield cause
    elif not query.service:
        return
    elif query.kind == "pod":
        yield from _pod_record_causes(cluster, query, type)
    elif service is None:
        yield _no_such_service(cluster, query)
    elif cause := hidden(cluster, service):
        yield cause
    elif service.is_alias:
        yield from _alias(cluster, service, query, type)
    else:
        yield from service_causes(cluster, service, query, type)


def _no_such_namespace(cluster: ClusterZone, query: Query) -> Cause:
    homes = cluster.facts.homes.get(query.service, [])
    message, fix = f"there is no namespace {query.namespace}", "create it, or correct the name"
    message += "" if cluster.facts.live else " in the manifests"
    if near := nearest_of_few(query.namespace, homes) or nearest_of_few(
        query.namespace, cluster.inventory.namespaces
    ):
        fix = f"did you mean {near}?"
    elif homes:
        fix = _ask_elsewhere(query, homes)
    return Cause("no-such-namespace", message, fix, f"Namespace {query.namespace}")


def _no_such_service(cluster: ClusterZone, query: Query) -> Cause:
    facts, namespace, name = cluster.facts, query.namespace, query.service
    for pod in facts.under_subdomain.get((namespace, name), ()):
        intended = hostnames.subdomain_of(facts, pod)
        if name in (pod.spec.subdomain, intended):
            if name != intended and (stale := hostnames.stale_pod(facts, pod)):
                return stale
            if service := hostnames.headless_for(facts, pod):
                return hostnames.subdomain_mismatch(facts, pod, service)
            if (owner := facts.owner_of(pod)) and owner.stateful:
                return hostnames.no_governing_service(owner)
    homes = facts.homes.get(name, [])
    fixes = []
    if homes:
        fixes.append(_ask_elsewhere(query, homes))
    named = None if query.endpoint else find_pod(cluster, namespace, name, None)
    if named and (service := hostnames.headless_for(facts, named)):
        if hostnames.is_stateful(facts, named) and named.spec.subdomain != service.name:
            return hostnames.subdomain_mismatch(facts, named, service)
        if named.spec.subdomain == service.name:
            label = f"{named.spec.hostname}.{service.name}"
            label += "" if namespace == facts.namespace else f".{namespace}"
            fixes.append(f"a pod is named under its Service: ask for {label}")
    elif named and (owner := facts.owner_of(named)) and owner.stateful:
        subdomain = cluster.inventory.services.get(key(namespace, named.spec.subdomain))
        if not (subdomain and subdomain.selects(named.metadata.labels)):
            return hostnames.no_governing_service(owner)
        fixes.append(f"a pod is named under its Service: ask for {name}.{subdomain.name}")
    elif near := _near_service(facts, namespace, name):
        fixes.append(f"did you mean {near}?")
    message = f"there is no Service {name} in namespace {namespace}"
    fix = "; or ".join(fixes) or "create the Service, or correct the name"
    return Cause("no-such-service", message, fix, f"Service {namespace}/{name}")


def _near_service(facts: Facts, namespace: str, name: str) -> str | None:
    typos = (x for x in facts.service_names.typos(name) if namespace in facts.homes[x])
    near = next(typos, None)
    if near is None and (near := nearest_of_few(name, facts.services_in.get(namespace, ()))):
        # A long release name in front makes any two names look alike.
        pairs = zip(name.split("-")[:-1], near.split("-")[:-1], strict=False)
        shared = sum(len(word) + 1 for word, _ in takewhile(lambda x: x[0] == x[1], pairs))
        return near if nearest(name[shared:], [near[shared:]]) else None
    return near


def _ask_elsewhere(query: Query, homes: list[str]) -> str:
    port = f"_{query.port}._{query.protocol}" if query.port else ""
    name = ".".join(filter(None, (query.endpoint, port, query.service, min(homes))))
    return f"{query.service} is in namespace {listed(homes)}: ask for {name}"


def _alias(cluster: ClusterZone, service: Service, query: Query, type: str) -> Iterator[Cause]:
    target = aliases.target_of(service)
    if query.endpoint or query.port or type == "SRV":
        code = "no-such-endpoint" if query.endpoint else "no-such-port"
        message = f"{service.name} is an ExternalName, which has no endpoints or SRV records"
        yield blame(code, service, ("spec", "type"), message, f"ask under {target} itself")
    elif fault := aliases.form_fault(cluster, service):
        yield fault
    elif type in ("A", "AAAA") and (answer := cluster.records.lookup(target, type)):
        if answer.rcode == "NXDOMAIN":
            yield aliases.dangles(service)
        yield from causes_for(cluster, target, type)


def _not_imported(name: str) -> Cause:
    message = (
        "the zone is multicluster, and no ServiceImport or ready endpoint of one has this name"
    )
    fix = "export the Service from its cluster, and see `kubectl get serviceimports`"
    return Cause("not-imported", message, fix, f"Name {name}")


def _malformed(cluster: ClusterZone, name: str) -> Cause:
    zone = cluster.records.zones.match(name) or "."
    labels = names.labels_under(name, zone)
    services = names.under("svc", cluster.options.primary_zone).removesuffix(".")
    fix = f"write [POD. | _PORT._PROTOCOL.]SERVICE.NAMESPACE.{services}"
    homes = cluster.facts.homes.get(labels[-1], ()) if labels else ()
    if ".".join(labels[-2:]) in cluster.inventory.services:
        fix = f"did you mean {'.'.join(labels)}.{services}?"
    elif len(labels) == len(homes) == 1:
        fix = f"did you mean {labels[0]}.{homes[0]}.{services}?"
    return Cause("malformed-name", "no name in the cluster has this form", fix, f"Name {name}")


def _typed(cluster: ClusterZone, name: str) -> Cause:
    answers = ((type, cluster.records.lookup(name, type)) for type in _TYPES)
    held = [type for type, answer in answers if answer and answer.records]
    message = "the name exists, but has no record of this type"
    fix = f"ask for {' or '.join(held)}" if held else "ask for the name of a Service under it"
    return Cause("no-such-type", message, fix, f"Name {name}")


def _pod_record_causes(cluster: ClusterZone, query: Query, type: str) -> Iterator[Cause]:
    address, namespace = addresses.from_dashed(query.service), query.namespace
    missing = f"Pod {namespace}/{query.service}"
    if address is None:
        pod = cluster.inventory.pods.get(key(namespace, query.service))
        example = addresses.dashed(pod.addresses[0]) if pod and pod.addresses else "10-0-0-1"
        message = "a name under pod is a dashed address, not a pod's name"
        yield Cause("no-such-pod", message, f"ask for {example}.{namespace}.pod", missing)
        return
    pods = [x for x in cluster.inventory.pods_with(namespace, {}) if address in x.addresses]
    running = next((pod for pod in pods if not pod.finished), None)
    verified = cluster.options.pods == "verified"
    if verified and not cluster.facts.knows("Pod", namespace):
        message = f"pods is verified, and the pods of namespace {namespace} could not be read"
        yield not_read(message, missing)
    elif verified and not running:
        message = f"pods is verified, and no running pod in {namespace} has the address {address}"
        yield Cause("no-such-pod", message, "ask under the pod's own namespace", missing)
    elif verified and running and (cause := hidden(cluster, running)):
        yield cause
    elif type in ("A", "AAAA"):
        fix = f"ask for {'A' if type == 'AAAA' else 'AAAA'}"
        yield Cause("wrong-address-family", f"this name is the address {address}", fix, missing)


def _reverse_cause(cluster: ClusterZone, address: str) -> Cause:
    inventory = cluster.inventory
    pod = next((x for x in inventory.pods.values() if address in x.addresses), None)
    holders = [x for x in inventory.services.values() if address in x.spec.cluster_ips]
    for service in holders or (inventory.selecting(pod) if pod else ()):
        if cause := hidden(cluster, service):
            return cause
        if not cluster.options.endpoints:
            return hidden_endpoints(cluster)
        if pod and not pod.ready:
            return readiness.not_ready(service, pod)
    if pod:
        message = f"{address} belongs to {pod.name}, which is no endpoint of any Service"
        return blame("no-reverse-record", pod, (), message, "add a Service that selects it")
    message = f"no Service or ready endpoint has the address {address}"
    fix = "check the address" + ("" if cluster.facts.live else ": manifests get made-up ones")
    return Cause("no-reverse-record", message, fix, f"Address {address}")
