"""Undo what `corepy install` of earlier releases did to CoreDNS. docs/install.md has its formats.

Each step can be made again, and the backup goes last, so an undo that was cut short is resumed.
"""

import json
import re
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import msgspec

from corepy import COREDNS_ORDER, ConfigError, Corefile, Directive, parse_corefile
from corepy.kube import ApiError
from corepy.kube.discovery import (
    SERVER,
    SYSTEM,
    DnsDeployment,
    PodFiles,
    is_coredns_image,
    read_mounts,
)
from corepy_plugins.shared.selftest import VARIABLE

from ..cluster import Cluster, Object, Ref
from ..errors import CommandError
from .overlay import WORD
from .preflight.check import pod_files
from .record import read_versioned
from .steps import Step, remove
from .workload import DIGEST

BACKUP = Ref("ConfigMap", SYSTEM, "corepy-backup")
_PLUGINS = "corepy-plugins"
_CHANGED, _SAVED, _REPLACED = "corepy/changed", "corepy/saved", "corepy/replaced"
_ADDED_LINE = re.compile(r"^.* # added by corepy install\r?(\n|\Z)", re.MULTILINE)
_OWN_OPTIONS = {"kubernetes": ("explain", "manifests", "manifests_namespace")}
"""What corepy has added to CoreDNS's plugins."""


class _Settings(msgspec.Struct, rename="camel"):
    """None stands for a field that was absent."""

    image: str
    image_pull_policy: str | None
    command: list[str] | None
    added_capabilities: list[str] | None
    replicas: int


class Backup(msgspec.Struct, rename="camel"):
    namespace: str
    deployment: str
    container: str
    settings: _Settings
    config_map: str
    key: str
    corefile: str


class _Saved(msgspec.Struct):
    """What the latest install replaced, which may be newer than the backup."""

    version: int = 1
    image: str | None = None
    originals: dict[str, Any] = {}


@dataclass
class Undo:
    coredns: DnsDeployment | None
    """As it will be. None if it has been deleted."""
    corefile: str | None
    rollout: list[Step]
    afterwards: list[Step]
    """For when CoreDNS's pods are ready."""
    warnings: list[str]


async def load_backup(cluster: Cluster) -> Backup | None:
    fix = "put CoreDNS back with kubectl, then delete it"
    return await read_versioned(cluster, BACKUP, "backup.json", Backup, 1, fix)


async def find_installed(cluster: Cluster, backup: Backup) -> DnsDeployment | None:
    stored = await cluster.get(Ref("Deployment", backup.namespace, backup.deployment))
    return DnsDeployment(stored, backup.container) if stored else None


def runs_corepy(target: DnsDeployment) -> bool:
    marked = _CHANGED in target.deployment["metadata"].get("annotations", {})
    return marked and not is_coredns_image(target.image)


async def plan_undo(cluster: Cluster, *, stopped: bool = False) -> Undo | None:
    """`stopped`: corepy's own pods answer, so CoreDNS gets no replicas."""
    if (backup := await load_backup(cluster)) is None:
        return None
    undo, installed = Undo(None, None, [], [], []), await find_installed(cluster, backup)
    if installed:
        undo.coredns = DnsDeployment(_restored(installed.deployment, backup), backup.container)
    else:
        undo.warnings.append(f"the Deployment {backup.deployment} is gone, and is not made again")
    ref = Ref("ConfigMap", backup.namespace, backup.config_map)
    stored = await cluster.get(ref) or {}
    if (current := stored.get("data", {}).get(backup.key)) is None:
        undo.warnings.append(f"the Corefile in {ref} is gone. It was:\n{backup.corefile}")
    else:
        replaced = _REPLACED in stored["metadata"].get("annotations", {})
        undo.corefile = backup.corefile if replaced else _ADDED_LINE.sub("", current)
        if undo.coredns:
            with pod_files(undo.coredns, await read_mounts(cluster.client, undo.coredns)) as pod:
                undo.corefile, notes = _for_coredns(pod, undo.corefile, backup.corefile)
                undo.warnings += map(pod.as_in_pod, notes)
        undo.rollout.append(_rewrite(ref, backup.key, current, undo.corefile))
    if installed and stopped:
        undo.rollout.append(Step(installed.ref, lambda old: old and _stopped(old, backup)))
    elif installed:
        undo.rollout.append(Step(installed.ref, lambda old: old and _rolling(old, backup)))
        undo.afterwards.append(Step(installed.ref, lambda old: old and _restored(old, backup)))
    added = [Ref(kind, name="corepy-install") for kind in ("ClusterRoleBinding", "ClusterRole")]
    try:
        await cluster.get(added[0])
    except ApiError as error:
        if error.status != 403:
            raise
        added = []  # Few installs needed a role, so their users may lack this right.
    undo.afterwards += map(remove, [Ref("ConfigMap", backup.namespace, _PLUGINS), *added, BACKUP])
    return undo


