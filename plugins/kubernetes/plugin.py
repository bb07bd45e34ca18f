"""The plugin: its answers, and how it starts and takes over in a reload."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from time import monotonic

from corepy import Directive, Handler, Record, Request, Response, Zones, format_duration

from . import machine, metadata, names
from .cluster import ClusterReader
from .external import ExternalRecords
from .multicluster import Imports, MulticlusterRecords
from .records import Records
from .responder import Explainer, Responder
from .store import Store

RELOAD_SECONDS = 30
"""How long a reload waits for new informers, while the old ones go on answering."""
_POLL_SECONDS = 0.01


class Kubernetes(ClusterReader):
    """kubernetes [ZONES...]: answer for the Services and Pods of a cluster."""

    name = "kubernetes"
    replayable = True
    in_diagnosis = "run"
    zones: Zones

    def __init__(self, directive: Directive) -> None:
        super().__init__(directive)
        self.zones = Zones(self.options.zones)
        self.node_search_path = machine.search_path()
        self._imports = Imports(self.options, self.watch) if self.options.multicluster else None

    def attach(self, store: Store) -> None:
        """Answer from this store."""
        super().attach(store)
        parts = store, self.options, self._own_addresses()
        self.records = (
            MulticlusterRecords(*parts, self._imports) if self._imports else Records(*parts)
        )
        self._responder = Responder(self.records, self.options.fallthrough, self._explainer())

    def _own_addresses(self) -> Sequence[str]:
        return machine.addresses(self.block.addresses)

    def _explainer(self) -> Explainer | None:
        if not self.options.explain:
            return None
        from .denial import reason

        imported = Zones(self.options.multicluster).covers
        return lambda name, type: (
            None if imported(name) else reason(self.store, self.options, name, type)
        )

    async def warm_up(self) -> None:
        running = self.block.host.configuration
        before = self._peers(running.plugins if running else ())
        reached = max((old._progress() for old in before if self._replaces(old)), default=0)
        began = monotonic()
        while True:
            behind = self._progress() < reached
            seconds = max(self.options.startup_timeout, RELOAD_SECONDS if behind else 0)
            if self.ready():
                return
            if self.block.host.exit_wanted or monotonic() >= began + seconds:
                break
            await asyncio.sleep(_POLL_SECONDS)
        unread = ", ".join(sorted({watch.kind for watch in self.watches if not watch.synced}))
        what = f"the cluster's {unread} objects are" if self.store.synced else "the cluster is"
        cause = f"{what} still not read after {format_duration(seconds)}"
        if behind:
            raise self.directive.error(cause, "fix what the log reports above, and reload again")
        effect = "corepy is not ready" if self.store.synced else "its names get SERVFAIL"
        self.log.warning("%s; until then, %s", cause, effect)

    def _progress(self) -> int:
        """1 once it can answer for the cluster's names, and 2 once the other watches are in too."""
        return self.store.synced + self.ready()

    def _replaces(self, old: "Kubernetes") -> bool:
        """Whether queries that `old` answers now will come here."""
        ports, old_ports = ({port for _, port in x.block.keys} for x in (self, old))
        same_clients = self.block.view == old.block.view and not ports.isdisjoint(old_ports)
        return same_clients and any(map(self.zones.covers, old.zones))

    def serve(self, request: Request, next: Handler) -> Awaitable[Response]:
        return self._responder.serve(request, next)

    # For other plugins

    def search_path(self, request: Request) -> list[str]:
        """The search domains that the kubelet gave the client, for `autopath`."""
        zone = self.zones.match(request.name)
        # Only a name under svc.ZONE can be a first step. Other replies stay fit for replay.
        if not zone or not request.name.endswith("." + (services := names.under("svc", zone))):
            return []
        if (pod := self.client_pod(request)) is None:
            return []
        return [f"{pod.namespace}.{services}", services, zone, *self.node_search_path]

    def provide_metadata(self, request: Request) -> None:
        if pod := self.client_pod(request):
            metadata.describe_client(request, pod)
        if zone := self.zones.match(request.name):
            metadata.describe_name(
                request, zone, self.options.zonal, zone in self.options.multicluster
            )

    def transfer(self, zone: str) -> Iterable[Record] | None:
        return self.records.transfer(zone)

    def external(
        self, zones: Zones, fallthrough: Zones, ttl: int, apex: str, headless: bool
    ) -> Responder:
        """What answers for `k8s_external`. Call it after `start`."""
        records = ExternalRecords(self.records.catalog, zones, ttl, apex, headless)
        return Responder(records, fallthrough)
