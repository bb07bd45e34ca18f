"""The checks of `explain`, over all objects. It reports only what is surely a fault."""

from collections.abc import Iterator

from corepy.kube.model import Pod, Service, Workload, key

from ..causes import aliases, hostnames, readiness, selectors
from ..causes.cause import Cause
from ..causes.names import IN_EVERY_CLUSTER
from ..causes.server import Server
from ..causes.services import target_port_fault
from ..causes.zone import ClusterZone, hidden
from ..sources.facts import Facts
from .references import client_findings


async def findings(server: Server) -> list[Cause]:
    """Each fault once, though many pods share it. What is not sure goes to `facts.unchecked`."""
    cluster = server.cluster_of(server.domain) or server.clusters[0]
    inventory = cluster.inventory
    causes = [x for service in inventory.services.values() for x in _service(cluster, service)]
    causes += [x for pod in inventory.pods.values() for x in _pod(cluster.facts, pod)]
    causes += await client_findings(server)
    distinct: dict[tuple[object, ...], Cause] = {}
    for cause in causes:
        distinct.setdefault((cause.code, cause.object, cause.field, cause.name, cause.mild), cause)
    return sorted(distinct.values(), key=_position)


def _position(cause: Cause) -> tuple[str, int, str]:
    place = cause.place
    return (place.file, place.line, cause.object) if place else ("", 0, cause.object)


def _service(cluster: ClusterZone, service: Service) -> Iterator[Cause]:
    facts = cluster.facts
    # In a cluster, what the Corefile hides is hidden on purpose. In a chart it is not.
    if not facts.live and (cause := hidden(cluster, service)):
        yield cause
    if service.is_alias:
        if fault := aliases.form_fault(cluster, service) or _dangling(cluster, service):
            yield fault
        return
    pods = facts.inventory.selected_by(service)
    slices = facts.inventory.slices.get(service.key, ())
    endpoints = [x for part in slices for x in part.endpoints or ()]
    if selectors.selects_nothing(facts, service):
        if fault := selectors.selector_fault(facts, service):
            yield fault
        elif (excuse := selectors.pods_to_come(facts, service)) and excuse.code == "not-checked":
            facts.unchecked.append(excuse.message)
    if service.headless and endpoints and not any(x.ready for x in endpoints):
        yield readiness.no_endpoints(facts, service)
    faults = [target_port_fault(service, at, pods) for at in range(len(service.spec.ports))]
    faults.append(readiness.family_fault(service, pods))
    faults.append(readiness.start_deadlock(facts, service))
    yield from filter(None, faults)
    yield from _shared_hostnames(facts, service)


def _shared_hostnames(facts: Facts, service: Service) -> Iterator[Cause]:
    for sharers in hostnames.by_hostname(facts, service).values():
        # During a rollout, the old and the new pod of a single replica share theirs.
        owners = [facts.owner_of(pod) for pod in sharers[:2]]
        rolling = owners[0] and owners[0] is owners[-1] and _is_single(owners[0])
        if len(sharers) > 1 and not rolling:
            yield hostnames.shared_hostname(facts, sharers, service)


def _is_single(workload: Workload) -> bool:
    return workload.kind != "DaemonSet" and workload.pod_count == 1


def _dangling(cluster: ClusterZone, service: Service) -> Cause | None:
    target, facts = aliases.target_of(service), cluster.facts
    answer = cluster.records.lookup(target)
    if answer is None or answer.rcode != "NXDOMAIN":
        return None
    if query := cluster.query_for(target):
        wanted = key(query.namespace, query.service)
        if wanted in facts.inventory.services or wanted in IN_EVERY_CLUSTER:
            return None
        complete = facts.live or query.namespace in facts.inventory.namespaces
        if not (complete and facts.knows("Service", query.namespace)):
            facts.unchecked.append(f"{service} points into {query.namespace}, which was not read")
            return None
    return aliases.dangles(service)


def _pod(facts: Facts, pod: Pod) -> Iterator[Cause]:
    if pod.finished or not facts.knows("Service", pod.namespace):
        return
    stateful = hostnames.is_stateful(facts, pod)
    if not (stateful or pod.spec.hostname):
        return
    subdomain = hostnames.subdomain_of(facts, pod)
    named = facts.inventory.services.get(key(pod.namespace, subdomain))
    if subdomain and not (named and named.selects(pod.metadata.labels)):
        if headless := hostnames.headless_for(facts, pod):
            yield hostnames.subdomain_mismatch(facts, pod, headless)
        elif not named and (owner := facts.owner_of(pod)) and owner.stateful:
            yield hostnames.no_governing_service(owner)
    elif (named or hostnames.headless_for(facts, pod)) and (
        stale := hostnames.stale_pod(facts, pod)
    ):
        yield stale
