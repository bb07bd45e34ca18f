"""One request of DNS over HTTPS (RFC 8484), whichever version of HTTP carries it."""

import base64
import re
from http import HTTPStatus
from urllib.parse import parse_qs

from corepy import Counter, QueryQueue, Response, SingleReply, WireError, parse_query

from ..shared.transports.http import Headers, Respond

_PATH = "/dns-query"
_BASE64URL = re.compile(r"[A-Za-z0-9_-]*={0,2}")
_MAX_MESSAGE = 65535
_SHORT_AGE, _MAX_AGE = 5, 3600
_RESPONSES = Counter(
    "coredns_dns_https_responses_total", "DoH responses by HTTP status.", ("server", "status")
)


class DohRequest(SingleReply):
    needs_body = True

    def __init__(self, method: bytes, target: bytes, server: str, respond: Respond) -> None:
        self._method, self._target = method, target.decode("latin-1")
        self._server, self._respond = server, respond
        self._query = b""

    @property
    def size(self) -> int:
        return len(self._target) + len(self._query)

    def add(self, data: bytes) -> None:
        """More of the body. Of one that is too long, only enough is kept to tell so."""
        if len(self._query) <= _MAX_MESSAGE:
            self._query += data

    def submit(self, queries: QueryQueue) -> None:
        """The request is whole."""
        path, _, parameters = self._target.partition("?")
        if not path.startswith("/"):  # the absolute form, as a proxy may send it
            path = "/" + path.partition("://")[2].partition("/")[2]
        if path != _PATH:
            self._fail(HTTPStatus.NOT_FOUND, "DNS is served at " + _PATH)
            return
        if self._method == b"GET":
            self._query = _decode(parse_qs(parameters).get("dns", []))
        elif self._method != b"POST":
            self._query = b""
        queries.add(self._query, self)

    def reject(self) -> None:
        self._fail(HTTPStatus.BAD_REQUEST, "invalid request")

    def send(self, reply: bytes) -> None:
        if not reply:
            self._fail(HTTPStatus.INTERNAL_SERVER_ERROR, "No response")
            return
        age = f"max-age={_max_age(self._query, reply)}"
        headers = [("content-type", "application/dns-message"), ("cache-control", age)]
        self._finish(HTTPStatus.OK, headers, reply)

    def _fail(self, status: int, text: str) -> None:
        body = b"" if self._method == b"HEAD" else f"{text}\n".encode()
        self._finish(status, [("content-type", "text/plain; charset=utf-8")], body)

    def _finish(self, status: int, headers: Headers, body: bytes) -> None:
        _RESPONSES.labels(self._server, str(int(status))).inc()
        self._respond(int(status), [*headers, ("content-length", str(len(body)))], body)


def _decode(values: list[str]) -> bytes:
    """The query in the one `dns` parameter, or else nothing."""
    if len(values) != 1 or not _BASE64URL.fullmatch(values[0]):
        return b""
    try:
        return base64.urlsafe_b64decode(values[0].rstrip("=") + "==")
    except ValueError:
        return b""


def _max_age(query: bytes, reply: bytes) -> int:
    """The lowest TTL. A failure, a referral or a reply with no record is kept only briefly."""
    try:
        response = Response.from_wire(reply, parse_query(query))
    except WireError:
        return _SHORT_AGE
    if response.kind in ("answer", "nodata", "nxdomain") and response.body.data:
        return min(response.body.min_ttl, _MAX_AGE)
    return _SHORT_AGE
