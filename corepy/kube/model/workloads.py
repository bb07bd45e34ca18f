"""What makes pods."""
# ruff: noqa: RUF012 - msgspec copies an empty default for each instance

import re
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, field
from msgspec.structs import replace

from .base import Labels, Metadata, Object, Part
from .pods import Pod, PodSpec

Count = Annotated[int, Meta(ge=0)]
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
# What each controller puts after its object's name to name a pod.
_POD_SUFFIXES = {
    "StatefulSet": re.compile(r"-\d+"),
    "Deployment": re.compile(rf"-{_RANDOM}+-{_RANDOM}{{5}}"),
    "Job": re.compile(rf"(?:-\d+)?-{_RANDOM}{{5}}"),
    "CronJob": re.compile(rf"(?:-\d+){{1,2}}-{_RANDOM}{{5}}"),
}
_USUAL_SUFFIX = re.compile(rf"-{_RANDOM}{{5}}")
_MAKES_PODS_THROUGH = {"Deployment": "ReplicaSet", "CronJob": "Job"}


class Requirement(Part):
    key: str
    operator: str
    values: list[str] = []

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")


class LabelSelector(Part):
    match_labels: Labels = {}
    match_expressions: list[Requirement] = []

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


class PodTemplate(Part):
    metadata: Metadata = field(default_factory=Metadata)
    spec: PodSpec = field(default_factory=PodSpec)


class Ordinals(Part):
    start: Count = 0


class WorkloadSpec(Part):
    replicas: Count = 1
    selector: LabelSelector = field(default_factory=LabelSelector)
    template: PodTemplate = field(default_factory=PodTemplate)
    service_name: str = ""
    ordinals: Ordinals = field(default_factory=Ordinals)
    parallelism: Count = 1
    completions: Count | None = None
    completion_mode: str = ""
    suspend: bool = False
    job_template: "JobTemplate | None" = None


class JobTemplate(Part):
    spec: WorkloadSpec = field(default_factory=WorkloadSpec)


class Workload(Object):
    """A Deployment, or another kind that makes pods. A CronJob has its Jobs' `spec`."""

    spec: WorkloadSpec = field(default_factory=WorkloadSpec)

    def __post_init__(self) -> None:
        if job := self.spec.job_template:
            self.spec = replace(job.spec, job_template=None, suspend=self.spec.suspend)

    @property
    def stateful(self) -> bool:
        return self.kind == "StatefulSet"

    @property
    def has_replicas(self) -> bool:
        return self.kind in ("StatefulSet", "Deployment", "ReplicaSet", "ReplicationController")

    @property
    def pod_count(self) -> int:
        """How many pods run at one time, in a cluster of one node."""
        spec = self.spec
        if self.has_replicas:
            return spec.replicas
        most = spec.parallelism if spec.completions is None else spec.completions
        return 0 if spec.suspend else min(spec.parallelism, most)

    @property
    def spec_path(self) -> tuple[str, ...]:
        """Where `spec` is written."""
        return ("spec", "jobTemplate", "spec") if self.kind == "CronJob" else ("spec",)

    @property
    def labels(self) -> Labels:
        """The labels of its pods."""
        return self.spec.template.metadata.labels

    @property
    def selector(self) -> LabelSelector:
        """Where none is written, as for a Job, the labels of its pods."""
        written = self.spec.selector
        is_set = written.match_labels or written.match_expressions
        return written if is_set else LabelSelector(match_labels=self.labels)

    def owns(self, pod: Pod) -> bool:
        """Labels are not enough: a controller leaves alone a pod that it would not have made."""
        labels = pod.metadata.labels
        if not self.selector.matches(labels):
            return False
        if references := pod.metadata.owner_references:
            through = _MAKES_PODS_THROUGH.get(self.kind)
            return any(
                (x.kind, x.name) == (self.kind, self.name)
                or (x.kind, x.name.rpartition("-")[0]) == (through, self.name)
                for x in references
            )
        if self.kind == "Deployment" and "pod-template-hash" in labels:
            return True
        suffix = _POD_SUFFIXES.get(self.kind, _USUAL_SUFFIX).fullmatch(pod.name, len(self.name))
        return pod.name.startswith(self.name) and suffix is not None


class Rule(Part):
    resources: list[str] = []
    verbs: list[str] = []


class Other(Object):
    """Any other kind. It publishes no name, but may show that pods are made or labelled later."""

    api_version: str = ""
    rules: list[Rule] = []
    template: PodTemplate | None = None
