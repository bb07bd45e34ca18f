"""`corepy queries`: show what clients ask, across replicas."""

import itertools
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import click
import msgspec

from corepy.control.client import LoggedQuery
from corepy.control.endpoint import ControlError
from corepy.control.fields import read_rcode
from corepy.kube import ApiError

from .. import app, terminal
from ..cluster.control import Servers, server_options
from ..report.command import USUAL_DOMAIN
from ..report.lookups import find_lookups
from ..report.resolv_conf import ResolvConf
from ..report.text import milliseconds

POLL_SECONDS = 0.25
RECONNECT_SECONDS = 2
_POLLS_FOR_PODS = 20
_SLOW_SECONDS = 0.1
_COLOURS = {"NOERROR": "green", "NODATA": "dim", "NXDOMAIN": "yellow", "TRUNCATED": "magenta"}
_HEADER = f"{'TIME':8} {'CLIENT':24} {'TYPE':6} {'RESULT':9} {'TOOK':>7} NAME"


@app.command(
    "corepy queries --follow -n shop",
    "corepy queries --lookups --name zk-0.zk",
    "corepy queries -A --name '*.example.com' --rcode NXDOMAIN -o json",
)
@click.argument("pattern", metavar="[NAME]", required=False)
@click.option("-f", "--follow", is_flag=True, help="Go on. JSON is then one object on each line.")
@click.option("--lookups", is_flag=True, help="One line for each look-up, not for each query.")
@click.option("--name", metavar="NAME", help="Only this name, as written or asked. * is any text.")
@click.option("--pod", metavar="NAME", help="Only this pod's.")
@click.option(
    "--rcode",
    metavar="CODE",
    type=app.parsed_by(read_rcode),
    help="Only those answered so, such as NXDOMAIN.",
)
@click.option("--type", metavar="TYPE", help="Only this type.")
@click.option("--client", metavar="CIDR", help="Only these clients'.")
@click.option("--since", metavar="TIME", help="An age such as 5m, or an RFC 3339 time.")
@server_options
def queries(
    servers: Servers, pattern: str | None, follow: bool, lookups: bool, output: str, **only: Any
) -> None:
    """List the queries in the journals of all replicas, oldest first.

    In a pipe each is one line: time, client, type, name, result, time taken, plugin and answers.
    """
    only |= {"name": only["name"] or pattern, "namespace": servers.namespace}
    rcode = only.pop("rcode") if lookups else None  # It is the look-up's, not that of each step.
    batches = _follow(servers, only) if follow else iter([servers.client.queries(**only)])
    if lookups:
        batches = _as_lookups(batches, servers, rcode, follow)
    first = next(batches)
    if output == "json" and not follow:
        terminal.print_json(msgspec.to_builtins(first))
        return
    if not (first or follow):
        servers.say_nothing_found("such query in the journals")
        return
    with suppress(*[KeyboardInterrupt] * follow):  # the way to end it
        if columns := sys.stdout.isatty() and output == "text":
            terminal.say((_HEADER, "bold"))
        for query in itertools.chain(first, itertools.chain.from_iterable(batches)):
            if output == "json":
                terminal.print_json(msgspec.to_builtins(query), one_line=True)
            else:
                terminal.say(*_columns(query) if columns else [_plain(query)])


def _follow(servers: Servers, only: dict[str, Any]) -> Iterator[list[LoggedQuery]]:
    """Once it has begun, it outlasts restarts of the servers, and finds new replicas."""
    seen: dict[str, int] = {}
    lost = False
    for poll in itertools.count():
        try:
            if lost or (poll and not poll % _POLLS_FOR_PODS):
                servers.find_again()
            found, lost = servers.client.queries(**only, after=seen), False
        except (ApiError, ControlError) as error:
            if not poll or (isinstance(error, ControlError) and error.status):
                raise
            if not lost:
                terminal.warn(f"{error} Trying again.")
            found, lost = [], True
        for query in found:
            seen[query.server] = max(query.id, seen.get(query.server, 0))
        yield found
        time.sleep(RECONNECT_SECONDS if lost else POLL_SECONDS)


def _as_lookups(
    batches: Iterator[list[LoggedQuery]], servers: Servers, rcode: str | None, follow: bool
) -> Iterator[list[LoggedQuery]]:
    """While it follows, a look-up is held back until no further query can belong to it."""
    domain = servers.client.get("/server")[0]["cluster_domain"] or USUAL_DOMAIN
    search = ResolvConf.read().search * servers.inherited
    held: list[LoggedQuery] = []
    arrived: dict[int, float] = {}
    for batch in batches:
        now, over = time.monotonic(), []
        arrived = {id(x): arrived.get(id(x), now) for x in (*held, *batch)}
        queries, held = sorted([*held, *batch], key=lambda query: query.time), []
        for lookup in find_lookups(queries, domain, search):
            if follow and now - max(arrived[id(x)] for x in lookup.queries) < lookup.patience:
                held += lookup.queries
            else:
                over.append(lookup.as_query())
        yield [lookup for lookup in over if rcode in (None, lookup.rcode)]


def _client(query: LoggedQuery) -> str:
    return f"{query.namespace}/{query.pod}" if query.pod else query.client


def _values(query: LoggedQuery) -> list[str]:
    return [line.split(maxsplit=4)[-1] for line in query.answers]


def _plain(query: LoggedQuery) -> str:
    moment = datetime.fromtimestamp(query.time, UTC).isoformat(timespec="milliseconds")
    words = [moment.replace("+00:00", "Z"), _client(query), query.type, query.name]
    words += [query.rcode or "DROPPED", milliseconds(query.duration), query.plugin or "-"]
    return " ".join([*words, *_values(query)]) + _why(query)


def _why(query: LoggedQuery) -> str:
    """Most of the cluster's denials are of steps on the search path, and would be noise."""
    cause = query.cause
    is_denial = cause and cause.plugin == "kubernetes" and cause.code != "exception"
    return f" ({cause.message})" if cause and not (is_denial or query.answers) else ""


def _columns(query: LoggedQuery) -> list[terminal.Part]:
    """The name and its answers come last, for they vary most."""
    mark = " [fault]" if query.faulted else " [override]" if query.plugin == "control" else ""
    return [
        (f"{datetime.fromtimestamp(query.time):%H:%M:%S} ", "dim"),
        (f"{_client(query):24} ", "cyan"),
        f"{query.type:6} ",
        (f"{query.result:9} ", _COLOURS.get(query.result, "red")),
        (
            f"{milliseconds(query.duration):>7} ",
            "red" if query.duration >= _SLOW_SECONDS else "dim",
        ),
        (query.name, "bold" if query.answers or query.faulted else ""),
        (mark, "magenta"),
        (f" {', '.join(_values(query))}".rstrip(), "green"),
        (_why(query), "dim"),
    ]
