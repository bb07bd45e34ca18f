"""Why a pod does not have the name under a Service that was expected of it."""

import re

from corepy.kube.manifests.pods import POD_NAME_LABEL
from corepy.kube.model import Pod, Service, Workload, key
from corepy_plugins.kubernetes import addresses

from ...sources.facts import Facts
from ..cause import Cause, blame, listed

_SERVICE_NAME = ("spec", "serviceName")


def is_stateful(facts: Facts, pod: Pod) -> bool:
    owner = facts.owner_of(pod)
    by_reference = any(x.kind == "StatefulSet" for x in pod.metadata.owner_references)
    by_label = pod.metadata.labels.get(POD_NAME_LABEL) == pod.name
    return by_reference or by_label or bool(owner and owner.stateful)


def subdomain_of(facts: Facts, pod: Pod) -> str:
    """The Service that the pod's name is meant to be under."""
    owner = facts.owner_of(pod)
    return owner.spec.service_name if owner and owner.stateful else pod.spec.subdomain


def headless_for(facts: Facts, pod: Pod) -> Service | None:
    """Of several, the one that is most its own."""
    found = [x for x in facts.inventory.selecting(pod) if x.headless]
    return max(
        found, key=lambda x: (x.name == pod.spec.subdomain, len(x.spec.selector)), default=None
    )


def subdomain_mismatch(facts: Facts, pod: Pod, service: Service) -> Cause:
    """`service` selects the pod, but the pod's subdomain is not its name."""
    owner, subdomain = facts.owner_of(pod), subdomain_of(facts, pod)
    name = pod.spec.hostname or pod.name
    kind = "headless Service" if service.headless else "Service"
    named = facts.inventory.services.get(key(pod.namespace, subdomain))
    works = bool(named and named.selects(pod.metadata.labels))
    if works:
        result = f"so {name} is named only under {subdomain}"
    elif subdomain:
        result = f"so neither {name}.{service.name} nor {name}.{subdomain} exists"
    else:
        result = f"so {name}.{service.name} does not exist"
    ask = f"ask for {name}.{subdomain}, or " if works else ""
    if owner and owner.stateful:
        message = f"serviceName is {subdomain or 'not set'}, but the {kind} "
        message += (
            f"{'asked for' if works else 'that selects its pods'} is {service.name}, {result}"
        )
        fix = f"{ask}set serviceName: {service.name}; the field cannot be changed in place, "
        fix += "so recreate the StatefulSet and its pods"
        return blame("subdomain-mismatch", owner, _SERVICE_NAME, message, fix)
    message = f"subdomain is {subdomain or 'not set'}, but the {kind} is {service.name}, {result}"
    where = facts.written_in(pod, "spec", "subdomain")
    return blame("subdomain-mismatch", *where, message, f"{ask}set subdomain: {service.name}")


def stale_pod(facts: Facts, pod: Pod) -> Cause | None:
    """A StatefulSet's pod that lacks the hostname or subdomain that the controller would set."""
    if not is_stateful(facts, pod):
        return None
    owner, wanted = facts.owner_of(pod), subdomain_of(facts, pod)
    if owner and not wanted:
        return None
    fix = f"recreate the pod: kubectl delete pod -n {pod.namespace} {pod.name}"
    fields = {"hostname": pod.spec.hostname, "subdomain": pod.spec.subdomain}
    if empty := [name for name, value in fields.items() if not value]:
        message = f"{pod.name} belongs to a StatefulSet but has no {' or '.join(empty)}, "
        message += "so its own name is not published; these are set only when a pod is created"
        return blame("hostname-missing", pod, ("spec", empty[0]), message, fix)
    if pod.spec.subdomain != wanted:
        message = f"{pod.name} still has the subdomain {pod.spec.subdomain}, "
        message += f"though its StatefulSet's serviceName is now {wanted}"
        return blame("subdomain-mismatch", pod, ("spec", "subdomain"), message, fix)
    return None


