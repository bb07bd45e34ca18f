"""What makes pods."""
# ruff: noqa: RUF012 - msgspec copies an empty default for each instance

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, field

from .base import Labels, Metadata, Object, Part
from .pods import Pod, PodSpec

Count = Annotated[int, Meta(ge=0)]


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


class Workload(Object):
    """A StatefulSet or a Deployment."""

    spec: WorkloadSpec = field(default_factory=WorkloadSpec)

    @property
    def stateful(self) -> bool:
        return self.kind == "StatefulSet"

    @property
    def labels(self) -> Labels:
        """The labels of its pods."""
        return self.spec.template.metadata.labels

    def owns(self, pod: Pod) -> bool:
        selector, labels = self.spec.selector, pod.metadata.labels
        if not selector.match_labels and not selector.match_expressions:
            return bool(self.labels) and self.labels.items() <= labels.items()
        return selector.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in selector.match_expressions
        )


class Rule(Part):
    resources: list[str] = []
    verbs: list[str] = []


class Other(Object):
    """Any other kind. It publishes no name, but may show that pods are made or labelled later."""

    api_version: str = ""
    rules: list[Rule] = []
    template: PodTemplate | None = None
