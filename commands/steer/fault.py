"""`corepy fault`: make look-ups fail, wait, vanish or come back truncated, or list the faults."""

from secrets import token_hex
from typing import Any

import click

from corepy import format_duration

from .. import app
from ..cluster.control import Servers, server_options
from . import objects, rules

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


def _field_options(command: Any) -> Any:
    for word, (metavar, meaning) in _VALUES.items():
        command = click.option(f"--{word}", metavar=metavar, help=meaning)(command)
    for word, meaning in _SWITCHES.items():
        command = click.option(f"--{word}", is_flag=True, help=meaning)(command)
    return click.option("--except", metavar="NAME", multiple=True, help="spare these")(command)


@app.command(
    "corepy fault 'db.*' --rcode SERVFAIL --duration 2m",
    "corepy fault '*.stripe.com' --delay 2s -n shop",
    "corepy fault -A --outside --except '*.github.com' --rcode NXDOMAIN",
)
@click.argument("name", required=False)
@_field_options
@server_options
def fault(servers: Servers, output: str, **given: Any) -> None:
    """Add a fault with one effect, and return once it acts. In NAME, * stands for any text.

    With no argument, list the faults and their hits.
    """
    if not (given := {word: value for word, value in given.items() if value}):
        rules.list_rules(servers, servers.client.faults(), "fault", output)
        return
    fields = _checked(given)
    made = fields | ({"namespace": servers.namespace} if servers.namespace else {})
    if servers.cluster and objects.are_defined(servers.cluster):
        # An object's schema takes a fraction of a second only as text.
        spans = {x: format_duration(fields[x]) for x in ("delay", "duration") if x in fields}
        name = f"fault-{token_hex(4)}"
        ref, spec = objects.make("DNSFault", name, servers.namespace, fields | spans)
        objects.put_in_force(servers.cluster, {ref: spec})
        made["object"] = f"{ref.namespace}/{ref.name}"
    else:
        servers.client.add_fault(made)
    rules.print_rules([made], output)


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    from corepy_plugins.control import fields
    from corepy_plugins.control.fault import Fault

    given |= {"except": list(given["except"])} if "except" in given else {}
    try:
        return Fault.of(fields.read(given, fields.FIELDS)).body()
    except ValueError as error:
        raise click.UsageError(str(error)) from None
