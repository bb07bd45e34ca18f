"""The API server as the source of a store's objects."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from corepy import Block, ConfigError, Directive
from corepy.kube.errors import MissingFile

from ..options import Options
from ..store import Store
from .resources import resources_of

CONNECT_TIMEOUT = 3
"""Seconds. An attempt that hangs must not delay the one that would succeed."""


def validate(options: Options, block: Block, directive: Directive) -> None:
    """Raise ConfigError if the credentials' files are of no use. It opens no socket."""
    source = options.source
    if block.checking and not source.kubeconfig and not source.endpoint:
        return
    from corepy.kube.client.credentials import Credentials

    try:
        Credentials(source, in_cluster=True)
    except ConfigError as error:
        if not (block.checking and isinstance(error, MissingFile)):
            raise directive.error(str(error)) from None
        block.warn(directive, f"{error.file} does not exist here; it must where the server runs")


@contextlib.asynccontextmanager
async def feed(
    store: Store, options: Options, *, pods: bool, log: logging.Logger
) -> AsyncIterator[None]:
    """Keep the store equal to the cluster, in the background, and mark it synced when it is."""
    # These load aiohttp, which `corepy check` does not need.
    from corepy.kube.client import connect

    from .informer import Informer

    async with connect(options.source, in_cluster=True, connect_timeout=CONNECT_TIMEOUT) as client:
        resources = resources_of(store, endpoints=options.endpoints, pods=pods)
        informers = [Informer(client, resource, log) for resource in resources]

        async def mark_synced() -> None:
            for informer in informers:
                await informer.listed.wait()
            store.mark_synced()

        # Not a TaskGroup: the task that closes this may not be the one that opened it.
        work = [mark_synced(), *(informer.run() for informer in informers)]
        tasks = [asyncio.create_task(coroutine) for coroutine in work]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
