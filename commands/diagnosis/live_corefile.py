"""Reading the Corefile of a live cluster, and the files beside it."""

from http import HTTPStatus
from pathlib import PurePosixPath
from typing import Any

from corepy.kube.client import ApiError, KubeClient

from .corefile import OVERLAY
from .facts import Facts

_CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
_COREFILE_HOLDERS = ("coredns", "rke2-coredns-rke2-coredns")


async def read_corefile(client: KubeClient, facts: Facts) -> dict[str, str]:
    """The files of the server that answers the cluster. Raises LookupError, with the reason."""
    added = await _added_by_up(client, facts)
    try:
        return await _coredns_files(client) | added
    except LookupError:
        if "Corefile" not in added:
            raise
        return added


async def _added_by_up(client: KubeClient, facts: Facts) -> dict[str, str]:
    """The overlay of `corepy up`, and the Corefile that it was given, if any."""
    for item in facts.inventory.workloads.get("kube-system", ()):
        if (item.kind, item.name) == ("Deployment", "corepy"):
            volumes = facts.read(
                item, ("spec", "template", "spec", "volumes"), list[dict[str, Any]]
            )
            for volume in volumes or ():
                if volume.get("name") == "corepy" and "configMap" in volume:
                    data = await _config_map(client, volume["configMap"].get("name", ""))
                    paths = {"Corefile": "Corefile", "overlay": OVERLAY}
                    return {path: data[key] for key, path in paths.items() if key in data}
    return {}


async def _coredns_files(client: KubeClient) -> dict[str, str]:
    """Those under its /etc/coredns."""
    for name in _COREFILE_HOLDERS:
        if "Corefile" in (files := await _config_map(client, name)):
            try:
                custom = await _config_map(client, "coredns-custom")
            except LookupError:
                custom = {}  # An import of it then finds no file, and that is reported.
            return files | {f"custom/{key}": text for key, text in custom.items()}
    raise LookupError("the ConfigMap kube-system/coredns holds none")


async def _config_map(client: KubeClient, name: str) -> dict[str, str]:
    try:
        data = (await client.request("GET", f"{_CONFIG_MAPS}/{name}")).get("data") or {}
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return {}
        if error.status == HTTPStatus.FORBIDDEN:
            raise LookupError(f"you may not read the ConfigMap kube-system/{name}") from None
        raise
    return {key: text for key, text in data.items() if PurePosixPath(key).name == key != ".."}
