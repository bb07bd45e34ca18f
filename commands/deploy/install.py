"""`corepy install`: run corepy in the place of a cluster's CoreDNS."""

import argparse
import asyncio

from corepy.kube.client import ApiError

from .cluster import Cluster
from .console import add_content_flags, complain, confirm, image_name, new_parser, present, run, say
from .errors import DeployError
from .installing import Options, plan_install
from .lease import locked
from .plan import Plan
from .rollout import wait_for_rollout
from .steps import describe

_WAY_BACK = "corepy uninstall puts CoreDNS back."
_ROLLBACK_TIMEOUT = 30


def main(arguments: list[str]) -> int:
    parser = new_parser(
        "install",
        "Run corepy in the place of a cluster's CoreDNS. The Corefile is checked first, what will "
        f"change is saved in the cluster, and a failed rollout is rolled back. {_WAY_BACK} "
        "corepy up is safer, for it leaves CoreDNS's Deployment and Corefile as they are.",
    )
    parser.add_argument(
        "--image",
        required=True,
        type=image_name,
        help="corepy's image, pushed or loaded into the nodes",
    )
    add_content_flags(parser)
    parser.add_argument(
        "--control", action="store_true", help="add the control plugin, and run one replica"
    )
    parser.add_argument("--no-wait", action="store_true", help="do not wait for the new pods")
    return run(parser.parse_args(arguments), _install)


async def _install(cluster: Cluster, flags: argparse.Namespace) -> int:
    options = Options(flags.image, flags.plugin, flags.control, flags.corefile, flags.replicas)
    plan = await plan_install(cluster, options)
    assert plan.target
    present(await describe(cluster, plan.steps), plan.warnings)
    if flags.dry_run:
        say("This was a dry run: nothing was changed.")
        return 0
    if not plan.steps:
        say("There is nothing to change.")
    elif not flags.yes:
        confirm(f"Install corepy in the context {cluster.context}?")
    begun = False
    try:
        async with locked(cluster, "install"):
            await plan.verify(cluster)
            begun = True
            await plan.carry_out(cluster)
        if flags.no_wait:
            say(f"{plan.target.ref} is rolling out corepy. {_WAY_BACK}")
            return 0
        await wait_for_rollout(cluster, plan.target, flags.timeout, fail_fast=True)
    except (DeployError, ApiError) as error:
        if not begun:
            raise
        complain(f"error: {error}")
        await _roll_back(cluster, plan, flags.timeout)
        return 1
    except asyncio.CancelledError:
        complain(f"Interrupted, and not rolled back. {_WAY_BACK}")
        raise
    say(f"corepy is running in {plan.target.ref}. {_WAY_BACK}")
    return 0


async def _roll_back(cluster: Cluster, plan: Plan, timeout: float) -> None:
    if not plan.steps:
        complain(_WAY_BACK)
        return
    say("Rolling back.")
    undo = plan.between(plan.after, plan.before)
    assert undo.target
    try:
        async with locked(cluster, "install"):
            for step in undo.steps:
                await step.take(cluster, dry_run=True)
            await undo.carry_out(cluster)
    except (DeployError, ApiError) as error:
        raise DeployError(f"the rollback failed: {error}. {_WAY_BACK}") from None
    say("Rolled back: all is set as it was before this install.")
    try:
        await wait_for_rollout(cluster, undo.target, min(timeout, _ROLLBACK_TIMEOUT))
    except DeployError as error:
        complain(f"warning: the earlier pods are not all back yet: {error}")
