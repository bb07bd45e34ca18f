"""`corepy down`: bring CoreDNS back, and then remove all that `corepy up` made."""

from dataclasses import dataclass

import click

from corepy.kube import ApiError, Source
from corepy.kube.discovery import RECORD, SERVER, DnsDeployment, find_dns
from corepy.kube.kinds import UPDATES_LABEL
from corepy_plugins.control.crds import GROUP

from .. import app, terminal
from ..cluster import Cluster, Object, Ref, connect
from ..cluster.lease import locked
from ..errors import CommandError
from .earlier_install import plan_undo
from .record import find_made, load_record
from .rollout.waiting import (
    TIMEOUT_HELP,
    rollout_timeout,
    wait_for_banners,
    wait_for_deletion,
    wait_for_no_pods,
    wait_for_rollout,
)
from .rules import find_rules, forget_status, is_hand_made
from .service import find_services, select
from .steps import Step, describe, remove, scale, take_all
from .workload import NAME


@dataclass
class Plan:
    coredns: DnsDeployment | None
    start: list[Step]
    switch: list[Step]
    """For when CoreDNS's pods are ready."""
    afterwards: list[Step]
    kept: list[Ref]
    changes: list[str]
    warnings: list[str]
    undoes_install: bool


@app.command("corepy down", "corepy down --yes --purge --context kind-dns", epilog=TIMEOUT_HELP)
@click.option(
    "--purge", is_flag=True, help="Delete your DNSRecord and DNSFault objects and dynamic updates."
)
@click.option("--yes", is_flag=True, help="Do not ask first.")
@app.cluster_options
async def main(purge: bool, yes: bool, source: Source) -> None:
    """Bring CoreDNS back.

    Once its pods are ready, this removes all that corepy made. It keeps the DNSRecord and DNSFault
    objects that you wrote. It also undoes the corepy install of earlier releases.
    """
    timeout = rollout_timeout()
    async with connect(source) as cluster:
        terminal.say(f"Context {cluster.context} ({cluster.server})")
        if (shown := None if yes else await _plan(cluster, purge)) and shown.changes:
            _present(shown)
            terminal.confirm(f"Bring CoreDNS back in the context {cluster.context}?")
        async with locked(cluster, "down"):
            plan = await _plan(cluster, purge)
            if not plan.changes:
                terminal.say("There is nothing to undo: corepy is not running here.")
            elif shown and plan.changes != shown.changes:
                raise CommandError("the cluster's DNS was edited meanwhile; run corepy down again")
            else:
                if yes:
                    _present(plan)
                await _carry_out(cluster, plan, timeout)
    if plan.kept:
        names = [
            *map(str, plan.kept[:10]),
            *([f"{len(plan.kept) - 10} more"] * (len(plan.kept) > 10)),
        ]
        terminal.say(f"Kept for the next corepy up, and not served by CoreDNS: {', '.join(names)}")
        terminal.say("To delete them: corepy down --purge")


def _present(plan: Plan) -> None:
    terminal.say_lines("\n".join(plan.changes))
    for warning in plan.warnings:
        terminal.warn(warning)


