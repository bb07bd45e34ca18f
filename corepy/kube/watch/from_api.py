"""An API server as a feed."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from ..client import KubeClient, connect
from ..source import Source
from .informer import Informer
from .table import Resource

CONNECT_TIMEOUT = 3
"""Seconds. An attempt that hangs must not delay the one that would succeed."""


@asynccontextmanager
async def open_feed(source: Source, log: logging.Logger) -> AsyncIterator["ApiFeed"]:
    async with connect(source, in_cluster=True, connect_timeout=CONNECT_TIMEOUT) as client:
        yield ApiFeed(client, log)


class ApiFeed:
    def __init__(self, client: KubeClient, log: logging.Logger) -> None:
        self.client, self._log = client, log

    @asynccontextmanager
    async def filling(
        self, resources: Sequence[Resource], on_synced: Callable[[], None]
    ) -> AsyncIterator[None]:
        informers = [Informer(self.client, resource, self._log) for resource in resources]

        async def report_sync() -> None:
            for informer in informers:
                await informer.listed.wait()
            on_synced()

        # Not a TaskGroup: the task that closes this may not be the one that opened it.
        work = [report_sync(), *(informer.run() for informer in informers)]
        tasks = [asyncio.create_task(coroutine) for coroutine in work]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
