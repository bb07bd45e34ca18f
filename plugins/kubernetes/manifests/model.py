"""The parts of Kubernetes objects that decide which names exist, in the API's own shape.

The server's structs keep only what an answer needs. These also keep what a controller reads:
selectors, pod templates, readiness and container ports.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct, field

from ..entries import SERVICE_LABEL, key
from .tree import Fields, descend

FieldPath = tuple[str | int, ...]
Labels = dict[str, str]
PortNumber = Annotated[int, Meta(ge=0, le=65535)]
Count = Annotated[int, Meta(ge=0)]


@dataclass(frozen=True, slots=True)
class Place:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Origin:
    """Where an object is written."""

    def __init__(self, file: str, body: Fields) -> None:
        self.file = file
        self.body = body

    def place(self, *path: str | int) -> Place:
        return Place(self.file, descend(self.body, *path)[1])

    def forget_fields(self) -> None:
        """Free the document, and keep only the line where it starts."""
        self.body = Fields(self.body.line)


def dotted(path: FieldPath) -> str:
    """A field's path as people write it: spec.ports[0].name."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


class Part(Struct, rename="camel", kw_only=True, omit_defaults=True):
    """Any piece of an object. Fields that are not declared are passed over."""


class Reference(Part):
    kind: str = ""
    name: str = ""


class Annotations(Part):
    helm_hook: str = field(default="", name="helm.sh/hook")


class Metadata(Part):
    name: str = ""
    namespace: str = ""
    labels: Labels = {}
    annotations: Annotations | None = None
    deletion_timestamp: str | None = None
    owner_references: list[Reference] = []


class Object(Part):
    kind: str = ""
    metadata: Metadata = field(default_factory=Metadata)
    # None for an object that was derived, or read from a cluster.
    origin: Origin | None = field(default=None, name="corepy.origin")

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def key(self) -> str:
        return key(self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}".replace(" /", " ")


class Namespace(Object):
    pass


class Port(Part):
    name: str = ""
    port: PortNumber | None = None
    protocol: str | None = None


class ServicePort(Part):
    port: PortNumber
    name: str = ""
    protocol: str = "TCP"
    target_port: PortNumber | str = 0


class ServiceSpec(Part):
    type: str = "ClusterIP"
    selector: Labels = {}
    ports: list[ServicePort] = []
    cluster_ip: str = field(default="", name="clusterIP")
    cluster_ips: list[str] = field(default=[], name="clusterIPs")
    external_ips: list[str] = field(default=[], name="externalIPs")
    external_name: str = ""
    ip_families: list[str] = []
    ip_family_policy: str = ""
    publish_not_ready_addresses: bool = False


class Ingress(Part):
    ip: str = ""
    hostname: str = ""


class LoadBalancer(Part):
    ingress: list[Ingress] = []


class ServiceStatus(Part):
    load_balancer: LoadBalancer = field(default_factory=LoadBalancer)


class Service(Object):
    spec: ServiceSpec = field(default_factory=ServiceSpec)
    status: ServiceStatus = field(default_factory=ServiceStatus)

    @property
    def headless(self) -> bool:
        return "None" in (self.spec.cluster_ip, *self.spec.cluster_ips)

    @property
    def is_alias(self) -> bool:
        return self.spec.type == "ExternalName"

    def selects(self, labels: Mapping[str, str]) -> bool:
        selector = self.spec.selector
        return bool(selector) and not self.is_alias and selector.items() <= labels.items()


class Conditions(Part):
    ready: bool | None = None


class Endpoint(Part):
    addresses: list[str] = []
    conditions: Conditions = field(default_factory=Conditions)
    hostname: str = ""
    target_ref: Reference | None = None
    zone: str = ""

    @property
    def ready(self) -> bool:
        return self.conditions.ready is not False

    @property
    def pod_name(self) -> str:
        return self.target_ref.name if self.target_ref else ""


class EndpointSlice(Object):
    address_type: str = ""
    endpoints: list[Endpoint] | None = None
    ports: list[Port] | None = None

    @property
    def service_name(self) -> str:
        return self.metadata.labels.get(SERVICE_LABEL, "")


class SubsetAddress(Part):
    ip: str
    hostname: str = ""
    target_ref: Reference | None = None


class Subset(Part):
    addresses: list[SubsetAddress] = []
    not_ready_addresses: list[SubsetAddress] = []
    ports: list[Port] = []


class Endpoints(Object):
    subsets: list[Subset] = []


class ContainerPort(Part):
    container_port: PortNumber = 0
    name: str = ""
    protocol: str = "TCP"


class Container(Part):
    name: str = ""
    ports: list[ContainerPort] = []
    restart_policy: str = ""
    command: list[str | float | bool | None] = []
    args: list[str | float | bool | None] = []


class PodSpec(Part):
    hostname: str = ""
    subdomain: str = ""
    containers: list[Container] = []
    init_containers: list[Container] = []

    def port_number(self, name: str, protocol: str) -> int | None:
        """The number of a named container port. Sidecars count; other init containers do not."""
        sidecars = [each for each in self.init_containers if each.restart_policy == "Always"]
        ports = (port for container in self.containers + sidecars for port in container.ports)
        named = (port for port in ports if (port.name, port.protocol) == (name, protocol))
        return next((port.container_port for port in named), None)


class PodCondition(Part):
    type: str = ""
    status: str = ""
    message: str = ""


class PodAddress(Part):
    ip: str


class PodStatus(Part):
    phase: str = ""
    conditions: list[PodCondition] = []
    pod_ip: str = field(default="", name="podIP")
    pod_ips: list[PodAddress] = field(default=[], name="podIPs")


class Pod(Object):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)

    @property
    def addresses(self) -> list[str]:
        listed = [address.ip for address in self.status.pod_ips]
        return listed or ([self.status.pod_ip] if self.status.pod_ip else [])

    @property
    def is_helm_test(self) -> bool:
        """`helm template` prints these, with the chart's labels, but no install creates them."""
        annotations = self.metadata.annotations
        return annotations is not None and "test" in annotations.helm_hook

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def ready(self) -> bool:
        passes = any((c.type, c.status) == ("Ready", "True") for c in self.status.conditions)
        return passes and not self.metadata.deletion_timestamp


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
