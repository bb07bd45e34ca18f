"""An explanation as text and as JSON."""

from dataclasses import replace

import msgspec

from ..causes.cause import Cause
from ..causes.clients import DnsClient
from ..causes.connections.follow import Connection
from ..causes.lookup import Explanation
from ..causes.resolvers import SOME_CLIENTS
from ..causes.server import Server, Step
from ..terminal import paragraph, say, table, warn
from . import trace

_UNKNOWN = ("leaves-cluster", "not-checked")


def as_json(
    server: Server, client: DnsClient, result: Explanation, asked: str, type: str
) -> dict[str, object]:
    return {
        "resolves": result.resolves,
        "name": result.name,
        "asked": asked,
        "type": type,
        "namespace": client.namespace,
        "from": client.item and str(client.item),
        "corefile": server.setup.title,
        "answers": [str(record) for record in result.answers],
        "steps": [
            {
                "name": step.name,
                "result": step.result,
                "rcode": None if step.result == "FORWARDED" else step.rcode,
                "plugin": step.plugin or None,
                "rewritten_to": step.rewritten_to or None,
                "upstream": step.upstream or None,
                "answers": [str(record) for record in step.answers],
                "trace": msgspec.to_builtins(step.trace),
            }
            for step in result.steps
        ],
        "causes": [cause.as_json() for cause in result.causes],
        "notes": result.notes,
        "server": server.tracer and server.tracer.title,
        "unchecked": server.facts.not_checked,
    }


def connections_as_json(
    server: Server, client: DnsClient, connections: list[Connection]
) -> dict[str, object]:
    """That of the first host with a cause, with all the hosts added."""
    hosts = []
    for each in connections:
        type = each.lookup.steps[0].type if each.lookup.steps else "A"
        whole = replace(each.lookup, causes=each.causes)
        report = as_json(server, client, whole, str(each.target), type)
        hosts.append(report | {"port": each.target.port, "checked": each.checked})
    return next((x for x in hosts if x["causes"]), hosts[0]) | {"hosts": hosts}


def show(server: Server, client: DnsClient, result: Explanation, asked: str, type: str) -> None:
    verdict = "resolves" if result.resolves else "does not resolve"
    if result.causes and result.causes[0].code in _UNKNOWN:
        verdict = "is not known to resolve"
    elif result.causes and all(x.code in SOME_CLIENTS for x in result.causes):
        verdict = "resolves only for some clients"
    say(f"{asked} {type} ", (verdict, "green" if result.resolves else "red"), f" from {client}.")
    _show_lookup(server, client, result)
    _show_unchecked(server)


def show_connections(server: Server, client: DnsClient, connections: list[Connection]) -> None:
    for each in connections:
        verdict = "cannot be reached" if each.causes else "shows no fault"
        if each.causes and each.causes[0].code in _UNKNOWN:
            verdict = "is not known to be reachable"
        elif each.causes and all(x.code in SOME_CLIENTS for x in each.causes):
            verdict = "can be reached only by some clients"
        elif each.causes and all(x.mild for x in each.causes):
            verdict = "probably cannot be reached"
        if each is not connections[0]:
            say()
        say(f"From {client}, {each.target} ", (verdict, "red" if each.causes else "green"), ".")
        # The causes say all that a note on the Service would.
        notes = [x for x in each.lookup.notes if not any(y.message in x for y in each.causes)]
        _show_lookup(server, client, replace(each.lookup, causes=each.causes, notes=notes))
        if each.checked:
            say()
        for text in each.checked:
            paragraph("checked: ", text)
    _show_unchecked(server)


def _show_lookup(server: Server, client: DnsClient, result: Explanation) -> None:
    facts = server.facts
    if result.steps:
        say()
    traces = {step.name: step.trace for step in result.steps if step.trace}
    source = server.tracer.title if server.tracer and traces else server.setup.title
    if server.has_search_path and result.steps:
        say(f"Search path (ndots:{client.ndots}), with {source}:")
        table(((step.name, _outcome(step)) for step in result.steps), indent=2)
    if way := traces.get(result.name):
        if server.has_search_path:
            say()
        trace.show(way, source)
    if result.answers:
        say()
        say(
            "Answer"
            + (":" if facts.live or traces else " (addresses not in the manifests are made up):")
        )
        for record in result.answers:
            say(f"  {record}")
    for cause in result.causes:
        _show_cause(cause)
    for note in result.notes:
        say()
        paragraph("Note: ", note)
    for warning in dict.fromkeys(text for each in traces.values() for text in each.warnings):
        warn(warning)


def _show_unchecked(server: Server) -> None:
    if server.facts.unchecked:
        say()
    for note in server.facts.not_checked:
        paragraph("could not check: ", note)


def _outcome(step: Step) -> str:
    renamed = f" (rewritten to {step.rewritten_to})" if step.rewritten_to else ""
    if step.trace and step.upstream:
        return f"{step.result} from {step.upstream}{renamed}"
    if step.forwarded:
        return f"would be forwarded to {step.upstream}{renamed}"
    by = f" from {step.plugin}" if step.plugin not in ("", "kubernetes") else ""
    return step.result + by + renamed


def _show_cause(cause: Cause) -> None:
    where = ", ".join(filter(None, [cause.object, cause.field]))
    say()
    say("Cause: ", (cause.code, "bold"))
    paragraph("  in:  ", where + (f" ({cause.place})" if cause.place else ""), 7)
    paragraph("  why: ", cause.message, 7)
    paragraph(("  fix: ", "green"), cause.fix, 7)
