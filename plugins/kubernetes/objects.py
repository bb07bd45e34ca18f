"""The fields of Kubernetes objects that DNS reads, in the API's own shape.

JSON decodes straight into these structs, and `msgspec.convert` makes them from parsed YAML.
Any field may be absent or null. The store keeps none of them: see `entries`.
"""

import msgspec


class _Struct(msgspec.Struct, rename="camel", frozen=True, gc=False):
    pass


class Annotations(_Struct):
    changed_at: str | None = msgspec.field(
        default=None, name="endpoints.kubernetes.io/last-change-trigger-time"
    )


class Metadata(_Struct):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    labels: dict[str, str | None] | None = None
    annotations: Annotations | None = None
    deletion_timestamp: str | None = None


class Object(_Struct):
    metadata: Metadata = Metadata()


class Namespace(Object):
    pass


class Port(_Struct):
    name: str | None = None
    protocol: str | None = None
    port: int | None = None


class ServiceSpec(_Struct):
    type: str | None = None
    cluster_ip: str | None = msgspec.field(default=None, name="clusterIP")
    cluster_ips: tuple[str, ...] | None = msgspec.field(default=None, name="clusterIPs")
    external_ips: tuple[str, ...] | None = msgspec.field(default=None, name="externalIPs")
    external_name: str | None = None
    ports: tuple[Port, ...] | None = None


class Ingress(_Struct):
    ip: str | None = None
    hostname: str | None = None


class LoadBalancer(_Struct):
    ingress: tuple[Ingress, ...] | None = None


class ServiceStatus(_Struct):
    load_balancer: LoadBalancer | None = None


class Service(Object):
    spec: ServiceSpec | None = None
    status: ServiceStatus | None = None


class Conditions(_Struct):
    ready: bool | None = None


class Reference(_Struct):
    name: str | None = None


class Endpoint(_Struct):
    addresses: tuple[str, ...] | None = None
    conditions: Conditions | None = None
    hostname: str | None = None
    target_ref: Reference | None = None
    zone: str | None = None


class EndpointSlice(Object):
    endpoints: tuple[Endpoint, ...] | None = None
    ports: tuple[Port, ...] | None = None


class PodSpec(_Struct):
    host_network: bool | None = None


class PodIP(_Struct):
    ip: str | None = None


class PodStatus(_Struct):
    phase: str | None = None
    pod_ip: str | None = msgspec.field(default=None, name="podIP")
    pod_ips: tuple[PodIP, ...] | None = msgspec.field(default=None, name="podIPs")


class Pod(Object):
    spec: PodSpec | None = None
    status: PodStatus | None = None
