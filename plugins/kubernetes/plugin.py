"""The plugin: how it starts and takes over in a reload, and what it offers other plugins."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from itertools import product
from time import monotonic
from typing import TYPE_CHECKING, Protocol, TypeVar

from corepy import (
    Configuration,
    Directive,
    Handler,
    Plugin,
    Record,
    Request,
    Response,
    Version,
    Zones,
    format_duration,
    provides,
)
from corepy.kube import Cluster, Source, Watch
from corepy.kube.cluster import ASSUMED_POD
from corepy.kube.hosts import canonical
from corepy.kube.kinds import Right, is_well_known, misspelling
from corepy.kube.model import key
from corepy.kube.watch.table import Feed, Resource
from corepy.kube.watch.watch import Convert, Index, OnChange
from corepy.zone.server import ZoneProvider

from ..shared.interfaces import (
    ClusterSource,
    ClusterZones,
    ExternalPublisher,
    MetadataProvider,
    SearchPathProvider,
)
from ..shared.search_domains import node_search_path, pod_search_path
from . import names
from .catalog import ignore
from .denial import reason
from .entries import Pod
from .external import ExternalRecords
from .multicluster import Imports, MulticlusterRecords
from .options import Options, read_options
from .records import Records
from .responder import Explainer, Responder
from .source import check_source, filled_store, open_feed, resources_of
from .store import Store, pod_key

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient

    from corepy.kube.client import KubeClient

T = TypeVar("T")
RELOAD_SECONDS = 30
"""How long a reload waits for new informers, while the old ones go on answering."""
_POLL_SECONDS = 0.01


class _Offered(
    Cluster,
    ClusterSource,
    ClusterZones,
    ExternalPublisher,
    MetadataProvider,
    SearchPathProvider,
    ZoneProvider,
    Protocol,
):
    """All that other plugins use of this one."""


@provides(_Offered)
class Kubernetes(Plugin):
    """kubernetes [ZONES...]: answer for the Services and Pods of a cluster."""

    name = "kubernetes"
    replayable = True
    in_diagnosis = "run"
    zones: Zones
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
        self.needed_watches: list[Watch] = []
        """Those that are not optional."""
        self._started = False
        self._check_source()
        self.zones = Zones(self.options.zones)
        self.node_search_path = self.block.configuration.once(node_search_path, node_search_path)
        self._imports = Imports(self.options, self.watch) if self.options.multicluster else None

    async def start(self) -> None:
        self._started = True
        feed, shape = await self._open_feed(), self.options.for_source()
        self.client = feed.client
        # Blocks that differ only in their need for Pods still share one store.
        pods = shape in _derived(self.block.configuration, _shapes_with_pods)
        opener = partial(filled_store, feed, shape, pods)
        self.attach(await self.block.share((feed, shape, pods), opener))
        for watch in self.watches:
            await watch.open(self.block, feed)

    async def stop(self) -> None:
        for watch in self.watches:
            watch.close()

    def attach(self, store: Store) -> None:
        """Answer from this store."""
        self.store = store
        parts = store, self.options, self._own_addresses()
        self.records = (
            MulticlusterRecords(*parts, self._imports) if self._imports else Records(*parts)
        )
        self._responder = Responder(self.records, self.options.fallthrough, self._explainer())

    def _own_addresses(self) -> Sequence[str]:
        bound = tuple(self.block.addresses)
        return self.block.configuration.once((self.name, bound), partial(_local_addresses, bound))

    def _explainer(self) -> Explainer | None:
        if not self.options.explain:
            return None
        imported = Zones(self.options.multicluster).covers
        return lambda name, type: (
            None if imported(name) else reason(self.store, self.options, name, type)
        )

    async def warm_up(self) -> None:
        reached = max((old._progress() for old in self._replaced()), default=0)
        pause = _POLL_SECONDS * max(1, len(self.block.configuration.blocks) / 20)
        began = monotonic()
        while True:
            behind = self._progress() < reached
            seconds = max(self.options.startup_timeout, RELOAD_SECONDS if behind else 0)
            if self.ready():
                return
            if self.block.host.exit_wanted or monotonic() >= began + seconds:
                break
            await asyncio.sleep(pause)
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

    def _replaced(self) -> list["Kubernetes"]:
        """The running ones whose queries will come here."""
        if (running := self.block.host.configuration) is None or self.ready():
            return []
        before, places = _derived(running, _by_place), product(self.block.keys, self.zones)
        view = self.block.view
        return [old for (_, port), zone in places for old in before.get((view, port, zone), ())]

    def _check_source(self) -> None:
        check = partial(check_source, self.options.source, self.block, self.directive)
        self.block.configuration.once((self.name, self.options.source), check)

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

    def serve(self, request: Request, next: Handler) -> Awaitable[Response]:
        return self._responder.serve(request, next)

    def diagnosis_note(self, request: Request) -> str | None:
        """Only for a trace: `explain` says more when it has the objects themselves."""
        if not request.traced or Zones(self.options.multicluster).covers(request.name):
            return None
        if not self.store.synced:
            return "the cluster is still not read"
        from .denial import reason

        found = self.records.lookup(request.name, request.type)
        if found and found.records:
            return None
        return reason(self.store, self.options, request.name, request.type)

    # For other plugins

    @property
    def primary_zone(self) -> str:
        return self.options.primary_zone

    @property
    def source(self) -> Source:
        return self.options.source

    @property
    def live(self) -> bool:
        """Whether the objects come from an API server."""
        return not self.options.source.manifests

    @property
    def startup_timeout(self) -> float:
        return self.options.startup_timeout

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
        convert: Convert | None = None,
    ) -> Watch:
        """Follow the objects of any kind. Call it in `link`. See docs/watching.md."""
        if self._started:
            raise RuntimeError(f"it is too late to watch {kind}: call watch in link")
        watch = Watch(
            api_version, kind, self.log, index, labels, fields, on_change, resource, convert
        )
        self.watches.append(watch)
        if not optional:
            self.needed_watches.append(watch)
            if fix := misspelling(api_version, kind):
                cause = f"a plugin watches {kind} in {api_version}, which Kubernetes does not have"
                self.block.warn(self.directive, f"{cause}; {fix}")
        return watch

    def missing_kinds(self) -> list[str]:
        """A warning for each kind that a plugin needs, and that the source does not have."""
        found = []
        for watch in self.needed_watches:
            kind = watch.api_version, watch.kind
            fix = misspelling(*kind)
            if self.live and not watch.served:
                why = f"the cluster has no such kind; {fix or 'correct it, or install its CRD'}"
            elif not (self.live or is_well_known(*kind) or watch.all()) and watch.synced:
                why = "the manifests have no such object" + (f"; {fix}" if fix else "")
            else:
                continue
            found.append(f"a plugin watches {watch.kind} in {watch.api_version}, but {why}")
        return found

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
        pods = self.store.pods_at.get(canonical(address) or "", ())
        if not pods and (assumed := ASSUMED_POD.get()) and assumed[0] == address:
            return Pod(assumed[1], "(trace)", (address,), {}, False, False, "Pod/(trace)")
        pods = tuple(pod for pod in pods if not pod.terminating) or pods
        return pods[-1] if pods and (len(pods) == 1 or not pods[-1].host_network) else None

    def pods_of(self, namespace: str, workload: str) -> list[Pod]:
        """`workload` is as in Deployment/web or Pod/web-0. This looks at every pod."""
        pods = (pod for pod in self.store.pods.entries.values() if pod.namespace == namespace)
        return [pod for pod in pods if workload in (pod.workload, f"Pod/{pod.name}")]

    def follow_pods(self, listener: Callable[[Pod], None]) -> None:
        """Tell of the pods that run, and then of every change, with or without an address.

        There is one listener, for `control`. Call it after `start`.
        """
        self.store.pod_listener = listener
        for pod in self.store.pods.entries.values():
            listener(pod)

    def has_namespace(self, name: str) -> bool:
        return name in self.store.namespaces.entries

    def why_denied(self, name: str, type: str) -> str | None:
        zone = self.zones.match(name)
        if not (zone and self.store.synced) or type in ("AXFR", "IXFR", "SOA"):
            return None
        answer = self.records.resolve(zone, name, type, ignore, 512)
        if answer.records and not answer.follow:
            return ""
        if Zones(self.options.multicluster).covers(name):
            return None
        return reason(self.store, self.options, name, type) or ""

    def pod_version(self, address: str) -> Version:
        """Moves when a pod at this address comes, changes or goes."""
        return self.store.versions[pod_key(canonical(address) or "")]

    async def wait_for_pod(self, address: str, seconds: float) -> Pod | None:
        """Like `pod_at`, but a new pod can send queries before the API knows its address."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds if self.needs_pods else 0):
                await self.store.wait_for_pod(canonical(address) or "")
        return self.pod_at(address)

    def service_addresses(self) -> list[str]:
        """Of the Services that lead to this server, such as kube-dns."""
        return [ip for each in self.records.catalog.own_services(ignore) for ip in each.cluster_ips]

    def is_endpoint(self, namespace: str, pod: str) -> bool:
        """Whether the pod of this name is behind a Service."""
        found = self.store.pods.entries.get(key(namespace, pod))
        return found is not None and any(ip in self.store.endpoints_at for ip in found.ips)

    def dns_peers(self, namespace: str, pod: str) -> list[Pod]:
        """The ready pods behind the Services that send port 53 to this one. It is among them."""
        store, found = self.store, self.store.pods.entries.get(key(namespace, pod))
        own = (x for ip in (found.ips if found else ()) for x in store.endpoints_at.get(ip, ()))
        peers = []
        for name in {endpoint.service for endpoint in own}:
            service = store.services.entries.get(name)
            if service and any(port.number == 53 for port in service.ports):
                peers += [self.pod_at(x.host) for x, _ in store.backends[name].ready()]
        return [peer for peer in peers if peer]

    def client_pod(self, request: Request) -> Pod | None:
        """The pod that sent the query."""
        return self.pod_at(request.client) if self.needs_pods else None

    def search_path(self, request: Request) -> list[str]:
        """The search domains that the kubelet gave the client, for `autopath`."""
        zone = self.zones.match(request.name)
        # Only a name under svc.ZONE can be a first step. Other replies stay fit for replay.
        if not zone or not request.name.endswith("." + names.under("svc", zone)):
            return []
        if (pod := self.client_pod(request)) is None:
            return []
        return pod_search_path(pod, zone.lstrip("."), self.node_search_path)

    def provide_metadata(self, request: Request) -> None:
        if pod := self.client_pod(request):
            _describe_client(request, pod)
        if zone := self.zones.match(request.name):
            _describe_name(request, zone, self.options.zonal, zone in self.options.multicluster)

    def transfer(self, zone: str) -> Iterable[Record] | None:
        return self.records.transfer(zone)

    def external(
        self, zones: Zones, fallthrough: Zones, ttl: int, apex: str, headless: bool
    ) -> Responder:
        """What answers for `k8s_external`. Call it after `start`."""
        records = ExternalRecords(self.records.catalog, zones, ttl, apex, headless)
        return Responder(records, fallthrough)


