"""dnstap: send each query and reply, and each exchange with an upstream, to a dnstap reader."""

from collections.abc import Awaitable
from functools import partial
from time import time_ns

from corepy import Directive, Handler, Peer, Plugin, Request, Response, provides

from ..shared.interfaces import ExchangeTap
from .outputs import Dialer, Listener, Output
from .settings import Settings, read_settings

_QUERY_SEEN = "dnstap/query_seen"


@provides(ExchangeTap)
class Dnstap(Plugin):
    """The query is sent on its way in, so that it comes before what `forward` does for it."""

    name = "dnstap"
    repeatable = True
    sees_dns_updates = True
    in_diagnosis = "skip"

    def __init__(self, directive: Directive) -> None:
        self._settings = [read_settings(use, self.block) for use in directive.occurrences]
        self._outputs: list[tuple[Settings, Output]] = []
        # A replay knows neither the bytes that it sends nor the values of placeholders.
        self.replayable = not any(s.full or s.extra.has_placeholders for s in self._settings)

    async def start(self) -> None:
        from .messages import Encoder

        for use, settings in zip(self.directive.occurrences, self._settings, strict=True):
            make = partial(Listener if settings.listens else Dialer, settings, self.log)
            try:
                output = await self.block.share(("dnstap", settings.key), make)
            except OSError as error:
                cause = f"cannot listen on {settings.socket}: {error.strerror or error}"
                raise use.error(cause, "stop the program that has it, or use another") from None
            self._outputs.append((settings, output))
        self._encoder = Encoder(self._outputs)

    def activate(self) -> None:
        for settings, output in self._outputs:
            output.settings = settings

    def serve(self, request: Request, next: Handler) -> Awaitable[Response]:
        if not request.depth:
            request.set_metadata(_QUERY_SEEN, "")
            self._encoder.client_query(
                request, request.peer, request.transport, _received_at(request)
            )
        return next(request)

    def observe(self, request: Request, response: Response, sent: bytes) -> None:
        event = request, request.peer, request.transport, _received_at(request)
        if request.metadata(_QUERY_SEEN) is None:  # a plugin in front has answered
            self._encoder.client_query(*event)
        if sent:
            self._encoder.client_response(*event, sent)
        if request.may_be_replayed:
            request.on_replay(
                self._on_tcp_replay if request.transport == "tcp" else self._on_replay
            )

    def _on_replay(self, peer: Peer, query: bytes, transport: str = "udp") -> None:
        event = None, peer, transport, time_ns()
        self._encoder.client_query(*event)
        self._encoder.client_response(*event, b"")

    def _on_tcp_replay(self, peer: Peer, query: bytes) -> None:
        self._on_replay(peer, query, "tcp")

    def tap_forwarded_exchange(
        self,
        request: Request,
        protocol: str,
        local: Peer | None,
        upstream: Peer,
        started: int,
        reply: bytes | None,
    ) -> None:
        """For `forward`: one attempt at an upstream. `started` is a reading of `time.time_ns`."""
        self._encoder.forwarded(request, local, upstream, protocol, started, reply)


def _received_at(request: Request) -> int:
    return time_ns() - int(request.elapsed * 1e9)
