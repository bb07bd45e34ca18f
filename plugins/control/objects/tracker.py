"""DNSRecord and DNSFault objects, kept in force as they come, change and go."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from operator import attrgetter
from time import time
from typing import TYPE_CHECKING, Any

import msgspec

from corepy import now
from corepy.kube import ObjectWatcher, Watch

from ..crds import API_VERSION
from ..rules.allowance import Allowance, ConflictError, FullError, weight
from ..rules.fault import Fault
from ..rules.records import Override
from ..rules.tables import Table
from . import blocking
from .leases import Leases
from .specs import EVERY_NAMESPACE, read_fault, read_records
from .unreachable import UnreachablePods
from .usage import SharedUsage

if TYPE_CHECKING:
    from corepy.kube.client import KubeClient

Json = dict[str, Any]
KINDS = ("DNSRecord", "DNSFault")
_METADATA = ("uid", "generation", "resourceVersion", "creationTimestamp", "labels")
_FIELDS = ("spec", "status", *(f"metadata.{name}" for name in _METADATA))
_SETTLE_SECONDS = 0.1
"""So that a burst of changes beside a conflict is settled once."""


class LastValid(msgspec.Struct):
    """What an object was about when it was last in force. Its status keeps that as JSON."""

    generation: int
    spec: Json


@dataclass(eq=False)
class Loaded:
    """One generation of an object."""

    document: Json
    rules: list[Override | Fault] = field(default_factory=list)
    """A DNSRecord for which there is no room does not keep them."""
    size: int = 0
    """The weight of its rules. 0 if it is invalid."""
    in_force: bool = False
    problem: tuple[str, str] | None = None
    """The reason and the message, if it is not in force."""
    blocks: list[Override | Fault] = field(default_factory=list)
    """What acts in its place then."""
    last_valid: LastValid | None = None
    usage: SharedUsage | None = None
    seniority: tuple[str, ...] = ()
    """The same on every replica. In a conflict, the one that has acted for longer stays."""

    @cached_property
    def key(self) -> str:
        return "{namespace}/{name}".format_map(self.document["metadata"])

    @property
    def created(self) -> str:
        return str(self.document["metadata"].get("creationTimestamp") or "")

    @property
    def stored_status(self) -> Json:
        status = self.document.get("status")
        return status if isinstance(status, dict) else {}

    @property
    def status(self) -> Json:
        """Empty unless it is about this generation."""
        status, generation = self.stored_status, self.generation
        return status if generation and status.get("observedGeneration") == generation else {}

    @property
    def generation(self) -> int:
        generation = self.document["metadata"].get("generation")
        return generation if isinstance(generation, int) else 0

    @property
    def fault(self) -> Fault | None:
        return self.rules[0] if self.rules and isinstance(self.rules[0], Fault) else None


class _Group:
    """The objects of one kind in one namespace. No other's can take their room."""

    def __init__(self, kind: str, namespace: str) -> None:
        self.objects: dict[str, Loaded] = {}
        self.in_conflict: set[Loaded] = set()
        self.new_allowance = partial(Allowance, f"the {kind}s of the namespace {namespace}")
        self.allowance, self.for_blocks = self.new_allowance(), self.new_allowance(for_blocks=True)
        self.blanketed: set[Loaded] = set()
        """Those whose blocks found no room."""


