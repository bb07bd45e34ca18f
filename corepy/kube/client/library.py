"""kubernetes-asyncio's ApiClient, for plugin authors and for the commands' requests."""

from typing import Any

import aiohttp
from kubernetes_asyncio.client import ApiClient, Configuration

from corepy import VERSION

from .transport import Transport

_LONGEST_EVENT = 1 << 22


async def api_client(transport: Transport) -> ApiClient:
    api = ApiClient(Configuration(host=transport.server))
    api.user_agent = f"corepy/{VERSION}"
    await api.rest_client.pool_manager.close()
    api.rest_client.pool_manager = _Session(transport)  # type: ignore[assignment]
    return api


class _Session:
    """In place of the library's session.

    That one takes keys only from files and never again, ignores networks in NO_PROXY, and looks
    the server up with aiodns, which may ask corepy itself.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport, self._host = transport, transport.server

    async def request(self, method: str, url: str, **details: Any) -> aiohttp.ClientResponse:
        path = url.removeprefix(self._host)
        return await self._transport.send(method, path, read_bufsize=_LONGEST_EVENT, **details)

    async def close(self) -> None:
        """The transport outlives any one user of the ApiClient."""
