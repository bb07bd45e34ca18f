"""One write to a cluster, said as how an object should be, so that it can be made again."""

import difflib
from collections.abc import Callable, Iterable
from typing import NamedTuple

import yaml

from corepy.kube.client import ApiError

from .cluster import Cluster, Object, Ref
from .errors import DeployError

OURS = {"app.kubernetes.io/managed-by": "corepy"}
FRAME = ("apiVersion", "kind", "metadata")
_ATTEMPTS = 10


class Step(NamedTuple):
    ref: Ref
    edit: Callable[[Object | None], Object | None]
    """From the object as it is now to how it should be. None is no object."""
    quiet: bool = False
    """Its content is not worth showing."""

    async def take(self, cluster: Cluster, *, dry_run: bool = False) -> None:
        for _ in range(_ATTEMPTS):
            old = await cluster.get(self.ref)
            try:
                if (new := self.edit(old)) != old:
                    await cluster.write(self.ref, old, new, dry_run=dry_run)
                return
            except ApiError as error:
                if error.status != 409:
                    raise DeployError(f"cannot change {self.ref}: {error}") from None
        raise DeployError(f"something else keeps changing {self.ref}; try again")


def is_ours(stored: Object) -> bool:
    return bool(OURS.items() <= stored["metadata"].get("labels", {}).items())


async def describe(cluster: Cluster, steps: Iterable[Step], *, diffs: bool = True) -> list[str]:
    lines = []
    for step in steps:
        old = await cluster.get(step.ref)
        if (new := step.edit(old)) == old:
            continue
        lines.append(f"{'delete' if not new else 'change' if old else 'create'} {step.ref}")
        if new and diffs and not step.quiet:
            changes = list(difflib.unified_diff(_lines(old), _lines(new), n=2, lineterm=""))
            lines += ["  ..." if line[0] == "@" else f"  {line}" for line in changes[3:]]
    return lines


def _lines(item: Object | None) -> list[str]:
    """YAML, but for a ConfigMap's files, which are shown as they are."""
    shown = {key: value for key, value in (item or {}).items() if key not in (*FRAME, "status")}
    files = shown.pop("data", {})
    lines = yaml.safe_dump(shown).splitlines() if shown else []
    for name, text in sorted(files.items()):
        lines += [f"{name}: |", *(f"  {line}" for line in text.splitlines())]
    return lines
