"""The fields of Kubernetes objects that DNS reads, in the API's own shape.

JSON decodes straight into these structs, and `msgspec.convert` makes them from parsed YAML.
Any field may be absent or null. The store keeps none of them: see `entries`.
"""

import msgspec


class _Struct(msgspec.Struct, rename="camel", frozen=True, gc=False):
    pass


class Annotations(_Struct, frozen=True):
    changed_at: str | None = msgspec.field(
        default=None, name="endpoints.kubernetes.io/last-change-trigger-time"
    )


class Metadata(_Struct, frozen=True):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    labels: dict[str, str | None] | None = None
    annotations: Annotations | None = None
    deletion_timestamp: str | None = None


class Object(_Struct, frozen=True):
    metadata: Metadata = Metadata()


class Namespace(Object, frozen=True):
    pass


class Port(_Struct, frozen=True):
    name: str | None = None
    protocol: str | None = None
    port: int | None = None


class ServiceSpec(_Struct, frozen=True):
    type: str | None = None
    cluster_ip: str | None = msgspec.field(default=None, name="clusterIP")
    cluster_ips: tuple[str, ...] | None = msgspec.field(default=None, name="clusterIPs")
    external_ips: tuple[str, ...] | None = msgspec.field(default=None, name="externalIPs")
    external_name: str | None = None
    ports: tuple[Port, ...] | None = None


class Ingress(_Struct, frozen=True):
    ip: str | None = None
    hostname: str | None = None


class LoadBalancer(_Struct, frozen=True):
    ingress: tuple[Ingress, ...] | None = None


class ServiceStatus(_Struct, frozen=True):
    load_balancer: LoadBalancer | None = None


class Service(Object, frozen=True):
    spec: ServiceSpec | None = None
    status: ServiceStatus | None = None


class Conditions(_Struct, frozen=True):
    ready: bool | None = None


class Reference(_Struct, frozen=True):
    name: str | None = None


class Endpoint(_Struct, frozen=True):
    addresses: tuple[str, ...] | None = None
    conditions: Conditions | None = None
    hostname: str | None = None
    target_ref: Reference | None = None
    zone: str | None = None


class EndpointSlice(Object, frozen=True):
    endpoints: tuple[Endpoint, ...] | None = None
    ports: tuple[Port, ...] | None = None


class PodSpec(_Struct, frozen=True):
    host_network: bool | None = None


class PodIP(_Struct, frozen=True):
    ip: str | None = None


class PodStatus(_Struct, frozen=True):
    phase: str | None = None
    pod_ip: str | None = msgspec.field(default=None, name="podIP")
    pod_ips: tuple[PodIP, ...] | None = msgspec.field(default=None, name="podIPs")


class Pod(Object, frozen=True):
    spec: PodSpec | None = None
    status: PodStatus | None = None
