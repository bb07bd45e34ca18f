"""The plugin's link to the cluster: its source, its watches, and its Pods."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Self

from corepy import Directive, Plugin, Request, Version
from corepy.kube import Watch
from corepy.kube.kinds import Right
from corepy.kube.watch.table import Feed, Resource
from corepy.kube.watch.watch import Index, OnChange

from . import addresses
from .directive import read_options
from .entries import Pod
from .resources import filled_store, resources_of
from .source import check_source, open_feed
from .store import Store, pod_key

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient

    from corepy.kube.client import KubeClient


class ClusterReader(Plugin):
    """The half of the plugin that decides no answer, and that other plugins build on."""

    store: Store
    """The cluster's objects. It is there once all plugins have started. Only read it."""

    def __init__(self, directive: Directive) -> None:
        self.options = read_options(directive, self.block)
        self.needs_pods = self.options.pods == "verified"
        """Final once all plugins are linked, as `watches` is."""
        self.watches: list[Watch] = []
        self.client: KubeClient | None = None
        """For requests with the plugin's credentials, once it has started, if it is `live`."""
        self._rights: list[Right] = []
        self._started = False
        self._check_source()

    async def start(self) -> None:
        self._started = True
        feed, shape = await self._open_feed(), self.options.for_source()
        self.client = feed.client
        # Blocks that differ only in their need for Pods still share one store.
        peers = self._peers(self.block.configuration.plugins)
        pods = any(peer.needs_pods for peer in peers if peer.options.for_source() == shape)
        opener = partial(filled_store, feed, shape, pods)
        self.attach(await self.block.share((feed, shape, pods), opener))
        for watch in self.watches:
            await watch.open(self.block, feed)

    async def stop(self) -> None:
        for watch in self.watches:
            watch.close()

    def attach(self, store: Store) -> None:
        self.store = store

    def _peers(self, plugins: Iterable[Plugin]) -> list[Self]:
        return [plugin for plugin in plugins if isinstance(plugin, type(self))]

    def _check_source(self) -> None:
        check_source(self.options.source, self.block, self.directive)

    async def _open_feed(self) -> Feed:
        source = self.options.source
        return await self.block.share((self.name, source), partial(open_feed, source, self.log))

    def ready(self) -> bool:
        # /ready may be asked while this plugin is still starting.
        listed = hasattr(self, "store") and self.store.synced
        return listed and all(watch.synced for watch in self.watches)

    def kubernetes_api_rights(self) -> list[Right]:
        """For `rbac_rules`."""
        if self.options.source.manifests:
            return []
        own = resources_of(Store(), endpoints=self.options.endpoints, pods=self.needs_pods)
        readers: list[Resource | Watch] = [*own, *self.watches]
        return [*(right for reader in readers for right in reader.rights), *self._rights]

    # For other plugins

    @property
    def live(self) -> bool:
        """Whether the objects come from an API server."""
        return not self.options.source.manifests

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
    ) -> Watch:
        """Follow the objects of any kind. Call it in `link`. See docs/watching.md."""
        if self._started:
            raise RuntimeError(f"it is too late to watch {kind}: call watch in link")
        watch = Watch(api_version, kind, self.log, index, labels, fields, on_change, resource)
        self.watches.append(watch)
        return watch

    async def api_client(self) -> "ApiClient":
        """kubernetes-asyncio's client, logged in as this plugin is. Ask from `warm_up` on."""
        if self.client is None:
            cause = "it has not started yet" if self.live else "it reads manifests"
            raise RuntimeError(f"the kubernetes plugin has no API client: {cause}")
        return await self.client.api_client()

    def need_rights(self, group: str, resources: Iterable[str], verbs: Iterable[str]) -> None:
        """Ask for what requests through `client` need. Call it in `link`."""
        self._rights += [Right(group, *pair) for pair in product(resources, verbs)]

    def need_pods(self) -> None:
        """Watch Pods, whatever the `pods` option says. Call it in `link`."""
        self.needs_pods = True

    def pod_at(self, address: str) -> Pod | None:
        """The pod with this IP address. None if Pods are not watched, or several share a node's."""
        if not self.needs_pods:
            return None
        pods = self.store.pods_at.get(addresses.canonical(address) or "", ())
        pods = tuple(pod for pod in pods if not pod.terminating) or pods
        return pods[-1] if pods and (len(pods) == 1 or not pods[-1].host_network) else None

    def pod_version(self, address: str) -> Version:
        """Moves when a pod at this address comes, changes or goes."""
        return self.store.versions[pod_key(addresses.canonical(address) or "")]

    async def wait_for_pod(self, address: str, seconds: float) -> Pod | None:
        """Like `pod_at`, but a new pod can send queries before the API knows its address."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds if self.needs_pods else 0):
                await self.store.wait_for_pod(addresses.canonical(address) or "")
        return self.pod_at(address)

    def client_pod(self, request: Request) -> Pod | None:
        """The pod that sent the query."""
        return self.pod_at(request.client) if self.needs_pods else None
