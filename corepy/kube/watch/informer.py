"""Following one kind of object: list, watch, and list again unless the watch surely continues."""

import asyncio
import logging
import math
import random
import time
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from aiohttp import ClientResponse

from ...steps import Pacer
from ..client import KubeClient, Page
from ..errors import ApiError
from ..kinds import Location, group_of, root_of
from . import metrics
from .continuity import LONGEST_GAP, Continuity
from .lines import LineSplitter
from .mirror import Listing, Mirror
from .staleness import Staleness
from .table import Document, Resource

WATCH_SECONDS = (10, 15)
"""The server is asked to end a watch after so long. That it does, on time, shows that it was
there throughout, whatever a proxy did with the connection."""
SETTLING = 0.25
"""Seconds that a watch must last to count as live: a refusal can come as its first event."""
RELIST_SECONDS = (600, 900)
"""A listing is renewed all the same, for a cluster can be swapped behind a proxy with no gap."""
LIST_BURST, LIST_SECONDS = 5, 10
"""After so many listings in a row, there is one in so many seconds."""
FIRST_DELAY, LONGEST_DELAY = 0.1, 2.0
"""Seconds between attempts. Short: answers must be current within 5 s of the server's return."""
_DRIFT = 0.02
"""Seconds by which the server's clock may run ahead of ours during a watch."""
FORBIDDEN, NOT_FOUND, GONE = 403, 404, 410


