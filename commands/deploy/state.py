"""All that `install` controls, and the steps from one such state to another.

Install, rollback and uninstall are each one transition. A step accepts its object as it was read or
as it should become, so a transition that was cut short can be made again, or undone, from wherever
it stopped. It refuses an object that someone else has changed.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

from corepy.kube.client import ApiError

from .access import BINDING, ROLE
from .backup import BACKUP, Backup
from .cluster import API_VERSIONS, Cluster, Object, Ref
from .errors import DeployError
from .settings import PLUGINS, Settings, read_settings, with_settings
from .steps import FRAME, OURS, Step, is_ours
from .target import Target

_REPLACED = "corepy/replaced"


class Text(NamedTuple):
    """A Corefile, and where it is kept."""

    ref: Ref
    key: str
    text: str
    replaced: bool
    """Whether install did more to it than add marked lines."""


@dataclass(frozen=True)
class State:
    settings: Settings = field(default_factory=dict)
    corefile: Text | None = None
    added: dict[Ref, Object] = field(default_factory=dict)
    """Install's own objects, less their metadata, in the order in which they are made."""


async def saved_target(cluster: Cluster, backup: Backup) -> Target | None:
    deployment = await cluster.get(Ref("Deployment", backup.namespace, backup.deployment))
    return Target(deployment, backup.container) if deployment else None


async def read_state(cluster: Cluster, backup: Backup, target: Target | None) -> State:
    corefile = Ref("ConfigMap", backup.namespace, backup.config_map)
    plugins = Ref("ConfigMap", backup.namespace, PLUGINS)
    return State(
        read_settings(target) if target else {},
        await read_corefile(cluster, corefile, backup.key),
        await _read_added(cluster, BACKUP, plugins, ROLE, BINDING),
    )


async def read_corefile(cluster: Cluster, ref: Ref, key: str) -> Text | None:
    stored = await cluster.get(ref)
    if stored is None or key not in stored.get("data", {}):
        return None
    replaced = _REPLACED in stored["metadata"].get("annotations", {})
    return Text(ref, key, stored["data"][key], replaced)


async def _read_added(cluster: Cluster, *refs: Ref) -> dict[Ref, Object]:
    added = {}
    for ref in refs:
        try:
            stored = await cluster.get(ref)
        except ApiError as error:
            if error.status == 403 and not ref.namespace:  # few installs need a role
                continue
            raise
        if stored and is_ours(stored):
            added[ref] = _body(stored)
    return added


def transition(target: Target | None, before: State, after: State) -> list[Step]:
    """What a pod needs is there before the Deployment starts it, and goes only afterwards."""
    steps = [
        _replace(ref, before.added.get(ref), body)
        for ref, body in after.added.items()
        if body != before.added.get(ref)
    ]
    if before.corefile and after.corefile and before.corefile != after.corefile:
        steps.append(_rewrite(before.corefile, after.corefile))
    if target and before.settings != after.settings:
        steps.append(_configure(target, before.settings, after.settings))
    gone = [ref for ref in reversed(before.added) if ref not in after.added]
    return steps + [_replace(ref, before.added[ref], None) for ref in gone]


def edited_meanwhile(what: object) -> DeployError:
    return DeployError(f"{what} was edited meanwhile; run this command again")


def _body(stored: Object) -> Object:
    return {key: value for key, value in stored.items() if key not in FRAME}


def _replace(ref: Ref, before: Object | None, after: Object | None) -> Step:
    def edit(old: Object | None) -> Object | None:
        if old and not is_ours(old):
            if after is None:
                return old
            raise DeployError(f"{ref} exists, and install did not make it; rename or delete it")
        if (old and _body(old)) not in (before, after):
            raise edited_meanwhile(ref)
        metadata = old["metadata"] if old else {"name": ref.name, "labels": OURS}
        frame = {"apiVersion": API_VERSIONS[ref.kind], "kind": ref.kind, "metadata": metadata}
        return None if after is None else frame | after

    return Step(ref, edit, quiet=ref == BACKUP)


def _rewrite(before: Text, after: Text) -> Step:
    def edit(old: Object | None) -> Object:
        if not old or old.get("data", {}).get(after.key) not in (before.text, after.text):
            raise edited_meanwhile(f"the Corefile in {after.ref}")
        new = deepcopy(old)
        new["data"][after.key] = after.text
        if after.replaced:
            new["metadata"].setdefault("annotations", {})[_REPLACED] = "true"
        else:
            new["metadata"].get("annotations", {}).pop(_REPLACED, None)
        return new

    return Step(after.ref, edit)


def _configure(target: Target, before: Settings, after: Settings) -> Step:
    changes = {name: value for name, value in after.items() if value != before[name]}

    def edit(old: Object | None) -> Object:
        if old is None:
            raise DeployError(f"{target.ref} was deleted meanwhile")
        current = Target(old, target.container_name)
        now = read_settings(current)
        # An autoscaler's change to the replicas must not stop a rollback.
        guarded = changes.keys() - {"replicas"}
        if any(now[name] not in (before[name], after[name]) for name in guarded):
            raise edited_meanwhile(target.ref)
        return with_settings(current, changes).deployment

    return Step(target.ref, edit)
