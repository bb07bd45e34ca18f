"""`GET /openapi.json`: the API, described for tools."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from corepy import VERSION, QueryTrace
from corepy.control.fault import FaultSpec
from corepy.control.fields import Schema, fields_of
from corepy.control.summary import Summary

from ..crds import field, struct
from ..journal.listing import Query
from ..state import Reload, Server
from .trace import Question

if TYPE_CHECKING:
    from .routes import Route

_REFERENCE = "#/components/schemas/{name}"
_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}
_LISTED = {
    "id": {"type": ["integer", "null"], "description": "Null for an item of an object."},
    "object": field("string", "NAMESPACE/NAME of the DNSRecord or DNSFault that it comes from."),
}
_STATE = {
    "hits": field("integer", "How often it has hit on this server."),
    "seconds_left": field("number", "Of its duration, if it has one."),
}
_CLOSED = {"additionalProperties": False}


def description(routes: Iterable["Route"], new_record: type[msgspec.Struct]) -> dict[str, Any]:
    record, fault = _properties(new_record), _properties(FaultSpec)
    schemas = {
        "NewRecord": struct(record, "record") | _CLOSED,
        "Record": struct(_LISTED | record, "id", "record"),
        "NewFault": struct(fault) | _CLOSED,
        "Fault": struct(_LISTED | fault | _STATE, "id", "name", "hits"),
        "Question": struct(_properties(Question), "name") | _CLOSED,
        "Error": struct({"error": field("string", "The cause.")}, "error"),
        **msgspec.json.schema_components(
            [Reload, Query, Server, Summary, QueryTrace], ref_template=_REFERENCE
        )[1],
    }
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        operations = paths.setdefault(
            route.path, {"parameters": [_ID]} if "{" in route.path else {}
        )
        operations[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "corepy control", "version": VERSION},
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _properties(declared: type[msgspec.Struct]) -> dict[str, Schema]:
    return {word: each.schema for word, each in fields_of(declared).items()}


def _operation(route: "Route") -> dict[str, Any]:
    done = {"description": "Done.", **(_content(route.reply) if route.reply else {})}
    refused = {"description": "Refused. Nothing has changed.", **_content("Error")}
    operation: dict[str, Any] = {
        "operationId": route.operation,
        "summary": route.summary,
        "responses": {str(route.status): done, "4XX": refused},
    }
    if route.body:
        operation["requestBody"] = {"required": True, **_content(route.body)}
    if route.parameters:
        text = {"in": "query", "schema": {"type": "string"}}
        operation["parameters"] = [
            {"name": word, "description": each.description, **text}
            for word, each in fields_of(route.parameters).items()
        ]
    return operation


def _content(name: str) -> dict[str, Any]:
    schema: Schema = {"$ref": _REFERENCE.format(name=name.removesuffix("[]"))}
    if name == "Api":
        schema = {"type": "object"}
    elif name.endswith("[]"):
        schema = {"type": "array", "items": schema}
    return {"content": {"application/json": {"schema": schema}}}