class Informer:
    def __init__(self, client: KubeClient, resource: Resource, log: logging.Logger) -> None:
        self.listed = asyncio.Event()
        self._client, self._resource, self._log = client, resource, log
        self._continuity = Continuity()
        host = urlsplit(client.server).netloc
        self._staleness = Staleness(resource.name, host, self._continuity, log)
        self._mirror = Mirror(resource, log, metrics.SKIPPED.labels(*self._staleness.labels))
        self._delay = FIRST_DELAY
        self._must_list = True
        """There is no version to watch from."""
        self._list_due = 0.0
        """From then on, the next watch starts with a listing."""
        self._lists_paid = 0.0
        """When the listings so far would be over, had each taken LIST_SECONDS."""
        self._listed_server = ""
        self._verb = "list"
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
                    await self._follow()
                except ApiError as error:
                    self._failed(error)
                    retry_after = error.retry_after
                except Exception:  # Giving up would freeze the answers for good.
                    self._log.exception("the informer for %s failed", self._resource.name)
                    self._staleness.lost(time.monotonic())
                    self._continuity.lose()
                    self._must_list = True
                # Counted from the attempt's start, so a watch that ran its time is renewed at once.
                # It is spread, so that replicas do not move in step.
                wait = began + self._delay * random.uniform(0.6, 1) - time.monotonic()
                if not self._served:  # All absent kinds look at one moment, and share a request.
                    wait = LONGEST_DELAY - time.monotonic() % LONGEST_DELAY
                self._delay = min(2 * self._delay, LONGEST_DELAY)
                await asyncio.sleep(max(wait, retry_after))

    async def _follow(self) -> None:
        """One watch, and the listing that it needs."""
        if self._must_list and self._must_locate:
            await self._locate()
        if not self._served:
            await self._take(await self._mirror.compare(None))
            self._continuity.lose()
            self._staleness.live()
            return
        if self._must_list:
            await asyncio.sleep(self._list_wait)
        is_due = self._must_list or (time.monotonic() >= self._list_due and not self._list_wait)
        listing = await self._list() if is_due else None
        # Taking in a large listing is slow, and must not open a gap before the watch.
        taking = asyncio.create_task(self._take(listing))
        try:
            await self._watch(listing.version if listing else self._mirror.version, taking)
        except ApiError:
            await taking
            raise
        finally:
            taking.cancel()

    @property
    def _path(self) -> str:
        if namespace := self._resource.namespace:
            root = root_of(self._location.api_version)
            return f"{root}/namespaces/{namespace}/{self._location.resource}"
        return self._location.path

    async def _locate(self) -> None:
        """A list cannot tell that a CRD is missing: without the right, it gets a 403 either way."""
        api_version, kind = self._resource.api_version, self._resource.kind
        self._verb = "list"
        location = await self._client.locate(api_version, kind)
        if location:
            self._location, self._mirror.api_version = location, location.api_version
        elif self._served:
            message = "the cluster has no kind %s in %s; it counts as empty until it appears"
            self._log.info(message, kind, api_version)
        self._served, self._must_locate = location is not None, location is None
        self._resource.table.served = self._served

    # Listing

    @property
    def _list_wait(self) -> float:
        return max(0, self._lists_paid - (LIST_BURST - 1) * LIST_SECONDS - time.monotonic())

    async def _list(self) -> Listing:
        self._verb = "list"
        listing = await self._mirror.compare(self._pages())
        now = time.monotonic()
        self._lists_paid = max(self._lists_paid, now) + LIST_SECONDS
        self._list_due = now + random.uniform(*RELIST_SECONDS)
        self._must_list, self._listed_server = False, self._client.server
        return listing

    async def _pages(self) -> AsyncIterator[Page]:
        """The first page may take any time, for there is nothing yet that it must continue."""
        pages = self._client.pages(self._path, self._selectors)
        self._staleness.lost(time.monotonic())
        self._continuity.begin()
        with self._continuity.attending():
            page: Page | None = await anext(pages)
        while page:
            self._continuity.extend()
            yield page
            page = await anext(pages, None)

    async def _take(self, listing: Listing | None) -> None:
        if listing:
            await self._mirror.take(listing)
            self._staleness.listed(listing.began)
            if self._served:
                metrics.LISTS.labels(*self._staleness.labels).inc()
            self.listed.set()

    # Watching

    async def _watch(self, version: str, taking: asyncio.Task[None]) -> None:
        seconds = random.randint(*WATCH_SECONDS)
        if not self._continuity.holds and self._list_wait:
            seconds = math.ceil(self._list_wait)  # it only bridges the time until the next listing
        params = self._selectors | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(seconds),
        }
        self._verb, earliest = "watch", time.monotonic() + seconds - _DRIFT
        async with self._client.open(
            "GET", self._path, params, silence=WATCH_SECONDS[1] + 5
        ) as response:
            latest = time.monotonic() + seconds + LONGEST_GAP
            if self._client.server != self._listed_server:
                raise ApiError(GONE, "the kubeconfig now names another server")
            self._continuity.extend()
            with self._continuity.attending():
                await taking
                if not self._continuity.holds and not self._list_wait:
                    # With the watch open, the listing needs no bound on the time in between.
                    await self._take(await self._list())
                    if not self._mirror.skip_replay_from(version):
                        return
            self._verb, due, self._list_due = "watch", self._list_due, 0
            await self._read(response, latest)
        if time.monotonic() < earliest:
            raise ApiError(0, "the watch was ended early")
        if self._continuity.extend():
            self._list_due = due

    async def _read(self, response: ClientResponse, latest: float) -> None:
        lines, pacer, loop = LineSplitter(), Pacer(), asyncio.get_running_loop()
        heard_at, cause = time.monotonic(), "the API server did not answer in time"

        def give_up() -> None:
            nonlocal cause
            cause = f"this process did not run for {self._continuity.missed:.0f} s"
            self._staleness.lost(time.monotonic())
            if not limit.expired():
                limit.reschedule(loop.time())

        if not self._continuity.holds:
            self._staleness.lost(heard_at)
        settled = loop.call_later(SETTLING, self._live)
        try:
            async with asyncio.timeout(latest - heard_at) as limit:
                with self._continuity.attending(give_up):
                    async for chunk in response.content.iter_any():
                        heard_at = time.monotonic()
                        for line in lines.feed(chunk):
                            if not self._mirror.apply(line):
                                self._staleness.lost(heard_at)
                                self._continuity.lose()
                            await pacer.take_turns()
                    if self._continuity.missed:
                        give_up()
                        raise TimeoutError
        except TimeoutError:
            self._staleness.lost(heard_at)
            raise ApiError(0, cause) from None
        finally:
            settled.cancel()

    def _live(self) -> None:
        self._delay = FIRST_DELAY
        if self._continuity.holds:
            self._staleness.live()

    def _failed(self, error: ApiError) -> None:
        name, verb = self._location.resource, self._verb
        self._staleness.lost(time.monotonic())
        self._continuity.lose()
        # Only then: an API server that is starting serves a kind before its discovery shows it.
        if error.status in (FORBIDDEN, NOT_FOUND) and self._resource.shape is Document:
            self._must_locate = True
        if error.status == GONE and self._staleness.seconds < LONGEST_GAP:
            self._log.info("the watch of %s has expired; listing them again", name)
        elif error.status == NOT_FOUND and not self._must_list:
            pass  # Its CRD may be gone.
        elif error.status == FORBIDDEN:
            group = group_of(self._location.api_version)
            role = "Role" if self._resource.namespace else "ClusterRole"
            fix = f'grant list and watch on {name} of the API group "{group}" in a {role}'
            problem = f"no permission to {verb} {name} ({fix}): {error}"
            self._staleness.report(logging.ERROR, problem)
        else:
            self._staleness.report(logging.WARNING, f"cannot {verb} {name}: {error}")
        self._must_list |= error.status in (GONE, NOT_FOUND) or verb == "list"
