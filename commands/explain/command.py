"""The command and its arguments."""

import click

from corepy import TYPE_NAMES, TYPES, ConfigError, nearest, normalize_name
from corepy.kube.hosts import canonical
from corepy.kube.model import Pod, Workload
from corepy_plugins.kubernetes import addresses

from .. import app, terminal
from ..causes.cause import listed
from ..causes.clients import DnsClient
from ..causes.connections.follow import follow
from ..causes.connections.urls import Target, parse_url
from ..causes.lookup import explain_for
from ..errors import FAILED, OK
from ..sources.facts import Facts
from ..sources.inputs import Inputs, input_options
from . import text
from .trace import open_traced

_NOT_RECORDS = ("AXFR", "IXFR", "OPT")
_KINDS = {
    "Pod": "po",
    "Deployment": "deploy",
    "StatefulSet": "sts",
    "DaemonSet": "ds",
    "Job": "job",
    "CronJob": "cj",
}


def _workload(text: str) -> tuple[str, str]:
    """The kind may be written in any of the ways that kubectl takes."""
    word, _, name = text.partition("/")
    for kind, short in _KINDS.items():
        if name and word.lower().partition(".")[0] in (kind.lower(), f"{kind.lower()}s", short):
            return kind, name
    raise ValueError(f"{text!r:.80} is not KIND/NAME, with one of {', '.join(_KINDS)} as KIND")


def _record_type(text: str) -> str:
    try:
        type = TYPE_NAMES[TYPES[text.upper()]]
    except (KeyError, ValueError):
        type = ""
    if not type or type in _NOT_RECORDS:
        raise ValueError(f"{text!r:.40} is not a record type such as A or SRV")
    return type


def _question(text: str) -> tuple[str, str, str] | list[Target]:
    """A URL's hosts. Or the text, its name with a final dot only if it had one, and its type."""
    if address := canonical(text):
        return text, addresses.reverse_name(address), "PTR"
    if not text or any(char in text for char in "/:@ ,="):
        return parse_url(text)
    name = normalize_name(text)
    if addresses.is_reverse(name):
        return text, name, "PTR"
    type = "SRV" if name.startswith("_") else "A"
    return text, name if text.endswith(".") else name[:-1], type


@app.command(
    "corepy explain db-0.db -n shop",
    "corepy explain http://cart:8080/items --from deployment/web",
    "corepy explain kafka-0.kafka:9092,kafka-1.kafka:9092",
    "corepy explain _http._tcp.web SRV -f examples/app",
    "corepy explain db.test --address 127.0.0.1:8153",
    "helm template shop ./chart | corepy explain -f - db-0.db",
    epilog="The exit code is 0 if nothing was found wrong, and 1 otherwise.",
)
@click.argument("question", metavar="NAME|URL", type=app.parsed_by(_question))
@click.argument("type", required=False, type=app.parsed_by(_record_type))
@click.option(
    *("--from", "workload"),
    metavar="KIND/NAME",
    type=app.parsed_by(_workload),
    help="Ask as this pod or workload, with its namespace, DNS settings and NetworkPolicies.",
)
@click.option("--address", metavar="HOST:PORT", help="Ask the server that has this control API.")
@click.option("--no-trace", is_flag=True, help="Ask no running server, and so no upstream.")
@app.output_option()
@input_options
async def explain(
    question: tuple[str, str, str] | list[Target],
    type: str | None,
    workload: tuple[str, str] | None,
    address: str | None,
    no_trace: bool,
    inputs: Inputs,
    output: str,
) -> int:
    """Walk the search path as a pod would, and show what each step answers. For a name that does
    not resolve, give the cause, the object and field at fault, and the fix. A running corepy is
    asked for the real way of each query. Without one, no upstream is asked.

    NAME is short, full or an IP address. TYPE is A by default, PTR for an address, and SRV for
    _PORT._PROTOCOL.NAME.

    A URL or HOST:PORT is followed further: to the Service's port, the target port, a ready
    endpoint and the NetworkPolicies, or to a route and its backend. No connection is made.
    """
    if isinstance(question, list) and type:
        raise click.UsageError("a URL or HOST:PORT takes no TYPE")
    names = [x.host for x in question] if isinstance(question, list) else [question[1]]
    hints, who = [x for name in names for x in name.split(".")[1:4]], "/".join(workload or ())
    async with open_traced(inputs, hints, address, not no_trace, who) as server:
        facts, workload = server.facts, workload if server.knows_objects else None
        client = _find_client(facts, *workload) if workload else DnsClient(facts, facts.namespace)
        if isinstance(question, list):
            connections = [await follow(server, target, client) for target in question]
            if output == "json":
                terminal.print_json(text.connections_as_json(server, client, connections))
            else:
                text.show_connections(server, client, connections)
            return FAILED if any(x.causes for x in connections) else OK
        asked, name, usual_type = question
        result = await explain_for(server, name, type := type or usual_type, client)
    if output == "json":
        terminal.print_json(text.as_json(server, client, result, asked, type))
    else:
        text.show(server, client, result, asked, type)
    return OK if result.resolves else FAILED


def _find_client(facts: Facts, kind: str, name: str) -> DnsClient:
    """In the namespace of the facts, or else the only one elsewhere. Raises ConfigError."""
    workloads = (x for group in facts.inventory.workloads.values() for x in group)
    items: list[Pod | Workload] = [*facts.inventory.pods.values(), *workloads]
    named = [x for x in items if (x.kind, x.name) == (kind, name)]
    here = [x for x in named if x.namespace == facts.namespace]
    found = here if here or facts.namespace_given else named
    if len(found) == 1:
        return DnsClient(facts, found[0].namespace, found[0])
    cause, fix = f"there is no {kind} {name} in namespace {facts.namespace}", ""
    if not facts.knows(kind, facts.namespace):
        cause = f"you may not list the {kind}s of namespace {facts.namespace}"
    elif named:
        fix = f"it is in {listed(x.namespace for x in named)}: choose with -n"
    elif near := nearest(name, {x.name for x in items if x.kind == kind}):
        fix = f"did you mean {near}?"
    elif other := next((x for x in items if x.name == name), None):
        fix = f"did you mean {other.kind.lower()}/{name}?"
    raise ConfigError("--from", 0, cause, fix)
