"""A gRPC client. The one method is unary, so a call is one HTTP/2 request with trailers.

grpclib's server is not used: it makes a task for each call, and keeps those that are cancelled.
"""

import ssl

from google.protobuf.message import DecodeError
from grpclib.const import Status

from corepy import ConnectionGroup, QueryQueue, SingleReply

from ..shared.transports.grpc import METHOD, WRAPPING, DnsPacket
from ..shared.transports.http import HttpConnection, Respond
from ..shared.transports.http2 import Http2

_MEDIA_TYPES = b"application/grpc", b"application/grpc+proto"
_HEAD = (("content-type", "application/grpc"),)
_PREFIX = 5
"""Before a message: a byte that says whether it is compressed, and its length."""


class GrpcConnection(HttpConnection):
    def __init__(
        self, group: ConnectionGroup, context: ssl.SSLContext | None, max_streams: int
    ) -> None:
        super().__init__(group, context)
        self._max_streams = max_streams

    def choose_version(self, start: bytes, queries: QueryQueue) -> Http2:
        return Http2(self, queries, self._begin, self._max_streams)

    def _begin(self, headers: dict[bytes, bytes], respond: Respond) -> "_Call":
        return _Call(headers, respond, self.binding.max_query_size + WRAPPING)


class _Call(SingleReply):
    def __init__(self, headers: dict[bytes, bytes], respond: Respond, limit: int) -> None:
        self._respond, self._limit, self._body = respond, limit, b""
        self._refusal: tuple[Status, str, int] | None = None
        if headers.get(b":method") != b"POST":
            self._refusal = Status.INTERNAL, "a call is a POST", 405
        elif headers.get(b"content-type", b"").partition(b";")[0] not in _MEDIA_TYPES:
            self._refusal = Status.INVALID_ARGUMENT, "the content type is not gRPC's", 415
        elif headers.get(b":path") != METHOD.encode():
            self._refusal = Status.UNIMPLEMENTED, f"the only method is {METHOD}", 200
        self.needs_body = self._refusal is None

    @property
    def size(self) -> int:
        return 2 * len(self._body)  # as it came, and unwrapped

    def add(self, data: bytes) -> None:
        """Of a body that is too long, only enough is kept to tell so."""
        self._body += data[: self._limit + 1 - len(self._body)]

    def submit(self, queries: QueryQueue) -> None:
        prefix, message = self._body[:_PREFIX], self._body[_PREFIX:]
        if self._refusal:
            self._fail(*self._refusal)
        elif len(self._body) > self._limit:
            self._fail(Status.RESOURCE_EXHAUSTED, "the query is too large")
        elif prefix.startswith(b"\1"):
            self._fail(Status.UNIMPLEMENTED, "compression is not supported")
        elif prefix != len(message).to_bytes(_PREFIX):
            self.reject()
        else:
            try:
                queries.add(DnsPacket.FromString(message).value, self)
            except DecodeError:
                self.reject()

    def reject(self) -> None:
        self._fail(Status.INVALID_ARGUMENT, "this is no DNS query")

    def send(self, reply: bytes) -> None:
        if reply:
            message = DnsPacket(value=reply).SerializeToString()
            body = len(message).to_bytes(_PREFIX) + message
            self._respond(200, _HEAD, body, [("grpc-status", str(Status.OK.value))])
        else:
            self._fail(Status.UNAVAILABLE, "no response")

    def _fail(self, status: Status, text: str, http_status: int = 200) -> None:
        outcome = ("grpc-status", str(status.value)), ("grpc-message", text)
        self._respond(http_status, (*_HEAD, *outcome), b"")