def _restored(deployment: Object, backup: Backup) -> Object:
    """What install left alone stays as its owner has it now."""
    target = DnsDeployment(deepcopy(deployment), backup.container)
    spec, container = target.deployment["spec"], target.container
    notes = target.deployment["metadata"].get("annotations", {})
    saved = _read_saved(notes.pop(_SAVED, "{}"))
    changed = {"image", *notes.pop(_CHANGED, "").split(",")}
    if is_coredns_image(target.image) and target.image != saved.image:
        changed.remove("image")  # its owner has put CoreDNS back, perhaps a newer one
    for name, value in (msgspec.to_builtins(backup.settings) | saved.originals).items():
        if name in changed:
            parent, key = spec if name in ("replicas", "strategy") else container, name
            if name == "addedCapabilities":
                parent, key = container.get("securityContext", {}).get("capabilities", {}), "add"
            parent[key] = value
            if value is None:
                del parent[key]
    spec["template"]["metadata"].get("annotations", {}).pop(DIGEST, None)
    spec["template"]["metadata"]["labels"].pop(SERVER, None)
    for items in (target.pod.get("volumes"), container.get("volumeMounts"), container.get("env")):
        if items:
            items[:] = [item for item in items if item["name"] not in (_PLUGINS, VARIABLE)]
    return target.deployment


def _read_saved(text: str) -> _Saved:
    try:
        saved = msgspec.json.decode(text, type=_Saved)
    except msgspec.DecodeError:
        raise CommandError(f"the Deployment's annotation {_SAVED} is damaged; remove it") from None
    if saved.version > 1:
        raise CommandError(f"a newer corepy wrote the annotation {_SAVED}; use that one")
    return saved


def _stopped(deployment: Object, backup: Backup) -> Object:
    restored = _restored(deployment, backup)
    restored["spec"]["replicas"] = 0
    return restored


def _rolling(deployment: Object, backup: Backup) -> Object:
    """CoreDNS's own strategy may stop the last pod first, so that is restored afterwards."""
    target = DnsDeployment(_restored(deployment, backup), backup.container)
    if target.deployment == deployment:
        return deployment
    spec = target.deployment["spec"]
    rivals = target.pod.get("affinity", {}).get("podAntiAffinity", {})
    if target.pod.get("hostNetwork") or "requiredDuringSchedulingIgnoredDuringExecution" in rivals:
        return target.deployment  # a new pod may not fit beside an old one
    saved = {"version": 1, "image": None, "originals": {"strategy": spec["strategy"]}}
    notes = {_CHANGED: "strategy", _SAVED: json.dumps(saved)}
    target.deployment["metadata"].setdefault("annotations", {}).update(notes)
    update = {"maxUnavailable": 0, "maxSurge": "25%"}
    spec["strategy"] = {"type": "RollingUpdate", "rollingUpdate": update}
    return target.deployment


def _rewrite(ref: Ref, key: str, before: str, after: str) -> Step:
    def edit(old: Object | None) -> Object:
        if not old or old.get("data", {}).get(key) not in (before, after):
            raise CommandError(
                f"the Corefile in {ref} was edited meanwhile; run this command again"
            )
        new = deepcopy(old)
        new["data"][key] = after
        new["metadata"].get("annotations", {}).pop(_REPLACED, None)
        return new

    return Step(ref, edit)


def _for_coredns(pod: PodFiles, text: str, original: str) -> tuple[str, list[str]]:
    """The Corefile to go back to, and warnings. Edits made since install stay if they can."""
    try:
        corefile = parse_corefile(pod.corefile, pod.moved(text), checking=True)
        # The parser lets this pass, but the lines after it have become one directive's options.
        if any(w.startswith(f"{pod.corefile}:") and "never closed" in w for w in corefile.warnings):
            raise ConfigError(pod.corefile, 0, "a { is never closed")
        unknown = _unknown_to_coredns(corefile)
        own = [use for use in unknown if use.file == pod.corefile and text != original]
        text = _without(text, own)
    except ConfigError as error:
        if error.file != pod.corefile:
            return text, [str(error)]
        note = (
            f"the Corefile was edited since install, and CoreDNS cannot run it ({error.cause}); "
            "the saved one takes its place. The edits are in the change shown above"
        )
        return original, [note] if text != original else []
    lines = dict.fromkeys(" ".join([use.name, *use.args]) for use in own)
    notes = [f"CoreDNS cannot run this line of the Corefile, so it goes: {line}" for line in lines]
    imported = [use for use in unknown if use.file != pod.corefile]
    return text, notes + [str(x.error("CoreDNS does not have this", "remove it")) for x in imported]


def _unknown_to_coredns(corefile: Corefile) -> list[Directive]:
    uses = [use for block in corefile.blocks for use in block.directives]
    options = [x for use in uses for x in use.options if x.name in _OWN_OPTIONS.get(use.name, ())]
    return [use for use in uses if use.name not in COREDNS_ORDER] + options


def _without(text: str, directives: list[Directive]) -> str:
    """Each goes with its options. Braces of the enclosing block that share its lines stay."""
    lines = text.split("\n")
    places = {(use.line, use.last_line, use.name) for use in directives}  # a snippet's only once
    for first, last, name in sorted(places, reverse=True):
        span = "\n".join(lines[first - 1 : last])
        words = [word for word in WORD.finditer(span) if not word[0].startswith("#")]
        starts = (at for at, word in enumerate(words) if word[0].strip('"') == name)
        if (start := next(starts, None)) is None:
            raise ConfigError(directives[0].file, first, f"{name} is written as a variable")
        depth, end = 0, len(span)
        for word in words[start:]:
            depth += (word[0] == "{") - (word[0] == "}")
            if depth < 0:
                end = word.start()
                break
        rest = span[: words[start].start()] + span[end:]
        lines[first - 1 : last] = [rest] if rest.strip() else []
    return "\n".join(lines)
