"""`POST /trace`: one query of the server's own, as a chosen client."""

from ipaddress import ip_address
from typing import TYPE_CHECKING, Annotated

import msgspec

from corepy import Backend, Configuration, QueryTrace, hide_secrets, normalize_name, trace_query
from corepy.control import fields
from corepy.control.fault import Namespace
from corepy.control.fields import declare

from ...shared.interfaces import ClusterZones

if TYPE_CHECKING:
    from corepy.kube import Cluster

_NO_POD = "192.0.2.254"
"""Stands for a pod that does not exist. No network uses it."""


def _name(value: object) -> str:
    return (text := fields.read_text(value)) and normalize_name(text)


def _type(value: object) -> str:
    if (type := fields.read_type(value)) in ("AXFR", "IXFR", "OPT"):
        raise ValueError(f"{type} is not a record type such as A or SRV")
    return type


def _address(value: object) -> str:
    return str(ip_address(fields.read_text(value)))


class Question(msgspec.Struct):
    """The body of `POST /trace`."""

    name: Annotated[str, declare("The whole name. Required.", "NAME", _name)] = ""
    type: Annotated[str, declare("The type. Default: A.", "TYPE", _type)] = "A"
    client: Annotated[str, declare("Ask from this IP address.", "ADDRESS", _address)] = ""
    namespace: Namespace = None
    """Without `workload`, ask as a pod of it that has no labels."""
    workload: Annotated[
        str,
        declare(
            "Ask as this pod of the namespace: Pod/NAME, or an owner such as Deployment/web.",
            "KIND/NAME",
            fields.read_text,
        ),
    ] = ""
    port: Annotated[
        int | None,
        declare(
            "The DNS port. Default: 53, or the first.", "PORT", fields.integer_reader(0, 65535)
        ),
    ] = None


async def trace(configuration: Configuration | None, asked: Question) -> QueryTrace:
    """Raises ValueError."""
    if not asked.name:
        raise ValueError('the name is missing; send {"name": "a.example"}')
    if configuration is None:
        raise ValueError("the server is not answering queries now")
    client, clusters = asked.client, _clusters(configuration)
    if asked.workload:
        namespace = asked.namespace or "default"
        pods = (pod for each in clusters for pod in each.pods_of(namespace, asked.workload))
        if not (client := next((ip for pod in pods for ip in pod.ips), "")):
            raise ValueError(f"the server knows no pod of {asked.workload} in {namespace}")
    if clusters and asked.namespace and not asked.workload:
        from corepy.kube.cluster import assumed_pod

        with assumed_pod(client := client or _NO_POD, asked.namespace):
            found = await trace_query(
                configuration, asked.name, asked.type, client=client, port=asked.port
            )
    else:
        found = await trace_query(
            configuration, asked.name, asked.type, client=client or "127.0.0.1", port=asked.port
        )
    found.warnings += warnings_of(configuration)
    return found


def warnings_of(configuration: Configuration | None) -> list[str]:
    """What is wrong in the running server, and would otherwise show only in its answers."""
    if configuration is None:
        return []
    found = [text for each in _clusters(configuration) for text in each.missing_kinds()]
    found += (
        text for x in configuration.plugins if isinstance(x, Backend) for text in x.troubles()
    )
    return [hide_secrets(text) for text in dict.fromkeys(found)]


def _clusters(configuration: Configuration) -> list["Cluster"]:
    if not configuration.find_all(ClusterZones):
        return []  # and leave corepy.kube unloaded
    from corepy.kube import Cluster

    return configuration.find_all(Cluster)
