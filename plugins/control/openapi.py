"""`GET /openapi.json`: the API, described for tools."""

from typing import Any

from corepy import VERSION

from .schemas import FAULT, IN_NAMESPACE, RECORD, Schema, field, struct

_TEXT_OR_NULL = ["string", "null"]
_LISTED = {
    "id": field(["integer", "null"], "Null for an item of an object."),
    "object": field("string", "NAMESPACE/NAME of the DNSRecord or DNSFault that it comes from."),
}
_QUERY = {
    "id": field("integer", "Grows by one with each entry, and goes on growing after a restart."),
    "time": field("number", "When the query came, in Unix seconds."),
    "client": field("string", "The client's IP address."),
    "pod": field(_TEXT_OR_NULL, "The client's pod, if it is known."),
    "namespace": field(_TEXT_OR_NULL, "That pod's namespace."),
    "workload": field(_TEXT_OR_NULL, "What that pod belongs to, such as Deployment/web."),
    "name": field("string", "The name that was asked, with its last dot."),
    "type": field("string", "The type that was asked."),
    "transport": field("string", "udp for plain UDP, and otherwise tcp."),
    "scheme": field("string", "dns for plain UDP and TCP, or tls, https, quic or grpc."),
    "rcode": field(_TEXT_OR_NULL, "The response code. Null if the query was dropped."),
    "answers": field("array", "The answer, as zone-file lines.", items={"type": "string"}),
    "truncated": field("boolean", "The reply had TC set."),
    "plugin": field("string", "The plugin that answered. Empty if none did."),
    "outside": field("boolean", "The name is from outside the cluster."),
    "faulted": field("boolean", "A fault hit the query."),
    "replayed": field("boolean", "A recorded reply was sent again."),
    "duration": field("number", "The seconds that it took."),
}
_SERVER = {
    "dns": field("array", "The addresses that serve DNS.", items={"type": "string"}),
    "cluster_domain": field(_TEXT_OR_NULL, "The first zone of the kubernetes plugin."),
    "objects": field("boolean", "DNSRecord and DNSFault objects are in use."),
}
_FILTERS = {
    "name": "This name. * stands for any text.",
    "type": "This type.",
    "client": "Clients in this CIDR, or at this address.",
    "pod": "Pods of this name.",
    "namespace": "Pods of this namespace.",
    "rcode": "Replies with this response code.",
    "since": "What came after this: Unix seconds, an RFC 3339 time, or an age such as 30s.",
    "after": "Entries with a larger id.",
}


def description() -> dict[str, Any]:
    record = {"record": RECORD, "namespace": IN_NAMESPACE}
    hits = {"hits": field("integer", "The queries that it has hit on this server.")}
    schemas = {
        "NewRecord": struct(record, "record") | {"additionalProperties": False},
        "Record": struct(_LISTED | record, "id", "record"),
        "NewFault": struct(FAULT) | {"additionalProperties": False},
        "Fault": struct(_LISTED | FAULT | hits, "id", "name", "hits"),
        "Query": struct(_QUERY, *_QUERY),
        "Server": struct(_SERVER, *_SERVER),
        "Error": struct({"error": field("string", "The cause.")}, "error"),
    }
    filters = [
        {"name": name, "in": "query", "description": text, "schema": {"type": "string"}}
        for name, text in _FILTERS.items()
    ]
    queries = _operation("listQueries", "List the journal, oldest first.", 200, _list("Query"))
    paths = {
        **_table("records", "Record"),
        **_table("faults", "Fault"),
        "/queries": {
            "get": queries | {"parameters": filters},
            "delete": _operation("clearQueries", "Empty the journal.", 204),
        },
        "/server": {"get": _operation("getServer", "Describe the server.", 200, _named("Server"))},
        "/openapi.json": {
            "get": _operation("getOpenApi", "Give this description.", 200, {"type": "object"})
        },
    }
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


def _table(path: str, kind: str) -> dict[str, Any]:
    noun = kind.lower()
    body = {"requestBody": {"required": True, **_content(_named(f"New{kind}"))}}
    id = {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}
    return {
        f"/{path}": {
            "get": _operation(f"list{kind}s", f"List the {path} in force.", 200, _list(kind)),
            "post": _operation(f"add{kind}", f"Add a {noun}.", 201, _named(kind)) | body,
            "delete": _operation(f"clear{kind}s", f"Remove all {path} that have an id.", 204),
        },
        f"/{path}/{{id}}": {
            "parameters": [id],
            "get": _operation(f"get{kind}", f"Give one {noun}.", 200, _named(kind)),
            "delete": _operation(f"remove{kind}", f"Remove one {noun}.", 204),
        },
    }


def _operation(id: str, summary: str, status: int, schema: Schema | None = None) -> dict[str, Any]:
    done = {"description": "Done.", **(_content(schema) if schema else {})}
    refused = {"description": "Refused. Nothing has changed.", **_content(_named("Error"))}
    return {"operationId": id, "summary": summary, "responses": {str(status): done, "4XX": refused}}


def _content(schema: Schema) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _list(name: str) -> Schema:
    return {"type": "array", "items": _named(name)}
