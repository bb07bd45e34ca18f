"""Noticing the look-ups that get around `patch_resolver`, so that they fail the test."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from .stub import DNS_PORT, is_name

_LOOKUPS = {f"socket.get{x}" for x in ("addrinfo", "hostbyname", "hostbyaddr", "nameinfo")}
_SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg"}
_SCHEME_PORTS = {"http": 80, "https": 443}
_SOCKS_PORT = 1080

exempt = ContextVar("exempt", default=False)
"""Set around a call of the C library that is known to look nothing up."""


class BypassError(AssertionError):
    """Inside `patch_resolver`, a name was about to be looked up without corepy."""


@dataclass
class _Guard:
    server: tuple[str, int]
    proxies: dict[tuple[str | None, int], str]
    """The variable that named each."""
    seen: list[str] = field(default_factory=list)


_guards: list[_Guard] = []


@contextmanager
def guarded(server: tuple[str, int], proxies: dict[str, str]) -> Iterator[None]:
    """A bypass raises at once, and again at the end, for the code under test may catch it."""
    _add_audit_hook()
    _guards.append(guard := _Guard(server, dict(_places(proxies))))
    try:
        yield
    finally:
        _guards.pop(next(at for at, other in enumerate(_guards) if other is guard))
        if guard.seen and not isinstance(sys.exception(), BypassError):
            raise BypassError(guard.seen[0])


def check_proxy(host: Any, port: Any) -> None:
    for guard in _guards:
        if variable := guard.proxies.get((host, port)):
            cause = f"a client connected to the proxy of {variable}, which looks names up by itself"
            _refuse(f"{cause}; make the client inside the patch_resolver() block")


def check_destination(host: Any, port: Any) -> None:
    check_proxy(host, port)
    if _guards and port == DNS_PORT and all(x.server != (host, port) for x in _guards):
        _refuse(f"a query was sent to the name server {host}")


def _places(proxies: dict[str, str]) -> Iterator[tuple[tuple[str | None, int], str]]:
    for variable, value in proxies.items():
        with suppress(ValueError):
            url = urlsplit(value if "://" in value else f"http://{value}")
            port = url.port or _SCHEME_PORTS.get(url.scheme, _SOCKS_PORT)
            yield (url.hostname, port), variable


def _refuse(cause: str) -> None:
    message = f"{cause}. No record or fault acts on that; `corepy run` reaches more"
    for guard in _guards:
        guard.seen.append(message)
    raise BypassError(message)


@cache
def _add_audit_hook() -> None:
    """Python has no way to remove it again."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _guards:
        return
    if event in _SENDS and isinstance(arguments[1], tuple):
        host = arguments[1][0]
        check_destination(*arguments[1][:2])
        asks = is_name(host)
    elif event in _LOOKUPS and not exempt.get():
        host = arguments[0]
        asks = is_name(host) or event.endswith(("byaddr", "nameinfo"))
    else:
        return
    if asks and host != "localhost":
        _refuse(f"{event} asked the machine's resolver for {host!r}, through an earlier reference")
