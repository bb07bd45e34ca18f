"""The address at which the pods of a local cluster reach this machine."""

import socket
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path

from ..cluster import Object

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_DISCARD_PORT = 9


def host_address(nodes: list[Object]) -> str | None:
    """This machine's own on the nodes' network, such as the gateway of kind's bridge.

    None for a remote cluster, and where the engine keeps that network from this machine, as
    Docker Desktop does. Its resolver answers `host.docker.internal` itself.
    """
    addresses = [
        entry["address"]
        for node in filter(_runs_here, nodes)
        for entry in node["status"].get("addresses", [])
        if entry["type"] == "InternalIP"
    ]
    return next(filter(None, map(_own_beside, sorted(addresses, key=lambda x: ":" in x))), None)


def _runs_here(node: Object) -> bool:
    """In a container it has this machine's kernel. minikube may use a virtual machine."""
    boot = node["status"].get("nodeInfo", {}).get("bootID")
    return (
        (_BOOT_ID.exists() and boot == _BOOT_ID.read_text().strip())
        or node["spec"].get("providerID", "").startswith("kind://")
        or "minikube.k8s.io/name" in node["metadata"].get("labels", {})
    )


def _own_beside(neighbour: str) -> str | None:
    """Connecting a UDP socket chooses a source address, and sends nothing."""
    family = socket.AF_INET6 if ":" in neighbour else socket.AF_INET
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_DONTROUTE, 1)
        sock.connect((neighbour, _DISCARD_PORT))
        own = ip_address(sock.getsockname()[0])
        # Only Linux's IPv4 is sure to heed that option, and a VPN's routes have no gateway.
        near = ip_network((neighbour, 16 if own.version == 4 else 64), strict=False)
        return str(own) if own in near and not own.is_loopback else None
    return None
