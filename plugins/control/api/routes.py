"""The routes of the JSON API. The OpenAPI description is made from the same table."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import msgspec
from aiohttp import web

from corepy import ConfigError, Host, QueryTrace, decode_text, hide_secrets
from corepy.control import fields
from corepy.control.fault import Namespace, read_fault
from corepy.control.record import read_override
from corepy.control.summary import Summary

from ..injector import NO_PODS, NO_SERVICES
from ..journal.evidence import Subject, summarise
from ..journal.listing import Filter, Listing
from ..rules.fault import Fault
from ..rules.records import Override
from ..rules.scope import Scope
from ..rules.tables import Table
from ..state import Reload, Server, State
from .access import Access, RefusalError
from .trace import Question, trace

MAX_BODY = 256 << 10
_BODY_SECONDS = 10
_MAX_LISTINGS = 3
"""Each keeps the entries that it began with from being freed."""
_STALLED_SECONDS = 10


class NewRecord(msgspec.Struct):
    record: Annotated[
        str,
        fields.declare(
            "A zone-file line, such as: a.example A 192.0.2.9", "LINE", fields.read_text
        ),
    ] = ""
    namespace: Namespace = None


class Api:
    """A handler gives what is sent as JSON, None for no body, or a response of its own."""

    def __init__(
        self,
        state: State,
        access: Access,
        knows_pods: bool,
        about: Callable[[], Server],
        host: Host,
    ) -> None:
        self._state, self._access, self._knows_pods, self._about = state, access, knows_pods, about
        self._listings = asyncio.Semaphore(_MAX_LISTINGS)
        self._host = host

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            self._access.check(request)
            route = _route(request)
            if request.query and not route.parameters:
                raise ValueError(f"{route.method} {route.path} takes no parameters")
            reply = await route.handler(self, request)
        except RefusalError as refusal:
            return _json({"error": str(refusal)}, refusal.status, refusal.headers)
        except ValueError as error:
            return _json({"error": str(error)[:1000]}, 400)
        if isinstance(reply, web.StreamResponse):
            return reply
        return web.Response(status=route.status) if reply is None else _json(reply, route.status)

    def _table(self, request: web.BaseRequest) -> Table[Any]:
        return self._state.records if request.path.startswith("/records") else self._state.faults

    async def list_rules(self, request: web.BaseRequest) -> object:
        return self._table(request).listing()

    async def clear_rules(self, request: web.BaseRequest) -> None:
        self._table(request).clear()

    async def get_rule(self, request: web.BaseRequest) -> object:
        table, id = self._table(request), _id(request)
        if found := table.get(id):
            return found
        return _json({"error": str(_no_such_id(request)), **table.remains(id)}, 404)

    async def remove_rule(self, request: web.BaseRequest) -> None:
        # A fault may run out just before its owner deletes it. That is no error.
        if not self._table(request).gave_out(_id(request)):
            raise _no_such_id(request)
        self._table(request).remove(_id(request))

    async def add_record(self, request: web.BaseRequest) -> web.Response:
        new = fields.read_struct(NewRecord, await _read_object(request))
        if not new.record:
            raise ValueError('the record is missing; send {"record": "a.example A 192.0.2.9"}')
        return self._add(request, Override(read_override(new.record), Scope(new.namespace)))

    async def add_fault(self, request: web.BaseRequest) -> web.Response:
        return self._add(request, Fault(read_fault(await _read_object(request))))

    def _add(self, request: web.BaseRequest, rule: Override | Fault) -> web.Response:
        if rule.scope.namespace and not self._knows_pods:
            raise ValueError(NO_PODS)
        if isinstance(rule, Fault) and rule.name.service and not self._knows_pods:
            raise ValueError(NO_SERVICES)
        table = self._table(request)
        id = table.add(rule)
        location = f"{request.path.rstrip('/')}/{id}"
        return _json({"id": id, **table.describe(rule)}, 201, {"Location": location})

    async def list_queries(self, request: web.BaseRequest) -> web.StreamResponse:
        wanted = fields.read_struct(Filter, {word: v or None for word, v in request.query.items()})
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

    async def summarise(self, request: web.BaseRequest) -> Summary:
        scope = fields.read_struct(Subject, {word: v or None for word, v in request.query.items()})
        return await summarise(self._state.journal, self._host, scope.namespace)

    async def clear_queries(self, request: web.BaseRequest) -> None:
        self._state.journal.clear()

    async def trace_query(self, request: web.BaseRequest) -> QueryTrace:
        asked = fields.read_struct(Question, await _read_object(request))
        return await trace(self._host.configuration, asked)

    async def describe_server(self, request: web.BaseRequest) -> Server:
        return self._about()

    async def reload(self, request: web.BaseRequest) -> Reload:
        host = self._host
        if await host.sources.changed():
            host.request_reload()
        running = host.configuration.sources if host.configuration else host.sources
        begun = host.reload_wanted or not (host.sources is running or host.sources.failure)
        scripts = {path: x for path, x in running.digests().items() if path.endswith(".py")}
        return Reload(begun, scripts, hide_secrets(host.sources.failure))

    async def describe_api(self, request: web.BaseRequest) -> object:
        from .openapi import description

        return description(ROUTES, NewRecord)


class Route(NamedTuple):
    method: str
    path: str
    handler: Callable[[Api, web.BaseRequest], Awaitable[object]]
    operation: str
    summary: str
    status: int = 200
    reply: str = ""
    """The name of a schema, with [] behind it for a list."""
    body: str = ""
    parameters: type[msgspec.Struct] | None = None


def _rule_routes(kind: str, add: Callable[..., Awaitable[object]]) -> list[Route]:
    noun = kind.lower()
    every, one = f"/{noun}s", f"/{noun}s/{{id}}"
    return [
        Route(
            "GET", every, Api.list_rules, f"list{kind}s", "List those in force.", 200, kind + "[]"
        ),
        Route("POST", every, add, f"add{kind}", f"Add a {noun}.", 201, kind, "New" + kind),
        Route("DELETE", every, Api.clear_rules, f"clear{kind}s", "Remove all with an id.", 204),
        Route("GET", one, Api.get_rule, f"get{kind}", f"Give one {noun}.", 200, kind),
        Route("DELETE", one, Api.remove_rule, f"remove{kind}", f"Remove one {noun}.", 204),
    ]


ROUTES = [
    *_rule_routes("Record", Api.add_record),
    *_rule_routes("Fault", Api.add_fault),
    Route(
        "GET",
        "/queries",
        Api.list_queries,
        "listQueries",
        "List the journal, oldest first.",
        reply="Query[]",
        parameters=Filter,
    ),
    Route("DELETE", "/queries", Api.clear_queries, "clearQueries", "Empty the journal.", 204),
    Route(
        "GET",
        "/summary",
        Api.summarise,
        "getSummary",
        "Sum up the queries of each workload.",
        reply="Summary",
        parameters=Subject,
    ),
    Route(
        "POST", "/trace", Api.trace_query, "trace", "Trace a query.", 200, "QueryTrace", "Question"
    ),
    Route("GET", "/server", Api.describe_server, "getServer", "Describe it.", 200, "Server"),
    Route("POST", "/reload", Api.reload, "reload", "Reload if files have changed.", 200, "Reload"),
    Route("GET", "/openapi.json", Api.describe_api, "getOpenApi", "Describe the API.", 200, "Api"),
]
PATHS = {route.path.removesuffix("{id}") for route in ROUTES} | {"/queries/"}


def _route(request: web.BaseRequest) -> Route:
    name, _, id = request.path[1:].partition("/")
    if id and name == "queries":
        raise RefusalError(404, "queries have no path of their own; use /queries?name=NAME")
    path = f"/{name}/{{id}}" if id else f"/{name}"
    routes = {route.method: route for route in ROUTES if route.path == path}
    if request.method not in routes:
        methods = ", ".join(routes)
        raise RefusalError(405, f"this path takes only {methods}", {"Allow": methods})
    return routes[request.method]


def _id(request: web.BaseRequest) -> int:
    """0, which nothing has, if it is no number."""
    text = request.path[1:].partition("/")[2]
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 20 else 0


def _no_such_id(request: web.BaseRequest) -> RefusalError:
    return RefusalError(404, f"nothing has the id {request.path[1:].partition('/')[2]!r:.100}")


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


def _json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(value) + b"\n"
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")
