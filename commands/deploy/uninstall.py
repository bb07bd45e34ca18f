"""`corepy uninstall`: put CoreDNS back."""

import argparse

from .backup import BACKUP, load_backup
from .cluster import Cluster
from .console import confirm, new_parser, present, run, say
from .removing import plan_uninstall
from .rollout import wait_for_rollout


def main(arguments: list[str]) -> int:
    parser = new_parser(
        "uninstall",
        "Put CoreDNS back: restore what corepy install changed and remove what it added, "
        "also after an install that was cut short.",
    )
    return run(parser.parse_args(arguments), _uninstall)


async def _uninstall(cluster: Cluster, flags: argparse.Namespace) -> int:
    backup = await load_backup(cluster)
    if backup is None:
        say(f"There is nothing to undo: the cluster has no {BACKUP}.")
        return 0
    plan = await plan_uninstall(cluster, backup)
    await present(cluster, plan)
    if not flags.yes:
        confirm(f"Put CoreDNS back in the context {cluster.context}?")
    await plan.rehearse(cluster)
    await plan.carry_out(cluster)
    say("Restored what install had changed.")
    if plan.target and not flags.no_wait:
        await wait_for_rollout(cluster, plan.target, flags.patience)
        say(f"CoreDNS is running in {plan.target.ref}.")
    return 0
