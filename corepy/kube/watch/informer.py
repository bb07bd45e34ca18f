"""Following one kind of object: list, watch, and recover from whatever ends the watch."""

import asyncio
import logging
import random
import time
from urllib.parse import urlsplit

from ...steps import Pacer
from ..client import KubeClient
from ..errors import ApiError
from ..kinds import Location, group_of
from . import metrics
from .lines import LineSplitter
from .mirror import Mirror
from .staleness import Staleness
from .table import Document, Resource

WATCH_SECONDS = (20, 30)
"""The server is asked to end a watch after so long. That it does shows that it is still there."""
GRACE = 10
"""Seconds of silence beyond that, after which the connection counts as dead."""
SETTLING = 0.25
"""Seconds that a watch must last to count as live: a refusal can come as its first event."""
SHORT_BREAK = 1
"""Seconds. After a longer one the watch is not resumed: the cluster may have been restored from
a backup or made anew, and the server would accept our resource version without a word."""
FIRST_DELAY, LONGEST_DELAY = 0.1, 2.0
"""Seconds between attempts. Short: answers must be current within 5 s of the server's return."""
FORBIDDEN, NOT_FOUND, GONE, TOO_MANY_REQUESTS = 403, 404, 410, 429


class Informer:
    def __init__(self, client: KubeClient, resource: Resource, log: logging.Logger) -> None:
        self.listed = asyncio.Event()
        self._client, self._resource, self._log = client, resource, log
        self._staleness = Staleness(resource.name, urlsplit(client.server).netloc, log)
        self._mirror = Mirror(resource, log, metrics.SKIPPED.labels(*self._staleness.labels))
        self._delay = FIRST_DELAY
        self._must_list = True
        self._listed_server = ""
        self._location = Location(resource.api_version, resource.name)
        self._served = True
        self._must_locate = resource.shape is Document
        given = {
            "labelSelector": resource.table.selector.text,
            "fieldSelector": resource.field_selector,
        }
        self._selectors = {parameter: text for parameter, text in given.items() if text}

    async def run(self) -> None:
        with self._staleness.published():
            while True:
                began, retry_after = time.monotonic(), 0.0
                try:
                    if self._must_list:
                        await self._list()
                    if self._served:
                        await self._watch()
                except ApiError as error:
                    self._failed(error)
                    retry_after = error.retry_after
                except Exception:  # Giving up would freeze the answers for good.
                    self._log.exception("the informer for %s failed", self._resource.name)
                    self._staleness.lost(time.monotonic())
                    self._must_list = True
                # Counted from the attempt's start, so a watch that ran its time is renewed at once.
                # It is spread, so that replicas do not move in step.
                wait = began + self._delay * random.uniform(0.6, 1) - time.monotonic()
                self._delay = min(2 * self._delay, LONGEST_DELAY)
                await asyncio.sleep(max(wait, retry_after))

    async def _list(self) -> None:
        began = time.monotonic()
        if self._must_locate:
            await self._locate()
        if self._served:
            await self._mirror.replace(self._client.pages(self._location.path, self._selectors))
            self._must_list, self._listed_server = False, self._client.server
            self._staleness.listed(began)
            metrics.LISTS.labels(*self._staleness.labels).inc()
        else:
            await self._mirror.replace(None)
            self._staleness.listed(began)
            self._staleness.live()
        self.listed.set()

    async def _locate(self) -> None:
        """A list cannot tell that a CRD is missing: without the right, it gets a 403 either way."""
        api_version, kind = self._resource.api_version, self._resource.kind
        location = await self._client.locate(api_version, kind)
        if location:
            self._location, self._mirror.api_version = location, location.api_version
        elif self._served:
            message = "the cluster has no kind %s in %s; it counts as empty until it appears"
            self._log.info(message, kind, api_version)
        self._served, self._must_locate = location is not None, location is None
        self._resource.table.served = self._served

    async def _watch(self) -> None:
        seconds = random.randint(*WATCH_SECONDS)
        params = self._selectors | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._mirror.version,
            "timeoutSeconds": str(seconds),
        }
        lines, pacer, loop = LineSplitter(), Pacer(), asyncio.get_running_loop()
        path = self._location.path
        async with self._client.open("GET", path, params, silence=seconds + GRACE) as response:
            if self._client.server != self._listed_server:
                raise ApiError(GONE, "the kubeconfig now names another server")
            settled = loop.call_later(SETTLING, self._live)
            opened_at = heard_at = time.monotonic()
            try:
                async for chunk in response.content.iter_any():
                    heard_at = time.monotonic()
                    for line in lines.feed(chunk):
                        self._mirror.apply(line)
                        await pacer.take_turns()
            except TimeoutError:
                self._staleness.lost(heard_at)
                raise
            finally:
                settled.cancel()
            if time.monotonic() < opened_at + SETTLING:
                raise ApiError(0, "the server ended the watch at once")

    def _live(self) -> None:
        self._staleness.live()
        self._delay = FIRST_DELAY

    def _failed(self, error: ApiError) -> None:
        name = self._location.resource
        verb = "list" if self._must_list else "watch"
        self._staleness.lost(time.monotonic())
        # Only then: an API server that is starting serves a kind before its discovery shows it.
        if error.status in (FORBIDDEN, NOT_FOUND) and self._resource.shape is Document:
            self._must_locate = True
        if error.status == GONE and self._staleness.seconds < SHORT_BREAK:
            self._log.info("the watch of %s has expired; listing them again", name)
        elif error.status == NOT_FOUND and not self._must_list:
            self._must_list = True  # Its CRD may be gone.
        elif error.status == FORBIDDEN:
            group = group_of(self._location.api_version)
            fix = f'grant list and watch on {name} of the API group "{group}" in a ClusterRole'
            problem = f"no permission to {verb} {name} ({fix}): {error}"
            self._staleness.report(logging.ERROR, problem)
        else:
            self._staleness.report(logging.WARNING, f"cannot {verb} {name}: {error}")
        unreachable = error.status not in (FORBIDDEN, TOO_MANY_REQUESTS)
        if error.status == GONE or (unreachable and self._staleness.seconds > SHORT_BREAK):
            self._must_list = True
