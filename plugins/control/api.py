"""The routes of the JSON API."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

from corepy import ConfigError, decode_text

from . import fields
from .access import Access, RefusalError
from .base import NO_PODS
from .fault import Fault
from .listing import FILTERS, Filter, Listing
from .records import Override, read_record
from .scope import Scope
from .state import State, Table

MAX_BODY = 256 << 10
_BODY_SECONDS = 10
_MAX_LISTINGS = 3
"""Each keeps the entries that it began with from being freed."""
_STALLED_SECONDS = 10
_TABLES = ("records", "faults", "queries")
METHODS = {
    "records": ("GET", "POST", "DELETE"),
    "faults": ("GET", "POST", "DELETE"),
    "queries": ("GET", "DELETE"),
    "server": ("GET",),
    "openapi.json": ("GET",),
}
PATHS = [f"/{name}" for name in METHODS] + [f"/{name}/" for name in _TABLES]
RECORD_FIELDS = {"record": fields.text, "namespace": fields.namespace}


class Api:
    def __init__(
        self, state: State, access: Access, knows_pods: bool, about: Callable[[], object]
    ) -> None:
        self._state, self._access, self._knows_pods, self._about = state, access, knows_pods, about
        self._listings = asyncio.Semaphore(_MAX_LISTINGS)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            self._access.check(request)
            return await self._route(request)
        except RefusalError as refusal:
            return _json({"error": str(refusal)}, refusal.status, refusal.headers)
        except ValueError as error:
            return _json({"error": str(error)[:1000]}, 400)

    async def _route(self, request: web.BaseRequest) -> web.StreamResponse:
        name, _, id = request.path[1:].partition("/")
        allowed = ("GET", "DELETE") if id else METHODS[name]
        if request.method not in allowed:
            methods = ", ".join(allowed)
            raise RefusalError(405, f"this path takes only {methods}", {"Allow": methods})
        if (name, request.method) != ("queries", "GET") and request.query:
            raise ValueError(f"{request.method} /{name} takes no parameters")
        if name == "server":
            return _json(self._about())
        if name == "openapi.json":
            from .openapi import description

            return _json(description())
        if name == "queries":
            if id:
                raise RefusalError(404, "queries have no path of their own; use /queries?name=NAME")
            return await self._queries(request)
        table: Table[Any] = self._state.records if name == "records" else self._state.faults
        if id:
            return _item(request.method, table, id)
        if request.method == "GET":
            return _json(table.listing())
        if request.method == "DELETE":
            table.clear()
            return web.Response(status=204)
        body = await _read_object(request)
        item = _record(body) if name == "records" else Fault.of(fields.read(body, fields.FIELDS))
        if item.scope.namespace and not self._knows_pods:
            raise ValueError(NO_PODS)
        added = table.add(item)
        return _json({"id": added, **table.describe(item)}, 201, {"Location": f"/{name}/{added}"})

    async def _queries(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "DELETE":
            self._state.journal.clear()
            return web.Response(status=204)
        given = {word: value or None for word, value in request.query.items()}
        wanted = Filter(**fields.read(given, FILTERS))
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        async with self._listings:
            listing = Listing(self._state.journal.entries(wanted.after), wanted)
            with suppress(ConnectionError, TimeoutError):
                await response.prepare(request)
                async for piece in listing.pieces():
                    async with asyncio.timeout(_STALLED_SECONDS):
                        await response.write(piece)
                return response
        if request.transport:
            request.transport.abort()  # half a list must not pass for a whole one
        return response


def _item(method: str, table: Table[Any], text: str) -> web.Response:
    id = int(text) if text.isascii() and text.isdecimal() and len(text) < 20 else 0
    # A fault may run out just before its owner deletes it. That is no error.
    if method == "DELETE" and 0 < id <= table.last_id:
        table.remove(id)
        return web.Response(status=204)
    if (found := table.get(id)) is None:
        raise RefusalError(404, f"nothing has the id {text!r:.100}")
    return _json(found)


async def _read_object(request: web.BaseRequest) -> dict[str, object]:
    data = b""
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
                request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            while len(data) <= MAX_BODY and (chunk := await request.content.readany()):
                data += chunk
    except TimeoutError:
        raise RefusalError(408, f"the body took over {_BODY_SECONDS} s") from None
    except (ConnectionError, web.RequestPayloadError):
        raise ValueError("the body is cut off or damaged") from None
    if len(data) > MAX_BODY:
        raise RefusalError(413, f"the body is larger than {MAX_BODY >> 10} KiB")
    try:
        return msgspec.json.decode(decode_text(data, "body"), type=dict[str, object])
    except (msgspec.DecodeError, ConfigError, RecursionError) as error:
        raise ValueError(f"the body is not a JSON object: {error}") from None


def _record(body: Mapping[str, object]) -> Override:
    values = fields.read(body, RECORD_FIELDS)
    if not (line := values.get("record")):
        raise ValueError('the record is missing; send {"record": "a.example. 5 IN A 192.0.2.9"}')
    return Override(read_record(line), Scope(values.get("namespace")))


def _json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(value) + b"\n"
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")
