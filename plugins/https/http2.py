"""HTTP/2: many requests at once, and replies at the pace that the client's windows set."""

from contextlib import suppress
from functools import partial
from time import monotonic

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError, StreamClosedError

from corepy import QueryQueue, StreamConnection

from ..shared.transports.http2 import OVERHEAD, Http2Bounds
from .request import DohRequest, Headers

MAX_STREAMS = 250
_STREAM_OVERHEAD = 2048
_MAX_UNSENT = 32 * 1024


class Http2:
    def __init__(self, connection: StreamConnection, queries: QueryQueue) -> None:
        self._connection, self._queries = connection, queries
        self._h2 = H2Connection(H2Configuration(client_side=False))
        self._h2.initiate_connection()
        self._bounds = Http2Bounds(self._h2, MAX_STREAMS)
        self._incomplete: dict[int, DohRequest] = {}
        self._submitted: dict[int, DohRequest] = {}
        self._unsent: dict[int, bytes] = {}
        """Bodies, or the rest of them, for which the client's window has no room."""
        connection.overhead += OVERHEAD

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    @property
    def is_stalled(self) -> bool:
        return sum(map(len, self._unsent.values())) > _MAX_UNSENT

    def buffered(self) -> int:
        requests = [*self._incomplete.values(), *self._submitted.values()]
        size = sum(request.size + _STREAM_OVERHEAD for request in requests)
        return size + self._bounds.unparsed + sum(map(len, self._unsent.values()))

    def awaits_query(self) -> bool:
        return bool(self._incomplete)

    def take(self, data: bytes) -> None:
        try:
            for event in self._h2.receive_data(data):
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
        method, target = headers.get(b":method", b""), headers.get(b":path", b"")
        respond = partial(self._respond, stream)
        self._incomplete[stream] = DohRequest(
            method, target, self._connection.local.server, respond
        )

    def _respond(self, stream: int, status: int, headers: Headers, body: bytes) -> None:
        if self._submitted.pop(stream, None):
            # The stream may have ended in a frame whose event is still to be handled.
            with suppress(ProtocolError):
                self._h2.send_headers(stream, [(":status", str(status)), *headers], not body)
                self._send_body(stream, body)
            self._flush()

    def _send_body(self, stream: int, body: bytes) -> None:
        h2 = self._h2
        while body and (room := h2.local_flow_control_window(stream)) > 0:
            room = min(room, h2.max_outbound_frame_size)
            part, body = body[:room], body[room:]
            h2.send_data(stream, part, end_stream=not body)
            self._connection.active = monotonic()
        if body:
            self._unsent[stream] = body

    def proceed(self) -> None:
        self._connection.read_on(True)
        blocked, self._unsent = self._unsent, {}
        for stream, body in blocked.items():
            self._send_body(stream, body)
        self._flush()
        self._queries.run()

    def _flush(self) -> None:
        if data := self._h2.data_to_send():
            self._connection.write(data)

    def before_close(self) -> None:
        self._h2.close_connection()
        self._flush()

    def release(self) -> None:
        self._bounds.release()
        for table in (self._incomplete, self._submitted, self._unsent):
            table.clear()
