"""Checking and opening the source that the options name, and filling a store from it.

Only the source in use is imported: each brings large libraries.
"""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import datetime
from functools import partial

from corepy import Block, ConfigError, Directive, Histogram
from corepy.kube import Source, model
from corepy.kube.errors import MissingFile
from corepy.kube.watch.table import Feed, Resource

from .options import Options
from .store import Store

_ELSEWHERE = "does not exist here; it must where the server runs"
_PROGRAMMING_DURATION = Histogram(
    "coredns_kubernetes_dns_programming_duration_seconds",
    "Seconds from a change to a pod or Service until its endpoints were served.",
    ("service_kind",),
    [0.001 * 2**step for step in range(20)],
)


def open_feed(source: Source, log: logging.Logger) -> AbstractAsyncContextManager[Feed]:
    if source.manifests:
        from corepy.kube.watch import from_manifests

        return from_manifests.open_feed(source, log)
    from corepy.kube.watch import from_api

    return from_api.open_feed(source, log)


def check_source(source: Source, block: Block, directive: Directive) -> None:
    """Raise ConfigError if its files are of no use. A check only warns of one that is missing."""
    if source.manifests:
        _check_manifests(source, block, directive)
    elif source.kubeconfig or source.endpoint or not block.checking:
        from corepy.kube.client.credentials import Credentials

        try:
            Credentials(source, in_cluster=True)
        except ConfigError as error:
            if not (block.checking and isinstance(error, MissingFile)):
                raise directive.error(str(error)) from None
            block.warn(directive, f"{error.file} {_ELSEWHERE}")


def _check_manifests(source: Source, block: Block, directive: Directive) -> None:
    """The server reads them as it opens the feed, which a reload keeps with its last good data."""
    if block.host.configuration:
        return
    present = []
    for path in source.manifests:
        try:
            path.stat()
            present.append(path)
        except OSError as error:
            if not (block.checking and isinstance(error, FileNotFoundError)):
                cause = f"cannot read {path}: {error.strerror}"
                raise directive.error(cause, "name a manifest file or a folder") from None
            block.warn(directive, f"{path} {_ELSEWHERE}")
    if block.checking:
        from corepy.kube.manifests.render import check_manifests

        for loss in check_manifests(present, source.namespace):
            block.warn(directive, f"{loss} (the object is left out)")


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
        # Finished ones too: the first news of a brief Job's address may come with its end.
        wanted.append(Resource("v1", "Pod", "pods", model.Pod, store.pods))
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