def _derived(configuration: Configuration, derive: Callable[[list[Kubernetes]], T]) -> T:
    return configuration.once(derive, lambda: derive(configuration.find_all(Kubernetes)))


def _shapes_with_pods(plugins: list[Kubernetes]) -> set[Options]:
    return {plugin.options.for_source() for plugin in plugins if plugin.needs_pods}


def _by_place(plugins: list[Kubernetes]) -> dict[tuple[str, int, str], list[Kubernetes]]:
    """By view, port, and each zone that holds one of theirs."""
    found: dict[tuple[str, int, str], list[Kubernetes]] = {}
    for plugin in plugins:
        parts = [zone.split(".") for zone in plugin.zones]
        above = {".".join(labels[at:]) or "." for labels in parts for at in range(len(labels))}
        for (_, port), zone in product(plugin.block.keys, above):
            found.setdefault((plugin.block.view, port, zone), []).append(plugin)
    return found


def _describe_client(request: Request, pod: Pod) -> None:
    request.set_metadata("kubernetes/client-namespace", pod.namespace)
    request.set_metadata("kubernetes/client-pod-name", pod.name)
    for label, value in pod.labels.items():
        request.set_metadata(f"kubernetes/client-label/{label}", value)


def _describe_name(request: Request, zone: str, zonal: bool, multicluster: bool) -> None:
    query = names.parse(request.name, zone, zonal, multicluster)
    if query is None:
        request.set_metadata("kubernetes/parse-error", "invalid query name")
        return
    request.set_metadata("kubernetes/kind", query.kind if query.namespace else "")
    request.set_metadata("kubernetes/namespace", query.namespace)
    request.set_metadata("kubernetes/service", query.service)
    endpoint, _, cluster = query.endpoint.partition(".")
    request.set_metadata("kubernetes/endpoint", endpoint if multicluster else query.endpoint)
    if multicluster:
        request.set_metadata("kubernetes/cluster", cluster)
    request.set_metadata("kubernetes/port-name", query.port)
    request.set_metadata("kubernetes/protocol", query.protocol)
    if zonal:
        request.set_metadata("kubernetes/zone", query.topology)


def _local_addresses(bound: Sequence[str]) -> list[str]:
    """Where the server can be reached: the bound addresses, or those of all interfaces."""
    found = [ip_address(text) for text in bound]
    if not found or any(address.is_unspecified for address in found):
        import ifaddr

        ips = [entry.ip for adapter in ifaddr.get_adapters() for entry in adapter.ips]
        found = [ip_address(ip if isinstance(ip, str) else ip[0]) for ip in ips]
    found = [address for address in found if not address.is_link_local]
    return [str(address) for address in [x for x in found if not x.is_loopback] or found]
