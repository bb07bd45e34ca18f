"""`corepy report`: what each workload asks for, what fails, and what is wasted."""

import argparse
import sys
from pathlib import Path
from typing import Any

from corepy.control.client import ControlClient
from corepy.control.endpoint import ControlError

from .causes import add_causes
from .findings import Finding, workloads
from .inputs import Inputs, inherited_inputs, namespace_name
from .lookups import find_lookups
from .report_text import print_report
from .resolv_conf import ResolvConf
from .target import Target, make_parser, print_json, run_command

_USUAL_DOMAIN = "cluster.local."
_DESCRIPTION = """\
Sum up the journals. For each workload: the outside hosts that it asked for, the look-ups that
failed and why, the queries wasted on the search path and the fix, and the slowest names."""
_EXAMPLES = """\
  corepy report -n shop --since 10m
  corepy report -o json | jq '.workloads[].outside[].name'"""


def main(arguments: list[str]) -> int:
    parser = make_parser("report", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add("-n", "--namespace", type=namespace_name, help="only its workloads")
    add("--since", metavar="TIME", help="an age such as 5m, or an RFC 3339 time")
    explains = "explain failures with"
    add(
        "-f",
        "--filename",
        dest="files",
        metavar="PATH",
        action="append",
        help=f"{explains} these manifests",
    )
    add("-conf", "--conf", metavar="COREFILE", type=Path, help=f"{explains} this Corefile")
    return run_command(parser, arguments, _report)


def _report(flags: argparse.Namespace) -> None:
    target = Target(flags)
    inputs = inherited_inputs() if target.inherited else Inputs()
    if flags.files or flags.conf:
        inputs = Inputs(flags.conf and str(flags.conf), flags.files or [], flags.namespace)
    with target.connect() as client:
        report = _summary(client, target.inherited, namespace=flags.namespace, since=flags.since)
    cluster = {"kubeconfig": flags.kubeconfig, "context": flags.context} if target.kubectl else {}
    _add_causes(report, inputs, cluster)
    if flags.output == "json":
        print_json(report)
    else:
        print_report(report, sys.stdout)


def report_after_run(client: ControlClient, inputs: Inputs) -> None:
    report = _summary(client, local=True)
    _add_causes(report, inputs, {})
    print(file=sys.stderr)  # The command's last line may have no end.
    print_report(report, sys.stderr)


def _summary(client: ControlClient, local: bool, **filters: Any) -> Finding:
    """A `local` server's clients have this process's search path."""
    queries, domain = client.queries(**filters), _cluster_domain(client)
    search = ResolvConf.read().search if local else []
    lookups = find_lookups(queries, domain or _USUAL_DOMAIN, search)
    return {
        "queries": len(queries),
        "lookups": len(lookups),
        "since": queries[0].time if queries else None,
        "cluster_domain": domain,
        "workloads": workloads(lookups, domain or _USUAL_DOMAIN),
    }


def _cluster_domain(client: ControlClient) -> str | None:
    try:
        domain: str | None = client.get("/server")[0]["cluster_domain"]
    except ControlError as error:
        if error.status != 404:
            raise
        cause = "this corepy is too old to say which names are outside; upgrade it"
        raise ControlError(cause) from None
    return domain


def _add_causes(report: Finding, inputs: Inputs, cluster: dict[str, Any]) -> None:
    # With nothing named, explain would read whichever cluster kubectl points at.
    known = report["cluster_domain"] and (cluster or inputs.files or inputs.conf)
    report["unchecked"] = add_causes(report["workloads"], inputs if known else None, **cluster)
    if report["cluster_domain"] and not known and any(x["failed"] for x in report["workloads"]):
        report["unchecked"].append("the failures were not explained: name the manifests with -f")
