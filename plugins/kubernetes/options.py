"""The options of the `kubernetes` directive."""

from dataclasses import dataclass, field
from typing import Literal

from corepy.kube import Selector, Source

from . import addresses

MAX_TTL = 3600
PodMode = Literal["disabled", "insecure", "verified"]


@dataclass(frozen=True)
class Options:
    zones: tuple[str, ...] = ("cluster.local.",)
    source: Source = field(default_factory=Source)
    ttl: int = 5
    pods: PodMode = "disabled"
    endpoint_pod_names: bool = False
    endpoints: bool = True
    """False with `noendpoints`."""
    ignore_empty_service: bool = False
    zonal: bool = False
    multicluster: tuple[str, ...] = ()
    """The zones that hold ServiceImports in place of Services."""
    explain: bool = False
    namespaces: frozenset[str] = frozenset()
    namespace_labels: Selector = field(default_factory=Selector)
    labels: Selector = field(default_factory=Selector)
    fallthrough: tuple[str, ...] = ()
    """The zones whose missing names go on to the next plugin: "." for all."""
    startup_timeout: float = 5.0

    def for_source(self) -> "Options":
        """Only what decides which objects are in the store. Equal results can share a store."""
        return Options(
            source=self.source,
            endpoints=self.endpoints,
            namespace_labels=self.namespace_labels,
            labels=self.labels,
        )

    @property
    def primary_zone(self) -> str:
        return addresses.primary_zone(self.zones)
