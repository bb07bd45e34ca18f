"""Asking over HTTPS."""

import asyncio
from collections import deque
from contextlib import suppress

from corepy import format_address

from .channel import Failure
from .http import Exchange, Http1Client, Http2Client, HttpError
from .tcp import TcpChannel, TcpPool

MAX_STREAMS = 100
"""Queries on one HTTP/2 connection before another is opened. Most servers allow this many."""


class HttpsChannel(TcpChannel):
    def __init__(self, pool: "HttpsPool") -> None:
        super().__init__(pool)
        self._queue: deque[Exchange] = deque()
        self._client: Http1Client | Http2Client | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        endpoint = self._pool.endpoint
        authority = format_address(endpoint.server_name or endpoint.host, endpoint.port)
        is_http2 = transport.get_extra_info("ssl_object").selected_alpn_protocol() == "h2"
        self._pool.queries_per_connection = MAX_STREAMS if is_http2 else 1
        client = Http2Client if is_http2 else Http1Client
        self._client = client(authority.removesuffix(":443"), self._queue)
        super().connection_made(transport)

    def send(self, message: bytes) -> None:
        self.expires = self._too_old
        self._queue.append(Exchange.of(message, self._pool.link.doh_method))
        self._flush()

    def _flush(self) -> None:
        if self._client and self._transport and not self._transport.is_closing():
            try:
                self._transport.write(self._client.bytes_to_send())
            except HttpError as error:
                self._break_off(error)

    def data_received(self, data: bytes) -> None:
        try:
            self._receive(data)
        except HttpError as error:
            self._break_off(error)
        else:
            self._flush()
            self._close_if_unneeded()

    def connection_lost(self, error: Exception | None) -> None:
        if error is None and isinstance(self._client, Http1Client):
            with suppress(HttpError):
                self._receive(b"")  # a body without a length ends with the connection
        super().connection_lost(error)

    def _receive(self, data: bytes) -> None:
        for exchange in self._client.receive(data) if self._client else ():
            if exchange.query_id in self.waiting and (cause := self._fault_of(exchange)):
                self.fail(exchange.query_id, Failure(f"{self.activity}: {cause}"))

    def _fault_of(self, exchange: Exchange) -> str | None:
        if exchange.was_reset:
            return "http2: the stream was reset"
        if exchange.status != 200:
            return f"HTTP status {exchange.status}"
        if not self.accept(exchange.query_id + exchange.body[2:]):
            return "bad reply"
        self._has_answered = True
        return None

    def _break_off(self, error: HttpError) -> None:
        self.abort(Failure(f"{self.activity}: {error}", stale=self._has_answered))


class HttpsPool(TcpPool):
    queries_per_connection = MAX_STREAMS

    def connect(self) -> TcpChannel:
        return HttpsChannel(self)
