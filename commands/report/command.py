"""`corepy report`: what each workload asks for, what fails, and what is wasted."""

from collections.abc import Sequence

import click

from corepy.control.client import ControlClient
from corepy.kube import Source

from .. import app, terminal
from ..cluster.control import Servers, server_options
from .causes import Inputs, add_causes
from .findings import Finding, workloads
from .lookups import find_lookups
from .resolv_conf import ResolvConf
from .text import print_report

_USUAL_DOMAIN = "cluster.local."


@app.command(
    "corepy report -n shop --since 10m",
    "corepy report -A -o json | jq '.workloads[].outside[].name'",
)
@click.option("--since", metavar="TIME", help="An age such as 5m, or an RFC 3339 time.")
@click.option(
    "-f", "--filename", metavar="PATH", multiple=True, help="Explain failures with these manifests."
)
@click.option("-conf", "--conf", metavar="FILE", help="Explain failures with this Corefile.")
@server_options
def report(
    servers: Servers, since: str | None, filename: Sequence[str], conf: str | None, output: str
) -> None:
    """Sum up the journals for each workload: the outside hosts that it looked up, the look-ups
    that failed and why, the queries wasted on the search path, and the slowest names."""
    inputs = Inputs.inherited() if servers.inherited else Inputs()
    if filename or conf:
        inputs = Inputs(conf, list(filename), servers.namespace)
    source = servers.source if servers.cluster else None
    found = make_report(servers.client, inputs, source, servers.inherited, servers.namespace, since)
    if output == "json":
        terminal.print_json(found)
    else:
        print_report(found)


def make_report(
    client: ControlClient,
    inputs: Inputs,
    cluster: Source | None = None,
    local: bool = True,
    namespace: str | None = None,
    since: str | None = None,
) -> Finding:
    """A `local` server's clients have this process's search path."""
    queries = client.queries(namespace=namespace, since=since)
    domain = client.get("/server")[0]["cluster_domain"]
    search = ResolvConf.read().search if local else []
    lookups = find_lookups(queries, domain or _USUAL_DOMAIN, search)
    found = workloads(lookups, domain or _USUAL_DOMAIN)
    return {
        "namespace": namespace,
        "queries": len(queries),
        "lookups": len(lookups),
        "since": queries[0].time if queries else None,
        "cluster_domain": domain,
        "workloads": found,
        "unchecked": add_causes(found, inputs if domain else None, cluster),
    }
