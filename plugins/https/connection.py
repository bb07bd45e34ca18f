"""A client of DNS over HTTPS. Its first bytes tell the version of HTTP, with TLS or without."""

from corepy import QueryQueue

from ..shared.transports.http import HttpConnection, HttpVersion, Respond
from ..shared.transports.http2 import Http2
from .http1 import Http1
from .request import DohRequest

MAX_STREAMS = 250
_HTTP2_START = b"PRI "


class HttpsConnection(HttpConnection):
    def choose_version(self, start: bytes, queries: QueryQueue) -> HttpVersion | None:
        if len(start) < len(_HTTP2_START):
            return None
        if start.startswith(_HTTP2_START):
            return Http2(self, queries, self._begin, MAX_STREAMS)
        return Http1(self, queries)

    def _begin(self, headers: dict[bytes, bytes], respond: Respond) -> DohRequest:
        method, target = headers.get(b":method", b""), headers.get(b":path", b"")
        return DohRequest(method, target, self.local.server, respond)
