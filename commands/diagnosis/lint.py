"""`corepy lint`: find the faults that keep cluster names from resolving."""

import argparse
import sys

from corepy import ConfigError, printable

from . import ci_formats, inputs, output
from .cause import Cause
from .checks import findings
from .facts import Facts
from .server import Server
from .severity import ANNOTATION, ERROR, WARNING, ignored_on, parse_codes, severity

_DESCRIPTION = """\
Check the Services, the pods, and the names that pods use, in manifests or in the cluster of your
kubeconfig. Print each finding with its file and line. Correct manifests print nothing.
On a cluster, -n reports only that namespace."""
_EPILOG = f"""\
To silence a finding on one object, give it the annotation {ANNOTATION}: CODE,...

examples:
  corepy lint -f examples/app
  corepy lint -f overlays/prod --fail-on error -o github
  helm template shop ./chart | corepy lint -f - -n shop

exit status: 0 with no finding, 1 with any, 2 on bad use or input"""


def main(arguments: list[str]) -> int:
    parser = inputs.make_parser("lint", _DESCRIPTION, _EPILOG, "sarif", "github")
    ignore_help = "leave out the findings of this code; repeat it, or put commas between codes"
    parser.add_argument(
        "--ignore", metavar="CODE", type=_codes, action="extend", default=[], help=ignore_help
    )
    fail_help = "the lowest severity that gives exit status 1 (default: warning)"
    parser.add_argument("--fail-on", choices=(WARNING, ERROR), default=WARNING, help=fail_help)
    flags = inputs.parse(parser, arguments)

    async def work(server: Server) -> int:
        facts, inventory = server.facts, server.facts.inventory
        if not server.clusters:
            raise ConfigError(server.setup.title, 0, "it does not use the kubernetes plugin")
        if not (facts.live or inventory.services or inventory.workloads or inventory.pods):
            names = ", ".join(flags.files or [server.setup.title])
            cause = "there is no Service or workload in it, so nothing was checked"
            raise ConfigError("stdin" if names == "-" else names, 0, cause, "add their manifests")
        found = await findings(server)
        if facts.live and flags.namespace:
            found = [cause for cause in found if _concerns(cause, flags.namespace)]
        kept = [x for x in found if x.code not in (*flags.ignore, *ignored_on(facts, x.item))]
        _print(facts, kept, len(found) - len(kept), flags.output)
        return int(any(flags.fail_on in (WARNING, severity(cause)) for cause in kept))

    return inputs.run(flags, work, config_maps=True)


def _codes(text: str) -> list[str]:
    try:
        return parse_codes(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(printable(str(error))) from None


def _concerns(cause: Cause, namespace: str) -> bool:
    """A policy on the DNS pods is in another namespace than the pods that it shuts out."""
    blocks = cause.code == "dns-egress-blocked" and f" {namespace}/" in cause.message
    return blocks or f" {namespace}/" in cause.object


def _print(facts: Facts, found: list[Cause], ignored: int, form: str) -> None:
    for warning in dict.fromkeys(facts.warnings):
        print(printable(warning), file=sys.stderr)
    if form == "json":
        more = [{"severity": severity(x), "name": x.name, "cause": x.reason} for x in found]
        causes = [output.cause_json(cause) | keys for cause, keys in zip(found, more, strict=True)]
        unchecked = output.unchecked(facts)
        output.print_json({"findings": causes, "unchecked": unchecked, "ignored": ignored})
        return
    if form == "sarif":
        output.print_json(ci_formats.sarif(facts, found))
    else:
        for cause in found:
            print(ci_formats.github(facts, cause) if form == "github" else _as_text(cause))
    if facts.live:  # From manifests, silence means that all is well.
        output.print_unchecked(facts, sys.stderr)


def _as_text(cause: Cause) -> str:
    line = ": ".join(str(x) for x in (cause.place, cause.code, cause.object, cause.message) if x)
    fix = output.wrapped("  fix: ", cause.fix, " " * 7)
    return f"{printable(line)} [{severity(cause)}]\n{fix}"
