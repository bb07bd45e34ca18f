"""Putting an inventory's objects in a store."""

from collections.abc import Iterator
from typing import Any

import msgspec

from corepy.kube.manifests.inventory import Inventory
from corepy.kube.model import EndpointSlice, Namespace, Object, Pod, Service

from .. import objects
from ..store import Store, Table

_SERVER_TYPES: dict[type[Object], type[objects.Object]] = {
    Namespace: objects.Namespace,
    Service: objects.Service,
    EndpointSlice: objects.EndpointSlice,
    Pod: objects.Pod,
}


def for_server(inventory: Inventory, *, pods: bool = True) -> Iterator[objects.Object]:
    """The objects that an informer would deliver."""
    slices = (part for parts in inventory.slices.values() for part in parts)
    groups = [inventory.namespaces.values(), slices, inventory.services.values()]
    for group in [*groups, inventory.pods.values()] if pods else groups:
        for item in group:
            yield msgspec.convert(item, _SERVER_TYPES[type(item)], from_attributes=True)


def fill(store: Store, inventory: Inventory) -> None:
    for item in for_server(inventory):
        table_of(store, item).put(item)
    store.mark_synced()


def table_of(store: Store, item: objects.Object) -> Table[Any, Any]:
    if isinstance(item, objects.Service):
        return store.services
    if isinstance(item, objects.EndpointSlice):
        return store.slices
    return store.pods if isinstance(item, objects.Pod) else store.namespaces
