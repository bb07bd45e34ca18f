"""Finding a cluster's DNS, in whichever namespace it is, before and after `corepy up`."""

from .deployment import USUAL, DnsDeployment
from .find import (
    RECORD,
    SERVER,
    SYSTEM,
    ClusterDns,
    find_dns,
    find_other_servers,
    find_pods,
    find_service,
    is_coredns_image,
)
from .mounts import Mounts, contents_of, read_mounts
from .podfiles import PodFiles

__all__ = [
    "RECORD",
    "SERVER",
    "SYSTEM",
    "USUAL",
    "ClusterDns",
    "DnsDeployment",
    "Mounts",
    "PodFiles",
    "contents_of",
    "find_dns",
    "find_other_servers",
    "find_pods",
    "find_service",
    "is_coredns_image",
    "read_mounts",
]
