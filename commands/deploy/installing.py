"""Work out an install. Its options describe the whole result, whatever an earlier one did."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from corepy import ConfigError, Configuration, parse_corefile
from corepy_plugins.kubernetes.options import Options as KubernetesOptions

from . import access, advice, corefile
from .backup import BACKUP, VERSION, Backup, load_backup
from .check import check_command_line, check_corefile
from .cluster import Cluster, Ref
from .errors import DeployError
from .mounts import Mounts, read_mounts
from .plan import Plan, refuse_beside_up
from .podfiles import pod_files
from .settings import (
    ORIGINALS,
    PLUGINS,
    PLUGINS_FOLDER,
    Settings,
    added_capabilities,
    additions,
    gapless_strategy,
    read_settings,
    restored,
    with_changes,
    with_settings,
)
from .shipping import as_config_map, read_corefile_flag, read_plugins
from .state import State, Text, read_corefile, read_state, saved_target
from .target import Target, find_target


@dataclass(frozen=True)
class Options:
    image: str
    plugins: list[Path]
    control: bool
    corefile: Path | None
    replicas: int | None


async def plan_install(cluster: Cluster, options: Options) -> Plan:
    files = read_plugins(options.plugins)
    await refuse_beside_up(cluster)
    backup = await load_backup(cluster)
    target = await saved_target(cluster, backup) if backup else await find_target(cluster)
    if target is None:
        raise DeployError("the Deployment of the last install is gone; run corepy uninstall first")
    if target.deployment["spec"].get("paused"):
        raise DeployError(f"{target.ref} is paused; resume it with kubectl rollout resume")
    check_command_line(target)
    mounts = await read_mounts(cluster, target)
    mounts.files |= {f"{PLUGINS_FOLDER}/{name}": data for name, data in files.items()}
    mounts.readable[PLUGINS_FOLDER] = True
    backup = backup or await _back_up(cluster, target, mounts)
    before = await read_state(cluster, backup, target)
    if not before.corefile or mounts.corefile_origin(target) != (backup.config_map, backup.key):
        raise DeployError(
            "the Corefile has moved since the last install; run corepy uninstall first"
        )

    text, configuration = _checked_corefile(target, mounts, before.corefile, options, list(files))
    added = {BACKUP: before.added.get(BACKUP) or backup.stored()}
    if files:
        added[Ref("ConfigMap", target.namespace, PLUGINS)] = as_config_map(files)
    added |= await access.grants(cluster, target, configuration, before.added.get(access.ROLE))

    base = restored(before.settings, backup.settings)
    changes = _changes(with_settings(target, base), options)
    settings = with_changes(base, changes) | additions(
        with_plugins=bool(files),
        self_test=_serves_default(configuration),
        digest=_digest(text, files),
    )
    warnings = configuration.warnings + await advice.owner_warnings(cluster, target)
    if "strategy" not in changes:
        warnings.append("new pods may not fit beside the old, so DNS may stop while they start")
    if "replicas" in changes:
        warnings += await advice.autoscaler_warnings(cluster, target)
    if not settings["replicas"]:
        warnings.append(f"{target.ref} has no replicas, so nothing will run; give --replicas")
    after = State(settings, text, added)
    return Plan(backup, with_settings(target, settings), before, after, warnings)


def _serves_default(configuration: Configuration) -> bool:
    """Whether `kubernetes.default` should resolve, so that a new pod can be tested with it."""
    plugin = next((p for block in configuration.blocks if (p := block.plugin("kubernetes"))), None)
    if plugin is None:
        return False
    options = plugin.options
    hidden = options.namespaces and "default" not in options.namespaces
    plain = KubernetesOptions()
    selective = (options.labels, options.namespace_labels) != (plain.labels, plain.namespace_labels)
    return options.source == plain.source and not hidden and not selective


async def _back_up(cluster: Cluster, target: Target, mounts: Mounts) -> Backup:
    settings = read_settings(target)
    if settings["changed"]:
        raise DeployError(
            f"corepy is installed in {target.ref}, but {BACKUP} is gone; put CoreDNS back with "
            "kubectl, and remove the Deployment's annotation corepy/changed"
        )
    name, key = mounts.corefile_origin(target)
    found = await read_corefile(cluster, Ref("ConfigMap", target.namespace, name), key)
    if found is None:
        raise DeployError(f"the ConfigMap {name} has {key} in binaryData; move it to data")
    originals = {setting: settings[setting] for setting in ORIGINALS}
    where = target.namespace, target.ref.name, target.container_name
    return Backup(VERSION, *where, originals, name, key, found.text)


def _checked_corefile(
    target: Target, mounts: Mounts, current: Text, options: Options, shipped: list[str]
) -> tuple[Text, Configuration]:
    source = read_corefile_flag(options.corefile) if options.corefile else current.text
    own = corefile.without_added_lines(source)
    text = corefile.without_loading(own, shipped)
    scripts = [f"{PLUGINS_FOLDER}/{name}" for name in shipped if name.endswith(".py")]
    with pod_files(target, mounts) as pod:
        names = {pod.corefile: str(options.corefile or f"{current.ref.name}/{current.key}")}
        names |= {f"{pod.root}{PLUGINS_FOLDER}/{path.name}": str(path) for path in options.plugins}

        def as_known(message: str) -> str:
            """With files and lines as their author sees them."""
            message = corefile.renumbered(message, pod.corefile, text)
            for path in sorted(names, key=len, reverse=True):
                message = message.replace(f"{path}:", f"{names[path]}:")
            return pod.as_in_pod(message)

        text = pod.moved(text)
        try:
            if scripts:
                line = pod.moved(" ".join(["python", *scripts]))
                text = corefile.with_directive(pod.corefile, text, line, repeatable=True)
            if options.control:
                text = corefile.with_directive(pod.corefile, text, "control")
            configuration = check_corefile(
                target, mounts, pod, parse_corefile(pod.corefile, text, checking=True)
            )
        except ConfigError as error:
            raise DeployError(f"corepy cannot run this Corefile: {as_known(str(error))}") from None
        configuration.warnings += [
            f"{block.source.file}:{block.source.line}: faults will not reach this imported block; "
            "add control to it while corepy is installed"
            for block in configuration.blocks
            if options.control and not block.plugin("control")
        ]
        configuration.warnings = list(map(as_known, configuration.warnings))
        text = pod.as_in_pod(text)
    only_added = corefile.without_added_lines(text) == corefile.without_added_lines(current.text)
    return current._replace(text=text, replaced=current.replaced or not only_added), configuration


def _changes(coredns: Target, options: Options) -> Settings:
    # Always fails for an image that was loaded into the nodes, and Never for one that was pushed.
    changes: Settings = {"image": options.image, "imagePullPolicy": "IfNotPresent"}
    if (command := coredns.container.get("command")) and command[0] not in ("coredns", "/coredns"):
        changes["command"] = ["corepy", *command[1:]]
    if capabilities := added_capabilities(coredns):
        changes["addedCapabilities"] = capabilities
    if options.replicas or options.control:
        changes["replicas"] = options.replicas or 1
    return changes | gapless_strategy(coredns)


def _digest(text: Text, files: dict[str, bytes]) -> str | None:
    """In the pod template, it makes new content start new pods, which the rollout then proves."""
    if not text.replaced and corefile.MARK not in text.text:
        return None
    return hashlib.sha256(repr((text.text, sorted(files.items()))).encode()).hexdigest()[:16]
