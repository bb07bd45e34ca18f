"""The grammar of names in the cluster zone."""

import msgspec

KINDS = ("svc", "pod")


class Query(msgspec.Struct, frozen=True, gc=False):
    """What a name asks for. A part that it does not name is empty."""

    kind: str = ""
    namespace: str = ""
    service: str = ""
    """For a pod, its dashed address."""
    endpoint: str = ""
    port: str = ""
    protocol: str = ""
    topology: str = ""
    prefer: bool = False
    """Whether a topology zone with no endpoints gives way to the whole Service."""


def labels_under(name: str, zone: str) -> list[str]:
    """The labels of `name` to the left of `zone`, which holds it."""
    if name == zone:
        return []
    return (name[:-1] if zone == "." else name[: -len(zone) - 1]).split(".")


def under(labels: str, zone: str) -> str:
    """The whole name of `labels` in `zone`."""
    return f"{labels}." if zone == "." else f"{labels}.{zone}"


def parse(name: str, zone: str, zonal: bool = False, multicluster: bool = False) -> Query | None:
    """Read a name in `zone`; None if it has no form that the specification knows.

    [ENDPOINT. | _PORT._PROTOCOL. | TOPOLOGY.pin._zone.] SERVICE.NAMESPACE.svc.ZONE

    In a `multicluster` zone an endpoint is ENDPOINT.CLUSTER, and there is no topology.
    """
    labels = labels_under(name, zone)
    if not labels:
        return Query()
    kind = labels.pop()
    if kind not in KINDS:
        return None
    if multicluster and len(labels) == 4 and "_" not in (labels[0][0], labels[1][0]):
        return Query(kind, labels[3], labels[2], f"{labels[0]}.{labels[1]}")
    return parse_labels(kind, labels, zonal and not multicluster)


def parse_labels(kind: str, labels: list[str], zonal: bool = False) -> Query | None:
    """Read the labels from the left end of a name to its namespace."""
    match labels:
        case [service, namespace]:
            return Query(kind, namespace, service)
        case [endpoint, service, namespace]:
            return Query(kind, namespace, service, endpoint)
        case [port, protocol, service, namespace]:
            port, protocol = port.removeprefix("_"), protocol.removeprefix("_")
            return Query(kind, namespace, service, "", port, protocol)
        case [namespace]:
            return Query(kind, namespace)
        case []:
            return Query(kind)
        case [*topology, "pin" | "prefer" as mode, "_zone", service, namespace]:
            if zonal and kind == "svc":
                where = ".".join(topology)
                return Query(kind, namespace, service, topology=where, prefer=mode == "prefer")
    return None
