"""An object's status. Each replica signs it, and the last one to do so sets Active.

Every write names the resourceVersion that it was made from, so none undoes another. A replica that
starts later need not sign what is Active: it is not ready until it has read every object.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from corepy.kube import ApiError, ObjectWatcher, PodFinder, Watch

from ..crds import API_VERSION, GROUP
from ..rules.fault import Fault
from .replicas import MERGE_PATCH, RENEW_SECONDS, Replicas, timestamp
from .tracker import Json, Loaded, Objects

if TYPE_CHECKING:
    from corepy.kube.client import KubeClient

_RECHECK_SECONDS = 1
_PATIENCE_SECONDS = 2
_OBJECTS_AT_ONCE = 200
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
    pods: PodFinder | None = None
    """The running configuration's DNSReplica objects, and its pods."""

    def __init__(self, client: "KubeClient", objects: Objects, log: logging.Logger) -> None:
        self._client, self._objects, self._log = client, objects, log
        self._replicas = Replicas(client)
        self._writes: WeakKeyDictionary[Loaded, _Writes] = WeakKeyDictionary()
        self._failures: dict[str, object] = {}
        self._tried_to_join = asyncio.Event()

    @staticmethod
    def prepare(kubernetes: ObjectWatcher, on_change: Callable[..., None]) -> Watch:
        """In `link`."""
        kubernetes.need_rights(GROUP, ["dnsrecords/status", "dnsfaults/status"], ["patch"])
        kubernetes.need_rights(GROUP, ["dnsreplicas"], ["create", "patch", "delete"])
        return kubernetes.watch(
            API_VERSION, "DNSReplica", fields=["spec"], on_change=on_change, optional=True
        )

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
            pause = _RECHECK_SECONDS
            with self._reporting("renew its DNSReplica"):
                async with asyncio.timeout(RENEW_SECONDS + _PATIENCE_SECONDS):
                    await self._replicas.renew()
                    await self._replicas.delete_dead()
                pause = RENEW_SECONDS
            self._tried_to_join.set()
            await asyncio.sleep(pause)

    async def _keep_writing(self) -> None:
        changed = self._objects.changed
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RECHECK_SECONDS):
                    await changed.wait()
            changed.clear()
            alive = self._alive()
            for number, loaded in enumerate(self._objects.all(), 1):
                # Until it sees itself, it may not see the others either.
                if self._replicas.own_name not in alive:
                    break
                if status := next_status(loaded, self._replicas.own_name, alive):
                    await self._write(loaded, status)
                    alive = self._alive()
                if number % _OBJECTS_AT_ONCE == 0:
                    await asyncio.sleep(0)

    def _alive(self) -> set[str]:
        if not (self.watch and self.pods and self.watch.synced):
            return set()
        self._replicas.read(self.watch, self.pods)
        return self._replicas.alive()

    async def _write(self, loaded: Loaded, status: Json) -> None:
        metadata, writes = loaded.document["metadata"], self._writes.setdefault(loaded, _Writes())
        version = metadata.get("resourceVersion")
        if version == writes.version or monotonic() < writes.not_before:
            return
        plural = loaded.document["kind"].lower() + "s"
        path = f"/apis/{API_VERSION}/namespaces/{metadata['namespace']}/{plural}/{metadata['name']}"
        body = {"metadata": {"resourceVersion": version}, "status": status}
        writes.not_before = monotonic() + _RECHECK_SECONDS
        with self._reporting("write a status"):
            try:
                await self._client.request(
                    "PATCH", path + "/status", body=body, content_type=MERGE_PATCH
                )
            except ApiError as error:
                if error.status not in (404, 409):  # the watch will bring what has happened
                    raise
            writes.version, writes.count = version, writes.count + 1
            writes.not_before = monotonic() + RENEW_SECONDS * (writes.count >= _EAGER_WRITES)

    @contextmanager
    def _reporting(self, task: str) -> Iterator[None]:
        """No failure ends the work, and the same one is logged once."""
        try:
            yield
        except Exception as error:
            status = error.status if isinstance(error, ApiError) else type(error)
            if self._failures.get(task) != status:
                self._failures[task] = status
                cause = _NO_DEFINITIONS if status == 404 else str(error) or repr(error)
                self._log.warning("corepy cannot %s, so no object becomes Active: %s", task, cause)
        else:
            self._failures.pop(task, None)
