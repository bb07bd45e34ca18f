"""Asking over HTTPS (RFC 8484), by HTTP/2 or HTTP/1.1."""

import asyncio
from base64 import urlsafe_b64encode
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h11

from corepy import format_address

from .channel import Failure
from .tcp import TcpChannel, TcpPool

PATH = "/dns-query"
MAX_BODY = 65535
_MEDIA_TYPE = "application/dns-message"
MAX_STREAMS = 100
"""Queries on one HTTP/2 connection before another is opened. Most servers allow this many."""


class HttpError(Exception):
    """The connection is of no more use."""


@dataclass
class Exchange:
    query_id: bytes
    method: str
    path: str
    unsent: bytes
    """What is left of the request's body."""
    status: int = 0
    body: bytearray = field(default_factory=bytearray)
    was_reset: bool = False

    @classmethod
    def of(cls, message: bytes, method: str) -> "Exchange":
        query = b"\0\0" + message[2:]  # an id of 0 lets HTTP caches match it
        if method == "POST":
            return cls(message[:2], method, PATH, query)
        encoded = urlsafe_b64encode(query).rstrip(b"=").decode()
        return cls(message[:2], method, f"{PATH}?dns={encoded}", b"")

    @property
    def headers(self) -> list[tuple[str, str]]:
        body = [("content-type", _MEDIA_TYPE), ("content-length", str(len(self.unsent)))]
        return [("accept", _MEDIA_TYPE), *(body if self.unsent else ())]

    def add(self, data: bytes) -> None:
        self.body += data
        if len(self.body) > MAX_BODY:
            raise HttpError(f"the response is larger than {MAX_BODY} bytes")


class Http2Client:
    def __init__(self, authority: str, queue: deque[Exchange]) -> None:
        self._authority, self._queue = authority, queue
        self._connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=True))
        self._connection.initiate_connection()
        self._streams: dict[int, Exchange] = {}
        self._max_streams = 1  # until the server has said how many it takes

    def bytes_to_send(self) -> bytes:
        """Start as many of the queued exchanges as the server allows."""
        connection = self._connection
        try:
            while self._queue and len(self._streams) < self._max_streams:
                self._start(self._queue.popleft())
            for stream, exchange in self._streams.items():
                while exchange.unsent and (room := self._room(stream)) > 0:
                    part, exchange.unsent = exchange.unsent[:room], exchange.unsent[room:]
                    connection.send_data(stream, part, end_stream=not exchange.unsent)
        except h2.exceptions.H2Error as error:
            raise HttpError(f"http2: {error}") from None
        return connection.data_to_send()

    def _start(self, exchange: Exchange) -> None:
        stream = self._connection.get_next_available_stream_id()
        target = [(":scheme", "https"), (":authority", self._authority), (":path", exchange.path)]
        headers = [(":method", exchange.method), *target, *exchange.headers]
        self._connection.send_headers(stream, headers, end_stream=not exchange.unsent)
        self._streams[stream] = exchange

    def _room(self, stream: int) -> int:
        window = self._connection.local_flow_control_window(stream)
        return min(window, self._connection.max_outbound_frame_size)

    def receive(self, data: bytes) -> Iterator[Exchange]:
        """The exchanges that this ends."""
        try:
            for event in self._connection.receive_data(data):
                if ended := self._handle(event):
                    yield ended
        except (h2.exceptions.H2Error, ValueError) as error:
            raise HttpError(f"http2: {error}") from None

    def _handle(self, event: h2.events.Event) -> Exchange | None:
        match event:
            case h2.events.RemoteSettingsChanged():
                self._max_streams = self._connection.remote_settings.max_concurrent_streams
            case h2.events.ConnectionTerminated():
                raise HttpError("http2: server sent GOAWAY")
            case h2.events.ResponseReceived() if event.stream_id in self._streams:
                self._streams[event.stream_id].status = int(dict(event.headers)[b":status"])
            case h2.events.DataReceived():
                size = event.flow_controlled_length
                self._connection.acknowledge_received_data(size, event.stream_id)
                if exchange := self._streams.get(event.stream_id):
                    exchange.add(event.data)
            case h2.events.StreamEnded() | h2.events.StreamReset():
                if exchange := self._streams.pop(event.stream_id, None):
                    exchange.was_reset = isinstance(event, h2.events.StreamReset)
                return exchange
        return None


class Http1Client:
    """One exchange at a time."""

    def __init__(self, authority: str, queue: deque[Exchange]) -> None:
        self._authority, self._queue = authority, queue
        self._connection = h11.Connection(h11.CLIENT)
        self._exchange: Exchange | None = None

    def bytes_to_send(self) -> bytes:
        if self._exchange or not self._queue:
            return b""
        self._exchange = exchange = self._queue.popleft()
        headers = [("host", self._authority), *exchange.headers]
        head = h11.Request(method=exchange.method, target=exchange.path, headers=headers)
        send = self._connection.send
        return send(head) + send(h11.Data(exchange.unsent)) + send(h11.EndOfMessage())

    def receive(self, data: bytes) -> Iterator[Exchange]:
        """The exchange that this ends. Empty data stands for the end of the connection."""
        if (exchange := self._exchange) is None:
            raise HttpError("http: a response to no request")
        self._connection.receive_data(data)
        try:
            while not isinstance(event := self._connection.next_event(), h11.EndOfMessage):
                if isinstance(event, h11.Response):
                    exchange.status = event.status_code
                elif isinstance(event, h11.Data):
                    exchange.add(event.data)
                elif not isinstance(event, h11.InformationalResponse):
                    return
        except h11.ProtocolError as error:
            raise HttpError(f"http: {error}") from None
        yield exchange
        if self._connection.our_state is not h11.DONE:
            raise HttpError("http: server closed the connection")
        self._connection.start_next_cycle()
        self._exchange = None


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
