"""What the cluster had before the first install. docs/install.md describes the stored form."""

import json
from typing import Any

import msgspec

from .cluster import Cluster, Object, Ref
from .errors import SwapError
from .settings import ORIGINALS
from .target import SYSTEM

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
    stored = await cluster.get(BACKUP)
    if stored is None:
        return None
    text = stored.get("data", {}).get(_KEY, "")
    try:
        version = msgspec.json.decode(text, type=_Header).version
        if version > VERSION:
            raise SwapError(
                f"{BACKUP} has format version {version}, and this corepy reads up to {VERSION}; "
                "use the newer corepy that wrote it"
            )
        backup = msgspec.json.decode(text, type=Backup)
    except msgspec.DecodeError as error:
        raise _damaged(str(error)) from None
    if backup.settings.keys() != ORIGINALS.keys():
        raise _damaged(f"its settings must be {', '.join(ORIGINALS)}")
    return backup


def _damaged(cause: str) -> SwapError:
    return SwapError(
        f"{BACKUP} has no usable {_KEY}: {cause}; put CoreDNS back with kubectl, then delete it"
    )
