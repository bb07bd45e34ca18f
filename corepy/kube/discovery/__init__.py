"""Finding a cluster's DNS, in whichever namespace it is, before and after `corepy up`."""

from .deployment import DnsDeployment
from .find import (
    RECORD,
    SERVER,
    SYSTEM,
    ClusterDns,
    find_dns,
    find_pods,
    find_service,
    is_coredns_image,
)
from .mounts import Mounts, read_mounts

__all__ = [
    "RECORD",
    "SERVER",
    "SYSTEM",
    "ClusterDns",
    "DnsDeployment",
    "Mounts",
    "find_dns",
    "find_pods",
    "find_service",
    "is_coredns_image",
    "read_mounts",
]
