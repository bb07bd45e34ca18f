"""`corepy override`: give names other records, or list the overrides."""

import argparse
import hashlib
import re
from collections import defaultdict

from corepy import Record, normalize_name, parse_record
from corepy.control.client import ControlClient

from . import objects, rules
from .errors import CommandError
from .inputs import namespace_name
from .target import Target, make_parser, run_command

_DEFAULT_TTL = 5
_DESCRIPTION = """\
Answer names with these zone-file lines, in place of their real records and of any earlier override
of the same name and type. It returns once they act. With no line, list the overrides."""
_EXAMPLES = """\
  corepy override 'api.example.com A 192.0.2.9'
  corepy override -n shop 'api.pay.example CNAME mock.shop.svc.cluster.local'"""

RecordSets = dict[tuple[str, str], list[str]]
"""Lines, by their name and type."""


def main(arguments: list[str]) -> int:
    parser = make_parser("override", _DESCRIPTION, _EXAMPLES)
    parser.add_argument("lines", metavar="LINE", nargs="*", help="NAME [TTL] TYPE DATA, in quotes")
    parser.add_argument("-n", "--namespace", type=namespace_name, help="only for its pods")
    return run_command(parser, arguments, _override)


def _override(flags: argparse.Namespace) -> None:
    sets, namespace = _record_sets(flags.lines), flags.namespace
    target = Target(flags)
    if not sets:
        with target.connect() as client:
            found = rules.acting_on(rules.overrides_in_force(client), namespace)
        rules.print_rules(found, flags.output, "Nothing is overridden.")
        return
    scope = {"namespace": namespace} if namespace else {}
    if target.kubectl and objects.has_definitions(target.kubectl):
        items = [
            objects.make("DNSRecord", _object_name(*key), namespace, {"records": lines})
            for key, lines in sets.items()
        ]
        objects.put_in_force(target.kubectl, items)
        made = [
            {"record": line, **scope, "object": objects.place(item)}
            for item in items
            for line in item["spec"]["records"]
        ]
    else:
        with target.connect() as client:
            _replace(client, sets, namespace)
        made = [{"record": line, **scope} for lines in sets.values() for line in lines]
    rules.print_rules(made, flags.output)


def _record_sets(lines: list[str]) -> RecordSets:
    if len(lines) > 1 and len(lines[0].split()) == 1:  # one line, without its quotes
        lines = [" ".join(lines)]
    sets: RecordSets = defaultdict(list)
    for line in lines:
        record = _parse(line)
        sets[record.name, record.type].append(str(record))
    return sets


def _parse(line: str) -> Record:
    try:
        record = parse_record(line, ".", _DEFAULT_TTL)
    except ValueError as error:
        raise CommandError(f"{error}; write a line such as 'db.example.com A 192.0.2.9'") from None
    return record._replace(name=normalize_name(record.name))


def _object_name(name: str, type: str) -> str:
    """The same for the same name and type, so that an override replaces the one before."""
    digest = hashlib.sha256(f"{name} {type}".encode()).hexdigest()[:8]
    return "-".join([*re.findall("[a-z0-9]+", f"{name[:40]} {type.lower()}"), digest])


def _replace(client: ControlClient, sets: RecordSets, namespace: str | None) -> None:
    """The old records go last, so that the real ones never show. A CNAME must make room first."""
    old = [
        (item, record.type)
        for item in client.records()
        if ((record := _parse(item["record"])).name, record.type) in sets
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
