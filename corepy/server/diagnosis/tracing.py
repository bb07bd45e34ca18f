"""A trace: one query of our own, and what each plugin does with it.

It runs through chains of its own over the running plugins, so other queries pay nothing for it.
Observers do not see it, it is never replayed, and no cache keeps its reply.
"""

import asyncio
from collections import Counter
from contextvars import ContextVar
from functools import partial
from time import monotonic
from typing import ClassVar

import msgspec

from ...plugin.base import Block, Configuration, Handler, Plugin
from ...plugin.request import Origin, Request
from ...plugin.trace import Trace
from ...plugin.tracebacks import raised_at, summary
from ...plugin.transport import PLAIN, format_key
from ...redaction import hide_secrets
from ...wire.codes import TYPE_NAMES, TYPES
from ...wire.edns import make_edns
from ...wire.query import make_query
from ...wire.response import Response
from ..guard import Serve
from ..pipeline import DEADLINE
from ..router import build_routers

MAX_HOPS = 500
_MAX_NOTES = 20
_MAX_NOTE_LENGTH = 1000
_UDP_SIZE = 1232


class Hop(msgspec.Struct):
    """One plugin on a query's way."""

    plugin: str
    place: str
    """The file and line of its directive."""
    block: str
    name: str
    type: str
    """With `name`, the question as this plugin got it."""
    depth: int
    """0 for the query itself, and one more for each inner look-up."""
    seconds: float = 0
    """Its own time, without that of later plugins and inner look-ups."""
    action: str = "is waiting"
    """What it did: answered, passed on, changed the reply or replaced the reply."""
    result: str = ""
    """Of the reply that it gave back: a response code, NODATA or DROPPED."""
    passed_as: str | None = None
    """The name and type that it passed on, if it changed them."""
    upstream: str | None = None
    source: str | None = None
    """Of a cache hit: the plugin that first gave the reply."""
    notes: list[str] = []


class QueryTrace(msgspec.Struct):
    """The way of one query through a running server."""

    name: str
    type: str
    client: str
    block: str | None = None
    """The server block that took it."""
    hops: list[Hop] = []
    result: str = ""
    """A response code, NODATA or DROPPED."""
    answers: list[str] = []
    answered_by: str | None = None
    """The plugin that decided the result."""
    relayed: bool = False
    """The reply is another server's, perhaps from the cache."""
    seconds: float = 0
    warnings: list[str] = []


class _Visit:
    """A hop that is under way."""

    def __init__(self, hop: Hop) -> None:
        self.hop, self.inner_seconds = hop, 0.0
        self.got: tuple[str, Counter[object]] | None = None
        """The outcome of the rest of the chain, if that was asked."""


_visit: ContextVar[_Visit | None] = ContextVar("visit", default=None)


class _TracedOrigin(Origin, eq=False):
    traced: ClassVar[bool] = True

    def note(self, text: str) -> None:
        text = hide_secrets(str(text))[:_MAX_NOTE_LENGTH]
        if (visit := _visit.get()) and text not in visit.hop.notes:
            visit.hop.notes[_MAX_NOTES - 1 :] = [text]


async def trace_query(
    configuration: Configuration,
    name: str,
    type: str = "A",
    *,
    client: str = "127.0.0.1",
    port: int | None = None,
) -> QueryTrace:
    """Ask running plugins as this client, on port 53 or else the first. Raises ValueError."""
    found = await _trace(configuration, name, type, client, port, "udp")
    if found.result == "TRUNCATED":
        found = await _trace(configuration, name, type, client, port, "tcp")
        found.warnings.append("the reply over UDP was truncated, so this is the way over TCP")
    return found


