"""Who asks: the workload of `--from`, all workloads, or a made-up pod of a namespace."""

import ipaddress
from collections.abc import Iterator

from corepy import ConfigError, nearest
from corepy.kube.manifests.derive import is_helm_test
from corepy.kube.model import Metadata, Pod, PodStatus, Workload

from .cause import listed
from .clients import Client, client_of
from .facts import Facts

SOME_ADDRESS = "10.244.0.2"
_KINDS = {
    "Pod": "po",
    "Deployment": "deploy",
    "StatefulSet": "sts",
    "DaemonSet": "ds",
    "Job": "job",
    "CronJob": "cj",
}


def unlabelled_pods(facts: Facts) -> dict[str, Pod]:
    """For each namespace a made-up pod to ask from, with a free address near those of its pods."""
    inventory, pods = facts.inventory, {}
    taken = {address for pod in inventory.pods.values() for address in pod.addresses}
    for namespace in sorted({facts.namespace, *inventory.namespaces, *inventory.others} - {""}):
        near = (x for pod in inventory.pods_with(namespace, {}) for x in pod.addresses)
        address = ipaddress.ip_address(next(near, SOME_ADDRESS))
        address += 254 - address.packed[-1]
        while str(address) in taken:
            address -= 1
        taken.add(str(address))
        metadata = Metadata(name="(explain)", namespace=namespace)
        status = PodStatus(phase="Running", pod_ip=str(address))
        pods[namespace] = Pod(kind="Pod", metadata=metadata, status=status)
    return pods


def all_clients(facts: Facts) -> Iterator[Client]:
    """Each workload, and each pod that none of them made."""
    workloads = [x for group in facts.inventory.workloads.values() for x in group]
    cron_jobs = {x.key for x in workloads if x.kind == "CronJob"}
    items: list[Pod | Workload] = [
        x
        for x in workloads
        if not any(f"{y.name}.{x.namespace}" in cron_jobs for y in x.metadata.owner_references)
    ]
    pods = facts.inventory.pods.values()
    items += [x for x in pods if not (facts.made_up(x) or x.finished or facts.owner_of(x))]
    return filter(None, (client_of(facts, item) for item in items if not is_helm_test(item)))


def parse_kind(text: str) -> str | None:
    """A kind, in any of the ways that kubectl takes."""
    word = text.lower().partition(".")[0]
    known = (x for x, short in _KINDS.items() if word in (x.lower(), f"{x.lower()}s", short))
    return next(known, None)


def find_client(facts: Facts, kind: str, name: str) -> Client:
    """In the namespace of the facts, or else the only one elsewhere. Raises ConfigError."""
    workloads = (x for group in facts.inventory.workloads.values() for x in group)
    items: list[Pod | Workload] = [*facts.inventory.pods.values(), *workloads]
    named = [x for x in items if (x.kind, x.name) == (kind, name)]
    here = [x for x in named if x.namespace == facts.namespace]
    found = here if here or facts.namespace_given else named
    if len(found) == 1 and (client := client_of(facts, found[0])):
        return client
    cause, fix = f"there is no {kind} {name} in namespace {facts.namespace}", ""
    if len(found) == 1:
        cause = facts.unchecked[-1]
    elif not facts.knows(kind, facts.namespace):
        cause = f"you may not list the {kind}s of namespace {facts.namespace}"
    elif named:
        fix = f"it is in {listed(x.namespace for x in named)}: choose with -n"
    elif near := nearest(name, {x.name for x in items if x.kind == kind}):
        fix = f"did you mean {near}?"
    elif other := next((x for x in items if x.name == name), None):
        fix = f"did you mean {other.kind.lower()}/{name}?"
    raise ConfigError("--from", 0, cause, fix)
