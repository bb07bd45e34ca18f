"""What is known of a cluster, and what could not be read."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from corepy import ConfigError, read_text
from corepy.kube import Source
from corepy.kube.manifests.inventory import Inventory
from corepy.kube.model import FieldPath, Object, Other, Place, Pod, Workload, dotted
from corepy.kube.model.tree import descend

from .charts import Release
from .similar import LabelIndex, Labelled, Spellings

T = TypeVar("T")

# The custom resources that charts commonly hold, and that make no pods.
_PODLESS_GROUPS = ("k8s.io", "cert-manager.io", "istio.io", "traefik.io", "external-secrets.io")
_PODLESS_KINDS = (
    *("Certificate", "Config", "Dashboard", "Monitor", "Monitoring", "Policy", "Route", "Rule"),
    *("ImageStream", "ScaledObject", "Scrape", "Secret", "WorkflowTemplate"),
)


@dataclass
class Facts:
    inventory: Inventory
    namespace: str
    """Where the question is asked from, and the namespace of manifests that name none."""
    namespace_given: bool = False
    live: bool = False
    """They come from an API server, so nothing in them is derived."""
    source: Source | None = None
    """That of a live cluster, to read more from."""
    incomplete: bool = False
    """Some of the manifests were not read, so the absence of an object proves nothing."""
    has_variants: bool = False
    """Several of the manifests have an object of one name."""
    services_nearby: frozenset[str] = frozenset()
    """The names of those in other folders, which may be applied too."""
    dns_namespace: str = "kube-system"
    dns_service: str = "kube-dns.kube-system"
    """The key of the Service that pods ask."""
    unchecked: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    partly_read: dict[str, set[str]] = field(default_factory=dict)
    """For each kind that could not be listed everywhere, the namespaces where it could."""
    refusals: dict[str, str] = field(default_factory=dict)
    """For each of those kinds, its note in `unchecked`."""
    watched: list[dict[str, Any]] | None = None
    """A live cluster's objects of the kinds that plugins watch."""
    unwatched: list[str] = field(default_factory=list)
    """The kinds that a plugin watches and that could not be listed."""
    as_sent: dict[int, msgspec.Raw] = field(default_factory=dict)
    """A live cluster's objects in full, by the `id` of each in the inventory."""
    texts: dict[str, str] = field(default_factory=dict)
    """Manifests by their names, once they are needed or if they are in no file."""
    rendered: dict[str, Path] = field(default_factory=dict)
    """For each rendered text, its kustomization or Chart.yaml."""
    release: Release | None = None
    """If the objects are those of one chart."""
    _labelled: dict[str, LabelIndex] = field(default_factory=dict)
    _lines: dict[str, list[str]] = field(default_factory=dict)

    @property
    def not_checked(self) -> list[str]:
        return list(dict.fromkeys(self.unchecked))

    @property
    def is_empty(self) -> bool:
        return not (self.inventory.services or self.inventory.workloads or self.inventory.pods)

    def knows(self, kind: str, namespace: str) -> bool:
        return namespace in self.partly_read.get(kind, (namespace,))

    def made_up(self, pod: Pod) -> bool:
        return not self.live and pod.origin is None

    def owner_of(self, pod: Pod) -> Workload | None:
        return self.inventory.owner_of(pod)

    def written_in(self, pod: Pod, *path: str | int) -> tuple[Object, FieldPath]:
        """Where to change a field of a pod: in its workload's template, if it has one."""
        owner = self.owner_of(pod)
        return (owner, (*owner.spec_path, "template", *path)) if owner else (pod, path)

    @cached_property
    def homes(self) -> dict[str, list[str]]:
        """For each name of a Service, the namespaces that have one."""
        homes: dict[str, list[str]] = {}
        for service in self.inventory.services.values():
            homes.setdefault(service.name, []).append(service.namespace)
        return homes

    @cached_property
    def services_in(self) -> dict[str, list[str]]:
        """For each namespace, the names of its Services."""
        names: dict[str, list[str]] = {}
        for service in self.inventory.services.values():
            names.setdefault(service.namespace, []).append(service.name)
        return names

    @cached_property
    def service_names(self) -> Spellings:
        return Spellings(self.homes)

    @cached_property
    def under_subdomain(self) -> dict[tuple[str, str], list[Pod]]:
        """By namespace and name of a Service, the pods that expect a name under it."""
        pods: dict[tuple[str, str], list[Pod]] = {}
        for pod in self.inventory.pods.values():
            owner = self.owner_of(pod)
            for name in {pod.spec.subdomain, owner.spec.service_name if owner else ""} - {""}:
                pods.setdefault((pod.namespace, name), []).append(pod)
        return pods

    def of_kind(self, *kinds: str) -> list[Other]:
        return [x for kind in kinds for x in self._by_kind.get(kind, ())]

    @cached_property
    def _by_kind(self) -> dict[str, list[Other]]:
        found: dict[str, list[Other]] = {}
        for item in (x for group in self.inventory.others.values() for x in group):
            found.setdefault(item.kind, []).append(item)
        return found

    def role_that_writes(self, resource: str) -> Other | None:
        return self._writers.get(resource) or self._writers.get("*")

    @cached_property
    def _writers(self) -> dict[str, Other]:
        roles = reversed(self.of_kind("Role", "ClusterRole"))
        rules = ((x, y) for x in roles for y in x.rules if {"patch", "update", "*"} & {*y.verbs})
        return {resource: role for role, rule in rules for resource in rule.resources}

    @cached_property
    def operated(self) -> dict[str, list[Other]]:
        """By namespace, the custom resources whose operators may make pods and Services."""
        others = self.inventory.others
        return {namespace: [*filter(_may_make_pods, x)] for namespace, x in others.items()}

    @cached_property
    def config_maps(self) -> dict[str, Other]:
        return {x.key: x for x in self.of_kind("ConfigMap")}

    @cached_property
    def workloads_called(self) -> dict[str, Workload]:
        """By key. Of two kinds with one name, a StatefulSet is taken."""
        workloads = (x for group in self.inventory.workloads.values() for x in group)
        return {x.key: x for x in sorted(workloads, key=lambda x: x.stateful)}

    @cached_property
    def listening_on(self) -> dict[tuple[str, int | None], list[Workload]]:
        """By namespace and a port that their containers declare."""
        found: dict[tuple[str, int | None], list[Workload]] = {}
        for workload in self.workloads_called.values():
            for number in {x.container_port for x in workload.spec.template.spec.ports}:
                found.setdefault((workload.namespace, number), []).append(workload)
        return found

    def has_namespace(self, item: Object) -> bool:
        """Whether it is surely in its namespace, and not there only by default."""
        written = not item.origin or descend(item.origin.body, "metadata", "namespace")[0]
        is_of_release = self.release and item.namespace == self.namespace
        return bool(self.live or self.namespace_given or (written and not is_of_release))

    def together(self, one: Object | None, other: Object | None) -> bool:
        """Whether the two are surely applied to one cluster, each in the namespace shown."""
        if not (one and one.origin and other and other.origin):
            return True
        files = one.origin.file, other.origin.file
        named = all(file in self.texts for file in files)
        beside = named or Path(files[0]).parent == Path(files[1]).parent
        return beside or (self.has_namespace(one) and self.has_namespace(other))

    def alone_beside(self, item: Object, kind: type[T]) -> T | None:
        """The only Service, or the only workload, in the file of `item`."""
        found = self._by_file.get((item.origin.file, kind), []) if item.origin else []
        return found[0] if len(found) == 1 else None

    @cached_property
    def _by_file(self) -> dict[tuple[str, type], list[Any]]:
        found: dict[tuple[str, type], list[Any]] = {}
        for item in chain(self.inventory.services.values(), *self.inventory.workloads.values()):
            if item.origin:
                found.setdefault((item.origin.file, type(item)), []).append(item)
        return found

    @cached_property
    def namespaces_with(self) -> dict[tuple[str, str], dict[str, None]]:
        """For each label, the namespaces of the pods that have it."""
        found: dict[tuple[str, str], dict[str, None]] = {}
        for pod in self.inventory.pods.values():
            for label in pod.metadata.labels.items():
                found.setdefault(label, {})[pod.namespace] = None
        return found

    @cached_property
    def pods_called(self) -> dict[tuple[str, str], Pod]:
        """By namespace, and by hostname, name or address."""
        pods = reversed(self.inventory.pods.values())
        return {(x.namespace, y): x for x in pods for y in (x.spec.hostname, x.name, *x.addresses)}

    def labelled(self, namespace: str) -> LabelIndex:
        if namespace not in self._labelled:
            inventory = self.inventory
            others, pods = inventory.others.get(namespace, ()), inventory.pods_with(namespace, {})
            members = [Labelled(x, x.labels) for x in inventory.workloads.get(namespace, ())]
            members += [Labelled(x, x.template.metadata.labels) for x in others if x.template]
            members += [Labelled(x, x.metadata.labels) for x in pods if not self.made_up(x)]
            self._labelled[namespace] = LabelIndex(members)
        return self._labelled[namespace]

    def read(self, item: Object, path: FieldPath, shape: type[T]) -> T | None:
        """A field that the inventory's objects leave out. None if it is absent or malformed."""
        node: Any = item.origin.body if item.origin else None
        if raw := self.as_sent.get(id(item)):
            node = msgspec.json.decode(raw)
        for step in path:
            node = node.get(step) if isinstance(node, dict) else None
        try:
            return None if node is None else msgspec.convert(node, shape, strict=False)
        except msgspec.ValidationError as error:
            self.unchecked.append(f"{item}: {dotted(path)} could not be read: {error}")
            return None

    def line_with(self, start: Place, word: str, skip: int) -> Place:
        """In a value of several lines, where the word is. `skip` lines of the value precede it."""
        if start.file not in self._lines:
            try:
                text = self.texts.get(start.file) or read_text(Path(start.file))
            except (OSError, ConfigError):
                text = ""
            self._lines[start.file] = text.split("\n")
        lines = self._lines[start.file]
        indicator = "".join(lines[start.line - 1 : start.line]).partition(" #")[0].split()[-1:]
        if indicator and indicator[0][0] == "|":
            return Place(start.file, start.line + 1 + skip)
        if indicator and indicator[0][0] == ">":
            later = range(start.line, min(len(lines), start.line + 200))
            return next((Place(start.file, x + 1) for x in later if word in lines[x]), start)
        return start


def _may_make_pods(item: Other) -> bool:
    group = item.api_version.rpartition("/")[0]
    custom = "." in group and not group.endswith(_PODLESS_GROUPS) and item.template is None
    return custom and not item.kind.endswith(_PODLESS_KINDS)
