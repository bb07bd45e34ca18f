"""HTTP/1.1: one request at a time."""

from http import HTTPStatus
from time import monotonic

import h11

from corepy import QueryQueue, StreamConnection

from ..shared.transports.http import MAX_HEADER_BYTES, Headers
from .request import DohRequest


class Http1:
    is_stalled = has_unsent = False

    def __init__(self, connection: StreamConnection, queries: QueryQueue) -> None:
        self._connection, self._queries = connection, queries
        self._h11 = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEADER_BYTES)
        self._request: DohRequest | None = None

    def buffered(self) -> int:
        return len(self._h11.trailing_data[0]) + (self._request.size if self._request else 0)

    def awaits_query(self) -> bool:
        return self._h11.their_state is h11.SEND_BODY or bool(self._h11.trailing_data[0])

    def take(self, data: bytes) -> None:
        self._h11.receive_data(data)

    def proceed(self) -> None:
        connection = self._connection
        self._queries.run()
        while not (connection.stalled or connection.closed) and self._can_go_on():
            try:
                event = self._h11.next_event()
            except h11.RemoteProtocolError as error:
                self._refuse(error.error_status_hint)
                return
            if event is h11.NEED_DATA or event is h11.PAUSED:
                connection.read_on(event is h11.NEED_DATA and not connection.stalled)
                return
            self._handle(event)

    def _can_go_on(self) -> bool:
        return self._h11.our_state not in (h11.MUST_CLOSE, h11.CLOSED, h11.ERROR) and (
            self._h11.their_state is not h11.ERROR
        )

    def _handle(self, event: object) -> None:
        if isinstance(event, h11.Request):
            server = self._connection.local.server
            self._request = DohRequest(event.method, event.target, server, self._respond)
            if self._h11.they_are_waiting_for_100_continue:
                self._send(h11.InformationalResponse(status_code=100, headers=[]))
        elif isinstance(event, h11.Data) and self._request:
            self._request.add(bytes(event.data))
        elif isinstance(event, h11.EndOfMessage) and self._request:
            self._request.submit(self._queries)
            self._queries.run()

    def _respond(self, status: int, headers: Headers, body: bytes, trailers: Headers = ()) -> None:
        self._request, self._connection.active = None, monotonic()
        if self._h11.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        if self._connection.ending:
            headers = [*headers, ("connection", "close")]
        head = h11.Response(
            status_code=status, headers=[*headers], reason=HTTPStatus(status).phrase
        )
        self._send(head, h11.Data(data=body), h11.EndOfMessage(headers=[*trailers]))
        if self._h11.our_state is self._h11.their_state is h11.DONE:
            self._h11.start_next_cycle()
        else:
            self._connection.ending = True

    def _refuse(self, status: int) -> None:
        self._connection.ending = True
        self._connection.read_on(False)
        if not self._connection.is_busy():
            self._respond(status, [("content-length", "0")], b"")

    def _send(self, *events: h11.Event) -> None:
        self._connection.write(b"".join(self._h11.send(event) or b"" for event in events))

    def before_close(self) -> None:
        """HTTP/1.1 has nothing to say between requests."""

    def release(self) -> None:
        self._request = None
