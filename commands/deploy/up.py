"""`corepy up`: run corepy behind the cluster's DNS Service, and CoreDNS at zero replicas."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import click

from corepy.kube import ApiError, Source, rbac_rules
from corepy.kube.discovery import RECORD, DnsDeployment, find_dns, read_mounts
from corepy.kube.kinds import role_rules
from corepy_plugins.control.crds import definitions

from .. import app, terminal
from ..cluster import Cluster, Object, Ref, connect
from ..cluster.lease import locked
from ..errors import CommandError
from .delivery.image import Image
from .delivery.nodes import provide
from .delivery.requirements import plugin_requirements
from .earlier_install import Undo, plan_undo
from .overlay import OWN_COREFILE, PLUGINS_FOLDER, make_content, read_corefile_flag, read_plugins
from .owners import owner_warnings
from .preflight.check import check_command_line, check_content
from .record import VERSION, Record, find_made, load_record
from .rollout import TIMEOUT_HELP, rollout_timeout, wait_for_deletion, wait_for_rollout
from .steps import Step, describe, present, put, put_back, remove, scale, take_all
from .workload import NAME, config_map, fit_to, new_deployment, role_and_binding

_ROLLBACK_TIMEOUT = 30


@dataclass(frozen=True)
class Options:
    image: str
    plugins: dict[str, bytes]
    plugin_paths: tuple[Path, ...]
    added: tuple[str, ...]
    corefile: str | None
    corefile_path: Path | None
    replicas: int | None
    ingress: bool
    has_packages: bool


@dataclass
class Plan:
    coredns: DnsDeployment
    corepy: DnsDeployment
    wanted: dict[Ref, Object]
    """Objects less their metadata, in the order in which they are made: the Deployment last."""
    made: dict[Ref, Object]
    """Those of an earlier run, as they are."""
    undo: Undo | None
    warnings: list[str]

    @property
    def rollout(self) -> list[Step]:
        return [put(ref, body, quiet=ref == RECORD) for ref, body in self.wanted.items()]

    @property
    def afterwards(self) -> list[Step]:
        """For when the new pods have proved themselves."""
        undoing = [*self.undo.rollout, *self.undo.afterwards] if self.undo else []
        stale = [remove(ref) for ref in self.made if ref not in self.wanted]
        return [scale(self.coredns, 0), *undoing, *stale]

    @property
    def rollback(self) -> list[Step]:
        """The Deployment first."""
        return [
            put_back(ref, self.made[ref]) if ref in self.made else remove(ref)
            for ref in reversed(self.wanted)
        ]

    @property
    def runs_its_image(self) -> bool:
        """Whether ready pods show that the nodes have the image."""
        if (earlier := self.made.get(self.corepy.ref)) is None:
            return False
        counts = {
            earlier["status"].get(n) for n in ("replicas", "updatedReplicas", "readyReplicas")
        }
        same = DnsDeployment(earlier, NAME).image == self.corepy.image
        return bool(same and len(counts) == 1 and all(counts))


def _image_name(text: str) -> str:
    if text.split() != [text]:
        raise ValueError(f"{text!r} is not an image's name, such as corepy:dev")
    return text


_FILE = click.Path(path_type=Path, readable=False)


@app.command(
    "corepy up",
    "corepy up --yes --plugin hello.py --add 'hello 192.0.2.7'",
    epilog=TIMEOUT_HELP,
)
@click.option(
    "--plugin",
    metavar="FILE",
    type=_FILE,
    multiple=True,
    help="Ship this file, and load it if it ends in .py. May be repeated.",
)
@click.option(
    "--add",
    metavar="LINE",
    multiple=True,
    help="Lay this directive or server block over the Corefile. May be repeated.",
)
@click.option("--corefile", metavar="FILE", type=_FILE, help="Follow this, not the cluster's.")
@click.option(
    "--replicas",
    metavar="N",
    type=click.IntRange(1, 2**31 - 1),
    help="Run this many pods. Default: as many as CoreDNS had.",
)
@click.option("--no-ingress", is_flag=True, help="Do not resolve Ingress and Gateway hosts.")
@click.option(
    "--image",
    metavar="IMAGE",
    type=app.parsed_by(_image_name),
    help="Use this image. Default: build one, and load it.",
)
@click.option("--dry-run", is_flag=True, help="Check, print the change in full, and make none.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@app.cluster_options
async def main(
    plugin: tuple[Path, ...],
    add: tuple[str, ...],
    corefile: Path | None,
    replicas: int | None,
    no_ingress: bool,
    image: str | None,
    dry_run: bool,
    yes: bool,
    source: Source,
) -> None:
    """Make corepy the DNS server of a test cluster.

    CoreDNS stops only once corepy's pods resolve names, and a failure leaves DNS as it was. Run it
    again to apply a change. corepy down brings CoreDNS back.
    """
    plugins, timeout = read_plugins(plugin), rollout_timeout()
    requirements = plugin_requirements(plugins)
    built = None if image else Image(requirements)
    options = Options(
        image=built.name if built else str(image),
        plugins=plugins,
        plugin_paths=plugin,
        added=add,
        corefile=read_corefile_flag(corefile) if corefile else None,
        corefile_path=corefile,
        replicas=replicas,
        ingress=not no_ingress,
        has_packages=bool(requirements or image),
    )
    async with connect(source) as cluster:
        terminal.say(f"Context {cluster.context} ({cluster.server})")
        plan = await _plan(cluster, options)
        changes = await describe(cluster, plan.rollout + plan.afterwards, diffs=dry_run)
        if requirements and image:
            plan.warnings.append(f"{image} must have the plugins' {', '.join(requirements)}")
        present(changes or ["There is nothing to change."], plan.warnings)
        if dry_run:
            await take_all(cluster, plan.rollout + plan.afterwards, dry_run=True)
            terminal.say("This was a dry run: nothing was built or changed.")
            return
        if changes and not yes:
            terminal.confirm(f"Make corepy the DNS server of the context {cluster.context}?")
        if built and not plan.runs_its_image:
            provide(built, await cluster.find_if_allowed("Node"))
        try:
            async with locked(cluster, "up"):
                await wait_for_deletion(cluster, await find_made(cluster), timeout)
                # The question, the build and the lock take time, so the cluster is read again.
                await _apply(cluster, plan := await _plan(cluster, options), timeout)
                if plan.undo:  # Now the pods can follow the cluster's own Corefile.
                    await _apply(cluster, await _plan(cluster, options), timeout)
        except asyncio.CancelledError:
            terminal.error("interrupted. DNS still works; run corepy up again, or corepy down")
            raise
        terminal.say(f"corepy answers from {plan.corepy.ref}. corepy down brings CoreDNS back.")


async def _plan(cluster: Cluster, options: Options) -> Plan:
    record, undo = await load_record(cluster), await plan_undo(cluster, stopped=True)
    coredns = (undo and undo.coredns) or (await find_dns(cluster.client)).require_coredns()
    check_command_line(coredns)
    corefile = options.corefile
    if corefile is None and undo:
        # Until the new pods work, the cluster's Corefile must keep the lines that install added.
        corefile = undo.corefile
    content = make_content(options.plugins, options.added, corefile, ingress=options.ingress)
    content.names = {f"{PLUGINS_FOLDER}/{path.name}": str(path) for path in options.plugin_paths}
    content.names[OWN_COREFILE] = str(options.corefile_path or "the cluster's Corefile")

    saved_replicas = coredns.replicas or (record.replicas if record else 1)
    replicas = options.replicas or saved_replicas
    corepy = new_deployment(coredns, options.image, content.files, replicas)
    mounts = await read_mounts(cluster.client, coredns)
    configuration = check_content(corepy, mounts, content, has_packages=options.has_packages)
    fit_to(corepy, configuration)

    where = coredns.namespace, coredns.ref.name, coredns.container_name
    wanted = {RECORD: Record(VERSION, *where, saved_replicas).stored()}
    for definition in definitions():
        ref = Ref(definition["kind"], name=definition["metadata"]["name"])
        wanted[ref] = {"spec": definition["spec"]}
    wanted |= role_and_binding(coredns, "ClusterRole", rbac_rules(configuration))
    wanted |= role_and_binding(coredns, "Role", role_rules(configuration))
    files, body = config_map(coredns.namespace, content.files)
    wanted |= {files: body, corepy.ref: {"spec": corepy.deployment["spec"]}}

    made = await find_made(cluster)
    if corepy.ref in made and made[corepy.ref]["status"]:
        corepy.deployment["status"] = made[corepy.ref]["status"]
    if coredns.ref == corepy.ref:
        raise CommandError(f"CoreDNS runs in {coredns.ref}, and corepy needs that name; rename it")
    warnings = [*configuration.warnings, *(undo.warnings if undo else [])]
    if undo:
        warnings.append(
            "this undoes corepy install; give again the plugins and lines that you need"
        )
    warnings += await owner_warnings(cluster, coredns, await cluster.find_if_allowed("Node"))
    return Plan(coredns, corepy, wanted, made, undo, warnings)


async def _apply(cluster: Cluster, plan: Plan, timeout: float) -> None:
    await take_all(cluster, plan.rollout + plan.afterwards, dry_run=True)
    try:
        await take_all(cluster, plan.rollout)
        await wait_for_rollout(cluster, plan.corepy, timeout, must_serve=True)
    except (CommandError, ApiError) as error:
        try:
            await _roll_back(cluster, plan, timeout)
        except (CommandError, ApiError) as second:
            raise CommandError(f"{error}\nThe rollback failed too: {second}") from None
        raise CommandError(f"{error}\nRolled back: the cluster's DNS is as it was.") from None
    await take_all(cluster, plan.afterwards)
    if plan.coredns.replicas and (stopped := await cluster.get(plan.coredns.ref)):
        with suppress(CommandError):  # its owner may bring it back, which status reports
            await wait_for_rollout(cluster, replace(plan.coredns, deployment=stopped), 30)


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
