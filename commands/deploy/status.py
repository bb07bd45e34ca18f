"""`corepy status`: who answers the cluster's DNS queries, and with what."""

import asyncio
import json
from dataclasses import asdict, dataclass, field

from corepy.control.cluster import connect_to_cluster
from corepy.control.endpoint import ControlError
from corepy.kube import ApiError, Source
from corepy.kube.discovery import RECORD, ClusterDns, DnsDeployment, find_dns, read_mounts

from .. import app, terminal
from ..cluster import Cluster, Object, Ref, connect
from ..errors import FAILED, OK
from .earlier_install import find_installed, load_backup, runs_corepy
from .overlay import OVERLAY, OWN_COREFILE, PLUGINS_FOLDER
from .record import load_record
from .rules import active_condition
from .service import find_services
from .workload import is_loading, mounted

_MAX_LISTED = 50


@dataclass
class Status:
    """Its fields are the keys of `-o json`."""

    context: str
    version: int = 1
    answering: list[str] = field(default_factory=list)
    servers: list[Object] = field(default_factory=list)
    corefile: Object | None = None
    overlay: str = ""
    plugins: list[str] = field(default_factory=list)
    overrides: list[Object] | None = None
    """None unless corepy runs."""
    unread: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@app.command("corepy status", "corepy status -o json")
@app.cluster_options
@app.output_option()
async def main(source: Source, output: str) -> int:
    """Show who answers the cluster's DNS queries, with which Corefile, plugins and overrides.

    The exit code is 1 if no pod is ready to answer.
    """
    async with connect(source) as cluster:
        status = await _read(cluster, source)
        if output == "json":
            terminal.print_json(asdict(status))
        else:
            terminal.say(f"Context {cluster.context} ({cluster.server})")
            _print(status)
    return OK if status.answering else FAILED


async def _read(cluster: Cluster, source: Source) -> Status:
    record, backup = await load_record(cluster), await load_backup(cluster)
    dns, status = await find_dns(cluster.client), Status(cluster.context)
    coredns = (backup and await find_installed(cluster, backup)) or dns.coredns
    serving = dns.corepy or coredns or dns.require_coredns()
    installed = bool(backup and coredns and runs_corepy(coredns))
    for server, program in (dns.corepy, "corepy"), (coredns, "corepy" if installed else "CoreDNS"):
        if server:
            place = {"program": program, "namespace": server.namespace, "name": server.ref.name}
            pods = {"ready": server.ready, "replicas": server.replicas, "image": server.image}
            status.servers.append(place | pods)
    services = await find_services(cluster, coredns) if coredns else {}
    narrowed = bool(services) and all(services.values())
    selected = status.servers[: bool(dns.corepy)] if narrowed else status.servers
    status.answering = list(dict.fromkeys(x["program"] for x in selected if x["ready"]))
    await _read_files(cluster, serving, status)
    files = await cluster.get(mounted(dns.corepy), metadata_only=True) if dns.corepy else None
    if files and is_loading(files):
        status.warnings.append("some pods may not have loaded a plugin's edit; run corepy up again")
    if dns.corepy or installed:
        status.overrides = await _read_overrides(cluster, source, serving, status)
    for item in (status.overrides or ()) if status.answering[1:] else ():
        if item["active"]:
            item.update(active=False, message="CoreDNS answers a share of the queries")
    status.warnings += _warnings(dns, up=bool(record), installed=bool(backup), narrowed=narrowed)
    return status


def _warnings(dns: ClusterDns, *, up: bool, installed: bool, narrowed: bool) -> list[str]:
    corepy, coredns = dns.corepy, dns.coredns
    counts = corepy.deployment["status"] if corepy else {}
    beside = corepy and coredns and coredns.replicas
    found = {
        "CoreDNS runs beside corepy and takes a share of the queries, which plugins and overrides "
        "do not see. Its owner has put the DNS Service back, or a command was cut short. corepy up "
        "stops it again, and corepy down removes corepy": beside and not narrowed,
        "the DNS Service selects only corepy's pods, and none is ready, so the cluster has no DNS; "
        "run corepy up or corepy down": narrowed and not (corepy and corepy.ready),
        "CoreDNS's Deployment is gone, so corepy down has nothing to bring back": not coredns,
        f"{RECORD} is there, but corepy's Deployment is not; run corepy up or corepy down": up
        and not corepy,
        "a rollout is not finished, so some pods answer with what was there before; run corepy up "
        "again": counts.get("replicas") != counts.get("updatedReplicas"),
        "corepy install, of an earlier release, has changed CoreDNS's Deployment; corepy down "
        "undoes that, and corepy up takes over from it": installed,
    }
    return [warning for warning, holds in found.items() if holds]


