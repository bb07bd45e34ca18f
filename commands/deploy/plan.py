"""A change to a cluster, worked out and not yet made."""

import difflib
from dataclasses import dataclass

import yaml

from .backup import BACKUP
from .cluster import Cluster, Object
from .settings import with_settings
from .state import State, Step, transition
from .target import Target


@dataclass
class Plan:
    target: Target | None
    """The Deployment as it will be. None if it has been deleted."""
    before: State
    after: State
    warnings: list[str]

    @property
    def steps(self) -> list[Step]:
        return transition(self.target, self.before, self.after)

    def undone(self) -> "Plan":
        target = self.target and with_settings(self.target, self.before.settings)
        return Plan(target, self.after, self.before, [])

    async def rehearse(self, cluster: Cluster) -> None:
        """Have the API server try each step, so that it refuses none half way."""
        for step in self.steps:
            await step.take(cluster, rehearse=True)

    async def carry_out(self, cluster: Cluster) -> None:
        for step in self.steps:
            await step.take(cluster)

    async def describe(self, cluster: Cluster) -> list[str]:
        lines = []
        for step in self.steps:
            old = await cluster.get(step.ref)
            new = step.edit(old)
            lines.append(f"{'delete' if not new else 'change' if old else 'create'} {step.ref}")
            if new and step.ref != BACKUP:
                changes = list(difflib.unified_diff(_lines(old), _lines(new), n=2, lineterm=""))
                lines += ["  ..." if line[0] == "@" else f"  {line}" for line in changes[3:]]
        return lines


def _lines(item: Object | None) -> list[str]:
    """YAML, but for a ConfigMap's files, which are shown as they are."""
    shown = dict(item or {})
    for noise in ("apiVersion", "kind", "metadata", "status"):
        shown.pop(noise, None)
    files = shown.pop("data", {})
    lines = yaml.safe_dump(shown).splitlines() if shown else []
    for name, text in sorted(files.items()):
        lines += [f"{name}: |", *(f"  {line}" for line in text.splitlines())]
    return lines
