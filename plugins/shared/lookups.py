"""A look-up, not a query: which name a program wrote, and when a wildcard may take it.

A program looks up `api.shop`, and its resolver asks for it under each domain of its search path.
Each replica sees only some of those queries, so nothing here depends on the one before.
All names are in lower case and have their final dot.
"""

from collections.abc import Iterable, Sequence

from corepy import Block, Request, Zones
from corepy.kube import ClientPod, PodFinder

from .interfaces import ClusterZones
from .public_names import has_public_ending, is_public_suffix
from .search_domains import pod_search_path


def written_names(name: str, path: Iterable[str]) -> list[str]:
    """All that a program may have written to cause this query, the shortest first.

    The last is the name itself.
    """
    stems = {name.removesuffix(domain) for domain in path if name.endswith("." + domain)}
    return [*sorted(stems, key=len), name]


def written_name(name: str, path: Iterable[str]) -> str:
    """What is left once the longest domain of the path is taken off."""
    return written_names(name, path)[0]


def wildcard_is_too_wide(parent: str) -> bool:
    """Whether `*.PARENT` stands directly over a public suffix. Such a wildcard takes no name."""
    return is_public_suffix(parent)


class SearchPaths:
    """The search paths of a cluster's pods. Make it in `link`.

    It knows a pod's own path only where Pods are watched, and else assumes the node's.
    """

    def __init__(self, block: Block, kubernetes: PodFinder | None) -> None:
        self._kubernetes = kubernetes
        blocks = block.configuration.blocks
        clusters = block.configuration.find_all(ClusterZones)
        zones = [zone for cluster in clusters for zone in cluster.zones]
        own = [
            *(zone for cluster in block.find_all(ClusterZones) for zone in cluster.zones),
            *zones,
        ]
        self.cluster_domain = next((z for z in own if not z.endswith(".arpa.")), ".").lstrip(".")
        """Empty if the kubernetes plugin's zone is the root."""
        self.cluster_zones = Zones(z for zone in zones for z in _cluster_zones(zone))
        served = [zone for other in blocks for zone in other.zones if zone != "."]
        self._known_zones = Zones([*self.cluster_zones, *served, "svc.", "pod."])

    @property
    def node(self) -> Sequence[str]:
        """The domains that the kubelet takes from the node's resolv.conf."""
        return self._kubernetes.node_search_path if self._kubernetes else ()

    def of(self, pod: ClientPod | None) -> list[str]:
        """The path that the kubelet gives a pod. A client that is no known pod has the node's."""
        return pod_search_path(pod, self.cluster_domain, self.node) if pod else list(self.node)

    def wildcard_takes(self, request: Request, parent: str) -> bool:
        """Whether `*.PARENT`, which matches the query's name, may answer it."""
        return not wildcard_is_too_wide(parent) and self.passing_through(request, parent) is None

    def passing_through(self, request: Request, parent: str) -> str | None:
        """The written name, if this query only meets `*.PARENT` on the way to another name.

        With `search home.test`, every look-up passes under `*.home.test`. Where the answer depends
        on the client's path, the reply is kept out of the cache and the replay table.
        """
        name = request.name
        if name.partition(".")[2] == parent:
            return None
        if written := self._full_name(name, self.node):
            return written
        if not (self._kubernetes and self._kubernetes.needs_pods):
            return None
        # Most names are no full name under any domain, and so need no look at the client.
        domains = [name[at + 1 :] for at, char in enumerate(name[:-1]) if char == "."]
        if not any(self._full_name(name, [domain]) for domain in domains):
            return None
        request.forbid_caching()
        return self._full_name(name, self.of(self._kubernetes.client_pod(request)))

    def _full_name(self, name: str, path: Sequence[str]) -> str | None:
        """The written name, if it is one that needs no search domain."""
        searched = tuple("." + domain for domain in path)
        for written in written_names(name, path)[:-1]:
            if "." in written[:-1] and (
                self._known_zones.covers(written)
                or ("." + written).endswith(searched)
                or has_public_ending(written)
            ):
                return written
        return None


def _cluster_zones(zone: str) -> list[str]:
    """With the root as its zone, the kubernetes plugin's names are those under these two."""
    return ["svc.", "pod."] if zone == "." else [zone]
