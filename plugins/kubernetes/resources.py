"""The kinds of object that DNS reads, and the store's table for each."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial

from corepy import Histogram
from corepy.kube import model
from corepy.kube.watch.table import Feed, Resource

from .entries import FINISHED_PHASES
from .options import Options
from .store import Store

_MAY_HOLD_AN_ADDRESS = ",".join(f"status.phase!={phase}" for phase in FINISHED_PHASES)
_PROGRAMMING_DURATION = Histogram(
    "coredns_kubernetes_dns_programming_duration_seconds",
    "Seconds from a change to a pod or Service until its endpoints were served.",
    ("service_kind",),
    [0.001 * 2**step for step in range(20)],
)


@asynccontextmanager
async def filled_store(feed: Feed, options: Options, pods: bool) -> AsyncIterator[Store]:
    store = Store(options.labels, options.namespace_labels)
    resources = resources_of(store, endpoints=options.endpoints, pods=pods)
    async with feed.filling(resources, store.mark_synced):
        yield store


def resources_of(store: Store, *, endpoints: bool, pods: bool) -> list[Resource]:
    """Slices stand before Services, so that a Service that becomes headless has its endpoints."""
    wanted = [Resource("v1", "Namespace", "namespaces", model.Namespace, store.namespaces)]
    if endpoints:
        kind = "discovery.k8s.io/v1", "EndpointSlice", "endpointslices"
        timer = partial(_time_programming, store)
        wanted.append(Resource(*kind, model.EndpointSlice, store.slices, on_event=timer))
    wanted.append(Resource("v1", "Service", "services", model.Service, store.services))
    if pods:
        wanted.append(Resource("v1", "Pod", "pods", model.Pod, store.pods, _MAY_HOLD_AN_ADDRESS))
    return wanted


def _time_programming(store: Store, item: model.EndpointSlice) -> None:
    """The endpoint controller notes on a slice when the change that it reflects was made."""
    annotations = item.metadata.annotations
    if not (annotations and annotations.changed_at):
        return
    if service := store.services.entries.get(model.key(item.namespace, item.service_name)):
        try:
            changed_at = datetime.fromisoformat(annotations.changed_at).timestamp()
        except (ValueError, OverflowError):
            return
        kind = "headless_with_selector" if service.headless else "cluster_ip"
        _PROGRAMMING_DURATION.labels(kind).observe(max(0, time.time() - changed_at))
