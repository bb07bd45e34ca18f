"""`corepy install`: run corepy in the place of a cluster's CoreDNS."""

import argparse
import asyncio
from pathlib import Path

from corepy import parse_integer
from corepy.kube.client import ApiError

from .cluster import Cluster
from .console import complain, confirm, new_parser, present, run, say
from .errors import SwapError
from .installing import Wishes, plan_install
from .plan import Plan
from .rollout import wait_for_rollout

_WAY_BACK = "corepy uninstall puts CoreDNS back."
_ROLLBACK_PATIENCE = 30


def main(arguments: list[str]) -> int:
    parser = new_parser(
        "install",
        "Run corepy in the place of a cluster's CoreDNS. The Corefile is checked first, what will "
        f"change is saved in the cluster, and a failed rollout is rolled back. {_WAY_BACK}",
    )
    parser.add_argument(
        "--image", required=True, type=image, help="corepy's image, pushed or loaded into the nodes"
    )
    parser.add_argument(
        "--plugin",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="ship this file, and load it if it ends in .py; may be repeated",
    )
    parser.add_argument(
        "--control", action="store_true", help="add the control plugin, and run one replica"
    )
    parser.add_argument(
        "--corefile", metavar="FILE", type=Path, help="use this in place of the cluster's Corefile"
    )
    parser.add_argument("--replicas", metavar="N", type=count, help="run this many pods")
    parser.add_argument("--dry-run", action="store_true", help="print the change, and make none")
    return run(parser.parse_args(arguments), _install)


def image(text: str) -> str:
    if text.split() != [text]:
        raise argparse.ArgumentTypeError(f"{text!r} is not an image's name, such as corepy:dev")
    return text


def count(text: str) -> int:
    try:
        return parse_integer(text, 1, 2**31 - 1)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


async def _install(cluster: Cluster, flags: argparse.Namespace) -> int:
    wishes = Wishes(flags.image, flags.plugin, flags.control, flags.corefile, flags.replicas)
    plan = await plan_install(cluster, wishes)
    assert plan.target
    await present(cluster, plan)
    if flags.dry_run:
        say("This was a dry run: nothing was changed.")
        return 0
    if not plan.steps:
        say("There is nothing to change.")
    elif not flags.yes:
        confirm(f"Install corepy in the context {cluster.context}?")
    await plan.rehearse(cluster)
    try:
        await plan.carry_out(cluster)
        if flags.no_wait:
            say(f"{plan.target.ref} is rolling out corepy. {_WAY_BACK}")
            return 0
        await wait_for_rollout(cluster, plan.target, flags.patience, fail_fast=True)
    except (SwapError, ApiError) as error:
        complain(f"error: {error}")
        await _roll_back(cluster, plan, flags.patience)
        return 1
    except asyncio.CancelledError:
        complain(f"Interrupted, and not rolled back. {_WAY_BACK}")
        raise
    say(f"corepy is running in {plan.target.ref}. {_WAY_BACK}")
    return 0


async def _roll_back(cluster: Cluster, plan: Plan, patience: float) -> None:
    if not plan.steps:
        complain(_WAY_BACK)
        return
    say("Rolling back.")
    undo = plan.undone()
    assert undo.target
    try:
        await undo.carry_out(cluster)
    except (SwapError, ApiError) as error:
        raise SwapError(f"the rollback failed: {error}. {_WAY_BACK}") from None
    say("Rolled back: all is set as it was before this install.")
    try:
        await wait_for_rollout(cluster, undo.target, min(patience, _ROLLBACK_PATIENCE))
    except SwapError as error:
        complain(f"warning: the earlier pods are not all back yet: {error}")
