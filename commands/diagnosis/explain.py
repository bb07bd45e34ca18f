"""`corepy explain`: say why a cluster name does or does not resolve."""

import argparse

from corepy import TYPE_NAMES, TYPES, normalize_name, printable
from corepy_plugins.kubernetes import addresses

from . import inputs, output
from .askers import find_client, parse_kind
from .cause import Cause
from .clients import Client
from .explanation import Explanation, explain_for
from .server import Server, Step

_DESCRIPTION = """\
Walk the search path as a pod would, show what each step answers, and for a name that does not
resolve give the cause, the object and field at fault, and the fix. It reads the cluster of your
kubeconfig, or manifests. It never queries an upstream."""
_EPILOG = """\
examples:
  corepy explain db-0.db -n shop
  corepy explain db --from deployment/web
  corepy explain _http._tcp.web SRV -f examples/app
  helm template shop ./chart | corepy explain -f - db-0.db

exit status: 0 if the name resolves, 1 if not, 2 on bad use or input"""
_NOT_RECORDS = ("AXFR", "IXFR", "OPT")


def main(arguments: list[str]) -> int:
    parser = inputs.make_parser("explain", _DESCRIPTION, _EPILOG)
    parser.add_argument("name", metavar="NAME", help="a short or full name, or an IP address")
    parser.add_argument(
        "type",
        metavar="TYPE",
        nargs="?",
        type=_record_type,
        help="default: A; PTR for an address; SRV for _PORT._PROTOCOL.NAME",
    )
    from_help = "ask as this pod or workload, with its namespace, DNS settings and NetworkPolicies"
    parser.add_argument("--from", dest="client", metavar="KIND/NAME", type=_client, help=from_help)
    flags = inputs.parse(parser, arguments)
    try:
        name, usual_type = _question(flags.name)
    except ValueError as error:
        parser.error(printable(str(error)))
    type = flags.type or usual_type

    async def work(server: Server) -> int:
        facts = server.facts
        client = (
            find_client(facts, *flags.client) if flags.client else Client(facts, facts.namespace)
        )
        result = await explain_for(server, name, type, client)
        if flags.output == "json":
            output.print_json(_as_json(server, client, result, flags.name, type))
        else:
            _print(server, client, result, flags.name, type)
        return 0 if result.resolves else 1

    return inputs.run(flags, work, hints=name.split(".")[1:4])


def _client(text: str) -> tuple[str, str]:
    word, _, name = text.partition("/")
    if not name or (kind := parse_kind(word)) is None:
        kinds = "pod, deployment, statefulset, daemonset, job or cronjob"
        raise argparse.ArgumentTypeError(f"{text!r:.80} is not KIND/NAME, with {kinds} as KIND")
    return kind, name


def _record_type(text: str) -> str:
    try:
        type = TYPE_NAMES[TYPES[text.upper()]]
    except (KeyError, ValueError):
        type = ""
    if not type or type in _NOT_RECORDS:
        raise argparse.ArgumentTypeError(f"{text!r:.40} is not a record type such as A or SRV")
    return type


def _question(text: str) -> tuple[str, str]:
    """The name, with a final dot only if it had one, and the type that suits it."""
    if address := addresses.canonical(text):
        return addresses.reverse_name(address), "PTR"
    if not text or any(char in text for char in "/:@ "):
        raise ValueError(f"{text!r:.80} is not a name or an address; leave out any scheme or port")
    name = normalize_name(text)
    if addresses.is_reverse(name):
        return name, "PTR"
    return name if text.endswith(".") else name[:-1], "SRV" if name.startswith("_") else "A"


def _as_json(
    server: Server, client: Client, result: Explanation, asked: str, type: str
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
                "rcode": None if step.forwarded else step.rcode,
                "plugin": step.plugin or None,
                "rewritten_to": step.rewritten_to or None,
                "upstream": step.upstream or None,
                "answers": [str(record) for record in step.answers],
            }
            for step in result.steps
        ],
        "causes": [output.cause_json(cause) for cause in result.causes],
        "notes": result.notes,
        "unchecked": output.unchecked(server.facts),
    }


def _print(server: Server, client: Client, result: Explanation, asked: str, type: str) -> None:
    facts = server.facts
    verdict = "resolves" if result.resolves else "does not resolve"
    if result.causes and result.causes[0].code in ("leaves-cluster", "not-checked"):
        verdict = "is not known to resolve"
    print(f"{printable(asked)} {type} {verdict} from {printable(str(client))}.")
    print(f"\nSearch path (ndots:{client.ndots}), with {server.setup.title}:")
    width = max(len(step.name) for step in result.steps)
    for step in result.steps:
        print(f"  {step.name:{width}}  {printable(_outcome(step))}")
    if result.answers:
        print(
            "\nAnswer" + (":" if facts.live else " (addresses not in the manifests are made up):")
        )
        for record in result.answers:
            print(f"  {record}")
    for cause in result.causes:
        _print_cause(cause)
    for note in result.notes:
        print("\n" + output.wrapped("Note: ", note, "  "))
    if facts.unchecked:
        print()
        output.print_unchecked(facts)


def _outcome(step: Step) -> str:
    renamed = f" (rewritten to {step.rewritten_to})" if step.rewritten_to else ""
    if step.forwarded:
        return f"would be forwarded to {step.upstream}{renamed}"
    by = f" from {step.plugin}" if step.plugin not in ("", "kubernetes") else ""
    return step.result + by + renamed


def _print_cause(cause: Cause) -> None:
    where = ", ".join(filter(None, [cause.object, cause.field]))
    print(f"\nCause: {cause.code}")
    for label, text in (
        ("in", where + (f" ({cause.place})" if cause.place else "")),
        ("why", cause.message),
        ("fix", cause.fix),
    ):
        print(output.wrapped(f"  {label + ':':5}", text, " " * 7))
