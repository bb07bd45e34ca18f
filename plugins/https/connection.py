"""A client of DNS over HTTPS. Its first bytes tell the version of HTTP, with TLS or without."""

import ssl
from time import monotonic

from corepy import ConnectionGroup, QueryQueue, StreamConnection

from .http1 import Http1
from .http2 import Http2

_HTTP2_START = b"PRI "


class HttpsConnection(StreamConnection):
    def __init__(self, group: ConnectionGroup, context: ssl.SSLContext | None) -> None:
        super().__init__(group, context)
        self._queries = QueryQueue(self)
        self._start = b""
        self._http: Http1 | Http2 | None = None

    def take(self, data: bytes) -> None:
        if self._http is None:
            data = self._start = self._start + data
            if len(data) < len(_HTTP2_START):
                return
            version = Http2 if data.startswith(_HTTP2_START) else Http1
            self._http, self._start = version(self, self._queries), b""
        http = self._http
        was_between_queries = not http.awaits_query()
        http.take(data)
        if was_between_queries and http.awaits_query() and not self.is_stalled():
            self.active = monotonic()
        self.go_on()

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
