"""A client of a transport that runs on HTTP: DNS over HTTPS, or gRPC."""

import asyncio
import ssl
from collections.abc import Sequence
from time import monotonic
from typing import Protocol

from corepy import ConnectionGroup, QueryQueue, StreamConnection

MAX_HEADER_BYTES = 32 * 1024
_TURN_BYTES = 4096
"""After a read of this size, others get a turn: HTTP costs much for each byte of a request."""

Headers = Sequence[tuple[str, str]]


class Respond(Protocol):
    def __call__(
        self, status: int, headers: Headers, body: bytes, trailers: Headers = ()
    ) -> None: ...


class HttpVersion(Protocol):
    @property
    def is_stalled(self) -> bool: ...
    @property
    def has_unsent(self) -> bool: ...
    def buffered(self) -> int: ...
    def awaits_query(self) -> bool: ...
    def take(self, data: bytes) -> None: ...
    def proceed(self) -> None: ...
    def before_close(self) -> None: ...
    def release(self) -> None: ...


class HttpConnection(StreamConnection):
    def __init__(self, group: ConnectionGroup, context: ssl.SSLContext | None) -> None:
        super().__init__(group, context)
        self._queries = QueryQueue(self)
        self._start = b""
        self._http: HttpVersion | None = None
        self._yielding = False

    def choose_version(self, start: bytes, queries: QueryQueue) -> HttpVersion | None:
        """By the client's first bytes. None if they are too few."""
        raise NotImplementedError

    def take(self, data: bytes) -> None:
        if self._http is None:
            data = self._start = self._start + data
            self._http = self.choose_version(data, self._queries)
            if self._http is None:
                return
            self._start = b""
        http = self._http
        was_between_queries = not http.awaits_query()
        http.take(data)
        if was_between_queries and http.awaits_query() and not self.is_stalled():
            self.active = monotonic()
        if len(data) >= _TURN_BYTES and not self._yielding:
            self._yielding = True
            self.read_on(False)
            asyncio.get_running_loop().call_soon(self._next_turn)
        self.go_on()

    def _next_turn(self) -> None:
        self._yielding = False
        self.go_on()

    def read_on(self, wanted: bool) -> None:
        super().read_on(wanted and not self._yielding)

    def proceed(self) -> None:
        if self._http:
            self._http.proceed()
        else:
            super().proceed()

    def buffered(self) -> int:
        return super().buffered() + (self._http.buffered() if self._http else 0)

    def is_busy(self) -> bool:
        return self.running > 0 or bool(self._queries)

    def is_stalled(self) -> bool:
        if self.stalled or self._http is None:
            return self.stalled
        # A few bytes that wait for a window hold up no query, but they do hold up the close.
        return self._http.is_stalled or (self.ending and self._http.has_unsent)

    def awaits_query(self) -> bool:
        return self._http is None or self._http.awaits_query()

    def before_close(self) -> None:
        if self._http:
            self._http.before_close()

    def release(self) -> None:
        super().release()
        self._queries.clear()
        if self._http:
            self._http.release()
            self._http = None
