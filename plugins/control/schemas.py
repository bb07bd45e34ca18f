"""The fields of records and faults as JSON Schema, for the OpenAPI description and the CRDs."""

from typing import Any

from .fields import MAX_EXCEPTIONS, NAMESPACE

Schema = dict[str, Any]


def field(type: str | list[str], description: str, **more: Any) -> Schema:
    return {"type": type, "description": description, **more}


def struct(properties: dict[str, Schema], *required: str) -> Schema:
    return {"type": "object", "properties": properties} | (
        {"required": list(required)} if required else {}
    )


RECORD = field("string", "A zone-file line, such as: api.example.com. 5 IN A 192.0.2.9")
IN_NAMESPACE = field(
    "string", "Only for the pods of this namespace.", pattern=f"^{NAMESPACE.pattern}$"
)
FAULT = {
    "name": field("string", "The names to hit. * stands for any text, dots too.", minLength=1),
    "rcode": field(["string", "integer"], "Answer with this response code, such as SERVFAIL."),
    "delay": field(["string", "number"], "Answer this much later: seconds, or text such as 300ms."),
    "drop": field("boolean", "Send no reply."),
    "truncate": field("boolean", "Over UDP, send an empty reply with TC set."),
    "outside": field("boolean", "Hit only names that would leave the cluster."),
    "except": field(
        "array", "Names to spare, as in name.", items={"type": "string"}, maxItems=MAX_EXCEPTIONS
    ),
    "type": field(["string", "integer"], "Hit only queries of this type, such as AAAA."),
    "client": field("string", "Hit only clients in this CIDR, or at this address."),
    "namespace": IN_NAMESPACE,
    "probability": field("number", "Hit only this share of queries.", minimum=0, maximum=1),
    "seed": field("integer", "Makes probability repeat the same sequence."),
    "count": field("integer", "End after so many hits.", minimum=1),
    "duration": field(["string", "number"], "End after this long: seconds, or text such as 2m."),
}
