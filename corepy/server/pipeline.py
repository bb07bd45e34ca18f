"""The way of a query, and the hot path: replay, or parse, route, fit and send."""

import asyncio
import os
import sys
from collections.abc import Mapping
from functools import partial
from time import monotonic

from ..clock import now
from ..plugin.freshness import ANY_CHANGE
from ..plugin.light_task import LightTask, Woken
from ..plugin.request import Request
from ..plugin.trace import Peer, Trace
from ..plugin.tracebacks import waiting_at
from ..report.logs import log
from ..wire.codes import MAX_MESSAGE, MIN_UDP_SIZE, OPCODE, TC, TYPE_NAMES
from ..wire.fit import fit
from ..wire.query import UPDATE, BadQueryError, Query, is_update, parse_query, parse_update
from ..wire.response import Response
from .binding import Datagram, LocalAddress, ReplySink
from .chain import tell_observers
from .guard import report, report_exception
from .replay import HOOK_FAILED, ReplayTable
from .shedding import USUAL_SIZE, Shedder

DEADLINE = 4.5
"""Seconds for a query: less than the 5 after which resolvers ask again."""
MAX_RUNNING = 8192
_HALF_FULL = MAX_RUNNING // 2
_MAX_LIGHT = 256
"""With more waiting, most will need a task, and then it is cheaper to begin with one."""
_SWEEP_SECONDS = 0.25
_SETTLE_SECONDS = 0.02

Runner = asyncio.Task[None] | LightTask


