"""The kinds of object that DNS reads, and the store's table for each."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .. import entries, objects
from ..store import Store, Table
from . import metrics

_MAY_HOLD_AN_ADDRESS = ",".join(f"status.phase!={phase}" for phase in entries.FINISHED_PHASES)


@dataclass(frozen=True)
class Resource:
    name: str
    shape: type[objects.Object]
    table: Table[Any, Any]
    group: str = ""
    field_selector: str = ""
    on_event: Callable[[objects.Object], None] | None = None

    @property
    def path(self) -> str:
        return f"/apis/{self.group}/v1/{self.name}" if self.group else f"/api/v1/{self.name}"

    @property
    def selectors(self) -> dict[str, str]:
        given = {"labelSelector": self.table.selector.text, "fieldSelector": self.field_selector}
        return {parameter: text for parameter, text in given.items() if text}


def resources_of(store: Store, *, endpoints: bool, pods: bool) -> list[Resource]:
    wanted = [
        Resource("namespaces", objects.Namespace, store.namespaces),
        Resource("services", objects.Service, store.services),
    ]
    if endpoints:
        timer = functools.partial(_time_programming, store)
        shape, group = objects.EndpointSlice, "discovery.k8s.io"
        wanted.append(Resource("endpointslices", shape, store.slices, group, on_event=timer))
    if pods:
        wanted.append(Resource("pods", objects.Pod, store.pods, "", _MAY_HOLD_AN_ADDRESS))
    return wanted


def _time_programming(store: Store, item: objects.Object) -> None:
    """The endpoint controller notes on a slice when the change that it reflects was made."""
    metadata = item.metadata
    if not (metadata.annotations and metadata.annotations.changed_at):
        return
    owner = (metadata.labels or {}).get(entries.SERVICE_LABEL) or ""
    if service := store.services.entries.get(entries.key(metadata.namespace, owner)):
        try:
            changed_at = datetime.fromisoformat(metadata.annotations.changed_at).timestamp()
        except (ValueError, OverflowError):
            return
        kind = "headless_with_selector" if service.headless else "cluster_ip"
        metrics.PROGRAMMING_DURATION.labels(kind).observe(max(0, time.time() - changed_at))
