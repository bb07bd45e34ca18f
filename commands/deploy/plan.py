"""An install or uninstall, worked out and not yet made."""

from dataclasses import dataclass, replace

from .backup import Backup
from .cluster import Cluster
from .errors import DeployError
from .record import RECORD
from .settings import with_settings
from .state import State, edited_meanwhile, read_state, saved_target, transition
from .steps import Step
from .target import Target


@dataclass
class Plan:
    backup: Backup
    target: Target | None
    """The Deployment as it will be. None if it has been deleted."""
    before: State
    after: State
    warnings: list[str]

    @property
    def steps(self) -> list[Step]:
        return transition(self.target, self.before, self.after)

    def between(self, before: State, after: State) -> "Plan":
        target = self.target and with_settings(self.target, after.settings)
        return replace(self, target=target, before=before, after=after)

    async def verify(self, cluster: Cluster) -> None:
        """Refuse unless all is as it was read, and the API server would accept every step."""
        await refuse_beside_up(cluster)
        now = await read_state(cluster, self.backup, await saved_target(cluster, self.backup))
        if now != self.before:
            raise edited_meanwhile("nothing was changed: the cluster's DNS")
        for step in self.steps:
            await step.take(cluster, dry_run=True)

    async def carry_out(self, cluster: Cluster) -> None:
        for step in self.steps:
            await step.take(cluster)


async def refuse_beside_up(cluster: Cluster) -> None:
    if await cluster.get(RECORD):
        raise DeployError("corepy up runs in this cluster; run that again, or corepy down first")
