"""`corepy report`: what each workload asks for, what fails, and what is wasted."""

from collections.abc import Sequence

import click
import msgspec

from corepy.control.client import ControlClient, LoggedQuery
from corepy.control.endpoint import ControlError
from corepy.control.gate import Verdict, judge

from .. import app, terminal
from ..cluster.control import Servers, server_options_with
from ..errors import FAILED, OK
from .causes import Cluster, Inputs, add_causes
from .findings import Section, workloads
from .gate import Gate, gate_options
from .lookups import find_lookups
from .resolv_conf import ResolvConf
from .text import print_report

USUAL_DOMAIN = "cluster.local."


@app.command(
    "corepy report -n shop --since 10m",
    "corepy report -n shop --fail-on outside --allow '*.github.com'",
    "corepy report -A -o json | jq '.workloads[].outside[].name'",
)
@gate_options
@click.option(
    "-f", "--filename", metavar="PATH", multiple=True, help="Explain failures with these manifests."
)
@click.option("-conf", "--conf", metavar="FILE", help="Explain failures with this Corefile.")
@server_options_with("github")
def report(
    servers: Servers, gate: Gate, filename: Sequence[str], conf: str | None, output: str
) -> int:
    """Sum up for each workload: the outside hosts that it looked up, the look-ups that failed and
    why, the queries wasted on the search path, and the slowest names."""
    inputs = Inputs.inherited() if servers.inherited else Inputs()
    if filename or conf:
        inputs = Inputs(conf, list(filename), servers.namespace)
    servers.needs_all = False  # One that cannot be reached is a gap in the evidence.
    cluster = Cluster(servers.cluster, servers.source) if servers.cluster else None
    found = make_report(servers.client, inputs, cluster, servers.inherited, servers.namespace, gate)
    return show(found, output)


def show(found: Section, output: str, *, err: bool = False) -> int:
    """Gives the exit code. With `err`, what is not JSON goes to standard error."""
    if output == "json":
        terminal.print_json(found)
    else:
        print_report(found, annotate=output == "github", err=err)
    return FAILED if found["gate"] and not found["gate"]["passed"] else OK


def make_report(
    client: ControlClient,
    inputs: Inputs,
    cluster: Cluster | None = None,
    local: bool = True,
    namespace: str | None = None,
    gate: Gate = Gate(),  # noqa: B008 - it is frozen
) -> Section:
    """A `local` server's clients have this process's search path."""
    connection = cluster.connection if cluster else None
    evidence = judge(client, namespace, gate.since, connection, wait_for_pods=gate.is_wanted)
    queries, notes = list[LoggedQuery](), []
    try:
        queries = client.queries(namespace=namespace, since=evidence.since)
    except ControlError as error:
        notes.append(f"the journals were not read: {error}")
    domain = evidence.cluster_domain
    lookups = find_lookups(queries, domain or USUAL_DOMAIN, ResolvConf.read().search * local)
    found = workloads(lookups, evidence)
    notes += add_causes(found, inputs if domain else None, cluster)
    verdict = gate.apply(evidence)
    return {
        "namespace": namespace,
        "queries": len(queries),
        "lookups": len(lookups),
        "since": evidence.since,
        "until": evidence.until,
        "cluster_domain": domain,
        "workloads": found,
        "unchecked": notes,
        "gaps": [{"code": gap.code, "message": gap.message} for gap in evidence.gaps],
        "gate": verdict and _describe(verdict),
    }


def _describe(verdict: Verdict) -> Section:
    return {
        "passed": verdict.passed,
        "fail_on": list(verdict.fail_on),
        "leaks": msgspec.to_builtins(verdict.leaks),
        "failures": msgspec.to_builtins(verdict.failures),
        "problems": [{"title": title, "message": text} for title, text in verdict.problems()],
        "conclusion": verdict.conclusion(),
    }
