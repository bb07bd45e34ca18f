"""`corepy override`: give names other records, or list the overrides."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence

import click

from corepy.control import objects
from corepy.control.client import ControlClient
from corepy.control.record import OverrideSpec, read_override
from corepy.kube.discovery import SYSTEM

from .. import app
from ..cluster.control import Servers, server_options
from ..errors import CANNOT_START, CommandError
from . import rules

RecordSets = dict[tuple[str, str], list[str]]
"""Lines, by their name and type."""


@app.command(
    "corepy override -n shop 'api.pay.example CNAME mock.shop.svc.cluster.local'",
    "corepy override -A 'api.example.com A 192.0.2.9'",
)
@click.argument("lines", metavar="[LINE]...", nargs=-1)
@server_options
def override(servers: Servers, lines: Sequence[str], output: str) -> None:
    """Answer names with these zone-file lines, each 'NAME [TTL] TYPE DATA'.

    They replace the real records, and any earlier override of the same name and type. The command
    returns once they act. With no line, it lists the overrides.
    """
    if not (sets := _record_sets(lines)):
        rules.list_rules(servers, servers.client.records(), "override", output)
        return
    namespace, made = servers.namespace, []
    scope = {"namespace": namespace} if namespace else {}
    if servers.cluster and objects.are_defined(servers.cluster):
        specs = dict(
            objects.make("DNSRecord", _object_name(*key, namespace), namespace, {"records": same})
            for key, same in sets.items()
        )
        objects.put_in_force(servers.cluster, specs)
        for ref, spec in specs.items():
            place = f"{ref.namespace}/{ref.name}"
            made += [{"record": line, **scope, "object": place} for line in spec["records"]]
    else:
        _replace(servers.client, sets, namespace)
        made = [{"record": line, **scope} for same in sets.values() for line in same]
    rules.print_rules(made, output)


def _record_sets(lines: Sequence[str]) -> RecordSets:
    if len(lines) > 1 and len(lines[0].split()) == 1:  # one line, without its quotes
        lines = [" ".join(lines)]
    sets: RecordSets = defaultdict(list)
    for line in lines:
        spec = _parse(line)
        sets[spec.record.name, spec.record.type].append(spec.line)
    return sets


def _parse(line: str) -> OverrideSpec:
    try:
        return read_override(line)
    except ValueError as error:
        fix = "write a line such as 'db.example.com A 192.0.2.9'"
        raise CommandError(f"{error}; {fix}", CANNOT_START) from None


def _object_name(name: str, type: str, namespace: str | None) -> str:
    """The same for the same name and type, so that an override replaces the one before."""
    # kube-system holds the overrides for every client too.
    own = " own" if namespace == SYSTEM else ""
    digest = hashlib.sha256(f"{name} {type}{own}".encode()).hexdigest()[:8]
    return "-".join([*re.findall("[a-z0-9]+", f"{name[:40]} {type.lower()}"), digest])


def _replace(client: ControlClient, sets: RecordSets, namespace: str | None) -> None:
    """The old records go last, so that the real ones never show. A CNAME must make room first."""
    old = [
        (item, record.type)
        for item in client.records()
        if ((record := _parse(item["record"]).record).name, record.type) in sets
        and item.get("namespace") == namespace
        and item["id"]
    ]
    aliases = [item for item, type in old if type == "CNAME"]
    client.remove_records(aliases)
    try:
        client.add_record(*(line for lines in sets.values() for line in lines), namespace=namespace)
    except BaseException:
        for line in {item["record"] for item in aliases}:
            client.add_record(line, namespace=namespace)
        raise
    client.remove_records([item for item, type in old if type != "CNAME"])
