"""`corepy up`: run corepy behind the cluster's DNS Service, and CoreDNS at zero replicas."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from corepy.kube import ApiError, Source

from .. import app, terminal
from ..cluster import Cluster, Object, connect
from ..cluster.lease import locked
from ..errors import CommandError
from .delivery.parts import BASE_IMAGE
from .plan import Plan, Request, make_plan
from .record import find_made
from .rollout.in_place import NotLoadedError, load_in_place
from .rollout.stopping import PROXY_SECONDS
from .rollout.waiting import (
    TIMEOUT_HELP,
    rollout_timeout,
    wait_for_deletion,
    wait_for_rollout,
    wait_until_stopped,
)
from .rules import wait_until_active
from .settings import project
from .settings.settings import Given, image_name, read_file, read_plugins, secret_name, variable
from .steps import describe, take_all
from .variables import SECRETS_FOLDER

_ROLLBACK_TIMEOUT = 30
_OWN_MACHINES = ("", "docker", "k3s", "kind", "rke2")
"""How a node's provider id begins if no cloud has made it."""
_FILE = click.Path(path_type=Path, readable=False)
_SECRET = app.parsed_by(secret_name)


def _assignment(text: str) -> tuple[str, str, bool]:
    name, equals, value = text.partition("=")
    return name, variable(name, value if equals else None), not equals


def _repeated(flag: str, metavar: str, help: str, type: Any = str) -> Callable[[app.F], app.F]:
    text = f"{help} May be repeated."
    return click.option(flag, metavar=metavar, type=type, multiple=True, help=text)


