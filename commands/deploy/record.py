"""What `corepy up` keeps in the cluster. docs/install.md describes the stored form."""

import json
from typing import Any

import msgspec

from .backup import read_versioned
from .cluster import API_VERSIONS, Cluster, Object, Ref
from .errors import DeployError
from .steps import OURS, Step, is_ours
from .target import SERVER, SYSTEM, Target, find_target

VERSION = 1
RECORD = Ref("ConfigMap", SYSTEM, "corepy-up")
NAME = "corepy"
"""Of the Deployment, and of its container."""
LABELS = OURS | {SERVER: "up"}
_KEY = "state.json"
_KINDS = (
    "Deployment",
    "ClusterRoleBinding",
    "ClusterRole",
    "CustomResourceDefinition",
    "ConfigMap",
)


class Record(msgspec.Struct):
    """CoreDNS's Deployment, and how many replicas it gets back."""

    version: int
    namespace: str
    deployment: str
    container: str
    replicas: int

    def stored(self) -> Object:
        return {"data": {_KEY: json.dumps(msgspec.to_builtins(self), indent=2) + "\n"}}


async def load_record(cluster: Cluster) -> Record | None:
    fix = "delete it, and run corepy up or corepy down again"
    return await read_versioned(cluster, RECORD, _KEY, Record, VERSION, fix)


async def find_coredns(cluster: Cluster, record: Record | None) -> Target:
    deployment = record and await cluster.get(
        Ref("Deployment", record.namespace, record.deployment)
    )
    return (
        Target(deployment, record.container)
        if record and deployment
        else await find_target(cluster)
    )


async def find_made(cluster: Cluster) -> dict[Ref, Object]:
    """All that `up` has made, in the order in which it may go: the record last."""
    selector = ",".join(f"{key}={value}" for key, value in LABELS.items())
    made = {
        Ref(kind, item["metadata"].get("namespace", ""), item["metadata"]["name"]): item
        for kind in _KINDS
        for item in await cluster.find(kind, labelSelector=selector)
    }
    return dict(sorted(made.items(), key=lambda pair: pair[0] == RECORD))


def put(ref: Ref, body: Object) -> Step:
    is_definition = ref.kind == "CustomResourceDefinition"

    def edit(old: Object | None) -> Object:
        if old and (_contains(old, body) if is_ours(old) else is_definition):
            return old
        if old and not is_ours(old):
            raise DeployError(f"{ref} exists, and corepy up did not make it; rename or delete it")
        frame = {"apiVersion": API_VERSIONS[ref.kind], "kind": ref.kind}
        metadata = old["metadata"] if old else {"name": ref.name, "labels": LABELS}
        return frame | {"metadata": metadata} | body

    return Step(ref, edit, quiet=is_definition or ref == RECORD)


def remove(ref: Ref) -> Step:
    return Step(ref, lambda old: None if old and is_ours(old) else old)


def scale(target: Target, replicas: int) -> Step:
    def edit(old: Object | None) -> Object:
        if old is None:
            raise DeployError(f"{target.ref} was deleted meanwhile")
        return old | {"spec": old["spec"] | {"replicas": replicas}}

    return Step(target.ref, edit)


def _contains(stored: Any, wanted: Any) -> bool:
    """The API server adds defaults to what it is given, and leaves out empty values."""
    if isinstance(wanted, dict) and isinstance(stored, dict):
        return all(_contains(stored.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(stored, list):
        return len(stored) == len(wanted) and all(map(_contains, stored, wanted))
    return bool(stored == wanted or (stored is None and not wanted))
