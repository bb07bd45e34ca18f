"""Pods: their names, ports, addresses and readiness."""
# ruff: noqa: RUF012 - msgspec copies an empty default for each instance

from msgspec import field

from .base import Object, Part, PortNumber

Scalar = str | float | bool | None
"""Text to the API server. It decides no name, so a missing pair of quotes is let pass."""


def text_of(value: Scalar) -> str:
    """A number without quotes is read as a float."""
    return str(value).removesuffix(".0")


class ContainerPort(Part):
    container_port: PortNumber = 0
    name: str = ""
    protocol: str = "TCP"


class Variable(Part):
    name: str = ""
    value: Scalar = None


class Container(Part):
    name: str = ""
    image: Scalar = None
    ports: list[ContainerPort] = []
    restart_policy: str = ""
    command: list[Scalar] = []
    args: list[Scalar] = []
    env: list[Variable] = []


class DnsOption(Part):
    name: str = ""
    value: str | int | None = ""


class DnsConfig(Part):
    nameservers: list[str] = []
    searches: list[str] = []
    options: list[DnsOption] = []


class HostAlias(Part):
    ip: str = ""
    hostnames: list[str] = []


class PodSpec(Part):
    hostname: str = ""
    subdomain: str = ""
    host_network: bool = False
    containers: list[Container] = []
    init_containers: list[Container] = []
    dns_policy: str = ""
    dns_config: DnsConfig | None = None
    host_aliases: list[HostAlias] = []

    @property
    def nameservers(self) -> list[str]:
        return self.dns_config.nameservers if self.dns_config else []

    @property
    def searches(self) -> list[str]:
        return self.dns_config.searches if self.dns_config else []

    @property
    def ports(self) -> list[ContainerPort]:
        """Those of the containers, without the init containers."""
        return [port for container in self.containers for port in container.ports]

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
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def ready(self) -> bool:
        passes = any((c.type, c.status) == ("Ready", "True") for c in self.status.conditions)
        return passes and not self.metadata.deletion_timestamp
