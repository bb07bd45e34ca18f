"""`corepy up`: run corepy behind the cluster's DNS Service, and CoreDNS at zero replicas."""

import argparse
import asyncio
from contextlib import suppress
from dataclasses import replace

from corepy.kube.client import ApiError

from .backup import load_backup
from .cluster import Cluster
from .console import add_content_flags, complain, confirm, image_name, new_parser, present, run, say
from .errors import DeployError
from .image import Image
from .lease import locked
from .nodes import provide
from .record import find_made
from .removing import plan_uninstall
from .requirements import plugin_requirements
from .rollout import wait_for_deletion, wait_for_rollout, wait_until_serving
from .shipping import read_corefile_flag, read_plugins
from .steps import describe
from .upplan import UpOptions, UpPlan, plan_up

_ROLLBACK_TIMEOUT = 30


def main(arguments: list[str]) -> int:
    parser = new_parser(
        "up",
        "Make corepy the DNS server of a test cluster. CoreDNS stops only once corepy's pods "
        "resolve names, and a failure leaves DNS as it was. Run it again to apply a change. "
        "corepy down brings CoreDNS back.",
    )
    parser.add_argument(
        "--image", type=image_name, help="use this image (default: build one, and load it)"
    )
    add_content_flags(parser)
    parser.add_argument(
        "--add",
        metavar="LINE",
        action="append",
        default=[],
        help="lay this directive or server block over the Corefile; may be repeated",
    )
    parser.add_argument(
        "--no-ingress", action="store_true", help="do not resolve Ingress and Gateway hosts"
    )
    return run(parser.parse_args(arguments), _up)


async def _up(cluster: Cluster, flags: argparse.Namespace) -> int:
    plugins = read_plugins(flags.plugin)
    requirements = plugin_requirements(plugins)
    image = None if flags.image else Image(requirements)
    options = UpOptions(
        image=image.name if image else flags.image,
        plugins=plugins,
        plugin_paths=flags.plugin,
        added=flags.add,
        corefile=read_corefile_flag(flags.corefile) if flags.corefile else None,
        corefile_path=flags.corefile,
        replicas=flags.replicas,
        ingress=not flags.no_ingress,
        has_packages=bool(requirements or flags.image),
    )
    plan = await plan_up(cluster, options)
    changes = await describe(cluster, plan.rollout + plan.afterwards, diffs=flags.dry_run)
    if plan.earlier_install:
        changes.append(f"undo the earlier corepy install in {plan.coredns.ref}")
    if requirements and not image:
        plan.warnings.append(f"{flags.image} must have the plugins' {', '.join(requirements)}")
    present(changes or ["There is nothing to change."], plan.warnings)
    if flags.dry_run:
        say("This was a dry run: nothing was built or changed.")
        return 0
    if changes and not flags.yes:
        confirm(f"Make corepy the DNS server of the context {cluster.context}?")
    if image and not plan.runs_its_image:
        provide(image, await cluster.find_if_allowed("Node"))
    try:
        async with locked(cluster, "up"):
            await wait_for_deletion(cluster, await find_made(cluster), flags.timeout)
            # The question, the build and the lock take time, so the cluster is read again.
            plan = await plan_up(cluster, options)
            if plan.earlier_install:
                await _apply(cluster, plan, flags.timeout)
                await _undo_install(cluster)
                plan = await plan_up(cluster, options)
            await _apply(cluster, plan, flags.timeout)
    except asyncio.CancelledError:
        complain("Interrupted. DNS still works; run corepy up again, or corepy down.")
        raise
    say(f"corepy answers from {plan.corepy.ref}. corepy down brings CoreDNS back.")
    return 0


async def _apply(cluster: Cluster, plan: UpPlan, timeout: float) -> None:
    for step in plan.rollout + plan.afterwards:
        await step.take(cluster, dry_run=True)
    try:
        for step in plan.rollout:
            await step.take(cluster)
        await wait_until_serving(cluster, plan.corepy, timeout)
    except (DeployError, ApiError) as error:
        try:
            await _roll_back(cluster, plan, timeout)
        except (DeployError, ApiError) as second:
            raise DeployError(f"{error}\nThe rollback failed too: {second}") from None
        raise DeployError(f"{error}\nRolled back: the cluster's DNS is as it was.") from None
    for step in plan.afterwards:
        await step.take(cluster)
    stopped = await cluster.get(plan.coredns.ref)
    if plan.coredns.replicas and stopped:
        say(f"Stopping {plan.coredns.ref}.")
        with suppress(DeployError):  # its owner may bring it back, which status reports
            await wait_for_rollout(
                cluster, replace(plan.coredns, deployment=stopped), 30, quiet=True
            )


async def _roll_back(cluster: Cluster, plan: UpPlan, timeout: float) -> None:
    first, *rest = plan.rollback
    await first.take(cluster)
    if earlier := plan.made.get(plan.corepy.ref):
        # A new pod that did work needs its files and rights until an earlier one has replaced it.
        with suppress(DeployError):
            target = replace(plan.corepy, deployment=earlier)
            await wait_for_rollout(cluster, target, min(timeout, _ROLLBACK_TIMEOUT), quiet=True)
    for step in rest:
        await step.take(cluster)
    await wait_for_deletion(cluster, plan.wanted, timeout)


async def _undo_install(cluster: Cluster) -> None:
    """With CoreDNS kept at zero replicas."""
    if backup := await load_backup(cluster):
        plan = await plan_uninstall(cluster, backup)
        if plan.target:
            plan.after.settings["replicas"] = 0
        await plan.carry_out(cluster)
