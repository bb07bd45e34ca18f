"""What `corepy up` will do, worked out and checked before any change."""

from dataclasses import dataclass, replace

from corepy.kube import rbac_rules
from corepy.kube.discovery import RECORD, DnsDeployment, find_dns, read_mounts
from corepy.kube.kinds import role_rules
from corepy_plugins.control.crds import definitions

from ..cluster import Cluster, Object, Ref
from ..errors import CommandError
from .delivery.parts import deliver, find_targets
from .delivery.requirements import plugin_requirements
from .earlier_install import Undo, plan_undo
from .host_address import host_address
from .overlay import make_content
from .owners import owner_warnings
from .preflight.check import check_command_line, check_content
from .record import VERSION, Record, find_made, load_record
from .rules import find_rules
from .service import find_services, select
from .settings.earlier import read_earlier
from .settings.settings import Given, Settings
from .steps import Step, digest_of, is_ours, put, put_back, remove, scale
from .variables import provide
from .workload import (
    NAME,
    config_map,
    files_of,
    fit_to,
    is_loading,
    joined_rules,
    mount,
    mounted,
    new_deployment,
    role_and_binding,
)


@dataclass(frozen=True)
class Request:
    given: Given
    keeps: bool
    """Whether an earlier run's settings fill in for those that are not given."""
    nodes: list[Object]
    in_place: bool = True
    """Whether the pods that run may load an edit of their plugin files."""


@dataclass
class Plan:
    settings: Settings
    coredns: DnsDeployment
    corepy: DnsDeployment
    wanted: dict[Ref, Object]
    """Objects less their metadata, in the order in which they are made: the Deployment last."""
    made: dict[Ref, Object]
    """Those of an earlier run, as they are."""
    services: dict[Ref, bool]
    undo: Undo | None
    taken_out: list[str]
    warnings: list[str]
    edited: Ref | None
    """The running pods' ConfigMap, if they are to load an edit of it."""

    @property
    def rollout(self) -> list[Step]:
        return [put(ref, body, quiet=ref == RECORD) for ref, body in self.wanted.items()]

    @property
    def rules(self) -> list[Step]:
        """For when their definitions are served."""
        return [put(ref, {"spec": spec}) for ref, spec in self.settings.rules.items()]

    @property
    def switch(self) -> list[Step]:
        """For when the new pods have proved themselves."""
        return [select(ref, only_corepy=True) for ref in self.services]

    @property
    def afterwards(self) -> list[Step]:
        undoing = [*self.undo.rollout, *self.undo.afterwards] if self.undo else []
        stale = [ref for ref in self.made if ref not in self.wanted | self.settings.rules]
        return [scale(self.coredns, 0), *undoing, *map(remove, stale)]

    @property
    def rollback(self) -> list[Step]:
        """The Deployment first."""
        return [
            put_back(ref, self.made[ref]) if ref in self.made else remove(ref)
            for ref in reversed(self.wanted)
        ]


