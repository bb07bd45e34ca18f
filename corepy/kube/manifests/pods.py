"""The pods that the controllers of workloads would make."""

from collections.abc import Iterator
from itertools import count, islice

from msgspec.structs import replace

from ..model import Labels, Metadata, Pod, PodSpec, Reference, Workload
from .allocate import suffix

POD_NAME_LABEL = "statefulset.kubernetes.io/pod-name"
_MAX_GENERATED_PREFIX = 58
_SCHEDULED_AT = 29000000
"""A CronJob names each Job after its time, in minutes since 1970."""


def pods_of(workload: Workload) -> Iterator[Pod]:
    """Those that run at one time, with no status yet."""
    return islice(_MAKERS[workload.kind](workload), workload.pod_count)


def _stateful_pods(workload: Workload) -> Iterator[Pod]:
    spec = workload.spec
    for ordinal in count(spec.ordinals.start):
        name = f"{workload.name}-{ordinal}"
        labels = {
            POD_NAME_LABEL: name,
            "apps.kubernetes.io/pod-index": str(ordinal),
        }
        named = replace(spec.template.spec, hostname=name, subdomain=spec.service_name)
        yield _pod(workload, name, labels, named)


def _deployment_pods(workload: Workload) -> Iterator[Pod]:
    revision = suffix(workload.key, 10)
    for name in _generated_names(workload, f"{workload.name}-{revision}-"):
        yield _pod(workload, name, {"pod-template-hash": revision}, workload.spec.template.spec)


def _daemon_pods(workload: Workload) -> Iterator[Pod]:
    labels = {"controller-revision-hash": suffix(workload.key, 10)}
    for name in _generated_names(workload, f"{workload.name}-"):
        yield _pod(workload, name, labels, workload.spec.template.spec)


def _replicated_pods(workload: Workload) -> Iterator[Pod]:
    for name in _generated_names(workload, f"{workload.name}-"):
        yield _pod(workload, name, {}, workload.spec.template.spec)


def _job_pods(workload: Workload) -> Iterator[Pod]:
    job = workload.name if workload.kind == "Job" else f"{workload.name}-{_SCHEDULED_AT}"
    labels = {"job-name": job, "batch.kubernetes.io/job-name": job}
    spec = workload.spec.template.spec
    if workload.spec.completion_mode != "Indexed":
        yield from (_pod(workload, x, labels, spec) for x in _generated_names(workload, f"{job}-"))
    for index in count():
        ending = f"-{index}-"
        name = next(_generated_names(workload, job[: _MAX_GENERATED_PREFIX - len(ending)] + ending))
        indexed = labels | {"batch.kubernetes.io/job-completion-index": str(index)}
        yield _pod(workload, name, indexed, replace(spec, hostname=f"{job}-{index}"))


def _generated_names(workload: Workload, prefix: str) -> Iterator[str]:
    seen = set()
    for index in count():
        name = prefix[:_MAX_GENERATED_PREFIX] + suffix(f"{workload.key}/{index}", 5)
        if name not in seen:
            seen.add(name)
            yield name


def _pod(workload: Workload, name: str, labels: Labels, spec: PodSpec) -> Pod:
    metadata = Metadata(
        name=name,
        namespace=workload.namespace,
        labels=workload.labels | labels,
        owner_references=[Reference(kind=workload.kind, name=workload.name)],
    )
    return Pod(kind="Pod", metadata=metadata, spec=spec)


_MAKERS = {
    "StatefulSet": _stateful_pods,
    "Deployment": _deployment_pods,
    "DaemonSet": _daemon_pods,
    "ReplicaSet": _replicated_pods,
    "ReplicationController": _replicated_pods,
    "Job": _job_pods,
    "CronJob": _job_pods,
}
