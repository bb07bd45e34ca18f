"""Reading and writing Kubernetes objects. It knows no plugin and no DNS.

`client` and `manifests` bring large libraries, so they are imported only where they are used.
"""

from .cluster import ClientPod, Cluster, ObjectWatcher, PodFinder
from .errors import ApiError, DiscoveryError
from .kinds import rbac_rules
from .selectors import Selector
from .source import Source
from .watch.watch import Watch

__all__ = [
    "ApiError",
    "ClientPod",
    "Cluster",
    "DiscoveryError",
    "ObjectWatcher",
    "PodFinder",
    "Selector",
    "Source",
    "Watch",
    "rbac_rules",
]