class Objects:
    """There is one for the process, so a reload neither lifts a rule nor restarts its count."""

    client: "KubeClient | None" = None

    def __init__(self, records: Table[Override], faults: Table[Fault], log: logging.Logger) -> None:
        self._tables: dict[type, Table[Any]] = {Override: records, Fault: faults}
        self._log = log
        self._groups: dict[tuple[str, str], _Group] = {}
        self._unsettled: set[_Group] = set()
        self.source: ObjectSource | None = None
        self.to_report: dict[str, dict[Loaded, None]] = {}
        """By namespace, those whose status may need a write."""
        self.changed = asyncio.Event()
        self.leases, self.unreachable = Leases(), UnreachablePods(self._report_namespace)

    def all(self) -> list[Loaded]:
        return [loaded for group in self._groups.values() for loaded in group.objects.values()]

    def follow(self, source: "ObjectSource | None") -> None:
        self.source = source
        documents = [item for watch in source.watches for item in watch.all()] if source else []
        known = {id(loaded.document): loaded for loaded in self.all()}
        fresh = {_identity(item): item for item in documents if not known.pop(id(item), None)}
        for loaded in known.values():
            if _identity(loaded.document) not in fresh:
                self.update(loaded.document, None)
        for document in fresh.values():
            self.update(None, document)
        self.settle()

    def update(self, old: Json | None, new: Json | None) -> None:
        kind, namespace, name = _identity(new or old or {})
        group = self._groups.get((kind, namespace)) or _Group(kind, namespace)
        self._groups[kind, namespace] = group
        loaded = group.objects.get(name)
        self.leases.note(loaded.document if loaded else None, new)
        if loaded and new and _content(loaded.document) == _content(new):
            matters = self._read_status(group, loaded, new)
        else:
            matters = True
            if loaded:
                self._withdraw(group, group.objects.pop(name))
                self.reported(loaded)
            if new:
                group.objects[name] = self._load(group, new, loaded)
        if new:
            self.report(group.objects[name])
        if matters and group.in_conflict:
            if not self._unsettled:
                asyncio.get_running_loop().call_later(_SETTLE_SECONDS, self.settle)
            self._unsettled.add(group)
        if not group.objects:
            del self._groups[kind, namespace]

    def report(self, loaded: Loaded) -> None:
        if self.client:
            self.to_report.setdefault(_identity(loaded.document)[1], {})[loaded] = None
            self.changed.set()

    def _report_namespace(self, namespace: str | None) -> None:
        keys = [(kind, home) for kind in KINDS for home in (namespace or "", EVERY_NAMESPACE)]
        groups = filter(None, map(self._groups.get, keys)) if namespace else self._groups.values()
        for group in groups:
            for loaded in group.objects.values():
                self.report(loaded)

    def reported(self, loaded: Loaded) -> None:
        namespace = _identity(loaded.document)[1]
        self.to_report.get(namespace, {}).pop(loaded, None)
        if not self.to_report.get(namespace, True):
            del self.to_report[namespace]

    def _load(self, group: _Group, document: Json, before: Loaded | None) -> Loaded:
        loaded, (kind, *place) = Loaded(document), _identity(document)
        if before and _content(before.document)[0] == _content(document)[0]:
            loaded.last_valid = before.last_valid
        try:
            if kind == "DNSRecord":
                loaded.rules = [*read_records(document.get("spec"), *place)]
            else:
                self._adopt(loaded, read_fault(document.get("spec"), *place))
        except ValueError as error:
            self._read_status(group, loaded, document)
            self._refuse(group, loaded, "Invalid", error)
            return loaded
        self._read_status(group, loaded, document)
        loaded.size = sum(map(weight, loaded.rules))
        try:
            group.allowance.take(loaded.rules, loaded.size)
        except ConflictError as error:
            self._refuse(group, loaded, "Conflict", error)
        else:
            self._admit(group, loaded)
        return loaded

    def _adopt(self, loaded: Loaded, fault: Fault) -> None:
        loaded.rules, fault.seniority = [fault], (loaded.created, *_identity(loaded.document)[1:])
        fault.on_first_hit = lambda: None if fault.removed else self.report(loaded)
        if fault.spec.count and self.client:
            loaded.usage = SharedUsage(fault, loaded.document, lambda: self.client, self._log)
            fault.arbiter = loaded.usage.decide

    def _read_status(self, group: _Group, loaded: Loaded, document: Json) -> bool:
        """Whether its seniority has changed."""
        loaded.document, before = document, loaded.seniority
        started = str(loaded.status.get("startedAt") or "never")
        loaded.seniority = started, loaded.created, loaded.key
        if fault := loaded.fault:
            # So that it ends at one time on all replicas, and a restart does not revive it.
            with suppress(ValueError):
                fault.began = now() - max(0, time() - datetime.fromisoformat(started).timestamp())
        if loaded.usage:
            loaded.usage.read(document)
        if not loaded.in_force:
            with suppress(msgspec.DecodeError, RecursionError):
                text = str(loaded.stored_status.get("lastValid"))
                stored = msgspec.json.decode(text, type=LastValid)
                if not loaded.last_valid or stored.generation > loaded.last_valid.generation:
                    loaded.last_valid = stored
                    if loaded.problem:
                        self._block(group, loaded)
        return loaded.seniority != before

    def _admit(self, group: _Group, loaded: Loaded) -> None:
        self._unblock(group, loaded)
        group.in_conflict.discard(loaded)
        for rule in loaded.rules:
            self._tables[type(rule)].add_for_object(rule, loaded.key)
        loaded.in_force, loaded.problem = True, None

    def _withdraw(self, group: _Group, loaded: Loaded) -> None:
        if loaded.in_force:
            group.allowance.give_back(loaded.rules)
            loaded.last_valid = last_valid(loaded)
            self._lift(loaded)
        self._unblock(group, loaded)
        group.in_conflict.discard(loaded)

    def _lift(self, loaded: Loaded) -> None:
        loaded.in_force = False
        for rule in loaded.rules:
            self._tables[type(rule)].remove_for_object(rule)

    def _refuse(self, group: _Group, loaded: Loaded, reason: str, error: ValueError) -> None:
        before, loaded.problem = loaded.problem, (reason, str(error)[:1000])
        if reason == "Conflict":
            group.in_conflict.add(loaded)
        if isinstance(error, FullError) and not loaded.fault:
            loaded.rules = []
        if before is None:
            self._block(group, loaded)
        if loaded.problem != before:
            blocked = "; until then its names get SERVFAIL" * bool(loaded.blocks)
            text, kind = "%s %s is not in force: %s%s", loaded.document["kind"]
            self._log.warning(text, kind, loaded.key, loaded.problem[1], blocked)
            self.report(loaded)

    def _block(self, group: _Group, loaded: Loaded) -> None:
        self._unblock(group, loaded)
        kind, *place = _identity(loaded.document)
        specs = loaded.document.get("spec"), loaded.last_valid and loaded.last_valid.spec
        loaded.blocks = [rule for spec in specs for rule in blocking.blocks(kind, spec, *place)]
        try:
            group.for_blocks.take(loaded.blocks)
        except ConflictError:
            group.blanketed.add(loaded)
            loaded.blocks = [blocking.block_outside(kind, *place)]
        for rule in loaded.blocks:
            self._tables[type(rule)].add_for_object(rule, None)

    def _unblock(self, group: _Group, loaded: Loaded) -> None:
        rules, loaded.blocks = loaded.blocks, []
        if loaded not in group.blanketed:
            group.for_blocks.give_back(rules)
        group.blanketed.discard(loaded)
        for rule in rules:
            self._tables[type(rule)].remove_for_object(rule)

    def settle(self) -> None:
        """Decide conflicts in an order that does not depend on how the changes came here."""
        while self._unsettled:
            group = self._unsettled.pop()
            while (refusals := _refusals(group)) is None:
                pass
            winners = group.in_conflict - refusals.keys()
            for loaded in winners:
                self._unblock(group, loaded)
            for loaded, error in refusals.items():
                if loaded.in_force:
                    group.allowance.give_back(loaded.rules)
                    self._lift(loaded)
                self._refuse(group, loaded, "Conflict", error)
            for loaded in winners:
                group.allowance.take(loaded.rules, loaded.size)
                self._admit(group, loaded)
                self.report(loaded)