async def _trace(
    configuration: Configuration,
    name: str,
    type: str,
    client: str,
    port: int | None,
    transport: str,
) -> QueryTrace:
    query = make_query(name, TYPES[type], edns=make_edns(_UDP_SIZE))
    found = QueryTrace(query.name, TYPE_NAMES[query.qtype], client)
    routers = build_routers(configuration, partial(_watched, found))
    if not (addresses := [address for address in routers if port in (None, address.port)]):
        raise ValueError(f"no server block has port {port}")
    address = min(addresses, key=lambda address: address.port != 53)
    router, host = routers[address], address.host or ("::1" if ":" in client else "127.0.0.1")
    transport = transport if address.scheme == PLAIN else "tcp"
    origin = _TracedOrigin(transport, host, address.port, str(address), router.route)
    started = monotonic()
    trace = Trace(started, started + DEADLINE, False)
    request = Request(found.name, found.type, query, (client, 0), origin, trace)

    async def ask() -> Response:
        _visit.set(None)
        return await router.route(request)

    task = asyncio.create_task(ask())
    try:
        while not task.done() and (left := trace.deadline - monotonic()) > 0:
            await asyncio.wait([task], timeout=left)
    finally:
        is_overdue = task.cancel()
    found.seconds = round(monotonic() - started, 6)
    if is_overdue:
        await asyncio.wait([task], timeout=1)  # so that each hop notes its time
        waiting = [hop for hop in found.hops if not hop.result]
        for hop in waiting:
            hop.action, hop.result = "passed on", "SERVFAIL"
        if waiting:
            waiting[-1].action = "answered"
            waiting[-1].notes.append(f"no response after {found.seconds:.1f} s")
    response = request.fail() if is_overdue else task.result()

    chains = router.chains.get(request.zone, ())
    found.block = next((_title(x.block) for x in chains if x.block.view == request.view), None)
    found.result, found.relayed = _outcome(response)[0], response.relayed
    found.answers = [str(record) for record in response.records()[0]]
    deciding = (x for x in found.hops if x.action in ("answered", "replaced the reply"))
    found.answered_by = next((hop.plugin for hop in deciding if not hop.depth), None)
    # What goes on in the background, such as a cache's refresh, must not change the result.
    return msgspec.convert(msgspec.to_builtins(found), QueryTrace)


def _watched(found: QueryTrace, plugin: Plugin, serve: Serve) -> Serve:
    async def serve_watched(request: Request, next: Handler) -> Response:
        place, outer = f"{plugin.directive.file}:{plugin.directive.line}", _visit.get()
        block = _title(plugin.block)
        hop = Hop(plugin.name, place, block, request.name, request.type, request.depth)
        if len(found.hops) < MAX_HOPS:
            found.hops.append(hop)
        elif not found.warnings:
            found.warnings.append(f"only the first {MAX_HOPS} hops are shown")
        visit, began = _Visit(hop), monotonic()
        token = _visit.set(visit)
        try:
            response = await _serve(plugin, serve, request, partial(_pass_on, visit, next))
        finally:
            _visit.reset(token)
            seconds = monotonic() - began
            hop.seconds = round(max(0, seconds - visit.inner_seconds), 6)
            if outer:
                outer.inner_seconds += seconds
        outcome = _outcome(response)
        hop.result, hop.upstream = outcome[0], request.metadata(f"{plugin.name}/upstream")
        hop.source = request.metadata(f"{plugin.name}/source")
        if visit.got is None:
            hop.action = "answered"
        elif visit.got == outcome:
            hop.action = "passed on"
        else:
            hop.action = "changed the reply" if visit.got[0] == hop.result else "replaced the reply"
        if response.error and hop.action != "passed on":
            hop.notes.append(hide_secrets(response.error)[:_MAX_NOTE_LENGTH])
        return response

    return serve_watched


async def _serve(plugin: Plugin, serve: Serve, request: Request, next: Handler) -> Response:
    try:
        if (describe := getattr(plugin, "diagnosis_note", None)) and (note := describe(request)):
            request.note(note)
    except Exception as error:
        request.note(f"diagnosis_note failed: {summary(error)} (at {raised_at(error)})")
    try:
        return await serve(request, next)
    except Exception as error:  # from a built-in plugin, which has no guard of its own
        return request.fail(error=f"{summary(error)} (at {raised_at(error)})")


async def _pass_on(visit: _Visit, next: Handler, request: Request) -> Response:
    hop = visit.hop
    if (request.name, request.type) != (hop.name, hop.type):
        hop.passed_as = f"{request.name} {request.type}"
    response = await next(request)
    request.forbid_caching()
    visit.got = _outcome(response)
    return response


def _outcome(response: Response) -> tuple[str, Counter[object]]:
    """The result, and the answer's data. TTLs, order and the records' own names do not count."""
    answers = Counter[object]((record.type, record.rdata) for record in response.records()[0])
    if response.dropped or response.truncated:
        return "DROPPED" if response.dropped else "TRUNCATED", answers
    return "NODATA" if response.rcode == "NOERROR" and not answers else response.rcode, answers


def _title(block: Block) -> str:
    keys = dict.fromkeys(format_key(at.scheme, zone, at.port) for at, zone in block.served())
    view = f", view {block.view}" if block.view else ""
    return f"{' '.join(keys)}{view} ({block.source.file}:{block.source.line})"
