"""A lock in the cluster, so that two commands never change its DNS at once."""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from corepy.kube import ApiError
from corepy.kube.client import API_VERSIONS, Object, Ref
from corepy.kube.discovery import SYSTEM

from ..errors import CommandError
from ..terminal import say
from .api import Cluster

LEASE = Ref("Lease", SYSTEM, "corepy")
DURATION = 10
"""A lease that stays unchanged for so many seconds is that of a killed command."""


@asynccontextmanager
async def locked(cluster: Cluster, command: str) -> AsyncIterator[None]:
    lease = _Lease(cluster, f"corepy {command} (process {os.getpid()} on {socket.gethostname()})")
    try:
        await lease.acquire()
    except ApiError as error:
        if error.status != 403:
            raise
    if lease.held is None:  # Who may not lock still has each write's own precondition.
        yield
        return
    renewing = asyncio.create_task(lease.keep())
    cluster.before_write = lease.renew_if_due
    try:
        yield
    finally:
        cluster.before_write = None
        await lease.release(renewing)


class _Lease:
    def __init__(self, cluster: Cluster, holder: str) -> None:
        self._cluster, self._holder = cluster, holder
        self.held: Object | None = None
        self._renewed, self._busy = 0.0, asyncio.Lock()

    async def acquire(self) -> None:
        """It goes by this machine's clock alone, for the holder's may differ."""
        version, since, holder = None, 0.0, None
        while True:
            other = await self._cluster.get(LEASE)
            if other and other["metadata"]["resourceVersion"] != version:
                version, since = other["metadata"]["resourceVersion"], time.monotonic()
            if other is None or time.monotonic() > since + DURATION:
                if await self._write(other):
                    return
            elif holder != (holder := other["spec"].get("holderIdentity")):
                say(f"Waiting for {holder} to finish, or {DURATION} s if it was killed.")
            await asyncio.sleep(0.5)

    async def _write(self, old: Object | None) -> bool:
        """False if another command wrote first."""
        began, now = time.monotonic(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        body = {
            "apiVersion": API_VERSIONS[LEASE.kind],
            "kind": LEASE.kind,
            "metadata": old["metadata"] if old else {"name": LEASE.name},
            "spec": {
                "holderIdentity": self._holder,
                "leaseDurationSeconds": DURATION,
                "renewTime": now,
            },
        }
        method, path = ("PUT", LEASE.path) if old else ("POST", LEASE.collection)
        try:
            self.held = await self._cluster.request(method, path, body=body)
        except ApiError as error:
            if error.status == 409 or (old and error.status == 404):
                return False
            raise
        self._renewed = began
        return True

    async def renew_if_due(self) -> None:
        async with self._busy:
            if time.monotonic() <= self._renewed + DURATION / 5 or await self._write(self.held):
                return
            # A renewal whose reply was lost has changed the lease too.
            stored = await self._cluster.get(LEASE)
            is_own = stored and stored["spec"].get("holderIdentity") == self._holder
            if not (is_own and await self._write(stored)):
                raise CommandError("another corepy command took over meanwhile; run this one again")

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(DURATION / 10)
            with suppress(ApiError, CommandError):  # the next write reports it
                await self.renew_if_due()

    async def release(self, renewing: asyncio.Task[None]) -> None:
        async with self._busy:
            renewing.cancel()
        assert self.held
        with suppress(ApiError):
            await self._cluster.delete(LEASE, self.held)
