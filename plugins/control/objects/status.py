"""An object's status. Each replica signs it, and the last one to do so sets Active.

Every write names the resourceVersion that it was made from, so none undoes another. A replica that
starts later need not sign what is Active. It joins, lists the objects, and is not ready until it
acts on those; and the others list the replicas after they have seen an object, and before they call
it Active. So one of the two listings shows what the watches have not brought yet.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count
from time import monotonic
from typing import TYPE_CHECKING

import msgspec

from corepy.kube import ApiError, ObjectWatcher, PodFinder, Watch

from ..crds import API_VERSION, GROUP, MERGE_PATCH, path_of
from .limits import Json, outline_of_last_valid
from .loaded import Loaded
from .replicas import RENEW_SECONDS, Replicas, other_servers, timestamp
from .tracker import Objects

if TYPE_CHECKING:
    from corepy.kube.client import KubeClient

_RECHECK_SECONDS = 1
_PATIENCE_SECONDS = 2
_OBJECTS_AT_ONCE = 200
_WRITES_AT_ONCE = 10
_EAGER_WRITES = 20
"""Then an object's writes are spaced out, in case replicas of two versions disagree about it."""
_NO_DEFINITIONS = "its CustomResourceDefinitions are not installed; `corepy up` installs them"


def next_status(
    loaded: Loaded, own_name: str, alive: set[str], unreachable: list[str], others: list[str]
) -> Json | None:
    """What this replica should write, if anything. A null takes a field out."""
    stored, valid = loaded.stored_status, loaded.last_valid
    facts: Json = {"unreachablePods": unreachable or None}
    if valid:
        text = msgspec.json.encode(valid).decode()
        if stored.get("lastValid") != outline_of_last_valid(loaded.document["kind"], text):
            facts["lastValid"] = text
    if loaded.document["kind"] == "DNSFault":
        has_hit = loaded.fault and loaded.fault.hits
        facts["firstHitAt"] = loaded.status.get("firstHitAt") or (timestamp() if has_hit else None)
        if (stored.get("usage") or {}).get("generation") != loaded.generation:
            facts["usage"] = None
    news = {word: value for word, value in facts.items() if stored.get(word) != value}
    return news | (_progress(loaded, own_name, alive, unreachable, others) or {}) or None


def _condition(loaded: Loaded) -> Json:
    return next((c for c in loaded.status.get("conditions") or () if c.get("type") == "Active"), {})


def _is_final(loaded: Loaded) -> bool:
    """Whether only a change can call for another status, and not the passing of time."""
    reason, fault = _condition(loaded).get("reason"), loaded.fault
    return reason != "Pending" and not (reason == "Applied" and fault and fault.spec.duration)


def _is_due(loaded: Loaded) -> bool:
    """Whether its verdict stands, and its last write has come back."""
    is_current = loaded.document["metadata"].get("resourceVersion") != loaded.written_version
    return loaded.is_decided and is_current and monotonic() >= loaded.no_write_before


def _makes_active(loaded: Loaded, status: Json) -> bool:
    reasons = [condition["reason"] for condition in status.get("conditions", ())]
    return reasons == ["Applied"] and _condition(loaded).get("reason") != "Applied"


def _progress(
    loaded: Loaded, own_name: str, alive: set[str], unreachable: list[str], others: list[str]
) -> Json | None:
    status, old, fault = loaded.status, _condition(loaded), loaded.fault
    signed, started = set(status.get("replicas") or ()), status.get("startedAt")
    if loaded.problem:
        (reason, message), signed, started = loaded.problem, set(), None
        message += loaded.effect
    elif old.get("reason") in ("Expired", "UsedUp"):
        return None
    elif fault and fault.used_up:
        reason, message = "UsedUp", f"it has hit {fault.usage.hits} of {fault.spec.count} look-ups"
    elif fault and fault.expired:
        reason, message = "Expired", "its duration is over"
    elif others:
        cause = f"the pod {others[0]} answers a share of the queries, and is not corepy's"
        reason, message = "Pending", f"{cause}; run corepy up"
    elif old.get("reason") != "Applied" and (waiting := alive - signed - {own_name}):
        reason, message = "Pending", f"waiting for the replicas {', '.join(sorted(waiting))}"
    else:
        reason, message = "Applied", "every replica acts on it"
        message += f", but it cannot reach {'; '.join(unreachable)}" * bool(unreachable)
    is_outdated = (reason == "Applied" or others) and old.get("message") != message
    if (
        old.get("reason") == reason
        and not is_outdated
        and (reason != "Pending" or own_name in signed)
    ):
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


