"""`corepy fault`: make look-ups fail, wait, vanish or come back truncated, or list the faults."""

from secrets import token_hex
from typing import Any

import click

from corepy.control import objects
from corepy.control.fault import FIELDS, FaultSpec, read_fault

from .. import app
from ..cluster.control import Servers, server_options
from . import rules


def _field_options(command: Any) -> Any:
    for field in reversed(FIELDS.values()):
        if field.word not in ("name", "namespace"):
            command = click.option(
                f"--{field.word}",
                metavar=None if field.is_switch else field.metavar,
                is_flag=field.is_switch,
                multiple=field.is_list,
                help=field.description + " May be repeated." * field.is_list,
            )(command)
    return command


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
    if not (given := {word: x for word, x in given.items() if x not in (None, False, ())}):
        rules.list_rules(servers, servers.client.faults(), "fault", output)
        return
    try:
        spec = read_fault(given)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    rules.print_rules([put_fault(servers, spec, servers.namespace)], output)


def put_fault(servers: Servers, spec: FaultSpec, namespace: str | None) -> rules.Rule:
    """Returns once it acts."""
    made = spec.body() | ({"namespace": namespace} if namespace else {})
    if servers.cluster and objects.are_defined(servers.cluster):
        name = f"fault-{token_hex(4)}"
        ref, stored = objects.make("DNSFault", name, namespace, spec.object_spec())
        objects.put_in_force(servers.cluster, {ref: stored})
        made["object"] = f"{ref.namespace}/{ref.name}"
    else:
        servers.client.add_fault(made)
    return made
