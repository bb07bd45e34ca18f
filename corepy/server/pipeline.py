"""The way of a query, and the hot path: replay, or parse, route, fit and send."""

import asyncio
import os
from functools import partial
from random import random
from time import monotonic

from ..clock import now
from ..plugin.freshness import ANY_CHANGE, unchanged
from ..plugin.request import Request
from ..plugin.trace import Peer, Trace
from ..plugin.tracebacks import waiting_at
from ..report.logs import log
from ..report.metrics import Counter
from ..wire.codes import OPCODE, TYPE_NAMES
from ..wire.fit import fit
from ..wire.query import UPDATE, BadQueryError, is_update, parse_query, parse_update
from ..wire.response import Response
from .binding import Client, LocalAddress
from .chain import tell_observers
from .guard import report, report_exception
from .replay import ReplayTable
from .signing import fit_and_sign

DEADLINE = 4.5
"""Seconds for a query: less than the 5 after which resolvers ask again."""
MAX_RUNNING = 8192
_SWEEP_SECONDS = 0.25
_SHED = Counter("corepy_queries_shed_total", "Queries refused because too many were running.")


class Pipeline:
    def __init__(self) -> None:
        self.replays = ReplayTable()
        self._replaying = os.environ.get("COREPY_REPLAY") != "0"
        self._loop = asyncio.get_running_loop()
        self._running: dict[Request, tuple[asyncio.Task[None], Client, LocalAddress]] = {}
        self._sweep: asyncio.TimerHandle | None = None

    def receive(self, data: bytes, peer: Peer, local: LocalAddress, client: Client) -> bytes | None:
        """The reply (empty for silence), or None if `client` gets it later."""
        replay = local.replays.get(data[2:])
        if replay is not None:
            if replay.checked != ANY_CHANGE.number and unchanged(replay.reads):
                replay.checked = ANY_CHANGE.number
            if replay.checked == ANY_CHANGE.number and (not replay.until or replay.until > now()):
                for cell, amount in replay.counts:
                    cell.value += amount
                for hook in replay.hooks:
                    try:
                        hook(peer, data)
                    except Exception:
                        log.exception("a plugin's on_replay hook failed")
                reply = replay.reply
                for start, size, count in replay.runs:
                    cut, end = start + int(random() * count) * size, start + count * size
                    reply = reply[:start] + reply[cut:end] + reply[start:cut] + reply[end:]
                return data[:2] + reply

        try:
            query = parse_query(data)
        except BadQueryError as error:
            if not (local.binding.router.takes_dns_updates and is_update(data)):
                return error.reply or b""
            try:
                query = parse_update(data)
            except BadQueryError as damage:
                return damage.reply
        started = monotonic()
        trace = Trace(started, started + DEADLINE, self._replaying)
        request = Request(query.name, TYPE_NAMES[query.qtype], query, peer, local, trace)
        if len(self._running) >= MAX_RUNNING:
            _SHED.labels().inc()
            return fit(query, request.fail("REFUSED"), local.stream)
        task = self._loop.create_task(self._answer(request, local, client))
        self._running[request] = task, client, local
        if self._sweep is None:
            self._sweep = self._loop.call_later(_SWEEP_SECONDS, self._fail_overdue)
        return None

    async def _answer(self, request: Request, local: LocalAddress, client: Client) -> None:
        router, trace = local.binding.router, request.trace
        try:
            if request.query.flags & OPCODE == UPDATE:
                response = await router.route_update(request)
            else:
                response = await router.route(request)
            if response.dropped:
                sent = b""
            elif trace.signer is None:
                sent = fit(request.query, response, local.stream)
            else:
                sent = fit_and_sign(request, response, local.stream)
        except Exception as error:
            response = report_exception(trace.answerer or "server", request, error)
            sent = fit_and_sign(request, response, local.stream)
        if self._running.pop(request, None) is None:
            return  # it was overdue, and has had its SERVFAIL
        if response.more is not None and local.stream:
            await self._stream(request, response, sent, client)
            client.deliver(b"", request.peer, local)
        else:
            client.deliver(sent, request.peer, local)
        # Settled here, the observers need not prepare for a replay that will not come.
        if trace.recording and (trace.unreplayable or not self.replays.wants(request, response)):
            trace.recording = False
        if trace.observers:
            tell_observers(request, response, sent)
        if trace.recording and router is local.binding.router:
            self.replays.admit(local.replays, request, response, sent)

    async def _stream(self, request: Request, first: Response, sent: bytes, client: Client) -> None:
        request.forbid_replay()
        try:
            await client.deliver_stream([sent])
            await client.deliver_stream(fit_and_sign(request, r, True) for r in first.more or ())
        except Exception as error:
            failure = report_exception(request.answerer, request, error)
            await client.deliver_stream([fit_and_sign(request, failure, True)])

    def _fail_overdue(self) -> None:
        time = monotonic()
        for request in [r for r in self._running if r.trace.deadline <= time]:
            task, client, local = self._running.pop(request)
            cause = f"no response after {time - request.trace.started:.1f} s"
            response = report(request.answerer, request, cause, partial(waiting_at, task))
            task.cancel()
            sent = fit_and_sign(request, response, local.stream)
            client.deliver(sent, request.peer, local)
            tell_observers(request, response, sent)
        self._sweep = None
        if self._running:
            self._sweep = self._loop.call_later(_SWEEP_SECONDS, self._fail_overdue)

    def running(self) -> list[Request]:
        return list(self._running)

    async def settle(self, requests: list[Request]) -> None:
        """Wait until each of these has had its reply, which is at its deadline at the latest."""
        for request in requests:
            while entry := self._running.get(request):
                await asyncio.wait([entry[0]], timeout=_SWEEP_SECONDS)

    def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        for task, _, _ in self._running.values():
            task.cancel()
        self._running.clear()
