"""`corepy status`: who answers the cluster's DNS queries, and with what."""

import argparse
import asyncio
import json

from corepy.kube.client import ApiError
from corepy.testing import ControlError, connect_to_cluster

from .backup import load_backup
from .cluster import Cluster, Object, Ref
from .console import complain, new_parser, run, say
from .corefile import MARK
from .errors import DeployError
from .mounts import read_mounts
from .overlay import OVERLAY, OWN_COREFILE
from .record import NAME, RECORD, find_coredns, load_record
from .settings import PLUGINS, PLUGINS_FOLDER, read_settings
from .state import saved_target
from .target import SERVER, Target, is_coredns_image

_MAX_LISTED = 50


def main(arguments: list[str]) -> int:
    parser = new_parser(
        "status",
        "Say who answers the cluster's DNS queries, with which Corefile and plugins, and what is "
        "overridden. The exit code is 1 if no pod is ready to answer.",
        writes=False,
    )
    return run(parser.parse_args(arguments), _status)


async def _status(cluster: Cluster, flags: argparse.Namespace) -> int:
    record, backup = await load_record(cluster), await load_backup(cluster)
    stored = record and await cluster.get(Ref("Deployment", record.namespace, NAME))
    corepy = Target(stored, NAME) if stored else None
    try:
        coredns = backup and await saved_target(cluster, backup)
        coredns = coredns or await find_coredns(cluster, record)
    except DeployError:
        if corepy is None:
            raise
        coredns = None
    installed = bool(backup and coredns and _runs_corepy(coredns))
    servers = [(corepy, "corepy"), (coredns, "corepy" if installed else "CoreDNS")]
    ready = [(target, name) for target, name in servers if target and _ready(target)]
    names = " and ".join(dict.fromkeys(name for _, name in ready))
    say(f"Answering: {names or 'nobody, for no pod is ready'}")
    for target, name in servers:
        if target:
            how = "corepy up" if target is corepy else "corepy install" if installed else name
            pods = f"{_ready(target)} of {target.replicas} pods ready"
            say(f"  {how}: {target.ref}, {pods}, {_image(target)}")
    if serving := corepy or coredns:
        await _show_corefile(cluster, serving)
    if serving and (corepy or installed):
        await _show_overrides(cluster, serving, flags)
    for warning in _warnings(corepy, coredns, bool(record), bool(backup) and not installed):
        complain(f"warning: {warning}")
    return 0 if ready else 1


def _ready(target: Target) -> int:
    return int(target.deployment["status"].get("readyReplicas", 0))


def _image(target: Target) -> str:
    return str(target.container["image"])


def _runs_corepy(target: Target) -> bool:
    return bool(read_settings(target)["changed"]) and not is_coredns_image(_image(target))


def _warnings(corepy: Target | None, coredns: Target | None, up: bool, undone: bool) -> list[str]:
    counts = corepy.deployment["status"] if corepy else {}
    found = {
        "CoreDNS runs beside corepy and takes a share of the queries, which plugins and overrides "
        "do not see. Its owner has brought it back, or a command was cut short. corepy up stops "
        "it again, and corepy down removes corepy": corepy and coredns and coredns.replicas,
        "CoreDNS's Deployment is gone, so corepy down has nothing to bring back": not coredns,
        f"{RECORD} is there, but corepy's Deployment is not; run corepy up or corepy down": up
        and not corepy,
        "a rollout is not finished, so some pods answer with what was there before; run corepy up "
        "again": counts.get("replicas") != counts.get("updatedReplicas"),
        "its owner has put CoreDNS back since corepy install; run corepy uninstall": undone,
    }
    return [warning for warning, holds in found.items() if holds]


async def _show_corefile(cluster: Cluster, target: Target) -> None:
    mounts, conf = await read_mounts(cluster, target), target.flags().conf
    if conf not in mounts.origins:
        say(f"Corefile: {conf}, which comes from no ConfigMap")
        return
    name, key = mounts.origins[conf]
    whose = "given with --corefile" if conf == OWN_COREFILE else "the cluster's"
    say(f"Corefile: {whose}, in ConfigMap {target.namespace}/{name}, key {key}")
    text = mounts.files[conf].decode(errors="replace")
    added = [line.replace(MARK, "") for line in text.splitlines() if MARK in line]
    added += mounts.files.get(OVERLAY, b"").decode(errors="replace").splitlines()[1:]
    if added:
        say("\n".join(["Laid over it:", *(f"  {line}" for line in added)]))
    plugins = [path for path in mounts.files if path.startswith(f"{PLUGINS_FOLDER}/")]
    plugins = [path.removeprefix(f"{PLUGINS_FOLDER}/") for path in plugins]
    if read_settings(target)["mount"]:
        shipped = await cluster.get(Ref("ConfigMap", target.namespace, PLUGINS)) or {}
        plugins += [*shipped.get("data", {}), *shipped.get("binaryData", {})]
    if added:
        say(f"Plugin files: {', '.join(plugins) or 'none'}")


async def _show_overrides(cluster: Cluster, target: Target, flags: argparse.Namespace) -> None:
    lines, unknown = [], []
    for kind in ("DNSRecord", "DNSFault"):
        try:
            lines += [_describe(kind, item) for item in await cluster.find(kind)]
        except ApiError as error:
            if error.status != 404:
                unknown.append(f"{kind} objects were not read: {error}")
    labels = target.deployment["spec"]["template"]["metadata"]["labels"]
    selector = f"{SERVER}={labels[SERVER]}" if SERVER in labels else target.selector
    try:
        lines += await asyncio.to_thread(_set_over_http, target.namespace, selector, flags)
    except ControlError as error:
        unknown.append(f"what was set through control's API was not read: {error}")
    say("Overridden:" + ("" if lines else " nothing that could be read" if unknown else " nothing"))
    more = [f"and {len(lines) - _MAX_LISTED} more"] if lines[_MAX_LISTED:] else []
    for line in [*lines[:_MAX_LISTED], *more, *unknown]:
        say(f"  {line}")


def _describe(kind: str, item: Object) -> str:
    conditions = item.get("status", {}).get("conditions", [])
    active: Object = next((found for found in conditions if found["type"] == "Active"), {})
    why = active.get("message") or active.get("reason") or "no replica has seen it"
    state = "" if active.get("status") == "True" else f" (not active: {why})"
    ref = Ref(kind, item["metadata"]["namespace"], item["metadata"]["name"])
    return f"{ref}: {json.dumps(item['spec'])}{state}"


def _set_over_http(namespace: str, selector: str, flags: argparse.Namespace) -> list[str]:
    with connect_to_cluster(
        namespace=namespace,
        selector=selector,
        kubeconfig=flags.kubeconfig,
        context=flags.context,
        timeout=15,
    ) as client:
        items = [("record", item) for item in client.records()]
        items += [("fault", item) for item in client.faults()]
    lines = []
    for kind, item in items:
        own = ("id", "server", "hits")  # to each replica
        fields = {key: value for key, value in item.items() if key not in own and value}
        lines.append(f"{kind} {json.dumps(fields)}")
    return list(dict.fromkeys(lines))
