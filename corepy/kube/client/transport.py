"""Connections to an API server: every request gets its credentials, limits and metrics here."""

import asyncio
import time
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from corepy import VERSION

from . import metrics
from .credentials import Credentials
from .proxy import SOCKS, proxy_for
from .replies import BROKEN, explain_failure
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
        own_headers, tls = await self.credentials.current()
        async with self._throttle.slot:
            profile, began, code = self.credentials.profile, time.monotonic(), "<error>"
            proxy = profile.proxy or proxy_for(profile.server)
            socks = proxy if proxy and proxy.partition(":")[0] in SOCKS else None
            try:
                response = await self._session(socks).request(
                    method,
                    profile.server + path,
                    headers=[*headers.items(), *own_headers],
                    ssl=tls,
                    server_hostname=profile.server_name,
                    proxy=None if socks else proxy,
                    allow_redirects=False,
                    **details,
                )
                code = str(response.status)
            except (*BROKEN, ValueError) as error:
                raise explain_failure(profile.server, error) from error
            finally:
                metrics.REQUESTS.labels(code, method, self.host).inc()
                metrics.REQUEST_DURATION.labels(method, self.host).observe(time.monotonic() - began)
        if response.status == 401:
            self.credentials.rejected()
        return response

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def _session(self, socks: str | None) -> aiohttp.ClientSession:
        if socks not in self._sessions:
            self._sessions[socks] = aiohttp.ClientSession(
                connector=_connector(socks),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={
                    "Accept": "application/json, */*",
                    "Accept-Encoding": "identity",
                    "User-Agent": f"corepy/{VERSION}",
                },
            )
        return self._sessions[socks]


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
