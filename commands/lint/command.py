"""The command and its flags."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from corepy import ConfigError
from corepy.kube.manifests.files import is_folder
from corepy.kube.model import Object

from .. import app
from ..causes.cause import Cause
from ..causes.server import Server, open_server, quietly
from ..errors import CANNOT_START, FAILED, OK
from ..sources import corefile
from ..sources.chain import Chain
from ..sources.folders import Application, Finder
from ..sources.inputs import Inputs, input_options
from ..sources.manifests import facts_of, find_applications
from . import formats
from .checks import findings
from .formats import Outcome
from .severity import ANNOTATION, ERROR, WARNING, ignored_on, parse_codes, severity
from .variants import judge_variants


@app.command(
    "corepy lint -f .",
    "corepy lint -f overlays/prod --fail-on warning -o github",
    "helm template shop ./chart | corepy lint -f - -n shop",
    epilog=f"The annotation {ANNOTATION}: CODE,... silences findings on one object. The exit code "
    "is 1 if there is an error or something could not be read, and 2 if nothing could be checked.",
)
@click.option(
    "--ignore",
    metavar="CODE",
    type=app.parsed_by(parse_codes),
    multiple=True,
    help="Leave out the findings of this code. Repeat it, or put commas between codes.",
)
@click.option(
    "--exclude",
    metavar="PATTERN",
    multiple=True,
    help="In a folder, leave out the files and folders with this path or name. May be repeated.",
)
@click.option(
    "--fail-on",
    type=click.Choice((WARNING, ERROR)),
    default=ERROR,
    help="The lowest severity that gives the exit code 1. Default: error.",
)
@app.output_option("sarif", "github")
@input_options
async def lint(
    inputs: Inputs, ignore: list[list[str]], exclude: list[str], fail_on: str, output: str
) -> int:
    """Check the Services, the pods, and the names and ports that pods use, in manifests or in a
    cluster. An error is something that they prove, and a warning is a guess.

    In a folder, each Kustomize root, chart and folder of manifests is judged by itself. On a
    cluster, -n reports only that namespace.
    """
    files, namespace = inputs.manifests(inputs.own_chain())
    if files:
        with quietly():
            outcome = await _of_manifests(
                replace(inputs, files=files, namespace=namespace), exclude
            )
    elif exclude:
        raise click.UsageError("--exclude leaves out files; name their folder with -f")
    else:
        outcome = await _of_cluster(inputs)
    ignored = {code for codes in ignore for code in codes}
    kept = [x for x in outcome.findings if not ignored & {x.code} and id(x) not in outcome.silenced]
    outcome.ignored, outcome.findings = len(outcome.findings) - len(kept), kept
    formats.show(outcome, output)
    if not outcome.judged:
        return CANNOT_START
    fails = any(fail_on in (WARNING, severity(cause)) for cause in kept)
    return FAILED if fails or outcome.unread else OK


async def _of_cluster(inputs: Inputs) -> Outcome:
    async with open_server(replace(inputs, for_lint=True)) as server:
        outcome, facts, namespace = Outcome(judged=True), server.facts, inputs.namespace
        found = await _judge(server, outcome)
    outcome.findings = [x for x in found if not namespace or _concerns(x, namespace)]
    for kind, note in facts.refusals.items():
        # Whoever may read all of one namespace can have that one checked.
        if not (namespace and (kind == "Namespace" or facts.knows(kind, namespace))):
            outcome.unread.append(ConfigError("the cluster", 0, note))
            outcome.unchecked.pop(note)
    return outcome


async def _of_manifests(inputs: Inputs, exclude: list[str]) -> Outcome:
    finder = Finder(inputs.namespace or "default", exclude, all_values=len(inputs.files) == 1)
    applications, omissions = find_applications(inputs.files, finder), finder.omissions
    outcome = Outcome(unread=omissions.unread, other_files=omissions.other_files)
    outcome.unchecked = dict.fromkeys(omissions.notes)
    said: set[object] = set()
    for each in applications:
        outcome.rendered |= each.rendered
        outcome.texts |= each.texts
        try:
            judge = partial(_judge_objects, inputs, outcome, each)
            found = await judge_variants(each, inputs.namespace, judge)
        except ConfigError as error:
            if len(applications) == 1:
                raise
            outcome.unread.append(error)
            continue
        # What a chart does wrong with all its values files is said for the first.
        source = tuple(each.rendered.values()) or id(each)
        outcome.findings += [x for x in found if (source, x.code, x.object, x.name) not in said]
        said |= {(source, x.code, x.object, x.name) for x in found}
    if not (outcome.judged or outcome.unread) and all(is_folder(Path(x)) for x in inputs.files):
        outcome.judged = True  # A repository may hold only such things as HelmReleases.
        outcome.unchecked["any name, for there is no Service or workload"] = None
    if not (outcome.judged or outcome.unread):
        names = ", ".join("stdin" if x == "-" else x for x in inputs.files)
        cause = "there is no Service or workload in it, so nothing was checked"
        raise ConfigError(names, 0, cause, "add their manifests")
    return outcome


async def _judge_objects(
    inputs: Inputs, outcome: Outcome, application: Application, items: list[Object], namespace: str
) -> list[Cause]:
    facts = facts_of(application, items, namespace, inputs.namespace is not None)
    server = Server(inputs.own_chain() or Chain(corefile.assumed()), facts)
    outcome.judged |= not facts.is_empty
    async with server.running():
        # A run with another namespace only tests the findings, and would say all else again.
        return await _judge(
            server, outcome if namespace == (inputs.namespace or "default") else Outcome()
        )


async def _judge(server: Server, outcome: Outcome) -> list[Cause]:
    if not server.clusters:
        raise ConfigError(server.setup.title, 0, "it does not use the kubernetes plugin")
    facts, found = server.facts, await findings(server)
    outcome.silenced |= {id(x): x for x in found if x.code in ignored_on(facts, x.item)}
    outcome.unchecked |= dict.fromkeys(facts.unchecked)
    outcome.warnings |= dict.fromkeys(facts.warnings)
    return found


def _concerns(cause: Cause, namespace: str) -> bool:
    """A policy on the DNS pods is in another namespace than the pods that it shuts out."""
    blocks = cause.code == "dns-egress-blocked" and f" {namespace}/" in cause.message
    return blocks or cause.object == "Corefile" or f" {namespace}/" in cause.object