async def _read_files(cluster: Cluster, server: DnsDeployment, status: Status) -> None:
    mounts, conf = await read_mounts(cluster.client, server), server.flags().conf
    name, key = mounts.origins.get(conf, (None, None))
    status.corefile = {"path": conf, "namespace": server.namespace, "configMap": name, "key": key}
    status.overlay = mounts.files.get(OVERLAY, b"").decode(errors="replace").partition("\n")[2]
    folder = f"{PLUGINS_FOLDER}/"
    status.plugins = [path.removeprefix(folder) for path in mounts.files if path.startswith(folder)]


async def _read_overrides(
    cluster: Cluster, source: Source, server: DnsDeployment, status: Status
) -> list[Object]:
    found, unread = [], status.unread
    for kind in ("DNSRecord", "DNSFault"):
        try:
            found += [_from_object(kind, item) for item in await cluster.find(kind)]
        except ApiError as error:
            if error.status != 404:
                unread.append(f"{kind} objects were not read: {error}")
    try:
        found += await asyncio.to_thread(_set_over_http, source, server, status.warnings)
    except ControlError as error:
        unread.append(f"what was set through control's API was not read: {error}")
    return found


def _from_object(kind: str, item: Object) -> Object:
    active = active_condition(item)
    why = active.get("message") or active.get("reason") or "no replica has seen it"
    names = {key: item["metadata"][key] for key in ("namespace", "name")}
    state = {"active": active.get("status") == "True", "message": why}
    return {"kind": kind, **names, "spec": item["spec"], **state}


def _set_over_http(source: Source, server: DnsDeployment, warnings: list[str]) -> list[Object]:
    with connect_to_cluster(
        namespace=server.namespace,
        selector=server.selector,
        kubeconfig=source.kubeconfig,
        context=source.context,
        timeout=15,
    ) as client:
        items = [("record", item) for item in client.records()]
        items += [("fault", item) for item in client.faults()]
        warnings += dict.fromkeys(
            x for each in client.get("/server") for x in each.get("warnings", ())
        )
    found = {}
    for kind, item in items:
        if item.get("object"):
            continue  # It is listed with its status.
        own = ("id", "server", "hits")  # to each replica
        spec = {key: value for key, value in item.items() if key not in own and value}
        found[kind, json.dumps(spec)] = {"kind": kind, "spec": spec, "active": True}
    return list(found.values())


def _print(status: Status) -> None:
    say = terminal.say
    say("Answering: ", (" and ".join(status.answering) or "nobody, for no pod is ready", "bold"))
    for server in status.servers:
        line = (
            "  {program}: Deployment {namespace}/{name}, {ready} of {replicas} pods ready, {image}"
        )
        say(line.format_map(server))
    if (corefile := status.corefile) and corefile["configMap"]:
        whose = "given with --corefile" if corefile["path"] == OWN_COREFILE else "the cluster's"
        place = "in ConfigMap {namespace}/{configMap}, key {key}".format_map(corefile)
        say(f"Corefile: {whose}, {place}")
    elif corefile:
        say(f"Corefile: {corefile['path']}, which comes from no ConfigMap")
    if status.overlay:
        terminal.say_lines("\n  ".join(["Laid over it:", *status.overlay.splitlines()]))
        say(f"Plugin files: {', '.join(status.plugins) or 'none'}")
    if status.overrides is not None:
        lines = list(map(_override_line, status.overrides))
        nothing = " nothing that could be read" if status.unread else " nothing"
        say("Overridden:" + ("" if lines else nothing))
        more = [f"and {len(lines) - _MAX_LISTED} more"] if lines[_MAX_LISTED:] else []
        for line in [*lines[:_MAX_LISTED], *more, *status.unread]:
            say(f"  {line}")
    for warning in status.warnings:
        terminal.warn(warning)


def _override_line(item: Object) -> str:
    who = (
        f"{Ref(item['kind'], item['namespace'], item['name'])}:" if "name" in item else item["kind"]
    )
    state = "" if item["active"] else f" (not active: {item['message']})"
    return f"{who} {json.dumps(item['spec'])}{state}"
