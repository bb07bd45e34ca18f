"""All that a swap controls, and the steps from one such state to another.

Install, rollback and uninstall are each one transition. A step only says how things should be, so
a transition that was cut short can be made again, or undone, from wherever it stopped.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

from corepy.kube.client import ApiError

from .cluster import API_VERSIONS, Cluster, Object, Ref
from .errors import SwapError
from .settings import Settings, with_settings
from .target import Target

_OURS = {"app.kubernetes.io/managed-by": "corepy"}
_REPLACED = "corepy/replaced"
_FRAME = ("apiVersion", "kind", "metadata")
_ATTEMPTS = 10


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


class Step(NamedTuple):
    ref: Ref
    edit: Callable[[Object | None], Object | None]

    async def take(self, cluster: Cluster, *, rehearse: bool = False) -> None:
        for _ in range(_ATTEMPTS):
            old = await cluster.get(self.ref)
            try:
                if (new := self.edit(old)) != old:
                    await cluster.write(self.ref, old, new, rehearse=rehearse)
                return
            except ApiError as error:
                if error.status != 409:
                    raise SwapError(f"cannot change {self.ref}: {error}") from None
        raise SwapError(f"something else keeps changing {self.ref}; try again")


async def read_corefile(cluster: Cluster, ref: Ref, key: str) -> Text | None:
    stored = await cluster.get(ref)
    if stored is None or key not in stored.get("data", {}):
        return None
    replaced = _REPLACED in stored["metadata"].get("annotations", {})
    return Text(ref, key, stored["data"][key], replaced)


async def read_added(cluster: Cluster, *refs: Ref) -> dict[Ref, Object]:
    added = {}
    for ref in refs:
        try:
            stored = await cluster.get(ref)
        except ApiError as error:
            if error.status == 403 and not ref.namespace:  # few installs need a role
                continue
            raise
        if stored and _is_ours(stored):
            added[ref] = {key: value for key, value in stored.items() if key not in _FRAME}
    return added


def transition(target: Target | None, before: State, after: State) -> list[Step]:
    """What a pod needs is there before the Deployment starts it, and goes only afterwards."""
    added = after.added.items()
    steps = [_put(ref, body) for ref, body in added if body != before.added.get(ref)]
    if before.corefile and after.corefile and before.corefile != after.corefile:
        steps.append(_rewrite(before.corefile, after.corefile))
    changes = {key: value for key, value in after.settings.items() if value != before.settings[key]}
    if target and changes:
        steps.append(_configure(target, changes))
    return steps + [_remove(ref) for ref in reversed(before.added) if ref not in after.added]


def _is_ours(stored: Object) -> bool:
    return bool(_OURS.items() <= stored["metadata"].get("labels", {}).items())


def _put(ref: Ref, body: Object) -> Step:
    def edit(old: Object | None) -> Object:
        if old and not _is_ours(old):
            raise SwapError(f"{ref} exists, and install did not make it; rename or delete it")
        metadata = old["metadata"] if old else {"name": ref.name, "labels": _OURS}
        return {"apiVersion": API_VERSIONS[ref.kind], "kind": ref.kind, "metadata": metadata} | body

    return Step(ref, edit)


def _remove(ref: Ref) -> Step:
    return Step(ref, lambda old: old if old and not _is_ours(old) else None)


def _rewrite(before: Text, after: Text) -> Step:
    def edit(old: Object | None) -> Object:
        if not old or old.get("data", {}).get(after.key) not in (before.text, after.text):
            raise SwapError(f"the Corefile in {after.ref} was edited meanwhile; try again")
        new = deepcopy(old)
        new["data"][after.key] = after.text
        if after.replaced:
            new["metadata"].setdefault("annotations", {})[_REPLACED] = "true"
        else:
            new["metadata"].get("annotations", {}).pop(_REPLACED, None)
        return new

    return Step(after.ref, edit)


def _configure(target: Target, changes: Settings) -> Step:
    def edit(old: Object | None) -> Object:
        if old is None:
            raise SwapError(f"{target.ref} was deleted meanwhile")
        return with_settings(Target(old, target.container_name), changes).deployment

    return Step(target.ref, edit)