def shadowed(facts: Facts, pod: Pod, service: Service) -> Cause:
    own = f"{pod.spec.hostname}.{service.name}"
    message = f"{pod.name} has hostname and subdomain set, so it is published only as {own}"
    message += ": neither its pod name nor its dashed address exists"
    if len(sharers := by_hostname(facts, service).get(pod.spec.hostname, [])) > 1:
        message += f"; {len(sharers)} pods share that hostname, and so its records"
    fix = f"ask for {own}"
    if not is_stateful(facts, pod):
        fix += ", or remove hostname to give each pod a name of its own"
    return blame("hostname-shadows-name", *facts.written_in(pod, "spec", "hostname"), message, fix)


def by_hostname(facts: Facts, service: Service) -> dict[str, list[Pod]]:
    """The running pods that the Service publishes by hostname."""
    groups: dict[str, list[Pod]] = {}
    for pod in facts.inventory.selected_by(service):
        gone = pod.finished or pod.metadata.deletion_timestamp
        if pod.spec.hostname and pod.spec.subdomain == service.name and not gone:
            groups.setdefault(pod.spec.hostname, []).append(pod)
    return groups


def shared_hostname(facts: Facts, sharers: list[Pod], service: Service) -> Cause:
    pod = sharers[0]
    message = f"{len(sharers)} pods ({listed(x.name for x in sharers)}) have the hostname "
    message += f"{pod.spec.hostname}, so {pod.spec.hostname}.{service.name} gives all their "
    message += "addresses and none has a name of its own"
    fix = "remove hostname, or use a StatefulSet"
    return blame("hostname-shadows-name", *facts.written_in(pod, "spec", "hostname"), message, fix)


def pod_name_not_published(facts: Facts, pod: Pod, service: Service, pod_names: bool) -> Cause:
    own = listed(f"{addresses.dashed(ip)}.{service.name}" for ip in pod.addresses[:1])
    message = "a pod with no hostname and subdomain is published by its dashed address"
    message += f" ({own}), not by its name" if own else ", not by its name"
    fix = "add endpoint_pod_names to the kubernetes block of the Corefile, or use a StatefulSet"
    if pod_names:
        message += ", if that is longer than a DNS label's 63 characters"
        fix = "shorten the pod's name"
    return blame("pod-name-not-published", *facts.written_in(pod, "spec", "hostname"), message, fix)


def missing_ordinal(workload: Workload, label: str) -> Cause | None:
    """`label` has the form of one of the StatefulSet's pods, but there is no such pod."""
    found = re.fullmatch(rf"{re.escape(workload.name)}-(\d+)", label)
    if not (workload.stateful and found):
        return None
    first, replicas = workload.spec.ordinals.start, workload.spec.replicas
    if first <= int(found[1]) < first + replicas:
        message = f"the pod {label} does not exist yet; pods start in order, each when the one "
        message += "before it is ready"
        fix = "make the pods before it ready, or set podManagementPolicy: Parallel"
        return blame("no-such-endpoint", workload, ("spec", "podManagementPolicy"), message, fix)
    span = f"{workload.name}-{first} to {workload.name}-{first + replicas - 1}"
    has = {0: "no pods", 1: f"only the pod {workload.name}-{first}"}.get(replicas, f"pods {span}")
    message = f"there is no pod {label}: {workload} has {has}"
    fix = "ask for a pod that exists, or change replicas"
    return blame("no-such-endpoint", workload, ("spec", "replicas"), message, fix)


def no_governing_service(workload: Workload) -> Cause:
    name = workload.spec.service_name
    message = f"serviceName is {name}, but no Service of that name selects its pods"
    fix = f"add a Service {name} with clusterIP: None that selects them"
    if not name:
        message = "serviceName is not set, so its pods have no names of their own"
        fix = "add a Service with clusterIP: None that selects them, and name it in serviceName"
    return blame("no-such-service", workload, _SERVICE_NAME, message, fix)
