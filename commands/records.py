"""`corepy records`: list every name that a cluster, or manifests, publish."""

from collections.abc import Iterator

from corepy import Record
from corepy_plugins.kubernetes import addresses, names

from . import app, terminal
from .causes.server import Server, open_server
from .causes.zone import ClusterZone
from .sources.inputs import Inputs, input_options


@app.command("corepy records -n shop", "corepy records -f examples/app -conf Corefile.example")
@app.output_option()
@input_options
async def records(inputs: Inputs, output: str) -> None:
    """List the records that a cluster, or manifests, publish, as lines of a zone file.

    On a cluster, -n lists only that namespace.
    """
    async with open_server(inputs) as server:
        found = list(dict.fromkeys(_published(server)))
    if server.facts.live and inputs.namespace:
        found = [record for record in found if _is_in(record, inputs.namespace)]
    if output == "json":
        fields = ("name", "type", "ttl", "value")
        terminal.print_json([{x: getattr(record, x) for x in fields} for record in found])
    else:
        for record in found:
            terminal.say(str(record))
    for note in server.facts.not_checked:
        terminal.paragraph("could not check: ", note, err=True)


def _published(server: Server) -> Iterator[Record]:
    for cluster in server.clusters:
        for zone in cluster.records.zones:
            # The SOA and NS records tell of the server, not of the objects.
            yield from (x for x in cluster.records.published(zone) if x.name != zone)
        yield from _pod_records(cluster)
    for plugin in server.configuration.plugins:
        if listing := getattr(plugin, "diagnosis_records", None):
            yield from listing()


def _pod_records(cluster: ClusterZone) -> Iterator[Record]:
    """With `pods insecure` every address has such a name, so there is nothing to list."""
    if cluster.options.pods != "verified":
        return
    for pod in cluster.inventory.pods.values():
        for address in pod.addresses:
            labels = f"{addresses.dashed(address)}.{pod.namespace}.pod"
            name = names.under(labels, cluster.options.primary_zone)
            if answer := cluster.records.lookup(name, "AAAA" if ":" in address else "A"):
                yield from answer.records


def _is_in(record: Record, namespace: str) -> bool:
    name = record.target or "" if record.type == "PTR" else record.name
    return f".{namespace}.svc." in name or f".{namespace}.pod." in name
