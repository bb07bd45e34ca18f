"""The OpenAPI description is valid, complete, and true of the server's replies."""

import jsonschema
import openapi_spec_validator
import pytest

from corepy.control.fault import FIELDS
from tests.support.control import call, listed

FAULT = {
    "name": "a.*",
    "delay": "1ms",
    "outside": True,
    "except": ["a.b"],
    "type": "A",
    "client": "10.0.0.0/8",
    "probability": 0.5,
    "seed": 1,
    "count": 2,
    "duration": 60,
}
BODIES = {
    "/trace": {"name": "example.com"},
    "/records": {"record": "a.test. A 192.0.2.9"},
    "/faults": FAULT,
    "/reload": {},
}


@pytest.fixture
def described(server):
    return listed(server, "/openapi.json")


def check(described, value, part):
    schemas = described["components"]["schemas"]
    closed = {name: schema | {"additionalProperties": False} for name, schema in schemas.items()}
    schema = part["content"]["application/json"]["schema"]
    jsonschema.validate(value, schema | {"components": {"schemas": closed}})


def test_it_is_valid_and_names_every_route_and_field(described):
    openapi_spec_validator.validate(described)
    paths, schemas = described["paths"], described["components"]["schemas"]
    assert list(paths["/faults"]) == ["get", "post", "delete"]
    assert schemas["NewFault"]["properties"].keys() == FIELDS.keys()
    assert list(schemas["NewRecord"]["properties"]) == ["record", "namespace"]
    assert {"name", "since", "after"} < {p["name"] for p in paths["/queries"]["get"]["parameters"]}


def test_every_operation_answers_as_described(server, described):
    server.ask("example.com")
    ids = {}
    for method in ("post", "get", "delete"):
        for path, operations in described["paths"].items():
            if not (operation := operations.get(method)):
                continue
            table, body = path.removesuffix("/{id}"), None
            if method == "post":
                body = BODIES[path]
            if body:
                check(described, body, operation["requestBody"])
            status, reply = call(server, method.upper(), path.format(id=ids.get(table)), body)
            if status != 204:
                assert reply
                check(described, reply, operation["responses"][str(status)])
            assert str(status) in operation["responses"]
            if body:
                ids[path] = reply.get("id")
                status, reply = call(server, "POST", path, {"nonsense": 1})
                assert status == 400
                check(described, reply, operation["responses"]["4XX"])


def test_the_server_says_where_it_answers(server):
    about = {"dns": [f"127.0.0.1:{server.port}"], "cluster_domain": None, "objects": False}
    about["warnings"] = []
    assert listed(server, "/server") == about
