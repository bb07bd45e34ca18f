"""Who may use the API. A web page in a browser on the same machine must not."""

import hmac
from dataclasses import dataclass
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from aiohttp import web


class RefusalError(Exception):
    def __init__(self, status: int, cause: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(cause)
        self.status, self.headers = status, headers


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _host_in(authority: str) -> str:
    try:
        parts = urlsplit("//" + authority)
        plain = parts.netloc == authority and "@" not in authority and parts.port != 0
    except ValueError:
        return ""
    return (parts.hostname or "").removesuffix(".") if plain else ""


@dataclass(frozen=True)
class Access:
    token: str | None
    hosts: frozenset[str]
    """Names that lead to this server, besides localhost."""

    def check(self, request: "web.BaseRequest") -> None:
        # Any port will do, for a port-forward has its own.
        authority = request.headers.get("Host", "")
        host = _host_in(authority)
        if not (is_loopback(host) or host in self.hosts or (self.token and _is_address(host))):
            fix = "use localhost, or name it with allow_host"
            raise RefusalError(403, f"the Host {authority!r:.300} is not this server's; {fix}")
        for origin in request.headers.getall("Origin", []):
            if origin != f"http://{authority}":
                raise RefusalError(403, f"the Origin {origin!r:.300} is foreign")
        if self.token is not None:
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            matches = hmac.compare_digest(
                given.strip().encode(errors="replace"), self.token.encode()
            )
            if scheme.lower() != "bearer" or not matches:
                cause = "the token is missing or wrong; send Authorization: Bearer TOKEN"
                raise RefusalError(401, cause, {"WWW-Authenticate": "Bearer"})
        if (request.method == "POST" or request.body_exists) and (
            request.content_type != "application/json"
        ):
            raise RefusalError(415, "the body must be sent as Content-Type: application/json")
