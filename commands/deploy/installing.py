"""Work out an install. Its options describe the whole result, whatever an earlier one did."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from corepy import ConfigError, Configuration, read_text

from . import access, advice, corefile
from .backup import BACKUP, VERSION, Backup, load_backup
from .check import check_command_line, check_corefile
from .cluster import Cluster, Ref
from .errors import SwapError
from .mounts import Mounts, read_mounts
from .plan import Plan
from .removing import read_state, saved_target
from .settings import (
    ORIGINALS,
    PLUGINS,
    PLUGINS_FOLDER,
    Settings,
    installed,
    read_settings,
    restored,
    with_settings,
)
from .shipping import MAX_BYTES, as_config_map, read_plugins
from .stage import staged
from .state import State, Text, read_corefile
from .target import Target, find_target


@dataclass(frozen=True)
class Wishes:
    image: str
    plugins: list[Path]
    control: bool
    corefile: Path | None
    replicas: int | None


async def plan_install(cluster: Cluster, wishes: Wishes) -> Plan:
    files = read_plugins(wishes.plugins)
    backup = await load_backup(cluster)
    target = await saved_target(cluster, backup) if backup else await find_target(cluster)
    if target is None:
        raise SwapError("the Deployment of the last install is gone; run corepy uninstall first")
    if target.deployment["spec"].get("paused"):
        raise SwapError(f"{target.ref} is paused; resume it with kubectl rollout resume")
    check_command_line(target)
    mounts = await read_mounts(cluster, target)
    mounts.files |= {f"{PLUGINS_FOLDER}/{name}": data for name, data in files.items()}
    mounts.readable[PLUGINS_FOLDER] = True
    backup = backup or await _back_up(cluster, target, mounts)
    before = await read_state(cluster, backup, target)
    if not before.corefile or mounts.corefile_origin(target) != (backup.config_map, backup.key):
        raise SwapError("the Corefile has moved since the last install; run corepy uninstall first")

    text, configuration = _checked_corefile(target, mounts, before.corefile, wishes, list(files))
    added = {BACKUP: before.added.get(BACKUP) or backup.stored()}
    if files:
        added[Ref("ConfigMap", target.namespace, PLUGINS)] = as_config_map(files)
    resources = access.watched(configuration)
    added |= await access.grants(cluster, target, resources, before.added.get(access.ROLE))

    base = restored(before.settings, backup.settings)
    changes = _changes(base, target, wishes)
    settings = installed(base, changes, with_plugins=bool(files), digest=_digest(text, files))
    warnings = configuration.warnings + advice.owner_warnings(target)
    if "replicas" in changes:
        warnings += await advice.autoscaler_warnings(cluster, target)
    if not settings["replicas"]:
        warnings.append(f"{target.ref} has no replicas, so nothing will run; give --replicas")
    return Plan(with_settings(target, settings), before, State(settings, text, added), warnings)


async def _back_up(cluster: Cluster, target: Target, mounts: Mounts) -> Backup:
    settings = read_settings(target)
    if settings["changed"]:
        raise SwapError(
            f"corepy is installed in {target.ref}, but {BACKUP} is gone; put CoreDNS back with "
            "kubectl, and remove the Deployment's annotation corepy/changed"
        )
    name, key = mounts.corefile_origin(target)
    found = await read_corefile(cluster, Ref("ConfigMap", target.namespace, name), key)
    if found is None:
        raise SwapError(f"the ConfigMap {name} has {key} in binaryData; move it to data")
    originals = {setting: settings[setting] for setting in ORIGINALS}
    where = target.namespace, target.ref.name, target.container_name
    return Backup(VERSION, *where, originals, name, key, found.text)


def _checked_corefile(
    target: Target, mounts: Mounts, current: Text, wishes: Wishes, shipped: list[str]
) -> tuple[Text, Configuration]:
    source = _read_corefile(wishes.corefile) if wishes.corefile else current.text
    own = corefile.without_added_lines(source)
    text = corefile.without_loading(own, shipped)
    scripts = [f"{PLUGINS_FOLDER}/{name}" for name in shipped if name.endswith(".py")]
    with staged(target, mounts) as stage:
        names = {stage.corefile: str(wishes.corefile or f"{current.ref.name}/{current.key}")}
        names |= {f"{stage.root}{PLUGINS_FOLDER}/{path.name}": str(path) for path in wishes.plugins}

        def as_known(message: str) -> str:
            """With files and lines as their author sees them."""
            message = corefile.renumbered(message, stage.corefile, text)
            for path in sorted(names, key=len, reverse=True):
                message = message.replace(f"{path}:", f"{names[path]}:")
            return stage.as_in_pod(message)

        text = stage.moved(text)
        try:
            if scripts:
                line = stage.moved(" ".join(["python", *scripts]))
                text = corefile.with_directive(stage.corefile, text, line, repeatable=True)
            if wishes.control:
                text = corefile.with_directive(stage.corefile, text, "control")
            configuration = check_corefile(target, mounts, stage, text)
        except ConfigError as error:
            raise SwapError(f"corepy cannot run this Corefile: {as_known(str(error))}") from None
        configuration.warnings += [
            f"{block.source.file}:{block.source.line}: faults will not reach this imported block; "
            "add control to it while corepy is installed"
            for block in configuration.blocks
            if wishes.control and not block.plugin("control")
        ]
        configuration.warnings = list(map(as_known, configuration.warnings))
        text = stage.as_in_pod(text)
    only_added = corefile.without_added_lines(text) == corefile.without_added_lines(current.text)
    return current._replace(text=text, replaced=current.replaced or not only_added), configuration


def _read_corefile(path: Path) -> str:
    try:
        return read_text(path, MAX_BYTES)
    except OSError as error:
        raise SwapError(f"cannot read {path}: {error.strerror}; give --corefile a file") from None


def _changes(base: Settings, target: Target, wishes: Wishes) -> Settings:
    # Always fails for an image that was loaded into the nodes, and Never for one that was pushed.
    changes: Settings = {"image": wishes.image, "imagePullPolicy": "IfNotPresent"}
    if (command := base["command"]) and command[0] not in ("coredns", "/coredns"):
        changes["command"] = ["corepy", *command[1:]]
    # The kernel refuses to start a program whose file capability the container has dropped.
    capabilities = target.container.get("securityContext", {}).get("capabilities", {})
    kept = base["addedCapabilities"] or []
    if _has_binding(capabilities.get("drop", [])) and not _has_binding(kept):
        changes["addedCapabilities"] = [*kept, "NET_BIND_SERVICE"]
    if wishes.replicas or wishes.control:
        changes["replicas"] = wishes.replicas or 1
    return changes


def _has_binding(capabilities: list[str]) -> bool:
    return any(name.upper() in ("ALL", "NET_BIND_SERVICE") for name in capabilities)


def _digest(text: Text, files: dict[str, bytes]) -> str | None:
    """In the pod template, it makes new content start new pods, which the rollout then proves."""
    if not text.replaced and corefile.MARK not in text.text:
        return None
    return hashlib.sha256(repr((text.text, sorted(files.items()))).encode()).hexdigest()[:16]
