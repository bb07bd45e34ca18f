"""All the objects of a cluster, real or derived, and the ways to find them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..model import EndpointSlice, Namespace, Object, Other, Pod, Service, Workload, key

_STEM = 57
"""This much of a workload's name is sure to be in the names of its pods."""


class Inventory:
    """Services, their slices and pods are found by their key: `web.shop`."""

    def __init__(self) -> None:
        self.namespaces: dict[str, Namespace] = {}
        self.services: dict[str, Service] = {}
        self.slices: dict[str, list[EndpointSlice]] = {}
        self.pods: dict[str, Pod] = {}
        self.workloads: dict[str, list[Workload]] = {}
        """By namespace, as are `others`."""
        self.others: dict[str, list[Other]] = {}
        self._pods_by_label: defaultdict[tuple[str, ...], list[Pod]] = defaultdict(list)
        self._services_by_label: defaultdict[tuple[str, ...], list[Service]] = defaultdict(list)
        self._workloads_by_stem: defaultdict[tuple[str, str], list[Workload]] = defaultdict(list)

    def add(self, item: Object) -> None:
        match item:
            case Namespace():
                self.namespaces[item.name] = item
            case Service():
                self.services[item.key] = item
                if item.spec.selector:
                    # Any of its labels finds it. One that thousands share would find them all.
                    index, labels = self._services_by_label, item.spec.selector.items()
                    min((index[item.namespace, *x] for x in labels), key=len).append(item)
            case EndpointSlice():
                self.slices.setdefault(key(item.namespace, item.service_name), []).append(item)
            case Workload():
                self.workloads.setdefault(item.namespace, []).append(item)
                self._workloads_by_stem[item.namespace, item.name[:_STEM]].append(item)
            case Other():
                self.others.setdefault(item.namespace, []).append(item)
            case Pod():
                self.pods[item.key] = item
                for label in [(), *item.metadata.labels.items()]:
                    self._pods_by_label[item.namespace, *label].append(item)

    def pods_with(self, namespace: str, labels: Mapping[str, str]) -> list[Pod]:
        """The pods of a namespace that have all these labels."""
        groups = (self._pods_by_label.get((namespace, *x), []) for x in [(), *labels.items()])
        return [p for p in min(groups, key=len) if labels.items() <= p.metadata.labels.items()]

    def selected_by(self, service: Service) -> list[Pod]:
        if service.is_alias or not service.spec.selector:
            return []
        return self.pods_with(service.namespace, service.spec.selector)

    def selecting(self, pod: Pod) -> list[Service]:
        labels = pod.metadata.labels
        groups = (self._services_by_label.get((pod.namespace, *x), ()) for x in labels.items())
        return [service for group in groups for service in group if service.selects(labels)]

    def owner_of(self, pod: Pod) -> Workload | None:
        return next((x for x in self._named_like(pod) if x.owns(pod)), None)

    def _named_like(self, pod: Pod) -> Iterator[Workload]:
        """The workloads whose names the pod's name starts with, the longest first."""
        stem = pod.name[:_STEM]
        while stem:
            yield from self._workloads_by_stem.get((pod.namespace, stem), ())
            stem = stem.rpartition("-")[0]
