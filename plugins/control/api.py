"""The routes of the JSON API."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from aiohttp import web

from corepy import ConfigError, Record, decode_text, parse_duration, parse_record, suggest

from . import fields
from .access import Access, RefusalError
from .base import NO_PODS
from .fault import Fault
from .journal import Filter
from .state import State, Table

MAX_BODY = 256 << 10
DEFAULT_TTL = 5
_BODY_SECONDS = 10
_SLICE_SECONDS = 0.002
_METHODS = {
    "records": ("GET", "POST", "DELETE"),
    "faults": ("GET", "POST", "DELETE"),
    "queries": ("GET", "DELETE"),
}
PATHS = [f"/{name}{below}" for name in _METHODS for below in ("", "/")]


class Api:
    def __init__(self, state: State, access: Access, knows_pods: bool) -> None:
        self._state, self._access, self._knows_pods = state, access, knows_pods

    async def handle(self, request: web.BaseRequest) -> web.Response:
        try:
            self._access.check(request)
            return await self._route(request)
        except RefusalError as refusal:
            return _json({"error": str(refusal)}, refusal.status, refusal.headers)
        except ValueError as error:
            return _json({"error": str(error)[:1000]}, 400)

    async def _route(self, request: web.BaseRequest) -> web.Response:
        name, _, id = request.path[1:].partition("/")
        allowed = ("GET", "DELETE") if id else _METHODS[name]
        if request.method not in allowed:
            methods = ", ".join(allowed)
            raise RefusalError(405, f"this path takes only {methods}", {"Allow": methods})
        if (name, request.method) != ("queries", "GET") and request.query:
            raise ValueError(f"{request.method} /{name} takes no parameters")
        if name == "queries":
            if id:
                raise RefusalError(404, "queries have no ids; use /queries?name=NAME")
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
        added = table.add(_record(body) if name == "records" else self._fault(body))
        return _json(table.describe(added), 201, {"Location": f"/{name}/{added}"})

    def _fault(self, body: Mapping[str, object]) -> Fault:
        fault = Fault(**_read_fields(body, fields.FIELDS))
        if fault.namespace and not self._knows_pods:
            raise ValueError(NO_PODS)
        return fault

    async def _queries(self, request: web.BaseRequest) -> web.Response:
        if request.method == "DELETE":
            self._state.journal.clear()
            return web.Response(status=204)
        given = {word: value or None for word, value in request.query.items()}
        wanted = Filter(**_read_fields(given, _FILTERS))
        found, rested = [], time.monotonic()
        for entry in self._state.journal.entries():
            if wanted.takes(entry):
                found.append(entry.describe())
            if time.monotonic() - rested > _SLICE_SECONDS:
                await asyncio.sleep(0)  # queries must not wait for a long listing
                rested = time.monotonic()
        return _json(found)


def _item(method: str, table: Table[Any], text: str) -> web.Response:
    id = int(text) if text.isascii() and text.isdecimal() and len(text) < 20 else 0
    # A fault may run out just before its owner deletes it. That is no error.
    if method == "DELETE" and 0 < id <= table.last_id:
        table.remove(id)
        return web.Response(status=204)
    table.sweep()
    if id not in table.items:
        raise RefusalError(404, f"nothing has the id {text!r:.100}")
    return _json(table.describe(id))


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


def _read_fields(
    given: Mapping[str, object], readers: Mapping[str, Callable[[object], Any]]
) -> dict[str, Any]:
    values = {}
    for word, value in given.items():
        if word not in readers:
            raise ValueError(f"unknown field {word!r:.100}; {suggest(word, readers)}")
        try:
            if value is not None:
                values[word] = readers[word](value)
        except ValueError as error:
            raise ValueError(f"{word}: {error}") from None
    return values


def _record(body: Mapping[str, object]) -> Record:
    if not (line := _read_fields(body, {"record": fields.text}).get("record")):
        raise ValueError('the record is missing; send {"record": "a.example. 5 IN A 192.0.2.9"}')
    return parse_record(line, ".", DEFAULT_TTL)


def _moment(value: object) -> float:
    if (seconds := fields.number(value)) is not None:
        return seconds
    with suppress(ValueError):
        return time.time() - parse_duration(str(value))
    with suppress(ValueError):
        # The + of a time zone arrives as a space unless the client escaped it.
        moment = datetime.fromisoformat(re.sub(r"(?<=:\d\d)([.\d]*) ", r"\1+", str(value)))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise ValueError(f"{value!r:.100} is not Unix seconds, an RFC 3339 time or an age such as 30s")


_FILTERS: dict[str, Callable[[object], Any]] = {
    "name": fields.name,
    "type": fields.query_type,
    "client": fields.network,
    "since": _moment,
}


def _json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(value) + b"\n"
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")
