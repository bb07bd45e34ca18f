"""An object's status. Each replica signs it, and the last one to do so sets Active.

Every write names the resourceVersion that it was made from, so none undoes another. A replica that
starts later need not sign what is Active: it is not ready until it has read every object.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from corepy.kube import ApiError, Watch

from .crds import API_VERSION, GROUP
from .fault import Fault
from .objects import Json, Loaded, Objects
from .replicas import MERGE_PATCH, RENEW_SECONDS, Replicas, timestamp

if TYPE_CHECKING:
    from corepy.kube.client import Client

_RECHECK_SECONDS = 1
_PATIENCE_SECONDS = 2
_EAGER_WRITES = 20
"""Then an object's writes are spaced out, in case replicas of two versions disagree about it."""
_NO_DEFINITIONS = "its CustomResourceDefinitions are not installed; `corepy up` installs them"


def next_status(loaded: Loaded, own_name: str, alive: set[str]) -> Json | None:
    """What this replica should write, if anything."""
    status = loaded.status
    old: Json = next((c for c in status.get("conditions") or () if c.get("type") == "Active"), {})
    signed, started = set(status.get("replicas") or ()), status.get("startedAt")
    if loaded.problem:
        (reason, message), signed, started = loaded.problem, set(), None
    elif isinstance(fault := loaded.rules[0], Fault) and fault.expired:
        reason, message = "Expired", "its duration is over"
    elif old.get("reason") in ("Applied", "Expired"):
        return None
    elif waiting := alive - signed - {own_name}:
        reason, message = "Pending", f"waiting for the replicas {', '.join(sorted(waiting))}"
    else:
        reason, message = "Applied", "every replica acts on it"
    if old.get("reason") == reason and (reason != "Pending" or own_name in signed):
        return None
    if not loaded.problem:
        signed, started = signed & alive | {own_name}, started or timestamp()
    truth = str(reason == "Applied")
    condition = {
        "type": "Active",
        "status": truth,
        "reason": reason,
        "message": message,
        "observedGeneration": loaded.generation,
        "lastTransitionTime": (old.get("status") == truth and old.get("lastTransitionTime"))
        or timestamp()[:19] + "Z",
    }
    return {
        "observedGeneration": loaded.generation,
        "startedAt": started,
        "replicas": sorted(signed),
        "conditions": [condition],
    }


@dataclass
class _Writes:
    count: int = 0
    version: object = None
    """The resourceVersion that is known to be outdated."""
    not_before: float = 0


class StatusWriter:
    """It lasts across reloads, for as long as the cluster stays the same."""

    watch: Watch | None = None
    """The running configuration's DNSReplica objects."""

    def __init__(self, client: "Client", objects: Objects, log: logging.Logger) -> None:
        self._client, self._objects, self._log = client, objects, log
        self._replicas = Replicas(client)
        self._writes: WeakKeyDictionary[Loaded, _Writes] = WeakKeyDictionary()
        self._failures: dict[str, str] = {}
        self._tried_to_join = asyncio.Event()

    @staticmethod
    def prepare(kubernetes: Any, on_change: Any) -> Watch:
        """In `link`."""
        kubernetes.need_rights(GROUP, ["dnsrecords/status", "dnsfaults/status"], ["patch"])
        kubernetes.need_rights(GROUP, ["dnsreplicas"], ["create", "patch", "delete"])
        watch: Watch = kubernetes.watch(
            API_VERSION, "DNSReplica", fields=["spec"], on_change=on_change
        )
        return watch

    @asynccontextmanager
    async def running(self) -> AsyncIterator["StatusWriter"]:
        tasks = [
            asyncio.create_task(work) for work in (self._keep_renewing(), self._keep_writing())
        ]
        try:
            # The others must know to wait for this replica before it gets queries.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._tried_to_join.wait(), _PATIENCE_SECONDS)
            yield self
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            with suppress(TimeoutError):
                leaving = self._replicas.delete(self._replicas.own_name)
                await asyncio.wait_for(leaving, _PATIENCE_SECONDS)

    async def _keep_renewing(self) -> None:
        while True:
            pause = RENEW_SECONDS
            try:
                await self._replicas.renew()
                self._failures.pop("renew its DNSReplica", None)
                await self._replicas.delete_dead()
            except ApiError as error:
                self._report("renew its DNSReplica", error)
                pause = _RECHECK_SECONDS
            self._tried_to_join.set()
            await asyncio.sleep(pause)

    async def _keep_writing(self) -> None:
        changed = self._objects.changed
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RECHECK_SECONDS):
                    await changed.wait()
            changed.clear()
            if self.watch and self.watch.synced and self._objects.source:
                self._replicas.read(self.watch)
                for loaded in self._objects.all():
                    await self._write(loaded)
                    await asyncio.sleep(0)

    async def _write(self, loaded: Loaded) -> None:
        own_name, alive = self._replicas.own_name, self._replicas.alive()
        # Until it sees itself, it may not see the others either.
        if own_name not in alive or not (status := next_status(loaded, own_name, alive)):
            return
        metadata, writes = loaded.document["metadata"], self._writes.setdefault(loaded, _Writes())
        version = metadata.get("resourceVersion")
        if version == writes.version or monotonic() < writes.not_before:
            return
        plural = loaded.document["kind"].lower() + "s"
        path = f"/apis/{API_VERSION}/namespaces/{metadata['namespace']}/{plural}/{metadata['name']}"
        body = {"metadata": {"resourceVersion": version}, "status": status}
        try:
            await self._client.request(
                "PATCH", path + "/status", body=body, content_type=MERGE_PATCH
            )
            self._failures.pop("write a status", None)
        except ApiError as error:
            if error.status not in (404, 409):  # the watch will bring what has happened
                self._report("write a status", error)
                writes.not_before = monotonic() + _RECHECK_SECONDS
                return
        writes.version, writes.count = version, writes.count + 1
        if writes.count >= _EAGER_WRITES:
            writes.not_before = monotonic() + RENEW_SECONDS

    def _report(self, task: str, error: ApiError) -> None:
        if self._failures.get(task) != (kind := f"HTTP {error.status}"):
            self._failures[task] = kind
            cause = _NO_DEFINITIONS if error.status == 404 else error
            self._log.warning("corepy cannot %s, so no object becomes Active: %s", task, cause)
