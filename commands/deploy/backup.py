"""What the cluster had before the first install. docs/in-place.md describes the stored form."""

import json
from typing import Any, TypeVar

import msgspec

from .cluster import Cluster, Object, Ref
from .errors import DeployError
from .settings import ORIGINALS
from .target import SYSTEM

T = TypeVar("T")

VERSION = 1
BACKUP = Ref("ConfigMap", SYSTEM, "corepy-backup")
_KEY = "backup.json"


class _Header(msgspec.Struct):
    version: int


class Backup(_Header, rename="camel"):
    namespace: str
    deployment: str
    container: str
    settings: dict[str, Any]
    config_map: str
    key: str
    corefile: str

    def stored(self) -> Object:
        text = json.dumps(msgspec.to_builtins(self), indent=2, ensure_ascii=False) + "\n"
        return {"immutable": True, "data": {_KEY: text}}


async def load_backup(cluster: Cluster) -> Backup | None:
    fix = "put CoreDNS back with kubectl, then delete it"
    backup = await read_versioned(cluster, BACKUP, _KEY, Backup, VERSION, fix)
    if backup and backup.settings.keys() != ORIGINALS.keys():
        cause = f"its settings must be {', '.join(ORIGINALS)}"
        raise DeployError(f"{BACKUP} has no usable {_KEY}: {cause}; {fix}")
    return backup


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
            raise DeployError(
                f"{ref} has format version {version}, and this corepy reads up to {newest}; "
                "use the newer corepy that wrote it"
            )
        return msgspec.json.decode(text, type=shape)
    except msgspec.DecodeError as error:
        raise DeployError(f"{ref} has no usable {key}: {error}; {fix}") from None
