"""The cluster's objects, indexed for DNS. A source writes to the four tables; `records` reads."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from corepy import Versions
from corepy.kube import Selector, model
from corepy.kube.watch.table import Table

from . import entries
from .entries import Endpoint, Pod, Port, Service, Slice

Entry = TypeVar("Entry")

ANY_KEY = "/any"
"""The version key that every change bumps."""
_NOT_WORTH_AN_INDEX = 8  # endpoints


def endpoints_key(service: str) -> str:
    """The version key of a Service's endpoints, which change far more often than it does."""
    return f"{service}/endpoints"


def pod_key(address: str) -> str:
    """The version key of the pods at an address."""
    return f"{address}/pods"


class Backends:
    """The slices of one Service. A change makes a new one, so what it works out stays true."""

    __slots__ = ("_labelled", "slices")

    def __init__(self, slices: tuple[Slice, ...]) -> None:
        self.slices = slices
        self._labelled: dict[bool, dict[str, list[tuple[Endpoint, tuple[Port, ...]]]]] | None = None

    def ready(self) -> Iterator[tuple[Endpoint, tuple[Port, ...]]]:
        """Each ready endpoint with its ports."""
        return ((x, part.ports) for part in self.slices for x in part.endpoints if x.ready)

    def labelled(self, label: str, pod_names: bool) -> list[tuple[Endpoint, tuple[Port, ...]]]:
        """The endpoints, ready or not, whose own name is `label`."""
        if sum(len(part.endpoints) for part in self.slices) <= _NOT_WORTH_AN_INDEX:
            found = ((x, part.ports) for part in self.slices for x in part.endpoints)
            return [(x, ports) for x, ports in found if x.label(pod_names) == label]
        if self._labelled is None:
            self._labelled = {}
        index = self._labelled.get(pod_names)
        if index is None:
            index = self._labelled[pod_names] = {}
            for part in self.slices:
                for endpoint in part.endpoints:
                    index.setdefault(endpoint.label(pod_names), []).append((endpoint, part.ports))
        return index.get(label, [])


NO_BACKENDS = Backends(())


class Store:
    """Tables by key (`web.shop`, or a namespace's name), and indexes by Service and address.

    Every change bumps the version of just the keys that it touches: a table's key, an address,
    `endpoints_key` or `pod_key`.
    """

    def __init__(
        self, labels: Selector | None = None, namespace_labels: Selector | None = None
    ) -> None:
        labels = labels or Selector()
        self.services = Table(labels, entries.service, self._service_changed)
        self.slices = Table(labels, entries.endpoint_slice, self._slice_changed)
        self.pods = Table(labels, self._read_pod, self._pod_changed)
        self.pod_listener: Callable[[Pod], None] | None = None
        self.namespaces: Table[model.Namespace, bool] = Table(
            namespace_labels or Selector(), lambda _: True, lambda key, *_: self._touch(key)
        )
        self.backends: dict[str, Backends] = {}
        self.services_at: dict[str, tuple[Service, ...]] = {}
        self.external_at: dict[str, tuple[Service, ...]] = {}
        self.endpoints_at: dict[str, tuple[Endpoint, ...]] = {}
        self.pods_at: dict[str, tuple[Pod, ...]] = {}
        self.versions = Versions()
        self._bump = self.versions.bump
        self.synced = False
        """Whether the first full listing is in. Until then, absence proves nothing."""
        self._sync = asyncio.Event()
        self._pod_added: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self.opened = int(time.time())
        self._serial = self.opened
        self._changed_at = 0

    def mark_synced(self) -> None:
        self.synced = True
        self.versions.bump_all()
        self._sync.set()

    async def wait_synced(self) -> None:
        await self._sync.wait()

    async def wait_for_pod(self, address: str) -> None:
        while address not in self.pods_at:
            added = self._pod_added.setdefault(address, asyncio.Event())
            await added.wait()

    @property
    def serial(self) -> int:
        """The time of the last change, and always more than any serial read before it."""
        if self._changed_at:
            self._serial = max(self._serial + 1, self._changed_at)
            self._changed_at = 0
        return self._serial

    def _touch(self, key: str) -> None:
        self._bump(key)
        self._bump(ANY_KEY)
        self._changed_at = int(time.time())

    def _service_changed(self, key: str, old: Service | None, new: Service | None) -> None:
        for service, update in ((old, _remove), (new, _add)):
            if service is not None:
                for address in service.cluster_ips:
                    update(self.services_at, address, service)
                    self._bump(address)
                for address in service.external_hosts:
                    update(self.external_at, address, service)
                    self._bump(address)
        self._touch(key)

    def _slice_changed(self, key: str, old: Slice | None, new: Slice | None) -> None:
        for part, update in ((old, _remove), (new, _add)):
            if part is not None:
                self._regroup(part, update is _add)
                for endpoint in part.endpoints:
                    if endpoint.ready:
                        update(self.endpoints_at, endpoint.host, endpoint)
        before, after = (set(part.endpoints if part else ()) for part in (old, new))
        for endpoint in before ^ after:
            self._bump(endpoint.host)

    def _regroup(self, part: Slice, present: bool) -> None:
        others = tuple(
            x for x in self.backends.get(part.service, NO_BACKENDS).slices if x is not part
        )
        if slices := (*others, part) if present else others:
            self.backends[part.service] = Backends(slices)
        else:
            del self.backends[part.service]
        self._touch(endpoints_key(part.service))

    def _read_pod(self, item: model.Pod) -> Pod | None:
        """Only a pod that holds an address is kept."""
        pod = entries.pod(item)
        if self.pod_listener:
            self.pod_listener(pod)
        return pod if pod.ips and not pod.finished else None

    def _pod_changed(self, key: str, old: Pod | None, new: Pod | None) -> None:
        if old and not new and self.pod_listener:
            self.pod_listener(replace(old, finished=True))
        for pod, update in ((old, _remove), (new, _add)):
            if pod is not None:
                for address in pod.ips:
                    update(self.pods_at, address, pod)
                    self._bump(pod_key(address))
                    if added := self._pod_added.pop(address, None):
                        added.set()
        self._bump(ANY_KEY)


def _add(index: dict[str, tuple[Entry, ...]], key: str, entry: Entry) -> None:
    index[key] = (*index.get(key, ()), entry)


def _remove(index: dict[str, tuple[Entry, ...]], key: str, entry: Entry) -> None:
    if rest := tuple(other for other in index[key] if other is not entry):
        index[key] = rest
    else:
        del index[key]
