"""The checks of `explain`, over all objects. A guess is mild, and so a warning."""

from collections.abc import Iterator
from dataclasses import replace

from corepy.kube.manifests.pods import POD_NAME_LABEL
from corepy.kube.model import Pod, Service, Workload, key

from ..causes import aliases, corefile, resolvers
from ..causes.cause import Cause, not_read
from ..causes.clients import DnsClient
from ..causes.connections import ports, routes
from ..causes.names import IN_EVERY_CLUSTER
from ..causes.pods import hostnames, readiness, selectors
from ..causes.server import Server
from ..causes.zone import ClusterZone, hidden
from ..sources.facts import Facts
from ..sources.similar import is_typo
from . import selection
from .references import client_findings
from .settings import Settings

_OF_A_NAME = ("no-such-backend", "unknown-reference")
_OF_ABSENCE = (
    *_OF_A_NAME,
    "blocked-by-policy",
    "dns-egress-blocked",
    "external-name-dangles",
    "selector-matches-nothing",
    "subdomain-mismatch",
)
"""A manifest that was not read may undo these."""
_ELSEWHERE = ("", *IN_EVERY_CLUSTER)


async def findings(server: Server) -> list[Cause]:
    """Each fault once, though many pods share it. What is merely absent goes to `unchecked`."""
    cluster = server.cluster_of(server.domain) or server.clusters[0]
    facts, inventory = cluster.facts, cluster.inventory
    causes = [x for service in inventory.services.values() for x in _service(cluster, service)]
    causes += [x for pod in inventory.pods.values() for x in _pod(facts, pod)]
    rules = (*routes.rules_of(facts), *routes.other_backends(facts))
    backends = (routes.backend_of(facts, rule) for rule in rules if rule.service not in _ELSEWHERE)
    causes += selection.of_workloads(facts)
    causes += selection.of_monitors(facts)
    causes += filter(None, (x if isinstance(x, Cause) else ports.dead(facts, *x) for x in backends))
    for volume in facts.of_kind("PersistentVolume"):
        causes += resolvers.asked_by_node(facts, volume, ("spec",), server.domain)
    causes += await client_findings(server) + await _corefile(server)
    installers = facts.of_kind("Application", "ApplicationSet", "HelmRelease", "Template")
    facts.unchecked += [f"the objects that {x} makes" for x in installers]
    distinct: dict[tuple[object, ...], Cause] = {}
    causes = [_unchecked(x) if x.mild and _may_be_elsewhere(facts, x) else x for x in causes]
    for cause in sorted(causes, key=lambda x: x.mild):
        if cause.code == "not-checked":
            facts.unchecked.append(cause.message)
            continue
        doubted = (
            replace(cause, mild=True) if facts.incomplete and cause.code in _OF_ABSENCE else cause
        )
        where = "" if cause.code in _OF_A_NAME else cause.field
        distinct.setdefault((cause.code, cause.object, where, cause.name), doubted)
    return list(distinct.values())


def _may_be_elsewhere(facts: Facts, cause: Cause) -> bool:
    """Whether what was not read, lies in another folder or is an absent dependency may undo it."""
    if cause.code not in _OF_ABSENCE:
        return False
    words = (cause.name or "").split(".")
    if any(x in facts.services_nearby and x not in facts.homes for x in words):
        return True
    if facts.incomplete or not facts.release:
        return facts.incomplete
    if cause.code in _OF_A_NAME:
        return any(map(facts.release.may_make, words))
    return bool(facts.release.absent)


def _unchecked(guess: Cause) -> Cause:
    return not_read(f"{guess.object}: {guess.message}", guess.object)


async def _corefile(server: Server) -> list[Cause]:
    """What breaks every Service's name, or every outside one."""
    if server.setup.assumed:
        return []
    client, noted = DnsClient(server.facts, server.facts.namespace), len(server.facts.unchecked)
    outside = await server.ask("example.com.", "A", client)
    causes = [corefile.block_fault(server, outside) if outside.loops_through else None]
    for service in list(server.facts.inventory.services.values())[:1]:
        if (step := await server.ask(f"{service.key}.svc.{server.domain}", "A", client)).answers:
            causes.append(await resolvers.aaaa_fault(server, step, client))
    del server.facts.unchecked[noted:]  # No pod uses these names.
    return list(filter(None, causes))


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
            yield excuse
    if endpoints and not any(x.ready for x in endpoints):
        cause = readiness.no_endpoints(facts, service)
        if service.headless or cause.code == "wrong-probe-port":
            yield cause
    faults = [selection.of_service(facts, service) or selection.without_selector(facts, service)]
    targets = [_target(facts, service, at) for at in range(len(service.spec.ports))]
    # A guess about the ports of the wrong pods would mislead.
    faults += (x for x in targets if x and not (faults[0] and x.code == "wrong-target-port"))
    faults.append(readiness.family_fault(service, pods))
    faults.append(readiness.start_deadlock(facts, service))
    yield from filter(None, faults)
    yield from _shared_hostnames(facts, service)


