"""The pods that the StatefulSet and Deployment controllers would make."""

from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from ..model import Labels, Metadata, Pod, PodSpec, Reference, Workload
from .allocate import suffix

POD_NAME_LABEL = "statefulset.kubernetes.io/pod-name"
_MAX_GENERATED_PREFIX = 58


def pods_of(workload: Workload, replicas: int) -> Iterator[Pod]:
    """Its first pods, with no status yet."""
    make = _stateful_pods if workload.stateful else _deployment_pods
    return (pod for _, pod in zip(range(replicas), make(workload), strict=False))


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
    prefix = f"{workload.name}-{revision}-"[:_MAX_GENERATED_PREFIX]
    seen = set()
    for index in count():
        name = prefix + suffix(f"{workload.key}/{index}", 5)
        if name not in seen:
            seen.add(name)
            yield _pod(workload, name, {"pod-template-hash": revision}, workload.spec.template.spec)


def _pod(workload: Workload, name: str, labels: Labels, spec: PodSpec) -> Pod:
    metadata = Metadata(
        name=name,
        namespace=workload.namespace,
        labels=workload.labels | labels,
        owner_references=[Reference(kind=workload.kind, name=workload.name)],
    )
    return Pod(kind="Pod", metadata=metadata, spec=spec)