def _refusals(group: _Group) -> dict[Loaded, ConflictError] | None:
    """Who is left out if the senior go first. None if more rules were read, to try again with."""
    # Those in force go together, so only their records that others want need another look.
    wanted = (rule for loaded in group.in_conflict for rule in loaded.rules)
    contested = {rival for rule in wanted for rival in group.allowance.rivals(rule)}
    owners = {rival.object for rival in contested}
    trial, refusals = group.new_allowance(), {}
    for loaded in sorted(group.objects.values(), key=attrgetter("seniority")):
        rules = loaded.rules
        if loaded.in_force:
            rules = [x for x in rules if x in contested] if loaded.key in owners else []
        try:
            trial.take(rules, loaded.size)
        except ConflictError as error:
            refusals[loaded] = error.with_traceback(None)
            continue
        if loaded.size and not loaded.rules:
            loaded.rules = [*read_records(loaded.document["spec"], *_identity(loaded.document)[1:])]
            return None
    return refusals


def last_valid(loaded: Loaded) -> LastValid | None:
    if not loaded.in_force:
        return loaded.last_valid
    essence = blocking.essence(loaded.document["kind"], loaded.document["spec"])
    return LastValid(loaded.generation, essence)


class ObjectSource:
    """The watches of one reading of the Corefile. Make it in `link`."""

    objects: Objects | None = None

    def __init__(self, kubernetes: ObjectWatcher) -> None:
        self.watches: list[Watch] = [
            kubernetes.watch(
                API_VERSION, kind, fields=_FIELDS, on_change=self._changed, optional=True
            )
            for kind in KINDS
        ]

    def _changed(self, old: Json | None, new: Json | None) -> None:
        if self.objects and self.objects.source is self:
            self.objects.update(old, new)


def _identity(document: Json) -> tuple[str, str, str]:
    return document["kind"], document["metadata"]["namespace"], document["metadata"]["name"]


def _content(document: Json) -> tuple[object, ...]:
    metadata = document["metadata"]
    return metadata.get("uid"), metadata.get("generation"), document.get("spec")
