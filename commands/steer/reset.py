"""`corepy reset`: end overrides and faults."""

import click

from corepy.control.objects import are_defined

from .. import app, terminal
from ..cluster.control import Servers, server_options
from . import objects, rules


@app.command("corepy reset -n shop", "corepy reset -A --all")
@click.option("--all", "whoever_made", is_flag=True, help="Also delete objects that others made.")
@server_options
def reset(servers: Servers, whoever_made: bool, output: str) -> None:
    """Remove overrides and faults, and return once they have stopped acting.

    Of a cluster's DNSRecord and DNSFault objects, it deletes those that corepy's commands made.
    Unless it is limited to a namespace, it also empties the journals.
    """
    namespace, deleted = servers.namespace, []
    if servers.cluster and are_defined(servers.cluster):
        deleted = objects.delete(servers.cluster, namespace, whoever_made)
    client = servers.client
    if namespace:
        client.remove_records([x for x in client.records() if x.get("namespace") == namespace])
        client.remove_faults([x for x in client.faults() if x.get("namespace") == namespace])
    else:
        client.reset()
    objects.wait_until_gone(client, deleted)
    left = rules.merged([*client.records(), *client.faults()], namespace)
    if output == "json":
        terminal.print_json({"deleted": list(map(str, deleted)), "left": left})
        return
    for ref in deleted:
        terminal.say(f"Deleted {ref}.")
    where = f" for the namespace {namespace}" if namespace else ""
    terminal.say(f"These are left{where}:" if left else f"No override or fault is left{where}.")
    for rule in left:
        terminal.say(f"  {rules.describe(rule)}")
