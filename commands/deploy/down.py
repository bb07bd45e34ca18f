"""`corepy down`: bring CoreDNS back, and then remove all that `corepy up` made."""

from dataclasses import dataclass

import click

from corepy.kube import ApiError, Source
from corepy.kube.discovery import SERVER, DnsDeployment, find_dns
from corepy.kube.kinds import UPDATES_LABEL

from .. import app, terminal
from ..cluster import Cluster, connect
from ..cluster.lease import locked
from ..errors import CommandError
from .earlier_install import plan_undo
from .record import find_made, load_record
from .rollout import (
    TIMEOUT_HELP,
    rollout_timeout,
    wait_for_deletion,
    wait_for_no_pods,
    wait_for_rollout,
)
from .steps import Step, describe, present, remove, scale, take_all
from .workload import NAME


@dataclass
class Plan:
    coredns: DnsDeployment | None
    start: list[Step]
    afterwards: list[Step]
    """For when CoreDNS's pods are ready."""
    changes: list[str]
    warnings: list[str]
    undoes_install: bool


@app.command("corepy down", "corepy down --yes --context kind-dns", epilog=TIMEOUT_HELP)
@click.option("--yes", is_flag=True, help="Do not ask first.")
@app.cluster_options
async def main(yes: bool, source: Source) -> None:
    """Bring CoreDNS back.

    Once its pods are ready, this removes all that corepy up made, with any DNSRecord and DNSFault
    objects. It also undoes the corepy install of earlier releases.
    """
    timeout = rollout_timeout()
    async with connect(source) as cluster:
        terminal.say(f"Context {cluster.context} ({cluster.server})")
        if shown := None if yes else await _plan(cluster):
            present(shown.changes, shown.warnings)
            terminal.confirm(f"Bring CoreDNS back in the context {cluster.context}?")
        async with locked(cluster, "down"):
            if (plan := await _plan(cluster)) is None:
                terminal.say("There is nothing to undo: corepy is not running here.")
                return
            if yes:
                present(plan.changes, plan.warnings)
            elif not shown or plan.changes != shown.changes:
                raise CommandError("the cluster's DNS was edited meanwhile; run corepy down again")
            await _carry_out(cluster, plan, timeout)
        await _name_kept_updates(cluster, plan.coredns)


async def _plan(cluster: Cluster) -> Plan | None:
    record, made = await load_record(cluster), await find_made(cluster)
    undo = await plan_undo(cluster)
    if not (made or undo):
        return None
    coredns = undo.coredns if undo else (await find_dns(cluster.client)).coredns
    start, afterwards = (undo.rollout, undo.afterwards) if undo else ([], [])
    changes = await describe(cluster, start)  # with the edits that an undo may lose
    if made and coredns is None:
        raise CommandError(
            "CoreDNS's Deployment is gone, so corepy stays: the cluster would have no DNS. Deploy "
            "CoreDNS again, as with kubeadm init phase addon coredns, and then run corepy down"
        )
    if made and coredns:
        start.append(scale(coredns, coredns.replicas or (record.replicas if record else 1)))
        changes += await describe(cluster, start[-1:], diffs=False)
    afterwards += map(remove, made)
    changes += await describe(cluster, afterwards, diffs=False)
    warnings = undo.warnings if undo else []
    return Plan(coredns, start, afterwards, list(changes), warnings, bool(undo))


async def _carry_out(cluster: Cluster, plan: Plan, timeout: float) -> None:
    coredns = plan.coredns
    await take_all(cluster, plan.start + plan.afterwards, dry_run=True)
    await take_all(cluster, plan.start)
    if coredns and plan.undoes_install:
        # A CoreDNS pod that crashed on corepy's Corefile recovers by itself.
        await wait_for_rollout(cluster, coredns, timeout)
    elif coredns:
        await _wait_for_coredns(cluster, coredns, timeout)
    for step in plan.afterwards:
        await step.take(cluster)
        if coredns and step.ref == coredns.ref._replace(name=NAME):
            await wait_for_no_pods(cluster, coredns, f"{SERVER}=up")
    await wait_for_deletion(cluster, [step.ref for step in plan.afterwards], timeout)
    terminal.say(f"CoreDNS answers from {coredns.ref}, and corepy is gone." if coredns else "Done.")


async def _wait_for_coredns(cluster: Cluster, coredns: DnsDeployment, timeout: float) -> None:
    try:
        await wait_for_rollout(cluster, coredns, timeout, must_serve=True)
    except (CommandError, ApiError) as error:
        corepy = (await find_dns(cluster.client)).corepy
        if not (corepy and corepy.ready):
            raise CommandError(
                f"{error}\nCoreDNS is left to keep trying, for corepy has no ready pod either. "
                "Run corepy down again once CoreDNS is ready, or run corepy up"
            ) from None
        await scale(coredns, coredns.replicas).take(cluster)
        raise CommandError(
            f"{error}\nCoreDNS did not come back, so corepy stays. If the cluster's Corefile has "
            "a line that only corepy knows, take it out. Then run corepy down again"
        ) from None


async def _name_kept_updates(cluster: Cluster, coredns: DnsDeployment | None) -> None:
    if coredns is None:
        return
    kept = await cluster.find_if_allowed(
        "ConfigMap", coredns.namespace, labelSelector=UPDATES_LABEL
    )
    if names := ", ".join(item["metadata"]["name"] for item in kept):
        terminal.say(
            f"CoreDNS does not serve the dynamic updates in the ConfigMaps {names}. They are kept "
            "for the next corepy up. To drop them: "
            f"kubectl -n {coredns.namespace} delete configmap -l {UPDATES_LABEL}"
        )
