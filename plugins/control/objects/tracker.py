"""DNSRecord and DNSFault objects, kept in force as they come, change and go."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from time import time
from typing import Any

from corepy import now
from corepy.kube import ObjectWatcher, Watch

from ..crds import API_VERSION
from ..rules.fault import Fault
from ..rules.records import Override
from ..rules.tables import Table
from .specs import read_fault, read_records

Json = dict[str, Any]
KINDS = ("DNSRecord", "DNSFault")
_METADATA = ("uid", "generation", "resourceVersion", "creationTimestamp")
_FIELDS = ("spec", "status", *(f"metadata.{name}" for name in _METADATA))


@dataclass(eq=False)
class Loaded:
    """One generation of an object."""

    document: Json
    rules: list[Override] | list[Fault] = field(default_factory=list)
    problem: tuple[str, str] | None = None
    """The reason and the message, if it is not in force."""

    @property
    def key(self) -> str:
        return "{namespace}/{name}".format_map(self.document["metadata"])

    @property
    def status(self) -> Json:
        """Empty unless it is about this generation."""
        status, generation = self.document.get("status"), self.generation
        current = generation and isinstance(status, dict) and status.get("observedGeneration")
        return self.document["status"] if current and current == generation else {}

    @property
    def generation(self) -> object:
        return self.document["metadata"].get("generation")

    @property
    def seniority(self) -> tuple[str, str]:
        """The same on every replica. In a conflict, the one that has acted for longer stays."""
        return str(self.status.get("startedAt") or "never"), self.key


class Objects:
    """There is one for the process, so a reload neither lifts a rule nor restarts its count."""

    def __init__(self, records: Table[Override], faults: Table[Fault], log: logging.Logger) -> None:
        self._tables: dict[str, Table[Any]] = {"DNSRecord": records, "DNSFault": faults}
        self._log = log
        self._loaded: dict[tuple[str, str], dict[str, Loaded]] = {}
        """By kind and namespace, then by name."""
        self._refused: set[tuple[str, str]] = set()
        """Where an object is in conflict."""
        self.source: ObjectSource | None = None
        self.changed = asyncio.Event()

    def all(self) -> list[Loaded]:
        return [loaded for group in self._loaded.values() for loaded in group.values()]

    def follow(self, source: "ObjectSource | None") -> None:
        self.source = source
        documents = [item for watch in source.watches for item in watch.all()] if source else []
        present = set(map(_identity, documents))
        for loaded in self.all():
            if _identity(loaded.document) not in present:
                self.update(loaded.document, None)
        for document in documents:
            self.update(None, document)

    def update(self, old: Json | None, new: Json | None) -> None:
        kind, namespace, name = _identity(new or old or {})
        group = self._loaded.setdefault((kind, namespace), {})
        loaded = group.get(name)
        if loaded and new and _content(loaded.document) == _content(new):
            loaded.document = new
        else:
            if loaded:
                self._withdraw(group.pop(name))
            if new:
                group[name] = self._load(new)
        if new:
            _count_duration_from_start(group[name])
        if (kind, namespace) in self._refused:
            self._settle_conflicts(kind, namespace)
        if not group:
            del self._loaded[kind, namespace]
        self.changed.set()

    def _load(self, document: Json) -> Loaded:
        loaded, (kind, *place) = Loaded(document), _identity(document)
        try:
            if kind == "DNSRecord":
                loaded.rules = read_records(document.get("spec"), *place)
            else:
                fault = read_fault(document.get("spec"), *place)
                fault.seniority = str(document["metadata"].get("creationTimestamp") or ""), *place
                loaded.rules = [fault]
        except ValueError as error:
            self._refuse(loaded, "Invalid", error)
        else:
            self._admit(loaded)
        return loaded

    def _admit(self, loaded: Loaded) -> None:
        """All of its rules, or none."""
        kind, namespace, _ = _identity(loaded.document)
        try:
            for rule in loaded.rules:
                self._tables[kind].add_for_object(rule, loaded.key)
        except ValueError as error:
            self._withdraw(loaded)
            self._refused.add((kind, namespace))
            self._refuse(loaded, "Conflict", error)
        else:
            loaded.problem = None

    def _withdraw(self, loaded: Loaded) -> None:
        for rule in loaded.rules:
            self._tables[loaded.document["kind"]].remove_for_object(rule)

    def _refuse(self, loaded: Loaded, reason: str, error: ValueError) -> None:
        before, loaded.problem = loaded.problem, (reason, str(error)[:1000])
        if loaded.problem != before:
            kind = loaded.document["kind"]
            self._log.warning("%s %s is not in force: %s", kind, loaded.key, loaded.problem[1])

    def _settle_conflicts(self, kind: str, namespace: str) -> None:
        """In an order that does not depend on how the changes reached this replica."""
        self._refused.discard((kind, namespace))
        sound = [loaded for loaded in self._loaded[kind, namespace].values() if loaded.rules]
        # Faults never clash. They are refused only at their limit.
        again = [loaded for loaded in sound if kind == "DNSRecord" or loaded.problem]
        for loaded in again:
            self._withdraw(loaded)
        for loaded in sorted(again, key=lambda loaded: loaded.seniority):
            self._admit(loaded)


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


def _count_duration_from_start(loaded: Loaded) -> None:
    """So that a fault ends at one time on all replicas, and a restart does not revive it."""
    if loaded.rules and isinstance(fault := loaded.rules[0], Fault):
        with suppress(ValueError):
            started = datetime.fromisoformat(str(loaded.status.get("startedAt"))).timestamp()
            fault.began = now() - max(0, time() - started)
