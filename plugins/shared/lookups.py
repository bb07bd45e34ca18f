"""A look-up, not a query: which name a program wrote, and when a wildcard may take it.

A program looks up `api.shop`, and its resolver asks for it under each domain of its search path.
Each replica sees only some of those queries, so nothing here depends on the one before.
All names are in lower case and have their final dot.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from corepy import Block, Request, Zones

from .interfaces import ClusterZones
from .public_names import has_public_ending, is_public_suffix
from .search_domains import node_search_path, pod_search_path

if TYPE_CHECKING:
    from corepy.kube import ClientPod, PodFinder

_MAX_NAME = 254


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

    def __init__(self, block: Block, kubernetes: "PodFinder | None") -> None:
        self._kubernetes = kubernetes
        self.node: Sequence[str] = kubernetes.node_search_path if kubernetes else node_search_path()
        """The domains that the kubelet takes from the node's resolv.conf."""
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

    def of(self, pod: "ClientPod | None") -> list[str]:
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
        return next((x for x in written_names(name, path)[:-1] if self.is_full(x, path)), None)

    def is_full(self, written: str, path: Sequence[str]) -> bool:
        """Whether a written name is one that needs no search domain."""
        return "." in written[:-1] and (
            self._known_zones.covers(written)
            or ("." + written).endswith(tuple("." + domain for domain in path))
            or has_public_ending(written)
        )

    def client_pod(self, request: Request) -> "ClientPod | None":
        return self._kubernetes.client_pod(request) if self._kubernetes else None

    def assumed(self, name: str) -> list[str]:
        """The path of a client that is no known pod, and that asks for this name."""
        if not self.cluster_zones:
            return list(self.node)
        services = f"svc.{self.cluster_domain}"
        path = [services, self.cluster_domain, *self.node]
        # Where Pods are not watched, only the query tells which namespace it may be from.
        if not (self._kubernetes and self._kubernetes.needs_pods) and name.endswith("." + services):
            namespace = name.removesuffix("." + services).rpartition(".")[2]
            path.insert(0, f"{namespace}.{services}")
        return list(filter(None, path))

    def service_names(self, short: str, namespace: str | None) -> list[str]:
        """The names in the cluster that a pod of this namespace may mean by a short one."""
        if not self.cluster_zones:
            return []
        domain = self.cluster_domain
        names = [f"{short}{namespace}.svc.{domain}"] if namespace else []
        if short.endswith((".svc.", ".pod.")):
            names.append(short + domain)
        elif "." in short[:-1]:
            names.append(f"{short}svc.{domain}")
        return [name for name in names if len(name) <= _MAX_NAME]


class Lookup:
    """A query, as a step of its client's look-up.

    What it tells of the client is found when first asked for. From then on the reply is this
    client's alone, and stays out of the cache and the replay table.
    """

    answered_later = False
    """A later step of this look-up is known to get an answer."""

    def __init__(self, request: Request, paths: SearchPaths) -> None:
        self.request, self.paths = request, paths

    @cached_property
    def pod(self) -> "ClientPod | None":
        self.request.forbid_caching()
        return self.paths.client_pod(self.request)

    @property
    def namespace(self) -> str | None:
        return self.pod.namespace if self.pod else None

    @cached_property
    def path(self) -> list[str]:
        return self.paths.of(self.pod) if self.pod else self.paths.assumed(self.request.name)

    @cached_property
    def written(self) -> list[str]:
        return written_names(self.request.name, self.path)

    @property
    def is_search_step(self) -> bool:
        """Whether the name ends in a search domain. The program may still have written it all."""
        return len(self.written) > 1

    @property
    def full_name(self) -> str | None:
        """The written name, if this is a search step for a name that needs no search domain."""
        written = self.written[0]
        return written if self.is_search_step and self.paths.is_full(written, self.path) else None

    def later_steps(self) -> list[str]:
        """The names that the resolver goes on to ask for if this one does not exist."""
        later = []
        for written in self.written[:-1]:
            rest = self.path[self.path.index(self.request.name.removeprefix(written)) + 1 :]
            later += [written + domain for domain in (*rest, "")]
        return later


def _cluster_zones(zone: str) -> list[str]:
    """With the root as its zone, the kubernetes plugin's names are those under these two."""
    return ["svc.", "pod."] if zone == "." else [zone]
