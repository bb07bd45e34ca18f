"""`control { objects }`: the objects and their status, through starts and reloads."""

import asyncio
from time import monotonic
from typing import TYPE_CHECKING

import msgspec

from corepy import Plugin, Steps, run_between_queries
from corepy.control.labels import LEASE_SECONDS, RENEWAL
from corepy.kube import ApiError, Cluster, Watch

from ..crds import API_VERSION
from ..state import State
from .limits import Json, outlined
from .loaded import identity
from .status import StatusWriter
from .tracker import KINDS, Objects

if TYPE_CHECKING:
    from corepy.kube.client import KubeClient

_METADATA = ("uid", "generation", "resourceVersion", "creationTimestamp")
_LABELS = (f"labels.{LEASE_SECONDS}", f"labels.{RENEWAL}")
_FIELDS = ("spec", "status", *(f"metadata.{name}" for name in (*_METADATA, *_LABELS)))
_LOOK_SECONDS = 0.01
_LIST_SECONDS = 2

Versions = dict[tuple[str, str, str], tuple[object, int]]
"""The uid and the generation of some objects."""


class _Metadata(msgspec.Struct):
    namespace: str
    name: str
    uid: str
    generation: int = 0


class _Listed(msgspec.Struct):
    metadata: _Metadata


class ObjectFollower:
    """One for each reading of the Corefile. The plugin's life cycle drives it."""

    _objects: Objects | None = None
    _writer: StatusWriter | None = None

    def __init__(self, plugin: Plugin, kubernetes: Cluster) -> None:
        self._plugin, self._kubernetes = plugin, kubernetes
        shrink = outlined if kubernetes.live and not plugin.block.checking else None
        self._watches = {
            kind: kubernetes.watch(
                API_VERSION,
                kind,
                fields=_FIELDS,
                convert=shrink,
                on_change=self._changed,
                optional=True,
            )
            for kind in KINDS
        }
        self._replicas = StatusWriter.prepare(kubernetes, self._wake) if kubernetes.live else None

    def _changed(self, old: Json | None, new: Json | None) -> None:
        if self._objects and self._objects.source is self._watches:
            self._objects.update(old, new)

    def _wake(self, *change: object) -> None:
        if self._objects:
            self._objects.changed.set()

    async def warm_up(self, state: State) -> None:
        block, log, client = self._plugin.block, self._plugin.log, self._kubernetes.client
        objects = state.objects = state.objects or Objects(state.records, state.faults, log)
        self._objects = objects
        await block.share(objects, objects.running)
        patience = monotonic() + self._kubernetes.startup_timeout
        if client and not block.checking:
            opener = StatusWriter(client, objects, log).running
            self._writer = await block.share((StatusWriter, client), opener)
        if block.host.configuration is None:
            self.activate()
            while not (self.ready() or block.host.exit_wanted):
                # Manifests are at hand, so their objects are worth any wait.
                if monotonic() > patience and (client or not self._kubernetes.ready()):
                    break
                await asyncio.sleep(_LOOK_SECONDS)

    def activate(self) -> None:
        assert self._objects
        if self._objects.source is self._watches:
            return
        self._objects.client = self._kubernetes.client if self._writer else None
        follow(self._plugin, self._objects, self._watches)
        if self._writer:
            self._writer.watch, self._writer.pods = self._replicas, self._kubernetes
        if not self.ready():
            self._plugin.block.spawn(self._catch_up(self._objects))

    def ready(self) -> bool:
        return self._objects is not None and self._objects.caught_up.is_set()

    async def _catch_up(self, objects: Objects) -> None:
        """Until every object that may be Active without this replica's word acts here."""
        for watch in self._watches.values():
            await watch.wait_synced()
        if self._writer and objects.client:
            await self._writer.join()
            # The watches may lag. From here on, the other replicas wait for this one.
            missing = await self._list(objects.client)
            while missing := await _still_missing(objects, missing):
                listed = await self._list(objects.client)
                missing = {key: seen for key, seen in missing.items() if listed.get(key) == seen}
        else:
            while missing := _versions(self._watches):
                if not await _still_missing(objects, missing):
                    break
        objects.caught_up.set()
        objects.changed.set()

    async def _list(self, client: "KubeClient") -> Versions:
        while True:
            try:
                found: Versions = {}
                for kind in KINDS:
                    found |= await _list_kind(client, kind, self._watches[kind])
                return found
            except ApiError as error:
                self._plugin.log.warning("not ready, for it cannot list the objects: %s", error)
                await asyncio.sleep(max(_LIST_SECONDS, error.retry_after))


async def _list_kind(client: "KubeClient", kind: str, watch: Watch) -> Versions:
    found: Versions = {}
    try:
        async for page in client.pages(f"/apis/{API_VERSION}/{kind.lower()}s", metadata_only=True):
            for raw in page.items or ():
                item = msgspec.json.decode(raw, type=_Listed).metadata
                found[kind, item.namespace, item.name] = item.uid, item.generation
    except ApiError as error:
        if error.status != 404 and watch.served:
            raise
    return found


def _versions(watches: dict[str, Watch]) -> Versions:
    items = (item for watch in watches.values() for item in watch.all())
    return {identity(item): (item["metadata"].get("uid"), 0) for item in items}


async def _still_missing(objects: Objects, wanted: Versions) -> Versions:
    """Those that are not decided here after a while. They may be gone."""
    deadline, left = monotonic() + _LIST_SECONDS, dict(wanted)

    def checking() -> Steps[None]:
        for key, (uid, generation) in list(left.items()):
            loaded = objects.get(*key)
            is_same = loaded and loaded.document["metadata"].get("uid") == uid
            if loaded and is_same and loaded.is_decided and loaded.generation >= generation:
                del left[key]
            yield

    while True:
        await run_between_queries(checking())
        if not left or monotonic() > deadline:
            return left
        await asyncio.sleep(5 * _LOOK_SECONDS)


def follow(plugin: Plugin, objects: Objects, watches: dict[str, Watch]) -> None:
    """Make the objects those of these watches, between queries."""
    objects.source = watches

    def following() -> Steps[None]:
        for loaded in objects.all():
            kind, namespace, name = identity(loaded.document)
            if objects.source is not watches:
                return
            if not (kind in watches and watches[kind].get(None, namespace, name)):
                objects.update(loaded.document, None)
            yield
        for kind, watch in watches.items():
            for _, namespace, name in map(identity, watch.all()):
                if objects.source is not watches:
                    return
                new, known = watch.get(None, namespace, name), objects.get(kind, namespace, name)
                if new and not (known and known.document is new):
                    objects.update(None, new)
                yield

    plugin.block.spawn(run_between_queries(following()))
