"""The commands' one way to an API server."""

from corepy.kube.client import API_VERSIONS, Object, Ref

from .api import Cluster, connect

__all__ = ["API_VERSIONS", "Cluster", "Object", "Ref", "connect"]