def _target(facts: Facts, service: Service, index: int) -> Cause | None:
    """`explain` keeps the bare guess, for it is asked about a connection that fails."""
    cause = ports.target_fault(facts, service, index)
    if cause and "$" in str(service.spec.ports[index].target_port):  # It is yet to be filled in.
        return _unchecked(cause)
    if cause and cause.code == "wrong-target-port":
        return cause if ports.has_evidence(facts, service, index) else _unchecked(cause)
    if cause and cause.mild and service.spec.selector:
        # Charts leave in the port of a part that is off. What uses that port reports it.
        pods = facts.inventory.selected_by(service)
        has_other_name = service.spec.ports[index].port in ports.declared(pods)
        if not has_other_name and any(ports.targets_of(service, pods[0])):
            return _unchecked(cause)
    return cause


def _shared_hostnames(facts: Facts, service: Service) -> Iterator[Cause]:
    for sharers in hostnames.by_hostname(facts, service).values():
        # During a rollout, the old and the new pod of a single replica share theirs.
        owners = [facts.owner_of(pod) for pod in sharers[:2]]
        rolling = owners[0] and owners[0] is owners[-1] and _is_single(owners[0])
        if len(sharers) > 1 and not rolling:
            yield replace(hostnames.shared_hostname(facts, sharers, service), mild=True)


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
        near = (x for x in facts.service_names.typos(query.service) if is_typo(query.service, x))
        misspelled = any(query.namespace in facts.homes[name] for name in near)
        if not (misspelled or (facts.live and facts.knows("Service", query.namespace))):
            return not_read(f"{target[:-1]}, the target of {service}, was not read", str(service))
    return aliases.dangles(service)


def _pod(facts: Facts, pod: Pod) -> Iterator[Cause]:
    if pod.finished or not facts.knows("Service", pod.namespace):
        return
    stateful = hostnames.is_stateful(facts, pod)
    if not (stateful or pod.spec.hostname):
        return
    subdomain = hostnames.subdomain_of(facts, pod)
    named = facts.inventory.services.get(key(pod.namespace, subdomain))
    if named and _is_filled_later(facts, named, pod):
        return
    if subdomain and not (named and named.selects(pod.metadata.labels)):
        yield from _without_subdomain(facts, pod, subdomain)
    elif (named or hostnames.headless_for(facts, pod)) and (
        stale := hostnames.stale_pod(facts, pod)
    ):
        yield stale


def _is_filled_later(facts: Facts, service: Service, pod: Pod) -> bool:
    """A program writes its endpoints, or gives the pod the label that it lacks, as to a leader."""
    selector, labels = service.spec.selector, pod.metadata.labels
    lacking = selector.keys() - labels.keys()
    return not selector or bool(lacking and selectors.role_that_may_label(facts, selector, labels))


def _has_other_use(facts: Facts, service: Service, pod: Pod, subdomain: str) -> bool:
    """It is for one pod, or for finding peers by its own name."""
    if POD_NAME_LABEL in service.spec.selector:
        return True
    if subdomain in service.name or is_typo(subdomain, service.name):
        return False
    own = Settings(facts).of(DnsClient(facts, pod.namespace, facts.owner_of(pod) or pod))
    return any(x.mention.host.split(".")[0] == service.name and not x.mention.of_pod for x in own)


def _without_subdomain(facts: Facts, pod: Pod, subdomain: str) -> Iterator[Cause]:
    """Many StatefulSets have no Service of their own, and need none. A name in use shows need."""
    owner, selecting = facts.owner_of(pod), facts.inventory.selecting(pod)
    # One that other pods have as their subdomain was not made for these.
    spare = [x for x in selecting if (x.namespace, x.name) not in facts.under_subdomain]
    if headless := [
        x for x in spare if x.headless and not _has_other_use(facts, x, pod, subdomain)
    ]:
        meant = max(headless, key=lambda service: len(service.spec.selector))
        is_own = facts.together(owner or pod, meant) and len(selecting) == len(spare)
        is_alone = owner and owner.stateful and owner.pod_count == 1
        cause = hostnames.subdomain_mismatch(facts, pod, meant)
        yield replace(cause, mild=bool(is_alone or not is_own))
    elif owner and owner.stateful and key(pod.namespace, subdomain) not in facts.inventory.services:
        # A single pod has no peers that would ask for it by its own name.
        if owner.pod_count > 1 and any(
            subdomain in x.name or x.name in subdomain or is_typo(subdomain, x.name) for x in spare
        ):
            yield replace(hostnames.no_governing_service(owner), mild=True)
        else:
            yield not_read(
                f"the Service {subdomain}, which {owner} names, was not found", str(owner)
            )
