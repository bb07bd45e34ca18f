"""Connections to an API server: every request gets its credentials, limits and metrics here."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any, cast
from urllib.parse import urlsplit

import aiohttp

from corepy import VERSION

from . import metrics
from .credentials import Credentials
from .proxy import SOCKS, proxy_for
from .replies import BROKEN, explain_failure, read_refusal
from .throttle import Throttle


class Transport:
    def __init__(self, credentials: Credentials, throttle: Throttle) -> None:
        self.credentials, self._throttle = credentials, throttle
        self._sessions: dict[str | None, aiohttp.ClientSession] = {}

    @property
    def server(self) -> str:
        return self.credentials.profile.server

    @property
    def host(self) -> str:
        return urlsplit(self.server).netloc

    async def send(
        self, method: str, path: str, headers: dict[str, str], **details: Any
    ) -> aiohttp.ClientResponse:
        """The reply, whatever its status, with its body not yet read. Raises ApiError."""
        delay = self._throttle.reserve(time.monotonic())
        metrics.THROTTLE_DURATION.labels(method, self.host).observe(delay)
        await asyncio.sleep(delay)
        session, route = await self._route(headers)
        async with self._throttle.slot:
            began, code = time.monotonic(), "<error>"
            try:
                response = await session().request(
                    method,
                    self.server + path,
                    allow_redirects=False,
                    raise_for_status=False,
                    **route,
                    **details,
                )
                code = str(response.status)
            except (*BROKEN, ValueError) as error:
                raise explain_failure(self.server, error) from error
            finally:
                metrics.REQUESTS.labels(code, method, self.host).inc()
                metrics.REQUEST_DURATION.labels(method, self.host).observe(time.monotonic() - began)
        if response.status == 401:
            self.credentials.rejected()
        return response

    async def upgrade(self, path: str, protocol: str) -> aiohttp.ClientWebSocketResponse:
        """A WebSocket. Raises ApiError."""
        session, route = await self._route({})
        try:
            socket = await session().ws_connect(self.server + path, protocols=[protocol], **route)
        except (*BROKEN, ValueError) as error:
            raise explain_failure(self.server, error) from error
        return cast(aiohttp.ClientWebSocketResponse, socket)

    async def _route(
        self, headers: dict[str, str]
    ) -> tuple[Callable[[], aiohttp.ClientSession], dict[str, Any]]:
        """The session, which may fail to open, and the credentials and proxy of a request."""
        own_headers, tls = await self.credentials.current()
        profile = self.credentials.profile
        proxy = profile.proxy or proxy_for(profile.server)
        socks = proxy if proxy and proxy.partition(":")[0] in SOCKS else None
        return partial(self._session, socks), {
            "headers": [*headers.items(), *own_headers],
            "ssl": tls,
            "server_hostname": profile.server_name,
            "proxy": None if socks else proxy,
        }

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def _session(self, socks: str | None) -> aiohttp.ClientSession:
        if socks not in self._sessions:
            self._sessions[socks] = aiohttp.ClientSession(
                connector=_connector(socks),
                cookie_jar=aiohttp.DummyCookieJar(),
                raise_for_status=_refuse,
                headers={
                    "Accept": "application/json, */*",
                    "Accept-Encoding": "identity",
                    "User-Agent": f"corepy/{VERSION}",
                },
            )
        return self._sessions[socks]


async def _refuse(response: aiohttp.ClientResponse) -> None:
    """For `upgrade`: aiohttp would report a refused handshake without the server's reason."""
    if response.status >= 400:
        async with response:
            raise await read_refusal(response)


def _connector(socks: str | None) -> aiohttp.BaseConnector:
    if socks is None:
        # aiohttp would choose aiodns, which has its own idea of where to ask, and a cache.
        return aiohttp.TCPConnector(resolver=aiohttp.ThreadedResolver(), use_dns_cache=False)
    try:
        import aiohttp_socks as library
    except ImportError:
        raise ValueError("a SOCKS proxy needs the package aiohttp-socks; install it") from None

    class Connector(library.ProxyConnector):
        async def connect(self, *arguments: Any, **details: Any) -> Any:
            try:
                return await super().connect(*arguments, **details)
            except (
                library.ProxyError,
                library.ProxyConnectionError,
                library.ProxyTimeoutError,
            ) as error:
                raise aiohttp.ClientConnectionError(f"the proxy failed: {error}") from None

    return Connector.from_url(socks.replace("socks5h:", "socks5:", 1), rdns=True)
