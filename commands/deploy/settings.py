"""The parts of a Deployment that install may change. Nothing else in it is ever written."""

from copy import deepcopy
from typing import Any

from .cluster import Object
from .target import Target

PLUGINS = "corepy-plugins"
"""The name of the plugin files' ConfigMap, and of its volume."""
PLUGINS_FOLDER = "/etc/corepy/plugins"
DIGEST = "corepy/digest"

Settings = dict[str, Any]
"""None stands for a field that is absent."""

_CONTAINER = ("spec", "template", "spec", "containers", "CONTAINER")
ORIGINALS = {
    "image": (*_CONTAINER, "image"),
    "imagePullPolicy": (*_CONTAINER, "imagePullPolicy"),
    "command": (*_CONTAINER, "command"),
    "addedCapabilities": (*_CONTAINER, "securityContext", "capabilities", "add"),
    "replicas": ("spec", "replicas"),
}
"""What CoreDNS's Deployment may have of its own. These names are part of the backup's format."""
_ADDITIONS = {
    "volume": ("spec", "template", "spec", "volumes", PLUGINS),
    "mount": (*_CONTAINER, "volumeMounts", PLUGINS),
    "digest": ("spec", "template", "metadata", "annotations", DIGEST),
    "changed": ("metadata", "annotations", "corepy/changed"),
}
_PATHS = ORIGINALS | _ADDITIONS


def read_settings(target: Target) -> Settings:
    return {name: _get(target.deployment, _path(name, target)) for name in _PATHS}


def with_settings(target: Target, settings: Settings) -> Target:
    deployment = deepcopy(target.deployment)
    for name, value in settings.items():
        _put(deployment, _path(name, target), value)
    return Target(deployment, target.container_name)


def restored(current: Settings, original: Settings) -> Settings:
    """Undo what install changed. What it left alone stays as its owner has it now."""
    changed = {"image", *(current["changed"] or "").split(",")}
    saved = {name: value for name, value in original.items() if name in changed}
    return current | saved | dict.fromkeys(_ADDITIONS)


def installed(
    base: Settings, changes: Settings, *, with_plugins: bool, digest: str | None
) -> Settings:
    """`base`, which has no trace of install, with changes to ORIGINALS and a note of them."""
    changed = [name for name, value in changes.items() if value != base[name]]
    settings = base | changes | {"changed": ",".join(changed) or None, "digest": digest}
    if with_plugins:
        # The mode is the API server's default: without it, every install would look like a change.
        settings["volume"] = {"name": PLUGINS, "configMap": {"name": PLUGINS, "defaultMode": 0o644}}
        settings["mount"] = {"name": PLUGINS, "mountPath": PLUGINS_FOLDER, "readOnly": True}
    return settings


def _path(name: str, target: Target) -> list[str]:
    return [target.container["name"] if key == "CONTAINER" else key for key in _PATHS[name]]


def _child(node: Object | list[Object], key: str) -> Any:
    """A list's items go by their names."""
    if isinstance(node, list):
        return next((item for item in node if item["name"] == key), None)
    return node.get(key)


def _get(node: Any, path: list[str]) -> Any:
    for key in path:
        node = _child(node or {}, key)
    return node


def _put(node: Any, path: list[str], value: Any) -> None:
    key, *rest = path
    child = _child(node, key)
    if rest:
        if child is None and value is not None:
            child = node[key] = [] if rest == [PLUGINS] else {}
        if child is not None:
            _put(child, rest, value)
    elif isinstance(node, list):
        at = node.index(child) if child else len(node)
        node[at : at + 1] = [] if value is None else [value]
    elif value is None:
        node.pop(key, None)
    else:
        node[key] = value
