"""One count for all replicas. It is in the DNSFault's status, whose writes have one order."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from time import monotonic
from typing import TYPE_CHECKING

import msgspec

from corepy import Request
from corepy.kube import ApiError

from ..crds import MERGE_PATCH, path_of
from ..rules.fault import Fault
from ..rules.usage import Claim, Usage, Verdict
from .limits import Json

if TYPE_CHECKING:
    from corepy.kube.client import KubeClient

WRITE_SECONDS = 3
"""Resolvers give up after 5."""
_ALONE_SECONDS = 10
"""How long a replica counts by itself after a write has failed."""
_MAX_WAITING = 256


class SharedUsage:
    """A query that would change the count waits for the write. Later ones share the next."""

    def __init__(
        self,
        fault: Fault,
        document: Json,
        client: "Callable[[], KubeClient | None]",
        log: logging.Logger,
    ) -> None:
        self._fault, self._client, self._log = fault, client, log
        self._count, self._path = fault.spec.count or 0, path_of(document)
        self._identity = _identity(document)
        self._version: object = None
        self._waiting: list[tuple[Claim, asyncio.Future[Verdict]]] = []
        self._writer: asyncio.Task[None] | None = None
        self._alone_until = 0.0
        fault.usage.generation = self._identity[1]

    def read(self, document: Json) -> None:
        """Take up what the other replicas have counted."""
        stored = Usage(self._identity[1])
        with suppress(msgspec.ValidationError, KeyError, TypeError):
            found = msgspec.convert(document["status"]["usage"], Usage)
            stored = found if found.generation == stored.generation else stored
        if stored.revision > self._fault.usage.revision:
            self._fault.usage = stored
        self._version = document["metadata"].get("resourceVersion")
        # The watch may bring a copy that is older than this replica's last write. A write from its
        # version is refused, and the object is then read afresh.

    async def decide(self, request: Request, claim: Claim) -> Verdict:
        usage, client = self._fault.usage, self._client()
        if (verdict := usage.judge(claim, self._count)[0]) in ("repeat", "miss"):
            return verdict
        if client is None or monotonic() < self._alone_until or len(self._waiting) >= _MAX_WAITING:
            return usage.take(claim, self._count)
        outcome: asyncio.Future[Verdict] = asyncio.get_running_loop().create_future()
        self._waiting.append((claim, outcome))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._keep_writing(client))
        request.extend_deadline(WRITE_SECONDS)
        return await asyncio.shield(outcome)

    async def _keep_writing(self, client: "KubeClient") -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            claims = [claim for claim, _ in batch]
            try:
                async with asyncio.timeout(WRITE_SECONDS):
                    verdicts = await self._write(client, claims)
            except Exception as error:
                cause = str(error) or f"no answer within {WRITE_SECONDS} s"
                text = "cannot share the count of %s, so this replica counts by itself: %s"
                self._log.warning(text, self._fault.source, cause)
                self._alone_until = monotonic() + _ALONE_SECONDS
                batch, self._waiting = batch + self._waiting, []
                verdicts = [self._fault.usage.take(claim, self._count) for claim, _ in batch]
            for (_, outcome), verdict in zip(batch, verdicts, strict=True):
                outcome.set_result(verdict)

    async def _write(self, client: "KubeClient", claims: list[Claim]) -> list[Verdict]:
        while True:
            usage = deepcopy(self._fault.usage)
            verdicts = [usage.take(claim, self._count) for claim in claims]
            if usage == self._fault.usage:
                return verdicts
            usage.revision += 1
            status = {"usage": msgspec.to_builtins(usage)}
            body = {"metadata": {"resourceVersion": self._version}, "status": status}
            try:
                written = await client.request(
                    "PATCH", self._path + "/status", body=body, content_type=MERGE_PATCH
                )
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
                current = await self._fetch(client)
                if current is None or _identity(current) != self._identity:
                    return ["miss"] * len(claims)
                self.read(current)
            else:
                if usage.revision > self._fault.usage.revision:
                    self._fault.usage = usage
                    self._version = written["metadata"]["resourceVersion"]
                return verdicts

    async def _fetch(self, client: "KubeClient") -> Json | None:
        try:
            return dict(await client.request("GET", self._path + "/status"))
        except ApiError as error:
            if error.status == 404:
                return None
            raise


def _identity(document: Json) -> tuple[object, int]:
    return document["metadata"].get("uid"), document["metadata"].get("generation") or 0
