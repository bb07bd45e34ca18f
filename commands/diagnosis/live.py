"""Reading the facts and the Corefile from an API server. It only lists and gets."""

import asyncio
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

import msgspec

from corepy.kube.client import ApiError, Client
from corepy.kube.manifests.inventory import Inventory
from corepy.kube.model import (
    EndpointSlice,
    Metadata,
    Namespace,
    Object,
    Other,
    Pod,
    Service,
    Workload,
)

from .cause import listed
from .facts import Facts

_KINDS: dict[str, tuple[str, type[Object]]] = {
    "Namespace": ("/api/v1", Namespace),
    "Service": ("/api/v1", Service),
    "EndpointSlice": ("/apis/discovery.k8s.io/v1", EndpointSlice),
    "Pod": ("/api/v1", Pod),
    "StatefulSet": ("/apis/apps/v1", Workload),
    "Deployment": ("/apis/apps/v1", Workload),
    "DaemonSet": ("/apis/apps/v1", Workload),
}
_CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
_COREFILE_HOLDERS = ("coredns", "rke2-coredns-rke2-coredns")
_FORBIDDEN, _NOT_FOUND = 403, 404
_NAMESPACE = re.compile(r"[a-z0-9-]{1,63}")


async def read_facts(client: Client, namespace: str, hints: Iterable[str]) -> Facts:
    """A kind that may not be listed everywhere is tried in `namespace` and in the `hints`."""
    facts = Facts(Inventory(), namespace, live=True)
    nearby = sorted({x for x in (namespace, client.namespace, *hints) if _NAMESPACE.fullmatch(x)})
    listings = [_read_kind(client, facts, kind, nearby) for kind in _KINDS]
    for found in await asyncio.gather(*listings, return_exceptions=True):
        if isinstance(found, BaseException):
            raise found
        for item in found:
            facts.inventory.add(item)
    if "Namespace" in facts.partly_read:
        used = {service.namespace for service in facts.inventory.services.values()}
        for name in {namespace, *used} - facts.inventory.namespaces.keys():
            facts.inventory.add(Namespace(kind="Namespace", metadata=Metadata(name=name)))
    for kind in _KINDS:
        if (readable := facts.partly_read.get(kind)) is not None:
            where = f" outside {listed(readable)}" if readable else ""
            facts.unchecked.append(f"{kind}s{where}: you may not list them")
    return facts


async def _read_kind(client: Client, facts: Facts, kind: str, nearby: list[str]) -> list[Object]:
    root, resource = _KINDS[kind][0], f"{kind.lower()}s"
    if (everywhere := await _list(client, facts, kind, f"{root}/{resource}")) is not None:
        return everywhere
    items: list[Object] = []
    readable = facts.partly_read[kind] = set()
    for namespace in () if kind == "Namespace" else nearby:
        found = await _list(client, facts, kind, f"{root}/namespaces/{namespace}/{resource}")
        if found is not None:
            items += found
            readable.add(namespace)
    return items


async def _list(client: Client, facts: Facts, kind: str, path: str) -> list[Object] | None:
    """None if it is not allowed."""
    items: list[Object] = []
    try:
        async for page in client.pages(path):
            for raw in page.items or ():
                try:
                    items.append(_decode(raw, kind))
                except msgspec.DecodeError as error:
                    facts.unchecked.append(f"a {kind} that could not be read: {error}")
    except ApiError as error:
        if error.status != _FORBIDDEN:
            raise
        return None
    return items


def _decode(raw: msgspec.Raw, kind: str) -> Object:
    item = msgspec.json.decode(raw, type=_KINDS[kind][1])
    item.kind = kind
    if isinstance(item, Workload) and kind == "DaemonSet":
        return Other(kind=kind, metadata=item.metadata, template=item.spec.template)
    return item


async def read_corefile(client: Client) -> dict[str, str]:
    """The files under the server's /etc/coredns. Raises LookupError, with the reason."""
    for name in _COREFILE_HOLDERS:
        if "Corefile" in (files := await _config_map(client, name)):
            try:
                custom = await _config_map(client, "coredns-custom")
            except LookupError:
                custom = {}  # An import of it then finds no file, and that is reported.
            return files | {f"custom/{key}": text for key, text in custom.items()}
    raise LookupError("the ConfigMap kube-system/coredns holds none")


async def _config_map(client: Client, name: str) -> dict[str, str]:
    try:
        data = (await client.request("GET", f"{_CONFIG_MAPS}/{name}")).get("data") or {}
    except ApiError as error:
        if error.status == _NOT_FOUND:
            return {}
        if error.status == _FORBIDDEN:
            raise LookupError(f"you may not read the ConfigMap kube-system/{name}") from None
        raise
    return {key: text for key, text in data.items() if PurePosixPath(key).name == key != ".."}
