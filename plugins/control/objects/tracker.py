"""DNSRecord and DNSFault objects, kept in force as they come, change and go.

A small object that has room and no rival acts at once. All else is settled between queries, in an
order that does not depend on how the changes came here.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec

from corepy import Steps, run_at_once, run_between_queries
from corepy.kube import ApiError

from ..crds import path_of
from ..rules.allowance import ConflictError, RecordSets
from ..rules.fault import Fault
from ..rules.records import Override
from ..rules.tables import Table
from . import blocking
from .leases import Leases
from .limits import SMALL_BYTES, Json, Outline, Room, Shares, is_small, outlined
from .loaded import Loaded, Reading, Rules, content, identity
from .specs import EVERY_NAMESPACE
from .unreachable import UnreachablePods
from .usage import SharedUsage

if TYPE_CHECKING:
    from corepy.kube.client import KubeClient

KINDS = ("DNSRecord", "DNSFault")
_SETTLE_SECONDS = 0.1
"""So that a burst of changes beside a conflict is settled once."""
_RETRY_SECONDS = 1
_FETCH_SECONDS = 10


class _Group:
    """The objects of one kind in one namespace."""

    def __init__(self, kind: str, namespace: str) -> None:
        self.kind, self.namespace = kind, namespace
        self.objects: dict[str, Loaded] = {}
        self.size = 0
        """Of all of them, with room or without."""
        self.records = RecordSets()
        """Those in force."""
        self.in_conflict: set[Loaded] = set()
        """Those that have room, but whose records do not go with others."""
        self.unread: set[Loaded] = set()
        """Those with no room even for their names."""
        self.blanket: Rules = []
        """What acts in place of all of those."""
        self.is_unsettled = False

    def has(self, loaded: Loaded) -> bool:
        return self.objects.get(identity(loaded.document)[2]) is loaded


class Objects:
    """There is one for the process, so a reload neither lifts a rule nor restarts its count."""

    client: "KubeClient | None" = None
    source: object = None
    """Whose watches it follows."""

    def __init__(self, records: Table[Override], faults: Table[Fault], log: logging.Logger) -> None:
        self._tables: dict[type, Table[Any]] = {Override: records, Fault: faults}
        self._log = log
        self._groups: dict[tuple[str, str], _Group] = {}
        self._shares = Shares()
        self._settling: dict[_Group, asyncio.Task[None]] = {}
        self._turn = asyncio.Lock()
        """Namespaces take turns, and one large object is in memory at a time."""
        self.to_report: dict[str, dict[Loaded, None]] = {}
        """By namespace, those whose status may need a write."""
        self.changed, self.caught_up = asyncio.Event(), asyncio.Event()
        self.leases, self.unreachable = Leases(), UnreachablePods(self._report_namespace)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            for task in (tasks := list(self._settling.values())):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def all(self) -> list[Loaded]:
        return [loaded for group in self._groups.values() for loaded in group.objects.values()]

    def get(self, kind: str, namespace: str, name: str) -> Loaded | None:
        group = self._groups.get((kind, namespace))
        return group.objects.get(name) if group else None

    def update(self, old: Json | None, new: Json | None) -> None:
        kind, namespace, name = identity(new or old or {})
        group = self._groups.get((kind, namespace)) or _Group(kind, namespace)
        self._groups[kind, namespace] = group
        before, was_over = group.objects.get(name), group.size > self._shares.limit
        self.leases.note(before.document if before else None, new)
        if before and new and content(before.document) == content(new):
            loaded: Loaded | None = before
            if not self._take_status(group, before, new):
                return
        else:
            loaded = self._replace(group, name, new)
        is_simple = not was_over and group.size <= self._shares.limit
        if loaded and is_simple and not loaded.is_read_for(Room.RULES) and _is_small(loaded):
            reading = run_at_once(loaded.reading(loaded.document, Room.RULES))
            self._apply(group, loaded, Room.RULES, reading)
        is_read = not loaded or loaded.is_read_for(Room.RULES)
        if not (is_simple and is_read) or group.in_conflict or group.is_unsettled:
            self._unsettle(group)
        elif loaded:
            self._decide(loaded)
        if not group.objects:
            del self._groups[kind, namespace]

    def _take_status(self, group: _Group, loaded: Loaded, document: Json) -> bool:
        """Whether that may change a verdict."""
        seniority, size, loaded.document = loaded.seniority, loaded.size, document
        loaded.read_status()
        self._resize(group, loaded.size - size)
        self.report(loaded)
        has_moved = loaded.seniority > seniority or (
            loaded.seniority < seniority and not loaded.in_force
        )
        is_read = loaded.room is None or loaded.is_read_for(loaded.room)
        if matters := has_moved or loaded.size != size or not is_read:
            loaded.is_decided = False
        return matters

    def _replace(self, group: _Group, name: str, document: Json | None) -> Loaded | None:
        before, loaded = group.objects.pop(name, None), None
        acting = before and (before.replaces or before)
        if before:
            self.reported(before)
        if document:
            loaded = group.objects[name] = Loaded(document, replaces=acting)
            loaded.read_status()
            if before and content(before.document)[0] == content(document)[0]:
                loaded.earlier = before.last_valid
        elif acting:
            self._withdraw(group, acting)
        self._resize(group, (loaded.size if loaded else 0) - (before.size if before else 0))
        return loaded

    def _resize(self, group: _Group, growth: int) -> None:
        if not growth:
            return
        limit, group.size = self._shares.limit, group.size + growth
        self._shares.change(group.size - growth, group.size)
        if limit != self._shares.limit:
            for other in self._groups.values():
                if other.size > min(limit, self._shares.limit):
                    self._unsettle(other)

    # For the status

    def _decide(self, loaded: Loaded) -> None:
        if not loaded.is_decided:
            loaded.is_decided = True
            self.report(loaded)

    def report(self, loaded: Loaded) -> None:
        if self.client:
            self.to_report.setdefault(identity(loaded.document)[1], {})[loaded] = None
            self.changed.set()

    def _report_hit(self, key: tuple[str, str, str]) -> None:
        if loaded := self.get(*key):
            self.report(loaded)

    def _report_namespace(self, namespace: str | None) -> None:
        keys = [(kind, home) for kind in KINDS for home in (namespace or "", EVERY_NAMESPACE)]
        groups = filter(None, map(self._groups.get, keys)) if namespace else self._groups.values()
        for group in groups:
            for loaded in group.objects.values():
                self.report(loaded)

    def reported(self, loaded: Loaded) -> None:
        namespace = identity(loaded.document)[1]
        self.to_report.get(namespace, {}).pop(loaded, None)
        if not self.to_report.get(namespace, True):
            del self.to_report[namespace]

    # One object's rules. Each of these is done in one go, so no query falls between two states.

    def _apply(self, group: _Group, loaded: Loaded, room: Room, reading: Reading) -> None:
        self._withdraw(group, loaded.replaces or loaded)
        loaded.room, loaded.replaces, loaded.usage = room, None, None
        loaded.rules, loaded.essence, error, blocks, loaded.earlier = reading
        loaded.known_last_valid = loaded.stored_status.get("lastValid")
        if fault := loaded.fault:
            self._adopt(loaded, fault)
        if room is Room.NOTHING:
            self._cover(group, loaded)
        if room is not Room.RULES:
            cause = self._shares.refusal(group.kind, group.namespace)
            self._refuse(loaded, "Conflict", cause, blocks)
        elif error is not None:
            self._refuse(loaded, "Invalid", error, blocks)
        elif conflict := self._admit(group, loaded):
            group.in_conflict.add(loaded)
            self._refuse(loaded, "Conflict", conflict, blocks)

    def _adopt(self, loaded: Loaded, fault: Fault) -> None:
        fault.seniority = loaded.created, *identity(loaded.document)[1:]
        fault.on_first_hit = partial(self._report_hit, identity(loaded.document))
        if fault.spec.count and self.client:
            loaded.usage = SharedUsage(fault, loaded.document, lambda: self.client, self._log)
            fault.arbiter = loaded.usage.decide
        loaded.read_status()

    def _admit(self, group: _Group, loaded: Loaded) -> str | None:
        """Why not, if it does not go with those in force."""
        try:
            group.records.take(loaded.rules)
        except ConflictError as error:
            return str(error)
        self._add(loaded.rules, loaded.key)
        self._remove(loaded.blocks)
        group.in_conflict.discard(loaded)
        loaded.in_force, loaded.problem, loaded.blocks = True, None, []
        self.report(loaded)
        return None

    def _withdraw(self, group: _Group, loaded: Loaded) -> None:
        if loaded.in_force:
            group.records.give_back(loaded.rules)
            self._remove(loaded.rules)
            loaded.earlier, loaded.in_force = loaded.essence, False
        self._remove(loaded.blocks)
        loaded.blocks = []
        group.in_conflict.discard(loaded)
        group.unread.discard(loaded)
        if not group.unread:
            self._remove(group.blanket)
            group.blanket = []

    def _cover(self, group: _Group, loaded: Loaded) -> None:
        group.unread.add(loaded)
        if not group.blanket:
            group.blanket = [blocking.block_outside(group.kind, group.namespace)]
            self._add(group.blanket, None)

    def _refuse(self, loaded: Loaded, reason: str, cause: str, blocks: Rules | None) -> None:
        """Without `blocks`, it has them already."""
        if blocks is not None:
            loaded.blocks = blocks
            self._add(blocks, None)
        before, loaded.problem = loaded.problem, (reason, cause[:1000])
        if loaded.problem != before:
            text, kind = "%s %s is not in force: %s%s", loaded.document["kind"]
            self._log.warning(text, kind, loaded.key, cause[:1000], loaded.effect)
            self.report(loaded)

    def _add(self, rules: Rules, key: str | None) -> None:
        for rule in rules:
            self._tables[type(rule)].add_for_object(rule, key)

    def _remove(self, rules: Rules) -> None:
        for rule in rules:
            self._tables[type(rule)].remove_for_object(rule)

    # Between queries

    def _unsettle(self, group: _Group) -> None:
        group.is_unsettled = True
        if group not in self._settling:
            self._settling[group] = asyncio.create_task(self._keep_settling(group))

    async def _keep_settling(self, group: _Group) -> None:
        failure = None
        try:
            await asyncio.sleep(0)  # `update` goes on first, even if tasks start eagerly
            while group.is_unsettled:
                group.is_unsettled, pause = False, _SETTLE_SECONDS
                try:
                    await self._settle(group)
                except Exception as error:
                    group.is_unsettled, pause = True, _RETRY_SECONDS
                    if failure != (failure := str(error) or repr(error)):
                        text = "cannot read the %ss of the namespace %s, and will try again: %s"
                        is_fault = not isinstance(error, ApiError | TimeoutError)
                        details = group.kind, group.namespace, failure
                        self._log.warning(text, *details, exc_info=is_fault)
                await asyncio.sleep(pause)
        finally:
            del self._settling[group]

    async def _settle(self, group: _Group) -> None:
        async with self._turn:
            await asyncio.sleep(0)  # or many namespaces could go in one turn of the loop
            limit, members = self._shares.limit, sorted(group.objects.values(), key=_seniority)
            rooms = self._shares.divide([loaded.size for loaded in members])
            due = await run_between_queries(_finding_due(members, rooms))
        for loaded, room in due:
            async with self._turn:
                if self._shares.limit != limit:
                    group.is_unsettled = True
                    return
                await self._read(group, loaded, room)
        async with self._turn:
            await run_between_queries(self._deciding(group, members, rooms))

    async def _read(self, group: _Group, loaded: Loaded, room: Room) -> None:
        await asyncio.sleep(0)
        document = whole = loaded.document
        parts = document.get("spec"), loaded.stored_status.get("lastValid")
        if not group.has(loaded):
            return
        if room is not Room.NOTHING and any(isinstance(part, Outline) for part in parts):
            whole = await self._fetch(document)
            if content(outlined(whole)) != content(document):
                group.is_unsettled = True  # its watch is about to bring the change
                return
        reading = await run_between_queries(loaded.reading(whole, room))
        await asyncio.sleep(0)
        if group.has(loaded) and not loaded.is_read_for(room):
            self._apply(group, loaded, room, reading)
            loaded.known_last_valid = parts[1]

    async def _fetch(self, document: Json) -> Json:
        """As a listing, which needs no further right. Without a spec if the object is gone."""
        if not self.client:
            raise ApiError(0, "there is no API server")
        collection, _, name = path_of(document).rpartition("/")
        async with asyncio.timeout(_FETCH_SECONDS):
            only = {"fieldSelector": f"metadata.name={name}"}
            found = (await self.client.request("GET", collection, params=only))["items"]
        return document | (found[0] if found else {"spec": None})

    def _deciding(self, group: _Group, members: list[Loaded], rooms: list[Room]) -> Steps[None]:
        """The senior go first. What comes meanwhile unsettles the group again."""
        if group.in_conflict:
            refusals = yield from _refusing(group, members)
            for loaded, cause in refusals.items():
                blocks = None
                if loaded.in_force and loaded.essence:
                    spec = msgspec.json.decode(loaded.essence.spec)
                    blocks = yield from loaded.blocking(spec, None)
                if group.has(loaded):
                    if blocks is not None:
                        self._withdraw(group, loaded)
                        group.in_conflict.add(loaded)
                    self._refuse(loaded, "Conflict", cause, blocks)
                yield
            for loaded in members:
                is_winner = loaded in group.in_conflict and loaded not in refusals
                if is_winner and group.has(loaded) and self._admit(group, loaded):
                    group.is_unsettled = True
                yield
        for loaded, room in zip(members, rooms, strict=True):
            if not loaded.is_decided and group.has(loaded) and loaded.is_read_for(room):
                self._decide(loaded)
            yield


_seniority = attrgetter("seniority")


def _is_small(loaded: Loaded) -> bool:
    stored = loaded.stored_status.get("lastValid")
    earlier = len(loaded.earlier.spec) if loaded.earlier else 0
    is_whole = not isinstance(stored, Outline)
    return is_whole and is_small(loaded.document.get("spec")) and earlier <= SMALL_BYTES


def _finding_due(members: list[Loaded], rooms: list[Room]) -> Steps[list[tuple[Loaded, Room]]]:
    """Those that must be read. Those that give memory back go first."""
    due: dict[Room, list[tuple[Loaded, Room]]] = {Room.NOTHING: [], Room.NAMES: [], Room.RULES: []}
    for loaded, room in zip(members, rooms, strict=True):
        if not loaded.is_read_for(room):
            loaded.is_decided = False
            due[room].append((loaded, room))
        yield
    return [pair for pairs in due.values() for pair in pairs]


def _refusing(group: _Group, members: list[Loaded]) -> Steps[dict[Loaded, str]]:
    """Who is left out, and why."""
    # Those in force go together, so only their records that others want need another look.
    contested: set[Override] = set()
    for loaded in list(group.in_conflict):
        for rule in loaded.rules:
            rivals = group.records.rivals(rule)
            if rivals and next(iter(rivals)) not in contested:
                contested.update(rivals)
        yield
    owners = {rival.object for rival in contested}
    trial, refusals = RecordSets(), {}
    for loaded in members:
        try:
            if loaded in group.in_conflict:
                trial.take(loaded.rules)
            elif loaded.in_force and loaded.key in owners:
                trial.take([rule for rule in loaded.rules if rule in contested])
        except ConflictError as error:
            refusals[loaded] = str(error)
        yield
    return refusals
