"""Asking a running server for the real way of each query, and showing that way."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager

import click

from corepy import Hop, QueryTrace
from corepy.control.client import TOKEN_VARIABLE, ControlClient, inherited_addresses
from corepy.control.endpoint import ControlError
from corepy.kube import ApiError, Source
from corepy.kube.manifests.inventory import Inventory
from corepy_plugins.control import Control

from ..causes.clients import DnsClient
from ..causes.server import Server, open_server
from ..errors import CANNOT_START, CommandError
from ..sources import corefile
from ..sources.chain import Chain
from ..sources.facts import Facts
from ..sources.inputs import Inputs
from ..terminal import Part, say, table


@asynccontextmanager
async def open_traced(
    inputs: Inputs, hints: Sequence[str], address: str | None, wanted: bool, workload: str
) -> AsyncIterator[Server]:
    """As `open_server`, with a running server behind it if there is one."""
    if address and not wanted:
        raise click.UsageError("--address and --no-trace contradict each other; leave one out")
    if address and inputs.source != Source():
        raise click.UsageError("--address reads no cluster; leave out --kubeconfig or --context")
    names_nothing = not (inputs.files or inputs.conf) and inputs.source == Source()
    if wanted and names_nothing:
        address = address or next(iter(inherited_addresses()), None)
    with ExitStack() as stack:
        if address:
            tracer, domain = await _at_address(address, workload)
            opened = _alone(inputs, domain) if names_nothing else open_server(inputs, hints)
        else:
            tracer, opened = None, open_server(inputs, hints)
        async with opened as server:
            if wanted and server.facts.live and not inputs.conf:
                tracer = await asyncio.to_thread(_in_cluster, server, inputs.source, stack)
            server.tracer = tracer
            yield server


async def _at_address(address: str, workload: str) -> tuple["Tracer", str | None]:
    try:
        control = ControlClient(address, token=os.environ.get(TOKEN_VARIABLE), timeout=30)
        [about] = await asyncio.to_thread(control.get, "/server")
    except (ValueError, ControlError) as error:
        raise CommandError(f"--address: {error}", CANNOT_START) from None
    return Tracer(control, f"the server at {address}", workload), about.get("cluster_domain")


@asynccontextmanager
async def _alone(inputs: Inputs, domain: str | None) -> AsyncIterator[Server]:
    """For a server of which only the cluster domain is known."""
    facts = Facts(Inventory(), inputs.namespace or "default", inputs.namespace is not None)
    setup = corefile.assumed(domain or "cluster.local")
    server = Server(Chain(setup), facts)
    server.knows_objects, server.has_search_path = False, domain is not None
    if domain:
        facts.unchecked.append("Services, pods and NetworkPolicies: name their manifests with -f")
    async with server.running():
        yield server


def _in_cluster(server: Server, source: Source, stack: ExitStack) -> "Tracer | None":
    if (plugin := next(iter(server.configuration.find_all(Control)), None)) is None:
        return None  # CoreDNS, or a corepy that cannot be asked
    from corepy.control.cluster import ClusterConnection

    try:
        cluster = stack.enter_context(ClusterConnection(source))
        pod = cluster.pods()[0]
        control = cluster.control([pod], plugin.address[1], os.environ.get(TOKEN_VARIABLE))
    except (ApiError, ControlError) as error:
        server.facts.unchecked.append(f"the running server was not asked: {error}")
        return None
    return Tracer(control, f"the pod {pod}", "")


class Tracer:
    def __init__(self, control: ControlClient, title: str, workload: str) -> None:
        """With `workload`, the server itself finds the pod to ask as."""
        self.title, self._control, self._workload = title, control, workload

    async def ask(self, name: str, type: str, client: DnsClient, address: str) -> QueryTrace | None:
        """`address` is the pod's, or one that is free."""
        facts, who = client.facts, {"client": address, "namespace": client.namespace}
        if not facts.live:
            who |= {"client": "127.0.0.1", "workload": self._workload}
        elif client.pod and address in client.pod.addresses:
            del who["namespace"]
        elif client.item:
            note = f"{client} has no running pod, so rules that go by its labels were not met"
            facts.unchecked.append(note)
        try:
            return await asyncio.to_thread(self._control.trace, name, type, **who)
        except ControlError as error:
            if not facts.live:
                raise CommandError(str(error), CANNOT_START) from None
            facts.unchecked.append(f"the running server was not asked: {error}")
            return None


def show(trace: QueryTrace, title: str) -> None:
    say(f"The way of {trace.name} {trace.type} from {trace.client} through {title}:")
    say(f"  block {trace.block}" if trace.block else "  No server block has its zone.")
    rows: list[list[Part]] = []
    for before, hop in zip([None, *trace.hops], trace.hops, strict=False):
        indent = "  " * hop.depth
        if before and hop.depth and (hop.depth > before.depth or before.action == "answered"):
            where = f" in block {hop.block}" if hop.block != trace.block else ""
            rows.append([f"{indent}look-up", "", f"{hop.name} {hop.type}{where}"])
        rows.append([(indent + hop.plugin, "bold"), f"{hop.seconds * 1000:7.2f} ms", _doings(hop)])
    table(rows, indent=2)
    who = f"from {trace.answered_by}" if trace.answered_by else "for no plugin answered"
    say(f"  {trace.result} {who}, after {trace.seconds * 1000:.2f} ms")


def _doings(hop: Hop) -> str:
    said = [f"asked {hop.upstream}"] if hop.upstream else []
    said += [*hop.notes, *([f"rewrote it to {hop.passed_as}"] if hop.passed_as else [])]
    if hop.action != "passed on":
        result = {"answered": f" {hop.result}", "replaced the reply": f" with {hop.result}"}
        said.append(f"{hop.action}{result.get(hop.action, '')} ({hop.place})")
    return "; ".join(said) or "passed on"
