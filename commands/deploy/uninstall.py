"""`corepy uninstall`: put CoreDNS back."""

import argparse
from dataclasses import replace

from .backup import BACKUP, load_backup
from .cluster import Cluster
from .console import confirm, new_parser, present, run, say
from .lease import locked
from .record import RECORD
from .removing import plan_uninstall
from .rollout import wait_for_rollout
from .settings import gapless_strategy, with_changes
from .steps import describe


def main(arguments: list[str]) -> int:
    parser = new_parser(
        "uninstall",
        "Put CoreDNS back: restore what corepy install changed and remove what it added, "
        "also after an install that was cut short.",
    )
    parser.add_argument("--no-wait", action="store_true", help="do not wait for the new pods")
    return run(parser.parse_args(arguments), _uninstall)


async def _uninstall(cluster: Cluster, flags: argparse.Namespace) -> int:
    backup = await load_backup(cluster)
    if backup is None:
        say(f"There is nothing to undo: the cluster has no {BACKUP}.")
        if await cluster.get(RECORD):
            say("corepy up runs here. corepy down undoes that.")
        return 0
    plan = await plan_uninstall(cluster, backup)
    present(await describe(cluster, plan.steps), plan.warnings)
    if not flags.yes:
        confirm(f"Put CoreDNS back in the context {cluster.context}?")
    if plan.target and not flags.no_wait:
        # CoreDNS's own strategy may stop the last pod first, so that is restored afterwards.
        settings = with_changes(plan.after.settings, gapless_strategy(plan.target))
        rolling = replace(plan.after, settings=settings, added=plan.before.added)
        async with locked(cluster, "uninstall"):
            await plan.verify(cluster)
            await plan.between(plan.before, rolling).carry_out(cluster)
        await wait_for_rollout(cluster, plan.target, flags.timeout)
        say(f"CoreDNS is running in {plan.target.ref}.")
        plan = plan.between(rolling, plan.after)
    async with locked(cluster, "uninstall"):
        await plan.verify(cluster)
        await plan.carry_out(cluster)
    say("Restored what install had changed.")
    return 0
