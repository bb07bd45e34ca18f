"""One server's `control` API."""

import http.client
import json
from contextlib import AbstractContextManager, closing
from typing import Any

from ..corefile.values import parse_address
from ..redaction import mark_secret


class ControlError(Exception):
    """A server refused a call, or could not be reached. Then `status` is None."""

    def __init__(self, message: str, status: int | None = None, body: Any = None) -> None:
        super().__init__(message)
        self.status, self.body = status, body or {}


class Endpoint:
    """It uses no proxy, and with an IP address no resolver: the test may be bending that."""

    def __init__(self, label: str, address: str, token: str | None, timeout: float) -> None:
        self.label, self._timeout = label, timeout
        host, self._port = parse_address(address.removeprefix("http://").rstrip("/"))
        self.host = host or "127.0.0.1"
        self._headers = {}
        if token:
            mark_secret(token := token.strip())
            if not (token.isascii() and token.isprintable()):
                raise ControlError("the token is not one line of ASCII text")
            self._headers["Authorization"] = f"Bearer {token}"

    def listing(self, path: str) -> list[dict[str, Any]]:
        found = self.call("GET", path)
        items = found if isinstance(found, list) else [found]
        if not all(isinstance(item, dict) for item in items):
            raise ControlError(f"{self.label}: this is not the control API")
        return [item | {"server": self.label} for item in items]

    def call(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        headers = self._headers | ({"Content-Type": "application/json"} if body is not None else {})
        sent = json.dumps(body, default=str) if body is not None else None
        try:
            with self._connection() as link:
                link.request(method, path, sent, headers)
                reply = link.getresponse()
                status, data = reply.status, reply.read()
        except (OSError, http.client.HTTPException) as error:
            fix = "is corepy running, with control in its Corefile?"
            raise ControlError(f"{self.label}: no answer ({error}); {fix}") from None
        if status == http.client.NO_CONTENT:
            return None
        try:
            value = json.loads(data)
            if status < http.client.MULTIPLE_CHOICES:
                return value
            cause = value["error"]
        except (ValueError, LookupError, TypeError):
            value, cause = None, f"this is not the control API: it answered {status} {data[:100]!r}"
        raise ControlError(f"{self.label}: {cause}", status, value)

    def _connection(self) -> AbstractContextManager[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection(self.host, self._port, timeout=self._timeout))
