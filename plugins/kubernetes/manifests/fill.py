"""Putting an inventory's objects in a store."""

from corepy import run_at_once
from corepy.kube.manifests.inventory import Inventory
from corepy.kube.watch.snapshot import Snapshot

from ..resources import resources_of
from ..store import Store


def fill(store: Store, inventory: Inventory) -> None:
    run_at_once(Snapshot(inventory)._write(resources_of(store, endpoints=True, pods=True)))
    store.mark_synced()
