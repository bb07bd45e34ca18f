"""`corepy check`: validate a Corefile with no socket and no cluster."""

import argparse
import json
import sys

from .cli import DEFAULT_COREFILE, add_corefile_flags
from .corefile.files import decode_text
from .kube import rbac_rules
from .plugin.base import Block, overrides
from .plugin.loader import load_configuration
from .plugin.transport import format_key
from .report.logs import printable


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="corepy check",
        description="Validate a Corefile (- for standard input) and print each block's chain.",
        allow_abbrev=False,
    )
    parser.add_argument("file", nargs="?", metavar="FILE", help="the same as -conf FILE")
    add_corefile_flags(parser)
    flags = parser.parse_args(arguments)
    if flags.conf and flags.file:
        parser.error("name one Corefile")
    path, text = flags.conf or flags.file or DEFAULT_COREFILE, None
    if path in ("-", "stdin"):
        path, text = "stdin", decode_text(sys.stdin.buffer.read(), "stdin")
    configuration = load_configuration(path, text, port=flags.port, checking=True)
    for block in configuration.blocks:
        print("\n".join(_describe(block)))
    if rules := rbac_rules(configuration):
        print("RBAC rules that it needs, in a ClusterRole:")
    for rule in rules:
        fields = (f"{field}: {json.dumps(values)}" for field, values in rule.items())
        print("    - " + "\n      ".join(fields))
    for warning in configuration.warnings:
        print(f"warning: {printable(warning)}")
    count = len(configuration.warnings)
    print(f"{path} is valid" + (f", with {count} warning{'s' * (count > 1)}" if count else ""))
    return 0


def _describe(block: Block) -> list[str]:
    heading = " ".join(dict.fromkeys(format_key(a.scheme, z, a.port) for a, z in block.served()))
    if block.addresses:
        heading += " on " + " ".join(block.addresses)
    chain = [p.name for p in block.plugins if overrides(p, "serve") or overrides(p, "observe")]
    others = [plugin.name for plugin in block.plugins if plugin.name not in chain]
    beside = ["    beside the chain: " + ", ".join(others)] if others else []
    return [heading, *beside, "    chain: " + (" -> ".join(chain) or "(empty)")]
