"""HTTP/2: many requests at once, and replies at the pace that the client's windows set."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Protocol

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError, StreamClosedError
from h2.settings import SettingCodes
from h2.utilities import SizeLimitDict

from corepy import QueryQueue, StreamConnection

from .http import MAX_HEADER_BYTES, Headers, Respond

_OVERHEAD = 32 * 1024
"""The tables of a connection, for headers and for streams that have closed."""
_STREAM_OVERHEAD = 2048
_CLOSED_STREAMS = 256
"""By itself, h2 remembers 65,536."""
_MAX_UNSENT = 32 * 1024


class HttpRequest(Protocol):
    needs_body: bool
    """False if its headers already get it refused."""

    @property
    def size(self) -> int: ...
    def add(self, data: bytes) -> None: ...
    def submit(self, queries: QueryQueue) -> None: ...
    def answer(self, reply: bytes) -> None: ...
    def reject(self) -> None: ...
    async def answer_in_part(self, reply: bytes) -> bool: ...


class Http2:
    def __init__(
        self,
        connection: StreamConnection,
        queries: QueryQueue,
        begin: Callable[[dict[bytes, bytes], Respond], HttpRequest],
        max_streams: int,
    ) -> None:
        self._connection, self._queries, self._new_request = connection, queries, begin
        self._h2 = h2 = H2Connection(H2Configuration(client_side=False))
        h2.initiate_connection()
        h2._closed_streams = SizeLimitDict(size_limit=_CLOSED_STREAMS)
        h2.decoder.max_header_list_size = MAX_HEADER_BYTES
        h2.update_settings(
            {
                SettingCodes.MAX_CONCURRENT_STREAMS: max_streams,
                SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEADER_BYTES,
            }
        )
        self._unparsed = 0
        """Bytes since the last that made an event: h2 buffers a frame of any size."""
        self._incomplete: dict[int, HttpRequest] = {}
        self._submitted: dict[int, HttpRequest] = {}
        self._unsent: dict[int, tuple[bytes, Headers]] = {}
        """Bodies, or the rest of them, for which the client's window has no room, with trailers."""
        connection.overhead += _OVERHEAD

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    @property
    def is_stalled(self) -> bool:
        return self._unsent_size() > _MAX_UNSENT

    def _unsent_size(self) -> int:
        return sum(len(body) for body, _ in self._unsent.values())

    def buffered(self) -> int:
        requests = [*self._incomplete.values(), *self._submitted.values()]
        size = sum(request.size for request in requests) + self._unparsed + self._unsent_size()
        return size + _STREAM_OVERHEAD * (len(requests) + len(self._unsent))

    def awaits_query(self) -> bool:
        return bool(self._incomplete)

    def take(self, data: bytes) -> None:
        try:
            news = self._h2.receive_data(data)
            self._unparsed = 0 if news else self._unparsed + len(data)
            for event in news:
                self._handle(event)
        except ProtocolError:
            self._flush()
            self._connection.abort("protocol")

    def _handle(self, event: events.Event) -> None:
        if isinstance(event, events.RequestReceived):
            self._begin(event.stream_id, dict(event.headers))
        elif isinstance(event, events.DataReceived):
            self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            if request := self._incomplete.get(event.stream_id):
                request.add(event.data)
        elif isinstance(event, events.StreamEnded):
            if request := self._incomplete.pop(event.stream_id, None):
                self._submitted[event.stream_id] = request
                request.submit(self._queries)
        elif isinstance(event, events.StreamReset):
            self._incomplete.pop(event.stream_id, None)
            self._unsent.pop(event.stream_id, None)
            if request := self._submitted.pop(event.stream_id, None):
                self._queries.cancel(request)
        elif isinstance(event, events.ConnectionTerminated):
            # After the client's GOAWAY, h2 sends nothing more.
            self._queries.clear()
            self._submitted.clear()
            self._unsent.clear()
            self._connection.ending = True

    def _begin(self, stream: int, headers: dict[bytes, bytes]) -> None:
        if self._connection.ending:
            with suppress(StreamClosedError):
                self._h2.reset_stream(stream, ErrorCodes.REFUSED_STREAM)
            return
        request = self._new_request(headers, partial(self._respond, stream))
        if request.needs_body:
            self._incomplete[stream] = request
            return
        self._submitted[stream] = request
        request.submit(self._queries)
        with suppress(ProtocolError):
            self._h2.reset_stream(stream, ErrorCodes.NO_ERROR)

    def _respond(
        self, stream: int, status: int, headers: Headers, body: bytes, trailers: Headers = ()
    ) -> None:
        if self._submitted.pop(stream, None):
            # The stream may have ended in a frame whose event is still to be handled.
            with suppress(ProtocolError):
                head = [(":status", str(status)), *headers]
                self._h2.send_headers(stream, head, not (body or trailers))
                self._send_body(stream, body, trailers)
            self._flush()

    def _send_body(self, stream: int, body: bytes, trailers: Headers) -> None:
        h2 = self._h2
        while body and (room := h2.local_flow_control_window(stream)) > 0:
            room = min(room, h2.max_outbound_frame_size)
            part, body = body[:room], body[room:]
            h2.send_data(stream, part, end_stream=not (body or trailers))
            self._connection.active = monotonic()
        if body:
            self._unsent[stream] = body, trailers
        elif trailers:
            h2.send_headers(stream, trailers, end_stream=True)

    def proceed(self) -> None:
        self._connection.read_on(True)
        blocked, self._unsent = self._unsent, {}
        for stream, rest in blocked.items():
            self._send_body(stream, *rest)
        self._flush()
        self._queries.run()

    def _flush(self) -> None:
        if data := self._h2.data_to_send():
            self._connection.write(data)

    def before_close(self) -> None:
        self._h2.close_connection()
        self._flush()

    def release(self) -> None:
        # A cycle that would keep its buffers until the next full collection.
        vars(self._h2).pop("_frame_dispatch_table", None)
        for table in (self._incomplete, self._submitted, self._unsent):
            table.clear()
