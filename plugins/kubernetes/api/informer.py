"""Following one kind of object: list, watch, and recover from whatever ends the watch."""

import asyncio
import logging
import random
import time

from corepy.kube.client import Client
from corepy.kube.errors import ApiError

from . import metrics
from .lines import LineSplitter
from .mirror import Mirror
from .pacing import Backoff, Pacer
from .resources import Resource
from .staleness import Staleness

WATCH_SECONDS = (20, 30)
"""The server is asked to end a watch after so long. That it does shows that it is still there."""
GRACE = 10
"""Seconds of silence beyond that, after which the connection counts as dead."""
SETTLING = 0.25
"""Seconds that a watch must last to count as live: a refusal can come as its first event."""
SHORT_BREAK = 1
"""Seconds. After a longer one the watch is not resumed: the cluster may have been restored from
a backup or made anew, and the server would accept our resource version without a word."""
GONE = 410


class Informer:
    def __init__(self, client: Client, resource: Resource, log: logging.Logger) -> None:
        self.listed = asyncio.Event()
        self._client, self._resource, self._log = client, resource, log
        self._staleness = Staleness(resource.name, client.host, log)
        self._mirror = Mirror(resource, log, metrics.SKIPPED.labels(*self._staleness.labels))
        self._backoff = Backoff()
        self._must_list = True
        self._listed_server = ""

    async def run(self) -> None:
        with self._staleness.published():
            while True:
                began, retry_after = time.monotonic(), 0.0
                try:
                    if self._must_list:
                        await self._list()
                    await self._watch()
                except ApiError as error:
                    self._failed(error)
                    retry_after = error.retry_after
                except Exception:  # Giving up would freeze the answers for good.
                    self._log.exception("the informer for %s failed", self._resource.name)
                    self._staleness.lost(time.monotonic())
                    self._must_list = True
                # Counted from the attempt's start, so a watch that ran its time is renewed at once.
                wait = began + self._backoff.next_delay() - time.monotonic()
                await asyncio.sleep(max(wait, retry_after))

    async def _list(self) -> None:
        began = time.monotonic()
        resource = self._resource
        await self._mirror.replace(self._client.pages(resource.path, resource.selectors))
        self._must_list, self._listed_server = False, self._client.server
        self._staleness.listed(began)
        metrics.LISTS.labels(*self._staleness.labels).inc()
        self.listed.set()

    async def _watch(self) -> None:
        seconds = random.randint(*WATCH_SECONDS)
        params = self._resource.selectors | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._mirror.version,
            "timeoutSeconds": str(seconds),
        }
        lines, pacer, loop = LineSplitter(), Pacer(), asyncio.get_running_loop()
        path = self._resource.path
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
        self._backoff.reset()

    def _failed(self, error: ApiError) -> None:
        name = self._resource.name
        verb = "list" if self._must_list else "watch"
        self._staleness.lost(time.monotonic())
        if error.status == GONE and self._staleness.seconds < SHORT_BREAK:
            self._log.info("the watch of %s has expired; listing them again", name)
        elif error.status == 403:
            fix = f"grant list and watch on {name} in a ClusterRole"
            problem = f"no permission to {verb} {name} ({fix}): {error}"
            self._staleness.report(logging.ERROR, problem)
        else:
            self._staleness.report(logging.WARNING, f"cannot {verb} {name}: {error}")
        was_away = error.status not in (403, 429) and self._staleness.seconds > SHORT_BREAK
        if error.status == GONE or was_away:
            self._must_list = True
