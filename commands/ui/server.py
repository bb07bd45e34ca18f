"""The page's HTTP server. The document holds no data, and all else takes the key."""

import secrets
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

import msgspec

from corepy import ConfigError
from corepy.control.endpoint import ControlError
from corepy.kube import ApiError, DiscoveryError

from .. import terminal
from ..errors import CommandError
from ..report.page.document import live_page

Route = Callable[[dict[str, str]], object]

MAX_BODY = 16 << 10
FAILURES = (ApiError, CommandError, ConfigError, ControlError, DiscoveryError)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class PageServer(ThreadingTCPServer):
    """It has threads, for the clients of the cluster and of the control API block."""

    daemon_threads = allow_reuse_address = True

    def __init__(self, port: int, routes: Mapping[str, Route]) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.routes, self.page, self.key = routes, live_page().encode(), secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/#key={self.key}"


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # The tab was closed.
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        if self._is_foreign():
            self._refuse(HTTPStatus.FORBIDDEN, "open the address that corepy ui printed")
        elif self.path.partition("?")[0] == "/":
            self._send(HTTPStatus.OK, self.server.page, "text/html; charset=utf-8")
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "the page is at /")

    def do_POST(self) -> None:
        given, size = self.headers.get("Authorization", ""), self.headers.get("Content-Length", "")
        has_key = secrets.compare_digest(given.encode(), f"Bearer {self.server.key}".encode())
        if self._is_foreign() or not has_key:
            fix = "Open the whole address that corepy ui printed."
            self._refuse(HTTPStatus.FORBIDDEN, f"This page lacks the key. {fix}")
        elif self.path not in self.server.routes:
            self._refuse(HTTPStatus.NOT_FOUND, "there is no such route")
        elif not (size.isdecimal() and len(size) < 9 and int(size) <= MAX_BODY):
            self._refuse(HTTPStatus.BAD_REQUEST, f"the limit of a request is {MAX_BODY >> 10} KiB")
        else:
            self._call(self.server.routes[self.path], self.rfile.read(int(size)))

    def _is_foreign(self) -> bool:
        """Another site can point its own name at loopback. A tunnel may change the port."""
        host = self.headers.get("Host", "")
        is_loopback = host.partition(":")[0] in ("127.0.0.1", "localhost")
        return not is_loopback or self.headers.get("Origin") not in (None, f"http://{host}")

    def _call(self, route: Route, body: bytes) -> None:
        try:
            value = route(msgspec.json.decode(body, type=dict[str, str]))
        except (*FAILURES, ValueError, msgspec.DecodeError) as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except Exception:
            terminal.say_lines(traceback.format_exc().rstrip(), err=True)
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, "corepy ui failed; see its terminal")
        else:
            self._send(HTTPStatus.OK, msgspec.json.encode(terminal.without_secrets(value)))

    def _refuse(self, status: HTTPStatus, cause: str) -> None:
        self._send(status, msgspec.json.encode(terminal.without_secrets({"error": cause})))

    def _send(self, status: HTTPStatus, body: bytes, type: str = "application/json") -> None:
        self.send_response(status)
        for header in (*_HEADERS.items(), ("Content-Type", type), ("Content-Length", len(body))):
            self.send_header(header[0], str(header[1]))
        self.end_headers()
        self.wfile.write(body)
