"""`corepy check`: validate a Corefile with no socket and no cluster."""

import json
import sys
from typing import Any

import click

from corepy import Block, ConfigError, Configuration
from corepy.cli import DEFAULT_COREFILE, port
from corepy.corefile.files import decode_text
from corepy.kube import ObjectWatcher, rbac_rules
from corepy.kube.kinds import is_well_known, misspelling, role_rules
from corepy.plugin.base import overrides
from corepy.plugin.loader import load_configuration
from corepy.plugin.transport import format_key

from . import app, terminal
from .errors import FAILED, OK
from .terminal import say


@app.command(
    "corepy check Corefile",
    "kubectl -n kube-system get configmap coredns -o jsonpath={.data.Corefile} | corepy check -",
    epilog="The exit code is 0 if the Corefile is valid, and 1 if it is not.",
)
@click.argument("file", required=False, type=click.Path(readable=False, allow_dash=True))
@click.option("-conf", "--conf", type=click.Path(readable=False), help="The same as FILE.")
@click.option(
    *("-dns.port", "--dns.port", "-p", "--p", "default_port"),
    metavar="PORT",
    type=app.parsed_by(port),
    default=53,
    help="The port of blocks that name none. Default: 53.",
)
@app.output_option()
def check(file: str | None, conf: str | None, default_port: int, output: str) -> int:
    """Validate a Corefile, and print each block's chain. It needs no socket and no cluster.

    FILE is ./Corefile by default, and - is standard input.
    """
    if conf and file:
        raise click.UsageError("name one Corefile")
    path, text = conf or file or DEFAULT_COREFILE, None
    try:
        if path in ("-", "stdin"):
            path, text = "stdin", decode_text(sys.stdin.buffer.read(), "stdin")
        configuration = load_configuration(path, text, port=default_port, checking=True)
    except ConfigError as error:
        if output == "json":
            terminal.print_json({"valid": False, "error": str(error)})
        else:
            say(str(error), err=True)
        return FAILED
    if output == "json":
        blocks = [_describe(block) for block in configuration.blocks]
        rights = {"cluster_role": rbac_rules(configuration), "role": role_rules(configuration)}
        said = {"warnings": configuration.warnings, "unchecked": _unchecked(configuration)}
        terminal.print_json({"valid": True, "blocks": blocks, **rights, **said})
    else:
        _print(path, configuration)
    return OK


def _describe(block: Block) -> dict[str, Any]:
    chain = [p.name for p in block.plugins if overrides(p, "serve") or overrides(p, "observe")]
    return {
        "keys": list(dict.fromkeys(format_key(a.scheme, z, a.port) for a, z in block.served())),
        "addresses": list(block.addresses),
        "chain": chain,
        "beside": [plugin.name for plugin in block.plugins if plugin.name not in chain],
    }


def _unchecked(configuration: Configuration) -> list[str]:
    watches = (x for plugin in configuration.find_all(ObjectWatcher) for x in plugin.needed_watches)
    kinds = dict.fromkeys((x.api_version, x.kind) for x in watches)
    return [
        f"whether the cluster has the kind {kind} in {api_version}; corepy status tells"
        for api_version, kind in kinds
        if not (is_well_known(api_version, kind) or misspelling(api_version, kind))
    ]


def _print(path: str, configuration: Configuration) -> None:
    for block in map(_describe, configuration.blocks):
        on = " on " + " ".join(block["addresses"]) if block["addresses"] else ""
        say((" ".join(block["keys"]) + on, "bold"))
        if block["beside"]:
            say("    beside the chain: " + ", ".join(block["beside"]))
        say("    chain: " + (" -> ".join(block["chain"]) or "(empty)"))
    for holder, rules in {
        "a ClusterRole": rbac_rules(configuration),
        "a Role of its own namespace": role_rules(configuration),
    }.items():
        if rules:
            say(f"RBAC rules that it needs, in {holder}:")
        for rule in rules:
            fields = (f"{field}: {json.dumps(values)}" for field, values in rule.items())
            terminal.say_lines("    - " + "\n      ".join(fields))
    for warning in configuration.warnings:
        say(("warning: ", "yellow"), warning)
    for note in _unchecked(configuration):
        say(f"could not check: {note}")
    count = len(configuration.warnings)
    say(f"{path} is valid" + (f", with {count} warning{'s' * (count > 1)}" if count else ""))