async def make_plan(
    cluster: Cluster, request: Request, made: dict[Ref, Object] | None = None
) -> Plan:
    """`made` is from `find_made`, if the caller has just asked."""
    record, undo = await load_record(cluster), await plan_undo(cluster, stopped=True)
    coredns = (undo and undo.coredns) or (await find_dns(cluster.client)).require_coredns()
    check_command_line(coredns)
    if (ours := coredns.ref._replace(name=NAME)) == coredns.ref:
        raise CommandError(f"CoreDNS runs in {coredns.ref}, and corepy needs that name; rename it")
    made = await find_made(cluster) if made is None else made
    rules = {ref: item for ref, item in (await find_rules(cluster)).items() if is_ours(item)}
    earlier = Settings()
    if ours in made:
        earlier = await read_earlier(cluster, DnsDeployment(made[ours], NAME), record, made)
    earlier = replace(earlier, rules={ref: item["spec"] for ref, item in rules.items()})
    if undo and earlier.corefile == undo.corefile:  # from a takeover that was cut short
        earlier = replace(earlier, corefile=None)
    settings = _settle(earlier, request)
    # Until the new pods work, the cluster's Corefile must keep the lines that install added.
    stands_in = undo and settings.corefile is None
    content = make_content(
        replace(settings, corefile=undo.corefile) if undo and stands_in else settings,
        host_address(request.nodes),
    )

    saved_replicas = coredns.replicas or (record.replicas if record else 1)
    image, replicas = settings.image or settings.base_image, settings.replicas or saved_replicas
    corepy = new_deployment(coredns, image, content.files, replicas)
    targets = [] if settings.image else find_targets(image, corepy.pod, request.nodes)
    provided = await provide(cluster, corepy, settings, content.keys, made)
    requirements = plugin_requirements(settings.plugins)
    configuration, extras, is_whole = await check_content(
        corepy,
        await read_mounts(cluster.client, coredns),
        content,
        provided,
        requirements=requirements,
        has_image=bool(settings.image),
        may_run="plugins" in request.given or not settings.plugins,
    )
    wheels = await deliver(corepy, targets, requirements, extras) if targets else {}
    fit_to(corepy, configuration)

    where = coredns.namespace, coredns.ref.name, coredns.container_name
    wanted = {RECORD: Record(VERSION, *where, saved_replicas).stored()}
    for definition in definitions():
        ref = Ref(definition["kind"], name=definition["metadata"]["name"])
        wanted[ref] = {"spec": definition["spec"]}
    for kind, needed in ("ClusterRole", rbac_rules), ("Role", role_rules):
        roles = [item for ref, item in made.items() if ref.kind == kind and not is_whole]
        kept = [rule for role in roles for rule in role["rules"]]
        wanted |= role_and_binding(coredns, kind, joined_rules(kept, needed(configuration)))
    wanted |= wheels | provided.objects
    # An edit is tried with the pods' own corepy and rights.
    granted = all(ref in made for ref in wanted if "Role" in ref.kind)
    body, may_edit = config_map(content.files), request.in_place and granted and bool(wheels)
    files, is_edit = _mount_files(corepy, body, made, may_edit=may_edit)
    wanted |= {files: body, ours: {"spec": corepy.deployment["spec"]}}
    corepy.deployment["status"] = made.get(ours, {}).get("status", {})

    warnings = [*configuration.warnings, *(undo.warnings if undo else [])]
    if undo:
        warnings += ["this undoes corepy install; give again the plugins and lines that you need"]
    if requirements and settings.image:
        warnings.append(f"{image} must have the plugins' {', '.join(requirements)}")
    services = await find_services(cluster, coredns)
    warnings += owner_warnings(coredns, request.nodes)
    staying = {*settings.described(), *([f"the image {earlier.image}"] * bool(settings.image))}
    taken_out = [thing for thing in earlier.described() if thing not in staying]
    made, edited = rules | made, files if is_edit else None
    return Plan(
        settings, coredns, corepy, wanted, made, services, undo, taken_out, warnings, edited
    )


def _mount_files(
    corepy: DnsDeployment, body: Object, made: dict[Ref, Object], *, may_edit: bool
) -> tuple[Ref, bool]:
    """Choose the pods' ConfigMap, and tell whether it is the running pods', with an edit.

    Any other change gets a new one, so that those keep their files while new pods are tried.
    """
    running = DnsDeployment(made[corepy.ref], NAME) if corepy.ref in made else None
    ref = mounted(running or corepy)
    stored = made.get(ref)
    if running and stored and not is_loading(stored):
        mount(corepy, ref)
        changed = {path for path, _ in files_of(body).items() ^ files_of(stored).items()}
        if not changed:
            return ref, False
        if may_edit and all(path.endswith(".py") for path in changed) and _is_as(corepy, running):
            return ref, True
    names = (f"{NAME}-{digest_of([body, number])}" for number in (0, 1))
    ref = ref._replace(name=next(name for name in names if name != ref.name))
    mount(corepy, ref)
    return ref, False


def _is_as(corepy: DnsDeployment, running: DnsDeployment) -> bool:
    """Whether the pods that are wanted are those that run, and all are ready."""
    step, stored = put(corepy.ref, {"spec": corepy.deployment["spec"]}), running.deployment
    counts = (stored["status"].get(x) for x in ("replicas", "updatedReplicas", "readyReplicas"))
    return step.edit(stored) == stored and set(counts) == {corepy.replicas}


def _settle(earlier: Settings, request: Request) -> Settings:
    """An image is never kept, for it holds a corepy of its own."""
    base, given = replace(earlier, image=None) if request.keeps else Settings(), request.given
    replaced = {"added": "added" in given, "corefile": "corefile" in given}
    origins = {key: origin for key, origin in base.origins.items() if not replaced.get(key[0])}
    private = given.get("private", frozenset()) | (set() if "env" in given else base.private)
    more = {"origins": origins | given.get("origins", {}), "private": private}
    return replace(base, **given | more)
