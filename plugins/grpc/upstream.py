"""One gRPC server that queries are sent to."""

import logging
import ssl
from time import monotonic

from google.protobuf.message import DecodeError
from grpclib.client import Channel, Handler, UnaryUnaryMethod
from grpclib.config import Configuration
from grpclib.const import Status
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError
from grpclib.protocol import H2Protocol
from h2.exceptions import H2Error

from corepy import Counter, Histogram, Request, Response, WireError, answers_question

from ..shared.transports.grpc import METHOD, WRAPPING, DnsPacket
from .targets import Target

_MAX_MESSAGE = 65535
_WINDOW = 128 * 1024
_SILENCE_SECONDS = 10
"""With no reply for so long, a time-out replaces the connection."""
_REQUESTS = Counter("coredns_grpc_requests_total", "Queries that each upstream answered.", ("to",))
_RESPONSES = Counter(
    "coredns_grpc_responses_total", "Replies by upstream and response code.", ("rcode", "to")
)
_DURATIONS = Histogram(
    "coredns_grpc_request_duration_seconds", "The time that each upstream took to reply.", ("to",)
)
# The last two are how grpclib meets a message that is compressed or cut short.
_FAULTS = OSError, H2Error, ProtocolError, DecodeError, NotImplementedError, AssertionError

# It logs a traceback for much of what a peer can get wrong.
logging.getLogger("grpclib").setLevel(logging.CRITICAL)


class _BoundedProtocol(H2Protocol):
    """grpclib itself takes a message of any size."""

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if any(s.data_received > _MAX_MESSAGE + WRAPPING for s in self.processor.streams.values()):
            self.processor.close("the reply is larger than any DNS message")


class _Channel(Channel):
    def _protocol_factory(self) -> H2Protocol:
        return _BoundedProtocol(Handler(), self._config, self._h2_config)


class Upstream:
    def __init__(self, target: Target, context: ssl.SSLContext | None, server_name: str) -> None:
        self.name = target.name
        config = Configuration(
            http2_connection_window_size=_WINDOW,
            http2_stream_window_size=_WINDOW,
            ssl_target_name_override=server_name or target.host or "localhost",
        )
        self._channel = _Channel(
            target.host, target.port, path=target.path, ssl=context, config=config
        )
        self._call = UnaryUnaryMethod(self._channel, METHOD, DnsPacket, DnsPacket)
        self._trusted_until = 0.0

    async def ask(self, request: Request, deadline: float) -> Response | str:
        """The reply, or why there is none."""
        started = monotonic()
        try:
            reply = await self._exchange(request.query.data, deadline)
        except GRPCError as error:
            if error.status is Status.NOT_FOUND:
                return request.fail("NXDOMAIN")
            return f"{self.name}: {error.status.name}: {error.message or '':.200}"
        except TimeoutError:
            if monotonic() > self._trusted_until:
                self._trusted_until = monotonic() + _SILENCE_SECONDS
                self.close()
            return f"{self.name}: no reply in time"
        except (StreamTerminatedError, *_FAULTS) as error:
            return f"{self.name}: {error or type(error).__name__}"
        self._trusted_until = monotonic() + _SILENCE_SECONDS
        if not answers_question(reply, request.query):
            return request.fail("FORMERR")
        try:
            response = Response.from_wire(reply, request.query)
        except WireError as error:
            return f"{self.name}: a damaged reply: {error}"
        _REQUESTS.labels(self.name).inc()
        _RESPONSES.labels(response.rcode, self.name).inc()
        _DURATIONS.labels(self.name).observe(monotonic() - started)
        return response

    async def _exchange(self, query: bytes, deadline: float) -> bytes:
        packet = DnsPacket(value=query)
        try:
            reply = await self._call(packet, timeout=deadline - monotonic())
        except StreamTerminatedError:
            # The server may have closed an idle connection just as the query left.
            reply = await self._call(packet, timeout=deadline - monotonic())
        return bytes(reply.value)

    def close(self) -> None:
        self._channel.close()
