"""A gRPC client. grpclib speaks the protocol, on the listener's own connection."""

import asyncio
import ssl
from time import monotonic
from typing import Any, cast

from google.protobuf.message import DecodeError
from grpclib.const import Cardinality, Handler, Status
from grpclib.encoding.proto import ProtoCodec
from grpclib.exceptions import GRPCError
from grpclib.protocol import H2Protocol
from grpclib.server import Server, Stream

from corepy import ConnectionGroup, QueryQueue, SingleReply, StreamConnection

from ..shared.transports.grpc import METHOD, DnsPacket, configuration, has_message_over
from ..shared.transports.http2 import OVERHEAD, Http2Bounds

_STREAM_OVERHEAD = 10 * 1024
_MAX_UNSENT = 32 * 1024


class GrpcConnection(StreamConnection):
    def __init__(
        self, group: ConnectionGroup, context: ssl.SSLContext | None, max_streams: int
    ) -> None:
        super().__init__(group, context)
        self._max_streams, self._queries = max_streams, QueryQueue(self)
        self._grpc: H2Protocol | None = None
        self._receiving = 0
        """Calls whose message has not come in whole."""
        self.unsent = 0
        self._has_news = False
        """grpclib has read something, and its tasks have yet to see it."""

    def __mapping__(self) -> dict[str, Handler]:
        return {METHOD: Handler(self._serve, Cardinality.UNARY_UNARY, DnsPacket, DnsPacket)}

    def _begin(self) -> H2Protocol:
        server = Server([self], codec=ProtoCodec(), config=configuration())
        self._grpc = grpc = server._protocol_factory()
        grpc.connection_made(cast(asyncio.Transport, _Transport(self)))
        self._h2 = grpc.connection._connection
        self._bounds = Http2Bounds(self._h2, self._max_streams)
        self.overhead += OVERHEAD
        return grpc

    def take(self, data: bytes) -> None:
        grpc = self._grpc or self._begin()
        try:
            grpc.data_received(data)
        except (NotImplementedError, UnicodeError, KeyError):  # frames that it does not expect
            self.abort("protocol")
        if has_message_over(self.binding.max_query_size, grpc):
            self.abort("size")
        if not self._has_news:
            self._has_news = True
            asyncio.get_running_loop().call_soon(self._after_news)
        self.account()

    def _after_news(self) -> None:
        self._has_news = False
        self.go_on()

    async def _serve(self, stream: Stream[Any, Any]) -> None:
        if self.ending:
            raise GRPCError(Status.UNAVAILABLE, "the connection is closing")
        call = _Call(self)
        try:
            self._queries.add(await self._read_query(stream), call)
            self._queries.run()
            if not (reply := await call.reply):
                raise GRPCError(Status.UNAVAILABLE, "no response")
            async with asyncio.timeout(self.binding.router.timeouts.write):
                await stream.send_message(DnsPacket(value=reply))
            await stream.send_trailing_metadata()
            self.active = monotonic()
        except TimeoutError:
            self.abort("timeout")
        finally:
            self._queries.cancel(call)
            call.reply.cancel()
            self.unsent -= call.size
            asyncio.get_running_loop().call_soon(self.go_on)

    async def _read_query(self, stream: Stream[Any, Any]) -> bytes:
        if not (self._receiving or self.is_stalled()):
            self.active = monotonic()
        self._receiving += 1
        try:
            packet = await stream.recv_message()
        except NotImplementedError:
            raise GRPCError(Status.UNIMPLEMENTED, "compression is not supported") from None
        except (DecodeError, AssertionError):  # the second is for a message that is cut short
            packet = None
        finally:
            self._receiving -= 1
        return packet.value if packet else b""

    def proceed(self) -> None:
        super().proceed()
        self._queries.run()

    def buffered(self) -> int:
        size = super().buffered()
        if self._grpc:
            streams = self._grpc.processor.streams.values()
            size += sum(stream.data_received + _STREAM_OVERHEAD for stream in streams)
            size += self._bounds.unparsed + 2 * self.unsent  # as it is, and wrapped
        return size

    def is_busy(self) -> bool:
        return bool(self.running or self._queries or self.unsent or self._has_news)

    def is_stalled(self) -> bool:
        return self.stalled or self.unsent > _MAX_UNSENT

    def awaits_query(self) -> bool:
        return self._grpc is None or self._receiving > 0

    def before_close(self) -> None:
        if self._grpc and not self._grpc.connection.is_closing():
            self._h2.close_connection()
            self._grpc.connection.flush()

    def release(self) -> None:
        super().release()
        self._queries.clear()
        if grpc := self._grpc:
            self._grpc = None
            # The errors that end its tasks would form cycles, which keep the replies in memory.
            for stream in grpc.processor.streams.values():
                stream.wrapper = None
            grpc.connection_lost(None)
            vars(grpc.handler).clear()
            self._bounds.release()
            del self._h2, self._bounds


class _Call(SingleReply):
    def __init__(self, connection: GrpcConnection) -> None:
        self._connection = connection
        self.reply: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self.size = 0

    def send(self, reply: bytes) -> None:
        if not self.reply.done():
            self.size = len(reply) or 1
            self._connection.unsent += self.size
            self.reply.set_result(reply)

    def reject(self) -> None:
        if not self.reply.done():
            self.reply.set_exception(GRPCError(Status.INVALID_ARGUMENT, "this is no DNS query"))


class _Transport:
    """As much of an asyncio transport as grpclib uses."""

    def __init__(self, connection: GrpcConnection) -> None:
        self._connection, self._closing = connection, False

    def get_extra_info(self, name: str) -> Any:
        return self._connection.peer if name == "peername" else None

    def write(self, data: bytes) -> None:
        self._connection.write(data)

    def is_closing(self) -> bool:
        return self._closing or self._connection.closed

    def close(self) -> None:
        self._closing = self._connection.ending = True
