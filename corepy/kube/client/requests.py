"""Requests to the API server, as JSON."""

import asyncio
import contextlib
import itertools
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode

import aiohttp
import msgspec

from ..errors import ApiError
from ..kinds import ANY_VERSION, Location, root_of
from .execution import converse
from .portforward import PROTOCOL, PortForward
from .refs import Object, Ref
from .replies import BROKEN, UNREADABLE, Discovery, Page, explain_failure, read_refusal
from .transport import Transport

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient

T = TypeVar("T")
Params = Mapping[str, str | int]

READ_TIMEOUT = 65
"""Seconds of silence. The API server gives up on a request after 60."""
ATTEMPTS = 5
"""For a request that the server turns away with a time to come back."""
PAGE_BYTES = 1 << 20
"""Pages are sized to about this, so that one is quick to split and small to hold."""
MAX_PAGE_BYTES = 8 << 20
"""A larger page is broken off and asked for in parts. Each ConfigMap in one may have 1 MiB."""
FIRST_PAGE, LARGEST_PAGE = 100, 1000
_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"


class KubeClient:
    """Every failure is an ApiError."""

    def __init__(self, transport: Transport, connect_timeout: float, *, lean: bool) -> None:
        """A `lean` one makes its requests without kubernetes-asyncio."""
        self._transport, self._connect_timeout, self._lean = transport, connect_timeout, lean
        self._api: ApiClient | None = None
        self._discovered: dict[str, Discovery] = {}
        self._discovering: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.context = transport.credentials.profile.context
        self.namespace = transport.credentials.profile.namespace
        """The context's default namespace."""

    @property
    def server(self) -> str:
        return self._transport.server

    async def api_client(self) -> "ApiClient":
        """kubernetes-asyncio's client, with the same credentials. Loading it takes 40 MiB."""
        from .library import api_client

        self._api = self._api or await api_client(self._transport)
        return self._api

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Params | None = None,
        body: object = None,
        content_type: str | None = None,
    ) -> Any:
        """Send `body` as JSON. Return the decoded reply, or its text if it is a pod's log."""
        reply, media_type = await self._fetch(method, path, params, body, content_type)
        if media_type == "text/plain":
            return reply.decode(errors="replace")
        return self._decode(reply, object) if reply else None

    async def get(self, ref: Ref, *, metadata_only: bool = False) -> Object | None:
        """None if there is no such object."""
        try:
            reply, _ = await self._fetch(
                "GET", ref.path, accept=_METADATA.format("") * metadata_only
            )
            return self._decode(reply, dict)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def find(
        self, kind: str, namespace: str = "", *, metadata_only: bool = False, **params: str
    ) -> list[Object]:
        """The objects of one namespace, or of all. `params` are such as `labelSelector`."""
        pages = self.pages(Ref(kind, namespace).collection, params, metadata_only=metadata_only)
        return [self._decode(bytes(raw), dict) async for page in pages for raw in page.items or ()]

    async def find_if_allowed(self, kind: str, namespace: str = "", **params: str) -> list[Object]:
        try:
            return await self.find(kind, namespace, metadata_only=False, **params)
        except ApiError as error:
            if error.status == 403:
                return []
            raise

    async def pages(
        self, path: str, params: Params | None = None, *, metadata_only: bool = False
    ) -> AsyncIterator[Page]:
        """One consistent listing of a collection, page by page, with its items not decoded."""
        query = {"limit": FIRST_PAGE, **(params or {})}
        accept = _METADATA.format("List") * metadata_only
        while True:
            most = MAX_PAGE_BYTES if query["limit"] != 1 else math.inf
            reply, _ = await self._fetch("GET", path, query, most=most, accept=accept)
            if len(reply) > most:
                query["limit"] = max(1, int(query["limit"]) // 10)
                continue
            page = self._decode(reply, Page)
            yield page
            if not page.metadata.next_page:
                return
            fitting = PAGE_BYTES * len(page.items or ()) // len(reply)
            query["limit"] = max(1, min(fitting, LARGEST_PAGE)) if page.items else FIRST_PAGE
            query["continue"] = page.metadata.next_page

    async def locate(self, api_version: str, kind: str) -> Location | None:
        """Where a kind is served; None if it is not. With GROUP/*, in the preferred version."""
        group, _, version = api_version.rpartition("/")
        versions = [api_version]
        if version == ANY_VERSION:
            groups = [x for x in (await self._discover("/apis")).groups or () if x.name == group]
            served = [each for x in groups for each in (x.preferred_version, *(x.versions or ()))]
            versions = list(dict.fromkeys(each.group_version for each in served if each))
        for each in versions:
            for resource in (await self._discover(root_of(each))).resources or ():
                if resource.kind == kind and "/" not in resource.name:
                    return Location(each, resource.name)
        return None

    async def objects(self, api_version: str, kind: str) -> list[dict[str, Any]]:
        """All objects of a kind, in all namespaces. There are none if it is not served."""
        if (location := await self.locate(api_version, kind)) is None:
            return []
        return [
            self._decode(bytes(raw), dict) | {"apiVersion": location.api_version, "kind": kind}
            async for page in self.pages(location.path)
            for raw in page.items or ()
        ]

    async def port_forward(self, namespace: str, pod: str, port: int) -> PortForward:
        """It takes the right to get pods/portforward, and from Kubernetes 1.35 on to create it."""
        path = f"/api/v1/namespaces/{namespace}/pods/{pod}/portforward?ports={port}"
        return PortForward(await self._transport.upgrade(path, PROTOCOL), self.server)

    async def execute(self, pod: Ref, container: str, command: list[str], line: bytes) -> bytes:
        """Give a command one line, and return the end of its output. It takes pods/exec."""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), "true")
        query = {"container": container, "command": command, **streams}
        path = f"{pod.path}/exec?{urlencode(query, doseq=True)}"
        return await converse(await self._transport.upgrade(path, PROTOCOL), self.server, line)

    async def _discover(self, path: str) -> Discovery:
        """Those who ask at the same time share one request."""
        before = self._discovered.get(path)
        async with self._discovering[path]:
            if self._discovered.get(path) is before:
                try:
                    found = self._decode((await self._fetch("GET", path))[0], Discovery)
                except ApiError as error:
                    if error.status != 404:
                        raise
                    found = Discovery("")
                self._discovered[path] = found
        return self._discovered[path]

    @contextlib.asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        params: Params | None = None,
        body: object = None,
        content_type: str | None = None,
        silence: float = READ_TIMEOUT,
        *,
        accept: str = "",
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """One attempt at a request, whose reply is read as it comes."""
        headers = {} if body is None else {"Content-Type": content_type or "application/json"}
        headers |= {"Accept": accept} if accept else {}
        timeout = aiohttp.ClientTimeout(sock_connect=self._connect_timeout, sock_read=silence)
        if self._lean:
            data = None if body is None else msgspec.json.encode(body)
            details = {"params": params, "data": data, "timeout": timeout}
            response = await self._transport.send(method, path, headers, **details)
        else:
            response = await (await self.api_client()).call_api(
                path,
                method,
                query_params=list((params or {}).items()),
                header_params=headers,
                body=msgspec.to_builtins(body),
                _preload_content=False,  # The library's models are slow, and lack custom kinds.
                _request_timeout=timeout,
            )
        try:
            async with response:
                if response.status >= 300:
                    raise await read_refusal(response)
                yield response
        except BROKEN as error:
            raise explain_failure(self.server, error) from error

    async def _fetch(
        self, method: str, path: str, *sent: Any, most: float = math.inf, accept: str = ""
    ) -> tuple[bytes, str]:
        """A reply, cut off once past `most` bytes, and its media type. `sent` is as for `open`."""
        attempts = itertools.count(1)
        while True:
            try:
                async with self.open(method, path, *sent, accept=accept) as response:
                    reply = bytearray()
                    while len(reply) <= most and (chunk := await response.content.readany()):
                        reply += chunk
                    return bytes(reply), response.content_type
            except ApiError as error:
                # These two statuses say that nothing was done, so even a write may be repeated.
                allowed = {429: ATTEMPTS, 401: 2}.get(error.status, 1)
                if next(attempts) >= allowed:
                    raise
                await asyncio.sleep(error.retry_after)

    def _decode(self, reply: bytes, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(reply, type=shape)
        except UNREADABLE as error:
            raise ApiError(
                0, f"{self.server} does not answer like an API server: {error}"
            ) from None
