"""The plugin: its life cycle, and what it offers to other plugins."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from time import monotonic

from corepy import Directive, Handler, Plugin, Record, Request, Response, Zones, format_duration

from . import addresses, machine, metadata, names
from .directive import read_options
from .entries import Pod
from .external import ExternalRecords
from .feed import fed_store, source_of
from .records import Records
from .responder import Explainer, Responder
from .store import Store

RELOAD_SECONDS = 30
"""How long a reload waits for new informers, while the old ones go on answering."""
_EXIT_POLL_SECONDS = 0.2


class Kubernetes(Plugin):
    """kubernetes [ZONES...]: answer for the Services and Pods of a cluster."""

    name = "kubernetes"
    replayable = True
    zones: Zones

    store: Store
    """The cluster's objects. It is there once all plugins have started. Only read it."""

    def __init__(self, directive: Directive) -> None:
        self.options = read_options(directive, self.block)
        self.zones = Zones(self.options.zones)
        self.needs_pods = self.options.pods == "verified"
        """Final once all plugins are linked."""
        source_of(self.options).validate(self.options, self.block, directive)

    async def start(self) -> None:
        shape = self.options.for_source()
        # Blocks that differ only in their need for Pods still share one store.
        peers = _instances(self.block.configuration.plugins)
        pods = any(peer.needs_pods for peer in peers if peer.options.for_source() == shape)
        opener = partial(fed_store, shape, pods, self.log)
        self.attach(await self.block.share((self.name, shape, pods), opener))

    def attach(self, store: Store) -> None:
        """Answer from this store."""
        self.store = store
        self._records = Records(self.store, self.options, machine.addresses(self.block.addresses))
        self._responder = Responder(self._records, self.options.fallthrough, self._explainer())
        self._node_search_path = machine.search_path()

    def _explainer(self) -> Explainer | None:
        if not self.options.explain:
            return None
        from .denial import reason

        return partial(reason, self.store, self.options)

    async def warm_up(self) -> None:
        running = self.block.host.configuration
        before = _instances(running.plugins if running else ())
        takes_over = any(old.ready() and self._replaces(old) for old in before)
        seconds = max(self.options.startup_timeout, RELOAD_SECONDS if takes_over else 0)
        await self._wait_for_sync(seconds)
        if self.ready():
            return
        cause = f"the cluster is still not read after {format_duration(seconds)}"
        if takes_over:
            raise self.directive.error(cause, "fix what the log reports above, and reload again")
        self.log.warning("%s; until it is, its names get SERVFAIL", cause)

    def _replaces(self, old: "Kubernetes") -> bool:
        """Whether queries that `old` answers now will come here."""
        ports, old_ports = ({port for _, port in x.block.keys} for x in (self, old))
        same_clients = self.block.view == old.block.view and not ports.isdisjoint(old_ports)
        return same_clients and any(map(self.zones.covers, old.zones))

    async def _wait_for_sync(self, seconds: float) -> None:
        deadline = monotonic() + seconds
        while not (self.ready() or self.block.host.exit_wanted) and monotonic() < deadline:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_EXIT_POLL_SECONDS, deadline - monotonic())):
                    await self.store.wait_synced()

    def ready(self) -> bool:
        return self.store.synced

    def serve(self, request: Request, next: Handler) -> Awaitable[Response]:
        return self._responder.serve(request, next)

    # For other plugins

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

    def client_pod(self, request: Request) -> Pod | None:
        """The pod that sent the query."""
        return self.pod_at(request.client) if self.needs_pods else None

    def search_path(self, request: Request) -> list[str]:
        """The search domains that the kubelet gave the client, for `autopath`."""
        zone = self.zones.match(request.name)
        # Only a name under svc.ZONE can be a first step. Other replies stay fit for replay.
        if not zone or not request.name.endswith("." + (services := names.under("svc", zone))):
            return []
        if (pod := self.client_pod(request)) is None:
            return []
        return [f"{pod.namespace}.{services}", services, zone, *self._node_search_path]

    def provide_metadata(self, request: Request) -> None:
        if pod := self.client_pod(request):
            metadata.describe_client(request, pod)
        if zone := self.zones.match(request.name):
            metadata.describe_name(request, zone, self.options.zonal)

    def transfer(self, zone: str) -> Iterable[Record] | None:
        return self._records.transfer(zone)

    def external(
        self, zones: Zones, fallthrough: Zones, ttl: int, apex: str, headless: bool
    ) -> Responder:
        """What answers for `k8s_external`. Call it after `start`."""
        records = ExternalRecords(self._records.catalog, zones, ttl, apex, headless)
        return Responder(records, fallthrough)


def _instances(plugins: Iterable[Plugin]) -> Iterator[Kubernetes]:
    return (plugin for plugin in plugins if isinstance(plugin, Kubernetes))
