"""The command and its flags."""

from dataclasses import replace

import click

from corepy import ConfigError

from .. import app
from ..causes.cause import Cause
from ..causes.server import open_server
from ..errors import FAILED, OK
from ..sources.inputs import Inputs, input_options
from . import formats
from .checks import findings
from .severity import ANNOTATION, ERROR, WARNING, ignored_on, parse_codes, severity


@app.command(
    "corepy lint -f examples/app",
    "corepy lint -f overlays/prod --fail-on error -o github",
    "helm template shop ./chart | corepy lint -f - -n shop",
    epilog=f"The annotation {ANNOTATION}: CODE,... silences findings on one object. "
    "The exit code is 0 with no finding, and 1 with any.",
)
@click.option(
    "--ignore",
    metavar="CODE",
    type=app.parsed_by(parse_codes),
    multiple=True,
    help="Leave out the findings of this code. Repeat it, or put commas between codes.",
)
@click.option(
    "--fail-on",
    type=click.Choice((WARNING, ERROR)),
    default=WARNING,
    help="The lowest severity that gives the exit code 1. Default: warning.",
)
@app.output_option("sarif", "github")
@input_options
async def lint(inputs: Inputs, ignore: list[list[str]], fail_on: str, output: str) -> int:
    """Check the Services, the pods, and the names that pods use, in manifests or in a cluster.

    Each finding is printed with its file and line, and correct manifests print nothing. On a
    cluster, -n reports only that namespace.
    """
    async with open_server(replace(inputs, config_maps=True)) as server:
        facts = server.facts
        if not server.clusters:
            raise ConfigError(server.setup.title, 0, "it does not use the kubernetes plugin")
        if facts.is_empty and not facts.live:
            names = ", ".join(inputs.files or [server.setup.title])
            cause = "there is no Service or workload in it, so nothing was checked"
            raise ConfigError("stdin" if names == "-" else names, 0, cause, "add their manifests")
        found = await findings(server)
    if facts.live and inputs.namespace:
        found = [cause for cause in found if _concerns(cause, inputs.namespace)]
    ignored = {code for codes in ignore for code in codes}
    kept = [x for x in found if x.code not in (*ignored, *ignored_on(facts, x.item))]
    formats.show(facts, kept, len(found) - len(kept), output)
    return FAILED if any(fail_on in (WARNING, severity(cause)) for cause in kept) else OK


def _concerns(cause: Cause, namespace: str) -> bool:
    """A policy on the DNS pods is in another namespace than the pods that it shuts out."""
    blocks = cause.code == "dns-egress-blocked" and f" {namespace}/" in cause.message
    return blocks or f" {namespace}/" in cause.object
