"""`corepy reset`: end the overrides and faults, and empty the journal."""

import argparse

from corepy import printable

from . import objects, rules
from .inputs import namespace_name
from .target import Target, make_parser, print_json, run_command

_DESCRIPTION = """\
Remove all overrides and faults, and empty the journal. It returns once they have stopped acting.
Of a cluster's DNSRecord and DNSFault objects, it deletes those that corepy's commands made."""
_EXAMPLES = """\
  corepy reset
  corepy reset -n shop --all"""


def main(arguments: list[str]) -> int:
    parser = make_parser("reset", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add("-n", "--namespace", type=namespace_name, help="only this one's; the journal stays")
    add("--all", action="store_true", help="also delete objects that others made")
    return run_command(parser, arguments, _reset)


def _reset(flags: argparse.Namespace) -> None:
    target, namespace = Target(flags), flags.namespace
    deleted = []
    if target.kubectl and objects.has_definitions(target.kubectl):
        found = objects.existing(target.kubectl, namespace)
        deleted = [item for item in found if flags.all or objects.is_from_command(item)]
        objects.delete(target.kubectl, deleted)
    with target.connect() as client:
        if namespace:
            client.remove_records([x for x in client.records() if x.get("namespace") == namespace])
            client.remove_faults([x for x in client.faults() if x.get("namespace") == namespace])
        else:
            client.reset()
        objects.wait_until_gone(client, deleted)
        left = [*rules.overrides_in_force(client), *rules.faults_in_force(client)]
    left = rules.acting_on(left, namespace)
    if flags.output == "json":
        print_json({"deleted": [objects.title(item) for item in deleted], "left": left})
        return
    for item in deleted:
        print(f"Deleted {objects.title(item)}.")
    print("These are left:" if left else "No override or fault is left.")
    for rule in left:
        print(f"  {printable(rules.describe(rule))}")
