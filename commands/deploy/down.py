"""`corepy down`: bring CoreDNS back, and then remove all that `corepy up` made."""

import argparse

from corepy.kube.client import ApiError

from .backup import load_backup
from .cluster import Cluster
from .console import confirm, new_parser, present, run, say
from .errors import DeployError
from .lease import locked
from .record import NAME, find_coredns, find_made, load_record, remove, scale
from .rollout import wait_for_deletion, wait_for_no_pods, wait_until_serving
from .steps import Step, describe
from .target import SERVER, Target


def main(arguments: list[str]) -> int:
    parser = new_parser(
        "down",
        "Bring CoreDNS back. Once its pods are ready, remove all that corepy up made, with any "
        "DNSRecord and DNSFault objects.",
    )
    return run(parser.parse_args(arguments), _down)


async def _down(cluster: Cluster, flags: argparse.Namespace) -> int:
    if not flags.yes and (plan := await _plan(cluster)):
        present(await describe(cluster, plan[1], diffs=False), [])
        confirm(f"Bring CoreDNS back in the context {cluster.context}?")
    async with locked(cluster, "down"):
        if plan := await _plan(cluster):
            if flags.yes:
                present(await describe(cluster, plan[1], diffs=False), [])
            await _carry_out(cluster, *plan, flags.timeout)
        else:
            say("There is nothing to undo: corepy up is not running here.")
    if await load_backup(cluster):
        say("corepy install has been run here. corepy uninstall undoes that.")
    return 0


async def _plan(cluster: Cluster) -> tuple[Target, list[Step]] | None:
    """CoreDNS as it is now, and the steps. The first one starts it."""
    record, made = await load_record(cluster), await find_made(cluster)
    if not made:
        return None
    try:
        coredns = await find_coredns(cluster, record)
    except DeployError:
        raise DeployError(
            "CoreDNS's Deployment is gone, so corepy stays: the cluster would have no DNS. Deploy "
            "CoreDNS again, as with kubeadm init phase addon coredns, and then run corepy down"
        ) from None
    replicas = coredns.replicas or (record.replicas if record else 1)
    return coredns, [scale(coredns, replicas), *map(remove, made)]


async def _carry_out(cluster: Cluster, coredns: Target, steps: list[Step], timeout: float) -> None:
    start, *removals = steps
    for step in steps:
        await step.take(cluster, dry_run=True)
    await start.take(cluster)
    try:
        await wait_until_serving(cluster, coredns, timeout)
    except (DeployError, ApiError) as error:
        corepy = await cluster.get(coredns.ref._replace(name=NAME))
        if not (corepy and corepy["status"].get("readyReplicas")):
            raise DeployError(
                f"{error}\nCoreDNS is left to keep trying, for corepy has no ready pod either. "
                "Run corepy down again once CoreDNS is ready, or run corepy up"
            ) from None
        await scale(coredns, coredns.replicas).take(cluster)
        raise DeployError(
            f"{error}\nCoreDNS did not come back, so corepy stays. If the cluster's Corefile has "
            "a line that only corepy knows, take it out. Then run corepy down again"
        ) from None
    for step in removals:
        await step.take(cluster)
        if step.ref.kind == "Deployment":
            await wait_for_no_pods(cluster, coredns, f"{SERVER}=up")
    await wait_for_deletion(cluster, [step.ref for step in removals], timeout)
    say(f"CoreDNS answers from {coredns.ref}, and corepy is gone.")
