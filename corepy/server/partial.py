"""Replay of the rest of a chain, behind a plugin that has to see every query."""

from collections.abc import Awaitable, Callable

from ..clock import now
from ..plugin.base import Handler
from ..plugin.freshness import ANY_CHANGE
from ..plugin.request import Origin, Request
from ..wire.response import Response
from .replay import PartialReplay

Place = tuple[Origin, str, int]
"""Where the query came in, the block's zone that took it, and its depth."""
Table = dict[bytes, PartialReplay]
"""By the query's bytes after the id."""
_MAX_PLACES = 1024
_copy: Callable[[Response], Response] = Response.__copy__  # type: ignore[attr-defined]


class _Tables(dict[Place, Table]):
    def __missing__(self, place: Place) -> Table:
        if len(self) >= _MAX_PLACES:
            self.clear()
        return self.setdefault(place, {})


def replaying(rest: Handler) -> Handler:
    """`rest`, but run only once for the same query, if the whole cannot be replayed."""
    tables = _Tables()

    def enter(request: Request) -> Awaitable[Response]:
        trace = request.trace
        if (trace.recording and not trace.unreplayable) or trace.replays is None:
            return rest(request)
        return replay_or_record(request)

    async def replay_or_record(request: Request) -> Response:
        trace, data = request.trace, request.query.data
        table = tables[request.origin, trace.zone, trace.depth]
        replay = table.get(data[2:])
        if (
            replay is None
            or (replay.checked != ANY_CHANGE.number and not replay.recheck())
            or (replay.until and replay.until <= now())
            or trace.signer
        ):
            return await record(request, table)
        for cell, amount in replay.counts:
            cell.value += amount
        if replay.hooks:
            replay.call_hooks(request.peer, data)
        trace.answerer = replay.answerer
        trace.reads.extend(replay.reads)
        if trace.recording:  # the plugin in front may yet allow replay of the whole
            trace.repeat(replay.counts, replay.hooks, replay.until, replay.shuffled)
        response = _copy(replay.response)
        if replay.shuffled:
            response.body = response.body.shuffled()
        return response

    async def record(request: Request, table: Table) -> Response:
        outer, query = request.trace, request.query
        trace = outer.inner = outer.for_rest()
        request = Request(request.name, request.type, query, request.peer, request.origin, trace)
        try:
            response = await rest(request)
        finally:
            outer.absorb_rest(trace)
        key, replays = query.data[2:], trace.replays
        sighting = request.origin, trace.zone, trace.depth, key
        if trace.recording and (response.rcode == "NOERROR" or replays.seen_before(sighting)):
            replays.admit_partial(table, key, request, _copy(response))
        return response

    return enter
