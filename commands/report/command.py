"""`corepy report`: what each workload asks for, what fails, and what is wasted."""

from collections.abc import Sequence
from typing import NamedTuple

import click
import msgspec

from corepy.control.client import ControlClient, LoggedQuery
from corepy.control.endpoint import ControlError
from corepy.control.gate import Evidence, Verdict, judge

from .. import app, terminal
from ..cluster.control import Servers, server_options_with
from ..errors import FAILED, OK
from .causes import Cluster, Inputs, add_causes
from .findings import Section, workloads
from .gate import Gate, gate_options
from .lookups import Lookup, find_lookups
from .page.data import page_data
from .page.document import saved_page
from .resolv_conf import ResolvConf
from .text import print_report, print_verdict

USUAL_DOMAIN = "cluster.local."


class Report(NamedTuple):
    found: Section
    """As -o json gives it."""
    lookups: list[Lookup]


def explain_options(command: app.F) -> app.F:
    files = click.option(
        "-f",
        "--filename",
        metavar="PATH",
        multiple=True,
        help="Explain failures with these manifests.",
    )
    conf = click.option(
        "-conf", "--conf", metavar="FILE", help="Explain failures with this Corefile."
    )
    return files(conf(command))


def inputs_of(servers: Servers, filename: Sequence[str], conf: str | None) -> Inputs:
    if filename or conf:
        return Inputs(conf, list(filename), servers.namespace)
    return Inputs.inherited() if servers.inherited else Inputs()


@app.command(
    "corepy report -n shop --since 10m",
    "corepy report -n shop --fail-on outside --allow '*.github.com'",
    "corepy report -n shop -o html > dns.html",
    "corepy report -A -o json | jq '.workloads[].outside[].name'",
)
@gate_options
@explain_options
@server_options_with("github", "html")
def report(
    servers: Servers, gate: Gate, filename: Sequence[str], conf: str | None, output: str
) -> int:
    """Sum up for each workload: the outside hosts that it looked up, the look-ups that failed and
    why, the queries wasted on the search path, and the slowest names."""
    inputs = inputs_of(servers, filename, conf)
    servers.needs_all = False  # One that cannot be reached is a gap in the evidence.
    cluster = Cluster(servers.cluster, servers.source) if servers.cluster else None
    found = make_report(servers.client, inputs, cluster, servers.inherited, servers.namespace, gate)
    return show(found, output)


def show(report: Report, output: str, *, err: bool = False) -> int:
    """Gives the exit code. With `err`, what is not JSON or HTML goes to standard error."""
    found = report.found
    if output == "json":
        terminal.print_json(found)
    elif output == "html":
        print(saved_page(page_data(found, report.lookups)), end="", flush=True)
        print_verdict(found)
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
) -> Report:
    """A `local` server's clients have this process's search path."""
    connection = cluster.connection if cluster else None
    evidence = judge(client, namespace, gate.since, connection, wait_for_pods=gate.is_wanted)
    queries, notes = list[LoggedQuery](), []
    try:
        queries = client.queries(namespace=namespace, since=evidence.since)
    except ControlError as error:
        notes.append(f"the journals were not read: {error}")
    lookups = lookups_in(queries, evidence, local)
    found = describe(evidence, lookups, namespace)
    notes += add_causes(found["workloads"], inputs if evidence.cluster_domain else None, cluster)
    verdict = gate.apply(evidence)
    return Report(found | {"unchecked": notes, "gate": verdict and _describe(verdict)}, lookups)


def lookups_in(queries: list[LoggedQuery], evidence: Evidence, local: bool) -> list[Lookup]:
    domain = evidence.cluster_domain or USUAL_DOMAIN
    return find_lookups(queries, domain, ResolvConf.read().search * local)


def describe(evidence: Evidence, lookups: list[Lookup], namespace: str | None) -> Section:
    """The report, before its failures are explained and its gate is applied."""
    return {
        "namespace": namespace,
        "queries": sum(len(lookup.queries) for lookup in lookups),
        "lookups": len(lookups),
        "since": evidence.since,
        "until": evidence.until,
        "cluster_domain": evidence.cluster_domain,
        "workloads": workloads(lookups, evidence),
        "unchecked": [],
        "gaps": [{"code": gap.code, "message": gap.message} for gap in evidence.gaps],
        "gate": None,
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