async def _plan(cluster: Cluster, purge: bool) -> Plan:
    record, made = await load_record(cluster), await find_made(cluster)
    undo, dns = await plan_undo(cluster), await find_dns(cluster.client)
    coredns = undo.coredns if undo else dns.coredns
    start, afterwards = (undo.rollout, undo.afterwards) if undo else ([], [])
    changes = await describe(cluster, start)  # with the edits that an undo may lose
    is_up = any(ref.kind != "CustomResourceDefinition" for ref in made)
    if is_up and coredns is None:
        raise CommandError(
            "CoreDNS's Deployment is gone, so corepy stays: the cluster would have no DNS. Deploy "
            "CoreDNS again, as with kubeadm init phase addon coredns, and then run corepy down"
        )
    services = await find_services(cluster, coredns) if coredns else {}
    switch = [select(ref, only_corepy=False) for ref, narrowed in services.items() if narrowed]
    if coredns and (is_up or switch):
        start.append(scale(coredns, coredns.replicas or (record.replicas if record else 1)))
        changes += await describe(cluster, [start[-1], *switch], diffs=False)
    if not (dns.corepy and dns.corepy.ready):  # Nobody answers, so nothing is worth waiting for.
        start += switch

    rules = await find_rules(cluster) if made else {}
    kept = [ref for ref, item in rules.items() if is_hand_made(item)]
    updates = await cluster.find_if_allowed("ConfigMap", dns.namespace, labelSelector=UPDATES_LABEL)
    kept += [Ref("ConfigMap", dns.namespace, item["metadata"]["name"]) for item in updates]
    going = [ref for ref in rules if ref not in kept]
    if purge:
        going, kept = going + kept, []
    needed = set(map(_definition_of, kept))
    removals = [remove(ref) for ref in made if ref.name not in needed]
    # The Deployment is first, so that no pod is left to write to what goes after it.
    first = [step for step in removals if step.ref.kind == "Deployment"]
    afterwards += [*first, *(Step(ref, lambda _: None) for ref in going), *removals[len(first) :]]
    changes += await describe(cluster, afterwards, diffs=False)
    warnings = undo.warnings if undo else []
    return Plan(coredns, start, switch, afterwards, kept, changes, warnings, bool(undo))


def _definition_of(ref: Ref) -> str:
    return f"{ref.kind.lower()}s.{GROUP}"


def _stays(item: Object) -> bool:
    return is_hand_made(item) and "deletionTimestamp" not in item["metadata"]


async def _carry_out(cluster: Cluster, plan: Plan, timeout: float) -> None:
    coredns = plan.coredns
    await take_all(cluster, plan.start + plan.switch + plan.afterwards, dry_run=True)
    await take_all(cluster, plan.start)
    if coredns and plan.undoes_install:
        # A CoreDNS pod that crashed on corepy's Corefile recovers by itself.
        await wait_for_rollout(cluster, coredns, timeout)
    elif coredns and plan.start:
        await _wait_for_coredns(cluster, coredns, plan.switch, timeout)
    await take_all(cluster, plan.switch)
    for step in plan.afterwards:
        if step.ref == RECORD:  # It goes last, so that a run that is cut short here is resumed.
            await forget_status(cluster, [ref for ref in plan.kept if ref.kind != "ConfigMap"])
        if step.ref.kind == "CustomResourceDefinition":  # Its objects would go with it.
            rules = (await find_rules(cluster)).items()
            new = [ref for ref, x in rules if _definition_of(ref) == step.ref.name and _stays(x)]
            plan.kept += new
            if new:
                continue
        await step.take(cluster)
        if coredns and step.ref == coredns.ref._replace(name=NAME):
            await wait_for_no_pods(cluster, coredns, f"{SERVER}=up")
    await wait_for_deletion(cluster, [step.ref for step in plan.afterwards], timeout)
    terminal.say(f"CoreDNS answers from {coredns.ref}, and corepy is gone." if coredns else "Done.")


async def _wait_for_coredns(
    cluster: Cluster, coredns: DnsDeployment, switch: list[Step], timeout: float
) -> None:
    try:
        await wait_for_rollout(cluster, coredns, timeout, must_serve=True)
        if "readinessProbe" not in coredns.container:
            await wait_for_banners(cluster, coredns)
            await wait_for_rollout(cluster, coredns, timeout, must_serve=True)
    except (CommandError, ApiError) as error:
        corepy = (await find_dns(cluster.client)).corepy
        if not (corepy and corepy.ready):
            await take_all(cluster, switch)
            raise CommandError(
                f"{error}\nCoreDNS is left to keep trying, for corepy has no ready pod either. "
                "Run corepy down again once CoreDNS is ready, or run corepy up"
            ) from None
        await scale(coredns, coredns.replicas).take(cluster)
        raise CommandError(
            f"{error}\nCoreDNS did not come back, so corepy stays. If the cluster's Corefile has "
            "a line that only corepy knows, take it out. Then run corepy down again"
        ) from None
