"""What `corepy up` keeps in the cluster. docs/install.md describes the stored form."""

import asyncio
import json
from typing import TypeVar

import msgspec

from corepy.kube.discovery import RECORD

from ..cluster import Cluster, Object, Ref
from ..errors import CommandError
from .steps import LABELS, has_wheels

T = TypeVar("T")

VERSION = 2
"""Version 1 has the same fields. Its corepy would leave the Service with no pod to select."""
_KEY = "state.json"
_KINDS = (
    "Deployment",
    "ClusterRoleBinding",
    "ClusterRole",
    "RoleBinding",
    "Role",
    "CustomResourceDefinition",
)


class _Header(msgspec.Struct):
    version: int


class Record(_Header):
    """CoreDNS's Deployment, and how many replicas it gets back."""

    namespace: str
    deployment: str
    container: str
    replicas: int

    def stored(self) -> Object:
        return {"data": {_KEY: json.dumps(msgspec.to_builtins(self), indent=2) + "\n"}}


async def load_record(cluster: Cluster) -> Record | None:
    fix = "delete it, and run corepy up or corepy down again"
    return await read_versioned(cluster, RECORD, _KEY, Record, VERSION, fix)


async def find_made(cluster: Cluster) -> dict[Ref, Object]:
    """All that `up` has made, in the order in which it may go: the record last."""
    selector = ",".join(f"{key}={value}" for key, value in LABELS.items())
    listings = {kind: cluster.find(kind, labelSelector=selector) for kind in _KINDS} | {
        "Secret": cluster.find_if_allowed("Secret", labelSelector=selector),
        "ConfigMap": cluster.find("ConfigMap", metadata_only=True, labelSelector=selector),
    }
    made = {}
    for kind, items in zip(listings, await asyncio.gather(*listings.values()), strict=True):
        for item in items:
            ref = Ref(kind, item["metadata"].get("namespace", ""), item["metadata"]["name"])
            unread = kind == "ConfigMap" and not has_wheels(ref)
            made[ref] = (unread and await cluster.get(ref)) or item
    return dict(sorted(made.items(), key=lambda pair: pair[0] == RECORD))


async def read_versioned(
    cluster: Cluster, ref: Ref, key: str, shape: type[T], newest: int, fix: str
) -> T | None:
    """The JSON under a ConfigMap's key. `fix` is for a damaged one."""
    stored = await cluster.get(ref)
    if stored is None:
        return None
    text = stored.get("data", {}).get(key, "")
    try:
        version = msgspec.json.decode(text, type=_Header).version
        if version > newest:
            raise CommandError(
                f"{ref} has format version {version}, and this corepy reads up to {newest}; "
                "use the newer corepy that wrote it"
            )
        return msgspec.json.decode(text, type=shape)
    except msgspec.DecodeError as error:
        raise CommandError(f"{ref} has no usable {key}: {error}; {fix}") from None
