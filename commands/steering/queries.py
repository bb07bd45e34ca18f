"""`corepy queries`: show what clients ask, across replicas."""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from corepy.control.client import LoggedQuery
from corepy.control.endpoint import ControlError

from .errors import complain
from .inputs import namespace_name
from .query_lines import Table, plain_line
from .target import Target, make_parser, print_json, run_command

POLL_SECONDS = 0.25
RECONNECT_SECONDS = 2
PODS_SECONDS = 5
_FILTERS = ("name", "pod", "namespace", "rcode", "type", "client", "since")
_DESCRIPTION = """\
List the queries in the journals of all replicas, oldest first. In a pipe each is one line: time,
client, type, name, result, milliseconds, plugin and answers."""
_EXAMPLES = """\
  corepy queries --follow -n shop
  corepy queries --name '*.example.com' --rcode NXDOMAIN -o json"""


def main(arguments: list[str]) -> int:
    parser = make_parser("queries", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add("pattern", metavar="NAME", nargs="?", help="the same as --name")
    add("-f", "--follow", action="store_true", help="go on; JSON is then one object on each line")
    add("--name", help="only this name; * stands for any text")
    add("--pod", help="only this pod's")
    add("-n", "--namespace", type=namespace_name, help="only those of its pods")
    add("--rcode", metavar="CODE", help="only those answered so, such as NXDOMAIN")
    add("--type", help="only this type")
    add("--client", metavar="CIDR", help="only these clients'")
    add("--since", metavar="TIME", help="an age such as 5m, or an RFC 3339 time")
    return run_command(parser, arguments, _queries)


def _queries(flags: argparse.Namespace) -> None:
    flags.name = flags.name or flags.pattern
    target, filters = Target(flags), {word: getattr(flags, word) for word in _FILTERS}
    table = Table() if sys.stdout.isatty() and flags.output == "text" else None

    def show(queries: list[LoggedQuery]) -> None:
        if table:
            lines = table.lines(queries)
        else:
            lines = list(map(_json_line if flags.output == "json" else plain_line, queries))
        if lines:
            print("\n".join(lines), flush=True)

    if flags.follow:
        with suppress(KeyboardInterrupt):  # the way to end it
            for queries in _follow(target, filters):
                show(queries)
        return
    with target.connect() as client:
        found = client.queries(**filters)
    if flags.output == "json":
        print_json(msgspec.to_builtins(found))
    else:
        show(found)


def _json_line(query: LoggedQuery) -> str:
    return msgspec.json.encode(query).decode()


def _follow(target: Target, filters: dict[str, Any]) -> Iterator[list[LoggedQuery]]:
    """Once it has begun, it outlasts restarts of the servers, and finds new replicas."""
    seen: dict[str, int] = {}
    began = connected = False
    while True:
        try:
            with target.connect() as client:
                while not (connected and target.has_other_pods()):
                    for _ in range(int(PODS_SECONDS / POLL_SECONDS)):
                        found = client.queries(**filters, after=seen)
                        for query in found:
                            seen[query.server] = max(query.id, seen.get(query.server, 0))
                        began = connected = True
                        yield found
                        time.sleep(POLL_SECONDS)
        except ControlError as error:
            if not began or error.status:
                raise
            if connected:
                complain("queries", f"{error} Trying again.")
            time.sleep(RECONNECT_SECONDS)
        connected = False
