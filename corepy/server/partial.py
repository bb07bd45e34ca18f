"""Replay of the rest of a chain, behind a plugin that has to see every query."""

from collections.abc import Awaitable

from msgspec.structs import replace

from ..clock import now
from ..plugin.base import Handler
from ..plugin.freshness import ANY_CHANGE
from ..plugin.request import Origin, Request
from ..report.logs import log
from ..wire.response import Response
from .replay import PartialReplay

Key = tuple[Origin, str, int, bytes]
"""Where the query came in, the block's zone that took it, its depth, and its bytes after the id."""


def replaying(rest: Handler) -> Handler:
    """`rest`, but run only once for the same query, if the whole cannot be replayed."""
    table: dict[Key, PartialReplay] = {}

    def enter(request: Request) -> Awaitable[Response]:
        trace = request.trace
        if (trace.recording and not trace.unreplayable) or trace.replays is None:
            return rest(request)
        return replay_or_record(request)

    async def replay_or_record(request: Request) -> Response:
        trace, data = request.trace, request.query.data
        key = request.origin, trace.zone, trace.depth, data[2:]
        replay = table.get(key)
        if (
            replay is None
            or (replay.checked != ANY_CHANGE.number and not replay.recheck())
            or (replay.until and replay.until <= now())
            or trace.signer
        ):
            return await record(request, key)
        for cell, amount in replay.counts:
            cell.value += amount
        for hook in replay.hooks:
            try:
                hook(request.peer, data)
            except Exception:
                log.exception("a plugin's on_replay hook failed")
        trace.answerer = replay.answerer
        trace.reads += replay.reads
        if trace.recording:  # the plugin in front may yet allow replay of the whole
            trace.repeat(replay.counts, replay.hooks, replay.until, replay.shuffled)
        response = replace(replay.response)
        if replay.shuffled:
            response.body = response.body.shuffled()
        return response

    async def record(request: Request, key: Key) -> Response:
        outer = request.trace
        trace = outer.inner = outer.for_rest()
        request = Request(request.name, request.type, request.query, request.peer, key[0], trace)
        try:
            response = await rest(request)
        finally:
            outer.absorb_rest(trace)
        if trace.recording and (response.rcode == "NOERROR" or trace.replays.seen_before(key)):
            trace.replays.admit_partial(table, key, request, replace(response))
        return response

    return enter
