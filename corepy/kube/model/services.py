"""Services, and the objects that list their endpoints."""
# ruff: noqa: RUF012 - msgspec copies an empty default for each instance

from collections.abc import Mapping

from msgspec import field

from .base import Labels, Object, Part, PortNumber, Reference

SERVICE_LABEL = "kubernetes.io/service-name"


class Port(Part):
    name: str = ""
    port: int | None = None
    """The API server does not check a slice's port numbers."""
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
