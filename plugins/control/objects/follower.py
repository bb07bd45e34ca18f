"""`control { objects }`: the objects and their status, through starts and reloads."""

from corepy import Plugin
from corepy.kube import Cluster

from ..state import State
from .status import StatusWriter
from .tracker import Objects, ObjectSource


class ObjectFollower:
    """One for each reading of the Corefile. The plugin's life cycle drives it."""

    _objects: Objects | None = None
    _writer: StatusWriter | None = None

    def __init__(self, plugin: Plugin, kubernetes: Cluster) -> None:
        self._plugin, self._kubernetes = plugin, kubernetes
        self._source = ObjectSource(kubernetes)
        self._replicas = StatusWriter.prepare(kubernetes, self._wake) if kubernetes.live else None

    def _wake(self, *change: object) -> None:
        if self._objects:
            self._objects.changed.set()

    async def warm_up(self, state: State) -> None:
        block, log, client = self._plugin.block, self._plugin.log, self._kubernetes.client
        objects = state.objects = state.objects or Objects(state.records, state.faults, log)
        self._objects = self._source.objects = objects
        if client and not block.checking:
            opener = StatusWriter(client, objects, log).running
            self._writer = await block.share((StatusWriter, client), opener)

    def activate(self) -> None:
        assert self._objects
        self._objects.client = self._kubernetes.client if self._writer else None
        self._objects.follow(self._source)
        if self._writer:
            self._writer.watch, self._writer.pods = self._replicas, self._kubernetes
