"""The parts of a Deployment that install may change. Nothing else in it is ever written."""

import json
from copy import deepcopy
from typing import Any

from corepy_plugins.shared.selftest import VARIABLE

from .cluster import Object
from .errors import DeployError
from .target import SERVER, Target, is_coredns_image

PLUGINS = "corepy-plugins"
"""The name of the plugin files' ConfigMap, and of its volume."""
PLUGINS_FOLDER = "/etc/corepy/plugins"
DIGEST = "corepy/digest"
SELF_TEST = {
    "name": VARIABLE,
    "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "status.podIP"}},
}
_SAVED, _SAVED_VERSION = "corepy/saved", 1
"""An annotation with the values that the latest install replaced, which may be newer than the
backup's. It is written in one step with them."""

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
    "saved": ("metadata", "annotations", _SAVED),
    "label": ("spec", "template", "metadata", "labels", SERVER),
    "selfTest": (*_CONTAINER, "env", VARIABLE),
}
_PATHS = ORIGINALS | {"strategy": ("spec", "strategy")} | _ADDITIONS


def read_settings(target: Target) -> Settings:
    return {name: _get(target.deployment, _path(name, target)) for name in _PATHS}


def with_settings(target: Target, settings: Settings) -> Target:
    deployment = deepcopy(target.deployment)
    for name, value in settings.items():
        _put(deployment, _path(name, target), value)
    return Target(deployment, target.container_name)


def restored(current: Settings, backed_up: Settings) -> Settings:
    """Undo what install changed. What it left alone stays as its owner has it now."""
    installed_image, originals = _read_saved(current["saved"])
    changed = {"image", *(current["changed"] or "").split(",")}
    if is_coredns_image(current["image"]) and current["image"] != installed_image:
        changed.remove("image")  # its owner has put CoreDNS back, perhaps a newer one
    saved = {name: value for name, value in (backed_up | originals).items() if name in changed}
    return current | saved | dict.fromkeys(_ADDITIONS)


def _read_saved(text: str | None) -> tuple[str | None, Settings]:
    try:
        saved = json.loads(text) if text else {"version": 1, "image": None, "originals": {}}
        if saved["version"] <= _SAVED_VERSION:
            return saved["image"], dict(saved["originals"])
    except (ValueError, KeyError, TypeError):
        raise DeployError(f"the Deployment's annotation {_SAVED} is damaged; remove it") from None
    raise DeployError(f"a newer corepy wrote the Deployment's annotation {_SAVED}; use that one")


def with_changes(base: Settings, changes: Settings) -> Settings:
    """`base`, which has no trace of install, with these changes and a note of what they replace."""
    changed = [name for name, value in changes.items() if value != base[name]]
    settings = base | changes
    originals = {name: base[name] for name in ("image", *changed)}
    saved = {"version": _SAVED_VERSION, "image": settings["image"], "originals": originals}
    return settings | {"changed": ",".join(changed) or None, "saved": json.dumps(saved)}


def additions(*, with_plugins: bool, self_test: bool, digest: str | None) -> Settings:
    settings: Settings = {"label": "install", "digest": digest}
    if self_test:
        settings["selfTest"] = SELF_TEST
    if with_plugins:
        # The mode is the API server's default: without it, every install would look like a change.
        settings["volume"] = {"name": PLUGINS, "configMap": {"name": PLUGINS, "defaultMode": 0o644}}
        settings["mount"] = {"name": PLUGINS, "mountPath": PLUGINS_FOLDER, "readOnly": True}
    return settings


def gapless_strategy(target: Target) -> Settings:
    """No old pod goes before a new one is ready. Empty if two may not fit on one node."""
    rivals = target.pod.get("affinity", {}).get("podAntiAffinity", {})
    if target.pod.get("hostNetwork") or "requiredDuringSchedulingIgnoredDuringExecution" in rivals:
        return {}
    surge = target.deployment["spec"]["strategy"].get("rollingUpdate", {}).get("maxSurge", 0)
    update = {"maxUnavailable": 0, "maxSurge": 1 if surge in (0, "0%") else surge}
    return {"strategy": {"type": "RollingUpdate", "rollingUpdate": update}}


def added_capabilities(target: Target) -> list[str] | None:
    """The container's list with NET_BIND_SERVICE, if it drops that one and does not add it."""
    capabilities = target.container.get("securityContext", {}).get("capabilities", {})
    dropped, kept = capabilities.get("drop", []), capabilities.get("add", [])
    return [*kept, "NET_BIND_SERVICE"] if _has_binding(dropped) and not _has_binding(kept) else None


def _has_binding(capabilities: list[str]) -> bool:
    return any(name.upper() in ("ALL", "NET_BIND_SERVICE") for name in capabilities)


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
            child = node[key] = [] if rest in ([PLUGINS], [VARIABLE]) else {}
        if child is not None:
            _put(child, rest, value)
    elif isinstance(node, list):
        at = node.index(child) if child else len(node)
        node[at : at + 1] = [] if value is None else [value]
    elif value is None:
        node.pop(key, None)
    else:
        node[key] = value