class Pipeline:
    def __init__(self) -> None:
        self.replays = ReplayTable()
        self.shedder = Shedder()
        self._recorder = None if os.environ.get("COREPY_REPLAY") == "0" else self.replays
        self._loop = asyncio.get_running_loop()
        self._running: dict[Request, tuple[Runner, ReplySink, LocalAddress]] = {}
        self._woken = Woken()
        self._sweep: asyncio.TimerHandle | None = None

    def receive(
        self, data: bytes, peer: Peer, local: LocalAddress, client: ReplySink
    ) -> bytes | None:
        """The reply (empty for silence), or None if `client` gets it later."""
        replay = local.replays.get(data[2:])
        if (
            replay is not None
            and (replay.checked == ANY_CHANGE.number or replay.recheck())
            and (not replay.until or replay.until > now())
            and (replay.is_for is None or replay.is_for(peer[0]))
        ):
            for cell, amount in replay.counts:
                cell.value += amount
            if replay.exchange is not None:
                self.replays.journal([(replay.exchange, peer)])
            if replay.hooks:
                replay.call_hooks(peer, data)
            return data[:2] + (replay.varied() if replay.runs else replay.reply)
        try:
            query = parse_query(data)
        except BadQueryError as error:
            return self._receive_other(data, peer, local, client, error)
        return self._start(query, peer, local, client, self._may_be_light())

    def receive_batch(
        self,
        datagrams: list[Datagram],
        local_addresses: Mapping[bytes, LocalAddress],
        client: ReplySink,
        outbox: list[Datagram],
    ) -> None:
        """As `receive` for each, with no call for a replay. Replies at hand go into `outbox`.

        All are parsed before one starts: the processor is faster at code that it has just run.
        """
        exchanges, parsed, known = [], [], self.replays.parsed
        for data, peer, packet_info in datagrams:
            local = local_addresses[packet_info]
            replay = local.replays.get(key := data[2:])
            if (
                replay is not None
                and (replay.checked == ANY_CHANGE.number or replay.recheck())
                and (not replay.until or replay.until > now())
                and (replay.is_for is None or replay.is_for(peer[0]))
            ):
                for cell, amount in replay.counts:
                    cell.value += amount
                if replay.exchange is not None:
                    exchanges.append((replay.exchange, peer))
                for hook in replay.hooks:
                    try:
                        hook(peer, data)
                    except Exception:
                        log.exception(HOOK_FAILED)
                rest = replay.varied() if replay.runs else replay.reply
                outbox.append((data[:2] + rest, peer, local.source))
            elif q := known.get(key):
                id = data[0] << 8 | data[1]
                query = Query(data, id, q.flags, q.name, q.qname, q.qtype, q.qclass, q.edns)
                parsed.append((query, peer, local))
            else:
                try:
                    parsed.append((parse_query(data), peer, local))
                except BadQueryError as error:
                    if reply := self._receive_other(data, peer, local, client, error):
                        outbox.append((reply, peer, local.source))
        if exchanges:
            self.replays.journal(exchanges)
        if parsed:
            may_be_light = self._may_be_light()
            for query, peer, local in parsed:
                if reply := self._start(query, peer, local, client, may_be_light):
                    outbox.append((reply, peer, local.source))

    def _receive_other(
        self, data: bytes, peer: Peer, local: LocalAddress, client: ReplySink, error: BadQueryError
    ) -> bytes | None:
        """What is no sound query may be an UPDATE."""
        if not (local.binding.router.takes_dns_updates and is_update(data)):
            return error.reply or b""
        try:
            update = parse_update(data)
        except BadQueryError as damage:
            return damage.reply or b""
        return self._start(update, peer, local, client, False)

    def _may_be_light(self) -> bool:
        """A light task would pass for the task of its caller, if that has one."""
        return asyncio.current_task(self._loop) is None

    def _start(
        self, query: Query, peer: Peer, local: LocalAddress, client: ReplySink, may_be_light: bool
    ) -> bytes | None:
        started, shedder = monotonic(), self.shedder
        if started < shedder.until and shedder.sheds(query, local, peer, started):
            return shedder.refuse(query, started)
        waiting = len(self._running)
        is_weighed = len(query.data) > USUAL_SIZE or waiting >= _HALF_FULL
        if is_weighed and (waiting >= MAX_RUNNING or not shedder.has_room(peer)):
            return shedder.refuse(query, started)
        replays = self._recorder
        trace = Trace(started, started + DEADLINE, replays is not None, replays)
        request = Request(query.name, TYPE_NAMES[query.qtype], query, peer, local, trace)
        answering = self._answer(request, local, client)
        runner: Runner
        if (
            local.binding.router.needs_task
            or is_weighed
            or waiting >= _MAX_LIGHT
            or not may_be_light
        ):
            if sys.version_info >= (3, 12):
                runner = asyncio.Task(answering, loop=self._loop, eager_start=True)
            else:
                runner = asyncio.Task(answering, loop=self._loop, name="query")
            if is_weighed and trace.sent is None:
                runner.add_done_callback(shedder.hold(peer, len(query.data)))
        else:
            runner = trace.light_task = LightTask(answering, answering.__await__(), self._woken)
            runner.step()
        if trace.sent is not None:
            return trace.sent  # Most queries never wait.
        self._running[request] = runner, client, local
        if self._sweep is None:
            self._sweep = self._loop.call_later(_SWEEP_SECONDS, self._fail_overdue)
        return None

    async def _answer(self, request: Request, local: LocalAddress, client: ReplySink) -> None:
        router, query, trace = local.binding.router, request.query, request.trace
        try:
            if query.flags & OPCODE == UPDATE:
                response = await router.route_update(request)
            else:
                response = await router.route(request)
            if response.dropped:
                sent = b""
            elif trace.signer is None:
                sent = fit(query, response, local.stream)
            else:
                sent = fit_and_sign(request, response, local.stream)
        except BaseException as error:
            if _ends_task(error):
                raise
            response = report_exception(trace.answerer or "server", request, error)
            sent = fit_and_sign(request, response, local.stream)
        if response.more is not None and local.stream:
            await asyncio.sleep(0)  # so that `receive` has returned
            if self._running.pop(request, None) is None:
                return
            await self._stream(request, response, sent, client)
            client.deliver(b"", request.peer, local)
        elif trace.sent is not None:
            return  # it was overdue, and has had its SERVFAIL
        elif self._running.pop(request, None):
            client.deliver(sent, request.peer, local)
        trace.sent = sent
        # Settled here, the observers need not prepare for a replay that will not come.
        if trace.recording and (
            trace.unreplayable
            or not (response.rcode == "NOERROR" or self.replays.seen_before(query.data[2:]))
        ):
            trace.recording = False
        if trace.observers:
            tell_observers(request, response, sent)
        if trace.overloaded:
            self.shedder.note_overload(request, router)
        elif trace.recording and router is local.binding.router:
            self.replays.admit(local.replays, request, response, sent)

    async def _stream(
        self, request: Request, first: Response, sent: bytes, client: ReplySink
    ) -> None:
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
            trace = request.trace
            while trace.inner:
                trace = trace.inner
            request.trace.answerer = trace.answerer
            response = report(request.answerer, request, cause, partial(waiting_at, task))
            task.cancel()
            sent = request.trace.sent = fit_and_sign(request, response, local.stream)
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
            while request in self._running:
                await asyncio.sleep(_SETTLE_SECONDS)

    def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        for request, (task, _, _) in self._running.items():
            request.trace.sent = b""
            task.cancel()
        self._running.clear()


def _ends_task(error: BaseException) -> bool:
    """Whether the query's own task is being ended, as opposed to a plugin raising something odd."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is not None and task.cancelling() > 0
    return isinstance(error, GeneratorExit)


def fit_and_sign(request: Request, response: Response, stream: bool) -> bytes:
    """Like `fit`, and signed if the query has a signer. A signature covers the very bytes sent."""
    query, signer = request.query, request.trace.signer
    message = fit(query, response, stream)
    if signer is None:
        return message
    limit = query.edns.udp_size if query.edns else MIN_UDP_SIZE
    if response.udp_size:
        limit = min(limit, response.udp_size)
    if len(message) + signer.size > (MAX_MESSAGE if stream else limit):
        # RFC 8945, section 5.3: the records give way, and the client asks again over TCP.
        bare = Response(response.rcode, response.flags | TC, query.qname, options=())
        message = fit(query, bare, stream)
    return signer.sign(message)
