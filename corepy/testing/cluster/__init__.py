"""The fixture `cluster_dns`: one namespace's DNS, in a cluster that runs corepy."""

from .namespace import NamespaceDns, connect, new_namespace

__all__ = ["NamespaceDns", "connect", "new_namespace"]
