"""`corepy fault`: make look-ups fail, wait, vanish or come back truncated, or list the faults."""

import argparse
from secrets import token_hex
from typing import Any

from corepy import format_duration

from . import objects, rules
from .errors import CommandError
from .fault_words import read_faults
from .inputs import namespace_name
from .target import Target, make_parser, run_command

_DESCRIPTION = """\
Add a fault with one effect: --rcode, --delay, --drop or --truncate. It returns once the fault acts.
With no argument, list the faults and their hits."""
_EXAMPLES = """\
  corepy fault 'db.*' --rcode SERVFAIL --duration 2m
  corepy fault '*.stripe.com' --delay 2s -n shop
  corepy fault '*' --outside --except '*.github.com' --rcode NXDOMAIN"""
_VALUES = {
    "rcode": ("CODE", "answer with this code, such as SERVFAIL or NXDOMAIN"),
    "delay": ("TIME", "answer late, such as by 300ms"),
    "type": ("TYPE", "only queries of this type"),
    "client": ("CIDR", "only these clients"),
    "probability": ("P", "only this share of queries, from 0 to 1"),
    "seed": ("N", "repeat the same sequence of chances"),
    "count": ("N", "end after so many queries, on each replica"),
    "duration": ("TIME", "end after so long"),
}
_SWITCHES = {
    "drop": "give no reply",
    "truncate": "make UDP clients ask again over TCP",
    "outside": "only names that would leave the cluster",
}


def main(arguments: list[str]) -> int:
    parser = make_parser("fault", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add("name", metavar="NAME", nargs="?", help="* stands for any text, dots too")
    for word, (metavar, meaning) in _VALUES.items():
        add(f"--{word}", metavar=metavar, help=meaning)
    for word, meaning in _SWITCHES.items():
        add(f"--{word}", action="store_true", help=meaning)
    add("--except", metavar="NAME", action="append", default=[], help="spare these names")
    add("-n", "--namespace", type=namespace_name, help="only for its pods")
    return run_command(parser, arguments, _fault)


def _fault(flags: argparse.Namespace) -> None:
    fields, target = _fields(vars(flags)), Target(flags)
    if fields is None:
        with target.connect() as client:
            found = rules.acting_on(rules.faults_in_force(client), flags.namespace)
        rules.print_rules(found, flags.output, "There is no fault.")
        return
    made = fields | ({"namespace": flags.namespace} if flags.namespace else {})
    if target.kubectl and objects.has_definitions(target.kubectl):
        # An object's schema takes a fraction of a second only as text.
        spans = {x: format_duration(fields[x]) for x in ("delay", "duration") if x in fields}
        item = objects.make("DNSFault", f"fault-{token_hex(4)}", flags.namespace, fields | spans)
        objects.put_in_force(target.kubectl, [item])
        made["object"] = objects.place(item)
    else:
        with target.connect() as client:
            client.add_fault(made)
    rules.print_rules([made], flags.output)


def _fields(given: dict[str, Any]) -> dict[str, Any] | None:
    words = [
        x for word in ("name", *_VALUES) if given[word] is not None for x in (word, given[word])
    ]
    words += [word for word in _SWITCHES if given[word]]
    words += [x for pattern in given["except"] for x in ("except", pattern)]
    if not words:
        return None
    if given["name"] is None and not given["outside"]:
        raise CommandError("the name is missing; add one, such as 'db.*', or '*' for all")
    return read_faults(words)[0]
