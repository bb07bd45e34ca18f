"""Talking to an API server: kubeconfigs, credentials and requests."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ..errors import ApiError
from ..source import Source
from .credentials import Credentials
from .refs import API_VERSIONS, Object, Ref
from .replies import Page
from .requests import KubeClient
from .throttle import Throttle
from .transport import Transport

__all__ = ["API_VERSIONS", "ApiError", "KubeClient", "Object", "Page", "Ref", "connect"]


@asynccontextmanager
async def connect(
    source: Source, *, in_cluster: bool = False, connect_timeout: float = 15
) -> AsyncIterator[KubeClient]:
    """A client for the source: see `Credentials`. Nothing is sent until the first request.

    A command's requests go through kubernetes-asyncio. The server's, with `in_cluster`, do not,
    so that a pod never loads the library.
    """
    transport = Transport(Credentials(source, in_cluster=in_cluster), Throttle(source))
    try:
        yield KubeClient(transport, connect_timeout, lean=in_cluster)
    finally:
        await transport.close()
