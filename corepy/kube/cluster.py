"""What the `kubernetes` plugin offers other plugins. Ask for one with `block.find`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from corepy import Request, Version

from .watch.watch import Index, OnChange, Watch

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient

    from .client import KubeClient

ASSUMED_POD: ContextVar[tuple[str, str] | None] = ContextVar("assumed pod", default=None)
"""An address and a namespace. In a trace, `pod_at` makes up a pod for them if there is none."""


@contextmanager
def assumed_pod(address: str, namespace: str) -> Iterator[None]:
    token = ASSUMED_POD.set((address, namespace))
    try:
        yield
    finally:
        ASSUMED_POD.reset(token)


class ObjectWatcher(Protocol):
    """Reads objects of any kind, and lends its credentials."""

    @property
    def live(self) -> bool: ...
    @property
    def client(self) -> "KubeClient | None": ...
    @property
    def needed_watches(self) -> Sequence[Watch]: ...
    def ready(self) -> bool: ...
    def watch(
        self,
        api_version: str,
        kind: str,
        *,
        index: Index | None = None,
        labels: str = "",
        fields: Iterable[str] = (),
        on_change: OnChange | None = None,
        resource: str | None = None,
        optional: bool = False,
    ) -> Watch: ...
    def missing_kinds(self) -> list[str]: ...
    def need_rights(self, group: str, resources: Iterable[str], verbs: Iterable[str]) -> None: ...
    async def api_client(self) -> "ApiClient": ...


class ClientPod(Protocol):
    """A pod, as the sender of queries."""

    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def ips(self) -> Sequence[str]: ...
    @property
    def labels(self) -> Mapping[str, str]: ...
    @property
    def workload(self) -> str: ...
    @property
    def host_network(self) -> bool: ...
    @property
    def dns_policy(self) -> str: ...
    @property
    def searches(self) -> Sequence[str]: ...
    @property
    def nameservers(self) -> Sequence[str]: ...
    @property
    def ndots(self) -> int: ...
    @property
    def scheduled(self) -> bool: ...
    @property
    def terminating(self) -> bool: ...
    @property
    def finished(self) -> bool: ...


class PodFinder(Protocol):
    """Knows which pod has an address, once a plugin has called `need_pods`."""

    @property
    def needs_pods(self) -> bool: ...
    @property
    def node_search_path(self) -> Sequence[str]: ...
    def need_pods(self) -> None: ...
    def client_pod(self, request: Request) -> ClientPod | None: ...
    def pod_at(self, address: str) -> ClientPod | None: ...
    def pods_of(self, namespace: str, workload: str) -> Sequence[ClientPod]: ...
    def follow_pods(self, listener: Callable[[ClientPod], None]) -> None: ...
    def pod_version(self, address: str) -> Version: ...
    async def wait_for_pod(self, address: str, seconds: float) -> ClientPod | None: ...
    def is_endpoint(self, namespace: str, pod: str) -> bool: ...
    def dns_peers(self, namespace: str, pod: str) -> Sequence[ClientPod]: ...


class Cluster(ObjectWatcher, PodFinder, Protocol):
    """Both, for a plugin that needs them from one source."""
