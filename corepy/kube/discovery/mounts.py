"""What the container finds in its volumes and environment, as far as ConfigMaps tell."""

import base64
import posixpath
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from ..client import KubeClient, Object, Ref
from ..errors import ApiError, DiscoveryError
from .deployment import DnsDeployment

_INSTALLED_PLUGINS = "corepy-plugins"
_SECRET_STAND_IN = "dW5rbm93bg=="
"""It passes for a password, and for a key in base64."""
_STAND_INS = {"status.podIP": "127.0.0.1", "status.hostIP": "127.0.0.1"}


@dataclass
class Mounts:
    files: dict[str, bytes] = field(default_factory=dict)
    origins: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The ConfigMap and key of each file."""
    readable: dict[str, bool] = field(default_factory=dict)
    """For each mount point, whether `files` has all that is in it."""
    environment: dict[str, str] = field(default_factory=dict)

    def surely_lacks(self, path: str) -> bool:
        points = [point for point in self.readable if PurePosixPath(path).is_relative_to(point)]
        return bool(points) and self.readable[max(points, key=len)] and path not in self.files

    def corefile_origin(self, server: DnsDeployment) -> tuple[str, str]:
        path = server.flags().conf
        if path not in self.origins:
            raise DiscoveryError(
                f"{server.ref} reads {path}, which comes from no ConfigMap; mount it from one"
            )
        return self.origins[path]


async def read_mounts(client: KubeClient, server: DnsDeployment) -> Mounts:
    """Secrets are never read, and neither are the plugin files of an earlier install."""
    mounts = Mounts(environment=await _environment(client, server))
    volumes = {volume["name"]: volume for volume in server.pod.get("volumes", [])}
    for mount in server.container.get("volumeMounts", []):
        if mount["name"] == _INSTALLED_PLUGINS:
            continue
        volume, point = volumes.get(mount["name"], {}), _rooted(mount["mountPath"])
        sources = volume.get("projected", {}).get("sources", [volume])
        mounts.readable[point] = all("configMap" in source for source in sources)
        for source in (source["configMap"] for source in sources if "configMap" in source):
            try:
                contents = await _contents(client, server, source["name"])
            except ApiError as error:
                if error.status != 403 or not source.get("optional"):
                    raise
                mounts.readable[point] = False
                continue
            for item in source.get("items") or [{"key": key, "path": key} for key in contents]:
                inner, part = PurePosixPath(item["path"]), mount.get("subPath", "")
                if item["key"] in contents and inner.is_relative_to(part):
                    path = _rooted(f"{point}/{inner.relative_to(part)}")
                    mounts.files[path] = contents[item["key"]]
                    mounts.origins[path] = source["name"], item["key"]
    return mounts


def _rooted(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


async def _contents(client: KubeClient, server: DnsDeployment, name: str) -> dict[str, bytes]:
    return contents_of(await client.get(Ref("ConfigMap", server.namespace, name)) or {})


def contents_of(stored: Object) -> dict[str, bytes]:
    """A ConfigMap's files, by their keys."""
    binary = {key: base64.b64decode(data) for key, data in stored.get("binaryData", {}).items()}
    return binary | {key: text.encode() for key, text in stored.get("data", {}).items()}


async def _environment(client: KubeClient, server: DnsDeployment) -> dict[str, str]:
    values = {}
    for source in server.container.get("envFrom", []):
        if reference := source.get("configMapRef"):
            for key, data in (await _contents(client, server, reference["name"])).items():
                values[source.get("prefix", "") + key] = data.decode(errors="replace")
    for variable in server.container.get("env", []):
        source, value = variable.get("valueFrom"), variable.get("value", "")
        if source and (reference := source.get("configMapKeyRef")):
            contents = await _contents(client, server, reference["name"])
            value = contents.get(reference["key"], b"").decode(errors="replace")
        elif source and "secretKeyRef" in source:
            value = _SECRET_STAND_IN
        elif source:
            value = _STAND_INS.get(source.get("fieldRef", {}).get("fieldPath"), "unknown")
        values[variable["name"]] = value
    return values
