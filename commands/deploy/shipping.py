"""Plugin files, and the ConfigMap that carries them."""

import base64
import re
from pathlib import Path

from corepy import read_text

from .cluster import Object
from .errors import DeployError

MAX_BYTES = 1 << 20
"""Kubernetes' limit for a ConfigMap."""
_KEY = re.compile(r"(?!\.\.)[-._a-zA-Z0-9]{1,253}")


def read_plugins(paths: list[Path]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for path in paths:
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise DeployError(
                f"cannot read {path}: {error.strerror}; give --plugin a file"
            ) from None
        if not _KEY.fullmatch(path.name):
            raise DeployError(
                f"{path}: a ConfigMap takes names of A-Z a-z 0-9 - _ . only; rename it"
            )
        if files.setdefault(path.name, data) != data:
            raise DeployError(f"two different files are called {path.name}; rename one")
    if sum(map(len, files.values())) > MAX_BYTES:
        raise DeployError(
            "the plugin files exceed a ConfigMap's 1 MiB; put the large ones in a volume"
        )
    if files and not any(name.endswith(".py") for name in files):
        raise DeployError("no file given with --plugin ends in .py, so none would be loaded")
    return files


def read_corefile_flag(path: Path) -> str:
    try:
        return read_text(path, MAX_BYTES)
    except OSError as error:
        raise DeployError(f"cannot read {path}: {error.strerror}; give --corefile a file") from None


def as_config_map(files: dict[str, bytes]) -> Object:
    body: Object = {}
    for name, data in files.items():
        try:
            text = data.decode()
        except UnicodeDecodeError:
            body.setdefault("binaryData", {})[name] = base64.b64encode(data).decode()
        else:
            body.setdefault("data", {})[name] = text
    return body
