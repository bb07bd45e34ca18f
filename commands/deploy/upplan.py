"""Work out a `corepy up`. Its options describe the whole result, whatever an earlier one did."""

from dataclasses import dataclass
from pathlib import Path

from corepy.kube import rbac_rules
from corepy_plugins.control.crds import definitions

from . import access, advice
from .backup import load_backup
from .check import check_command_line
from .cluster import Cluster, Object, Ref
from .errors import DeployError
from .mounts import read_mounts
from .overlay import OWN_COREFILE, check_content, make_content
from .plan import Plan
from .record import (
    NAME,
    RECORD,
    VERSION,
    Record,
    find_coredns,
    find_made,
    load_record,
    put,
    remove,
    scale,
)
from .removing import plan_uninstall
from .settings import PLUGINS_FOLDER
from .steps import FRAME, Step
from .target import Target
from .workload import config_map, digest_of, fit_to, new_deployment


@dataclass(frozen=True)
class UpOptions:
    image: str
    plugins: dict[str, bytes]
    plugin_paths: list[Path]
    added: list[str]
    corefile: str | None
    corefile_path: Path | None
    replicas: int | None
    ingress: bool
    has_packages: bool


@dataclass
class UpPlan:
    coredns: Target
    corepy: Target
    wanted: dict[Ref, Object]
    """Objects less their metadata, in the order in which they are made: the Deployment last."""
    made: dict[Ref, Object]
    """Those of an earlier run, as they are."""
    earlier_install: Plan | None
    warnings: list[str]

    @property
    def rollout(self) -> list[Step]:
        return [put(ref, body) for ref, body in self.wanted.items()]

    @property
    def afterwards(self) -> list[Step]:
        """For when the new pods have proved themselves."""
        return [scale(self.coredns, 0), *(remove(r) for r in self.made if r not in self.wanted)]

    @property
    def rollback(self) -> list[Step]:
        """The Deployment first."""
        return [
            _put_back(ref, self.made[ref]) if ref in self.made else remove(ref)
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
        same = Target(earlier, NAME).container["image"] == self.corepy.container["image"]
        return bool(same and len(counts) == 1 and all(counts))


def _put_back(ref: Ref, earlier: Object) -> Step:
    body = {key: value for key, value in earlier.items() if key not in (*FRAME, "status")}
    return Step(ref, lambda now: now and now | body)


async def plan_up(cluster: Cluster, options: UpOptions) -> UpPlan:
    record, backup = await load_record(cluster), await load_backup(cluster)
    removal = await plan_uninstall(cluster, backup) if backup else None
    coredns = (removal and removal.target) or await find_coredns(cluster, record)
    check_command_line(coredns)
    corefile = options.corefile
    if corefile is None and removal and removal.after.corefile:
        # Until the new pods work, the cluster's Corefile must keep the lines that install added.
        corefile = removal.after.corefile.text
    content = make_content(options.plugins, options.added, corefile, ingress=options.ingress)
    content.names = {f"{PLUGINS_FOLDER}/{path.name}": str(path) for path in options.plugin_paths}
    content.names[OWN_COREFILE] = str(options.corefile_path or "the cluster's Corefile")

    saved_replicas = coredns.replicas or (record.replicas if record else 1)
    corepy = new_deployment(
        coredns, options.image, content.files, options.replicas or saved_replicas
    )
    mounts = await read_mounts(cluster, coredns)
    configuration = check_content(corepy, mounts, content, has_packages=options.has_packages)
    fit_to(corepy, configuration)

    where = coredns.namespace, coredns.ref.name, coredns.container_name
    wanted = {RECORD: Record(VERSION, *where, saved_replicas).stored()}
    for definition in definitions():
        ref = Ref(definition["kind"], name=definition["metadata"]["name"])
        wanted[ref] = {"spec": definition["spec"]}
    if rules := rbac_rules(configuration):
        name = f"{NAME}-{digest_of([rules, coredns.namespace, access.account_of(coredns)])}"
        wanted |= access.role_and_binding(name, coredns, rules)
    files, body = config_map(coredns.namespace, content.files)
    wanted |= {files: body, corepy.ref: {"spec": corepy.deployment["spec"]}}

    made = await find_made(cluster)
    if corepy.ref in made and made[corepy.ref]["status"]:
        corepy.deployment["status"] = made[corepy.ref]["status"]
    if coredns.ref == corepy.ref:
        raise DeployError(f"CoreDNS runs in {coredns.ref}, and corepy needs that name; rename it")
    warnings = [*configuration.warnings, *(removal.warnings if removal else [])]
    warnings += await advice.revival_warnings(cluster, coredns)
    return UpPlan(coredns, corepy, wanted, made, removal, warnings)
