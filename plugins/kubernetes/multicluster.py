"""The option `multicluster`: ServiceImports, by the Multi-Cluster Services API."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from corepy import Record
from corepy.kube import Watch, model
from corepy.kube.watch.table import Table, table_key

from . import entries, names
from .catalog import Limit, Reader, Target, host_targets
from .names import Query
from .options import Options
from .publisher import Answer
from .records import Records
from .store import Store

_IMPORT_LABEL = "multicluster.kubernetes.io/service-name"
_CLUSTER_LABEL = "multicluster.kubernetes.io/source-cluster"
_NOT_READY = Answer(rcode="SERVFAIL")

Json = dict[str, Any]


class Imports(Store):
    """ServiceImports as Services, and their slices. The rest is the local cluster's."""

    def __init__(self, options: Options, watch: Callable[..., Watch]) -> None:
        super().__init__()
        self._pod_names = options.endpoint_pod_names
        changed = partial(_apply, self.services, _service)
        self.watches = [
            watch("multicluster.x-k8s.io/*", "ServiceImport", fields=["spec"], on_change=changed)
        ]
        if options.endpoints:
            self.watches += [
                watch(
                    "discovery.k8s.io/v1",
                    "EndpointSlice",
                    labels=",".join(filter(None, [options.labels.text, _IMPORT_LABEL])),
                    fields=["metadata.labels", "endpoints", "ports"],
                    on_change=partial(_apply, self.slices, self._slice),
                )
            ]

    def join(self, local: Store) -> None:
        """Call it before the watches open."""
        self._local, self.namespaces = local, local.namespaces
        self.versions, self._bump = local.versions, local.versions.bump

    def _touch(self, key: str) -> None:
        self._local._touch(key)  # The zones have one serial.

    def _slice(self, body: Json) -> entries.Slice | None:
        """An endpoint's own name has its cluster's ID as a second label."""
        item = msgspec.convert(body, model.EndpointSlice)
        labels = item.metadata.labels
        item.metadata.labels = {model.SERVICE_LABEL: labels[_IMPORT_LABEL]}
        part, cluster = entries.endpoint_slice(item), labels.get(_CLUSTER_LABEL, "").lower()
        if part is None or not cluster:
            return part
        named = (
            replace(x, hostname=f"{x.label(self._pod_names)}.{cluster}") for x in part.endpoints
        )
        return replace(part, endpoints=tuple(named))


def _service(body: Json) -> entries.Service:
    spec = body.get("spec", {})
    ips = ["None"] if spec.get("type") == "Headless" else spec.get("ips") or []
    ports = spec.get("ports") or []
    item = msgspec.convert(body | {"spec": {"clusterIPs": ips, "ports": ports}}, model.Service)
    return entries.service(item) if ports else replace(entries.service(item), ports=())


def _apply(
    table: Table[Any, Any], convert: Callable[[Json], object], old: Json | None, new: Json | None
) -> None:
    metadata, entry = (new or old or {})["metadata"], None
    try:
        entry = new and convert(new)
    finally:  # An object that cannot be read counts as absent. The watch logs why.
        table.set(table_key(metadata.get("namespace", ""), metadata["name"]), entry)


class _ImportedRecords(Records):
    def _service(self, query: Query, read: Reader, limit: Limit | None) -> list[Target] | None:
        """As in CoreDNS, an import that has ports but no address yet has a name."""
        targets = super()._service(query, read, limit)
        if targets is None and not query.endpoint and not self._options.ignore_empty_service:
            service = self.catalog.service(model.key(query.namespace, query.service), read)
            if service and not service.headless and host_targets([""], service, query):
                return []
        return targets


class MulticlusterRecords(Records):
    """In the multicluster zones, names under `svc` are those of imports."""

    def __init__(
        self, store: Store, options: Options, own_addresses: Sequence[str], imports: Imports
    ) -> None:
        super().__init__(store, options, own_addresses)
        imports.join(store)
        self._watches, self._imported = imports.watches, _ImportedRecords(imports, options)

    def resolve(
        self,
        zone: str,
        name: str,
        type: str,
        read: Reader,
        room: int = 0,
        aliases: tuple[str, ...] = (),
    ) -> Answer:
        if zone not in self._options.multicluster or not _under_svc(name, zone):
            return super().resolve(zone, name, type, read, room, aliases)
        for watch in self._watches:
            if not watch.synced:
                read(watch.version)
                return _NOT_READY
        return self._imported.resolve(zone, name, type, read, room, aliases)

    def transfer(self, zone: str) -> Iterator[Record] | None:
        if zone in self._options.multicluster and not all(x.synced for x in self._watches):
            return None
        return super().transfer(zone)

    def _questions(self, zone: str) -> Iterator[tuple[str, str]]:
        imported = zone in self._options.multicluster
        return self._imported._questions(zone) if imported else super()._questions(zone)


def _under_svc(name: str, zone: str) -> bool:
    return name.endswith("." + names.under("svc", zone))
