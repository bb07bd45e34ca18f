"""`corepy records`: list every name that a cluster, or manifests, publish."""

import sys
from collections.abc import Iterator

from corepy import Record
from corepy_plugins.kubernetes import addresses, names

from . import inputs, output
from .cluster import Cluster
from .server import Server

_DESCRIPTION = """\
List the records that the cluster of your kubeconfig, or manifests, publish, as zone-file lines.
On a cluster, -n lists only that namespace."""
_EPILOG = """\
examples:
  corepy records -n shop
  corepy records -f examples/app -conf Corefile.example

exit status: 0, or 2 on bad use or input"""


def main(arguments: list[str]) -> int:
    flags = inputs.parse(inputs.make_parser("records", _DESCRIPTION, _EPILOG), arguments)

    async def work(server: Server) -> int:
        records = list(dict.fromkeys(_published(server)))
        if server.facts.live and flags.namespace:
            records = [record for record in records if _is_in(record, flags.namespace)]
        if flags.output == "json":
            output.print_json(
                [{"name": x.name, "type": x.type, "ttl": x.ttl, "value": x.value} for x in records]
            )
        else:
            for record in records:
                print(record)
        output.print_unchecked(server.facts, sys.stderr)
        return 0

    return inputs.run(flags, work)


def _published(server: Server) -> Iterator[Record]:
    for cluster in server.clusters:
        for zone in cluster.records.zones:
            yield from _below_apex(cluster.records.published(zone), zone)
        yield from _pod_records(cluster)
    for plugin in server.configuration.plugins:
        if listing := getattr(plugin, "diagnosis_records", None):
            yield from listing()


def _below_apex(records: Iterator[Record], zone: str) -> Iterator[Record]:
    """The SOA and NS records tell of the server, not of the objects."""
    return (record for record in records if record.name != zone)


def _pod_records(cluster: Cluster) -> Iterator[Record]:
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