class StatusWriter:
    """It lasts across reloads, for as long as the cluster stays the same."""

    watch: Watch | None = None
    pods: PodFinder | None = None
    """The running configuration's DNSReplica objects, and its pods."""

    def __init__(self, client: "KubeClient", objects: Objects, log: logging.Logger) -> None:
        self._client, self._objects, self._log = client, objects, log
        self._replicas = Replicas(client)
        self._failures: dict[str, object] = {}
        self._tried_to_join = asyncio.Event()
        self._others: list[str] = []

    @staticmethod
    def prepare(kubernetes: ObjectWatcher, on_change: Callable[..., None]) -> Watch:
        """In `link`."""
        kubernetes.need_rights(GROUP, ["dnsrecords/status", "dnsfaults/status"], ["patch"])
        kubernetes.need_rights(GROUP, ["dnsfaults/status"], ["get"])
        kubernetes.need_rights(GROUP, ["dnsrecords", "dnsfaults"], ["delete"])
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

    async def join(self) -> None:
        """Try once more, if the API server was away at the start."""
        if not self._replicas.has_joined:
            with self._reporting("renew its DNSReplica"):
                await asyncio.wait_for(self._replicas.renew(), _PATIENCE_SECONDS)

    async def _keep_renewing(self) -> None:
        while True:
            pause = _RECHECK_SECONDS
            with self._reporting("renew its DNSReplica"):
                async with asyncio.timeout(RENEW_SECONDS + _PATIENCE_SECONDS):
                    await self._replicas.renew()
                    await self._replicas.delete_dead()
                pause = RENEW_SECONDS
            self._tried_to_join.set()
            with self._reporting("delete an object whose lease is over", "it goes on acting"):
                await asyncio.wait_for(self._delete_lapsed(), _PATIENCE_SECONDS)
            await asyncio.sleep(pause)

    async def _keep_writing(self) -> None:
        changed = self._objects.changed
        await self._objects.caught_up.wait()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RECHECK_SECONDS):
                    await changed.wait()
            changed.clear()
            if await self._report_some():
                changed.set()

    async def _report_some(self) -> bool:
        """A few objects of each namespace, so that none waits behind another's thousands."""
        objects, own_name, has_written = self._objects, self._replicas.own_name, False
        others = other_servers(self.pods) if self.pods else []
        if others != self._others:
            self._others = others
            for loaded in objects.all():
                objects.report(loaded)
        numbers = count(1)
        for namespace in list(objects.to_report):
            written, alive = 0, self._alive()
            listed: set[str] | None = None
            for loaded in list(objects.to_report.get(namespace, ())):
                if next(numbers) % _OBJECTS_AT_ONCE == 0:
                    await asyncio.sleep(0)
                # Until it sees itself, it may not see the others either.
                if own_name not in alive or written >= _WRITES_AT_ONCE:
                    break
                if not self._is_wanted(loaded, namespace):
                    continue
                status = self._next_status(loaded, alive | (listed or set()))
                if status and listed is None and _makes_active(loaded, status):
                    with self._reporting("list the replicas"):
                        listed = await self._replicas.listed()
                    if listed is None:
                        return False
                    if not self._is_wanted(loaded, namespace):
                        continue
                    status = self._next_status(loaded, alive | listed)
                if status:
                    await self._write(loaded, status)
                    written, alive, has_written = written + 1, alive | self._alive(), True
                elif _is_final(loaded):
                    objects.reported(loaded)
        return has_written

    def _is_wanted(self, loaded: Loaded, namespace: str) -> bool:
        return loaded in self._objects.to_report.get(namespace, ()) and _is_due(loaded)

    def _next_status(self, loaded: Loaded, alive: set[str]) -> Json | None:
        own_name, unreachable = self._replicas.own_name, self._unreachable(loaded)
        return next_status(loaded, own_name, alive, unreachable, self._others)

    def _unreachable(self, loaded: Loaded) -> list[str]:
        own = self.pods.service_addresses() if self.pods else ()
        return self._objects.unreachable.of(loaded.rules[0].scope, own) if loaded.in_force else []

    async def _delete_lapsed(self) -> None:
        for document in self._objects.leases.lapsed():
            # A renewal that this replica has not seen yet makes the deletion fail.
            body = {"preconditions": {"resourceVersion": document["metadata"]["resourceVersion"]}}
            try:
                await self._client.request("DELETE", path_of(document), body=body)
            except ApiError as error:
                if error.status not in (404, 409):
                    raise

    def _alive(self) -> set[str]:
        if not (self.watch and self.pods and self.watch.synced):
            return set()
        self._replicas.read(self.watch, self.pods)
        return self._replicas.alive()

    async def _write(self, loaded: Loaded, status: Json) -> None:
        version = loaded.document["metadata"].get("resourceVersion")
        path = path_of(loaded.document)
        body = {"metadata": {"resourceVersion": version}, "status": status}
        loaded.no_write_before = monotonic() + _RECHECK_SECONDS
        if started := status.get("startedAt"):
            # Or a newcomer could push it out before the watch brings this write back.
            loaded.seniority = started, *loaded.seniority[1:]
        with self._reporting("write a status"):
            try:
                await self._client.request(
                    "PATCH", path + "/status", body=body, content_type=MERGE_PATCH
                )
            except ApiError as error:
                if error.status not in (404, 409):  # the watch will bring what has happened
                    raise
            loaded.written_version, loaded.writes = version, loaded.writes + 1
            loaded.no_write_before = monotonic() + RENEW_SECONDS * (loaded.writes >= _EAGER_WRITES)

    @contextmanager
    def _reporting(self, task: str, effect: str = "no object becomes Active") -> Iterator[None]:
        """No failure ends the work, and the same one is logged once."""
        try:
            yield
        except Exception as error:
            status = error.status if isinstance(error, ApiError) else type(error)
            if self._failures.get(task) != status:
                self._failures[task] = status
                cause = _NO_DEFINITIONS if status == 404 else str(error) or repr(error)
                self._log.warning("corepy cannot %s, so %s: %s", task, effect, cause)
        else:
            self._failures.pop(task, None)