@app.command(
    "corepy up",
    "corepy up --yes --plugin hello.py --add 'hello 192.0.2.7'",
    "corepy up --plugin store.py --add 'store {$PASSWORD}' --secret-env store-password",
    epilog=TIMEOUT_HELP,
)
@_repeated("--plugin", "FILE", "Ship this file, and load it if it ends in .py.", _FILE)
@_repeated("--add", "LINE", "Lay this directive or server block over the Corefile.")
@click.option("--corefile", metavar="FILE", type=_FILE, help="Follow this, not the cluster's.")
@click.option(
    "--replicas",
    metavar="N",
    type=click.IntRange(1, 2**31 - 1),
    help="Run this many pods. Default: as many as CoreDNS had.",
)
@click.option(
    "--ingress/--no-ingress", default=None, help="Resolve Ingress and Gateway hosts. Default: yes."
)
@_repeated(
    "--env",
    "NAME[=VALUE]",
    "Give the pods a variable. With no value, it has this shell's.",
    app.parsed_by(_assignment),
)
@_repeated("--secret-env", "SECRET", "Give the pods this Secret's keys as variables.", _SECRET)
@_repeated("--secret-files", "SECRET", f"Mount this Secret at {SECRETS_FOLDER}/SECRET.", _SECRET)
@click.option(
    "--base-image",
    metavar="IMAGE",
    type=app.parsed_by(image_name),
    envvar="COREPY_BASE_IMAGE",
    help=f"Run the wheels on this Python image. Default: $COREPY_BASE_IMAGE, or {BASE_IMAGE}.",
)
@click.option(
    "--image",
    metavar="IMAGE",
    type=app.parsed_by(image_name),
    help="Run this image, which has corepy in it, and send no wheels.",
)
@click.option(
    "--file",
    metavar="FILE",
    type=_FILE,
    help=f"Read these settings. Default: the project's {project.NAME}. Flags win over it.",
)
@click.option("--reset", is_flag=True, help="Keep nothing that an earlier run was given.")
@click.option("--dry-run", is_flag=True, help="Check, print the change in full, and make none.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@app.cluster_options
async def main(
    file: Path | None, reset: bool, dry_run: bool, yes: bool, source: Source, **flags: Any
) -> None:
    """Make corepy the DNS server of a test cluster.

    CoreDNS stops only once corepy's pods resolve names, and a failure leaves DNS as it was. Run it
    again to apply a change: what it is not given anew, it keeps. corepy down brings CoreDNS back.
    """
    timeout, file = rollout_timeout(), file or project.find_project_file()
    given = _with_flags(project.read_project_file(file) if file else {}, flags)
    async with connect(source) as cluster:
        terminal.say(f"Context {cluster.context} ({cluster.server})", f", {file}" if file else "")
        nodes = await (cluster.find_if_allowed if flags["image"] else cluster.find)("Node")
        if not (flags["image"] or source.context):
            _refuse_a_cloud(cluster, nodes)
        request = Request(given, keeps=not (file or reset), nodes=nodes)
        shown = None if yes and not dry_run else await make_plan(cluster, request)
        if shown and dry_run:
            await _show_dry_run(cluster, shown)
            return
        if shown and await _present(cluster, shown):
            terminal.confirm(f"Make corepy the DNS server of the context {cluster.context}?")
        try:
            async with locked(cluster, "up"):
                plan = await _carry_out(cluster, source, request, shown, timeout)
        except asyncio.CancelledError:
            terminal.error("interrupted. DNS still works; run corepy up again, or corepy down")
            raise
    _say_what_works(plan)


def _with_flags(from_file: Given, flags: dict[str, Any]) -> Given:
    """A flag takes the place of the file's key, but for --env, which sets one variable."""
    paths, corefile, variables = flags["plugin"], flags["corefile"], flags["env"]
    own = {name: flags[name] for name in ("replicas", "ingress", "image", "base_image")}
    own |= {name: flags[name] or None for name in ("secret_env", "secret_files")}
    own["added"], own["plugins"] = flags["add"] or None, read_plugins(paths) or None
    own["corefile"] = read_file(corefile) if corefile else None
    own["env"] = from_file.get("env", {}) | {name: value for name, value, _ in variables} or None
    given = from_file | {name: value for name, value in own.items() if value is not None}
    origins = {("plugin", path.name): str(path) for path in paths}
    origins |= {("corefile", ""): str(corefile)} if corefile else {}
    private = frozenset(name for name, _, from_shell in variables if from_shell)
    given["origins"] = given.get("origins", {}) | origins
    return given | {"private": private.union(given.get("private", ()))}


def _refuse_a_cloud(cluster: Cluster, nodes: list[Object]) -> None:
    for node in nodes:
        provider = node["spec"].get("providerID", "").partition(":")[0].partition(".")[0]
        if provider not in _OWN_MACHINES:
            raise CommandError(
                f"this cluster's nodes are a cloud's ({provider}), so it may be in production; if "
                f"you mean to replace its DNS, say so with: --context {cluster.context}"
            )


async def _show_dry_run(cluster: Cluster, plan: Plan) -> None:
    steps = plan.rollout + plan.switch + plan.afterwards
    changes = await describe(cluster, steps + plan.rules)
    terminal.say_lines("\n".join(changes or ["There is nothing to change."]))
    _name_losses(plan)
    await take_all(cluster, steps, dry_run=True)
    terminal.say("This was a dry run: nothing was changed.")


async def _present(cluster: Cluster, plan: Plan) -> bool:
    """Returns whether there is anything to change."""
    steps = plan.rollout + plan.rules + plan.switch + plan.afterwards
    if not (changes := await describe(cluster, steps, diffs=False)):
        terminal.say("There is nothing to change.")
    _name_losses(plan)
    return bool(changes)


def _name_losses(plan: Plan) -> None:
    for thing in plan.taken_out:
        terminal.say(f"This takes out {thing}")
    for warning in plan.warnings:
        terminal.warn(warning)


async def _carry_out(
    cluster: Cluster, source: Source, request: Request, shown: Plan | None, timeout: float
) -> Plan:
    made = await find_made(cluster)  # The question and the lock may have taken time.
    if going := [ref for ref, item in made.items() if "deletionTimestamp" in item["metadata"]]:
        await wait_for_deletion(cluster, going, timeout)
    plan = await make_plan(cluster, request, None if going else made)
    if shown is None:
        await _present(cluster, plan)
    elif not set(plan.taken_out) <= set(shown.taken_out):
        raise CommandError("the cluster's DNS was changed meanwhile; run corepy up again")
    if ref := plan.edited:
        try:
            with terminal.progress("Loading the edit in the running pods"):
                old, new = plan.made[ref], plan.wanted[ref]
                await load_in_place(cluster, source, plan.corepy, ref, old, new)
        except NotLoadedError as error:
            terminal.say(f"The running pods cannot take it ({error}), so new ones try.", err=True)
            plan = await make_plan(cluster, replace(request, in_place=False))
    await _apply(cluster, plan, timeout)
    if plan.undo:  # Now the pods can follow the cluster's own Corefile.
        request = replace(request, given=request.given | {"corefile": plan.settings.corefile})
        await _apply(cluster, plan := await make_plan(cluster, request), timeout)
    await wait_until_active(cluster, plan.settings.rules)
    return plan


async def _apply(cluster: Cluster, plan: Plan, timeout: float) -> None:
    await take_all(cluster, plan.rollout + plan.switch + plan.afterwards, dry_run=True)
    try:
        await take_all(cluster, plan.rollout)
        if not plan.edited:
            await wait_for_rollout(cluster, plan.corepy, timeout, must_serve=True)
    except (CommandError, ApiError) as error:
        try:
            await _roll_back(cluster, plan, timeout)
        except (CommandError, ApiError) as second:
            raise CommandError(f"{error}\nThe rollback failed too: {second}") from None
        raise CommandError(f"{error}\nRolled back: the cluster's DNS is as it was.") from None
    await take_all(cluster, plan.switch)
    if plan.coredns.replicas and not all(plan.services.values()):
        await asyncio.sleep(PROXY_SECONDS)  # With no lameduck, CoreDNS stops at once.
    try:
        await take_all(cluster, plan.rules)
    finally:
        await take_all(cluster, plan.afterwards)
    if plan.coredns.replicas:
        await wait_until_stopped(cluster, plan.coredns)


async def _roll_back(cluster: Cluster, plan: Plan, timeout: float) -> None:
    first, *rest = plan.rollback
    await first.take(cluster)
    if earlier := plan.made.get(plan.corepy.ref):
        # A new pod that did work needs its files and rights until an earlier one has replaced it.
        with suppress(CommandError):
            target = replace(plan.corepy, deployment=earlier)
            await wait_for_rollout(cluster, target, min(timeout, _ROLLBACK_TIMEOUT))
    await take_all(cluster, rest)
    await wait_for_deletion(cluster, plan.wanted, timeout)


def _say_what_works(plan: Plan) -> None:
    terminal.say((f"corepy answers from {plan.corepy.ref}.", "bold"))
    if things := plan.settings.described():
        more = [f"and {len(things) - 8} more"] if things[8:] else []
        terminal.say(f"It has {'; '.join(things[:8] + more)}")
    if plan.settings.ingress:
        terminal.say("Pods now resolve the hosts of Ingresses and Gateways.")
    terminal.say("Try corepy override, fault and queries. corepy down brings CoreDNS back.")
