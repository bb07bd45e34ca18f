"""The CustomResourceDefinitions. Run as a module, it prints them for `kubectl apply -f -`."""

import json
from typing import Any

from corepy.control.fault import EFFECTS, FIELDS, SPANS
from corepy.control.fields import Schema

GROUP = "corepy.test"
API_VERSION = f"{GROUP}/v1"
MAX_OBJECT_RECORDS = 1000
_MAX_OBJECT_TEXT = 256 << 10
MERGE_PATCH = "application/merge-patch+json"


def path_of(document: dict[str, Any]) -> str:
    plural, metadata = document["kind"].lower() + "s", document["metadata"]
    return f"/apis/{API_VERSION}/namespaces/{metadata['namespace']}/{plural}/{metadata['name']}"


def field(type: str, description: str, **more: Any) -> Schema:
    return {"type": type, "description": description, **more}


def struct(properties: dict[str, Schema], *required: str) -> Schema:
    needed = {"required": list(required)} if required else {}
    return {"type": "object", "properties": properties} | needed


_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_TIME = {"type": "string", "format": "date-time"}
_DURATION = r"^([0-9]*\.?[0-9]+|(([0-9]*\.?[0-9]+)(ns|us|µs|ms|s|m|h))+)$"
_RCODE = r"^([A-Za-z]+|[0-9]|1[0-5])$"
_OPERATOR = {"type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist"]}
_EXPRESSION = struct({"key": _TEXT, "operator": _OPERATOR, "values": _TEXTS}, "key", "operator")
_POD_SELECTOR = struct(
    {
        "matchLabels": {"type": "object", "additionalProperties": _TEXT},
        "matchExpressions": {"type": "array", "items": _EXPRESSION},
    }
) | {"description": "Only for the pods with these labels."}
_CONDITION = {
    **dict.fromkeys(("type", "status", "reason", "message"), _TEXT),
    "observedGeneration": {"type": "integer"},
    "lastTransitionTime": _TIME,
}
_STATUS: dict[str, Schema] = {
    "observedGeneration": field("integer", "The generation that this status is about."),
    "startedAt": _TIME | {"description": "When the first replica took that generation up."},
    "replicas": _TEXTS | {"description": "The replicas that had taken it up by the last change."},
    "conditions": {"type": "array", "items": struct(_CONDITION, "type", "status")},
    "unreachablePods": _TEXTS | {"description": "Pods that it is for, but cannot act on, and why."},
    "lastValid": field("string", "For corepy: the names to block if an edit is invalid."),
}
_FAULT_STATUS: dict[str, Schema] = {
    "firstHitAt": _TIME | {"description": "When it first hit a query."},
    "usage": struct({"hits": field("integer", "The look-ups that it has hit.")})
    | {
        "description": "How the replicas share its count.",
        "x-kubernetes-preserve-unknown-fields": True,
    },
}
_ACTIVE = '.status.conditions[?(@.type=="Active")]'
_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}


def definitions() -> list[dict[str, Any]]:
    """DNSRecord, DNSFault, and DNSReplica, by which the servers know of each other."""
    records = field(
        "array",
        "What these names resolve to.",
        items=field("string", "A zone-file line, such as: api.example.com A 192.0.2.9"),
        minItems=1,
        maxItems=MAX_OBJECT_RECORDS,
    )
    # Every replica holds every object in memory, so the API server must refuse a large one.
    short = f"self.map(line, size(line)).sum() <= {_MAX_OBJECT_TEXT}"
    message = f"the lines have over {_MAX_OBJECT_TEXT >> 10} KiB together; split the object"
    records["x-kubernetes-validations"] = [{"rule": short, "message": message}]
    scope = {"namespace": FIELDS["namespace"].schema, "podSelector": _POD_SELECTOR}
    record = struct({"records": records, **scope}, "records")
    fault_columns = [
        _column("Query", ".spec.name"),
        *(_column(word.capitalize(), f".spec.{word}") for word in (*EFFECTS, "outside")),
        _column("Hits", ".status.usage.hits") | {"priority": 1},
    ]
    replica = struct({"renewTime": _TIME, "pod": field("string", "NAMESPACE/NAME")}, "renewTime")
    renewed = {"name": "Renewed", "type": "date", "jsonPath": ".spec.renewTime"}
    return [
        _rule("DNSRecord", "Overrides names", record, [_column("Records", ".spec.records")]),
        _rule("DNSFault", "Makes queries fail or wait", _fault(), fault_columns),
        _definition(
            "DNSReplica",
            "Cluster",
            struct({"spec": replica}, "spec") | {"description": "A running corepy server."},
            additionalPrinterColumns=[renewed, _AGE],
        ),
    ]


def _fault() -> Schema:
    properties = {word: _structural(declared.schema) for word, declared in FIELDS.items()}
    for word, pattern in (dict.fromkeys(SPANS, _DURATION) | {"rcode": _RCODE}).items():
        properties[word]["pattern"] = pattern
    properties["name"]["minLength"] = 1
    given = (f"has(self.{x})" + f" && self.{x}" * FIELDS[x].is_switch for x in EFFECTS)
    effects = f"[{', '.join(given)}].filter(given, given).size() == 1"
    rules = {
        effects: f"a fault has exactly one of {', '.join(EFFECTS)}",
        "has(self.name) || has(self.outside) && self.outside": "the name is missing",
        "!has(self.seed) || has(self.probability)": "a seed does nothing without a probability",
    }
    return struct(properties | {"podSelector": _POD_SELECTOR}) | {
        "x-kubernetes-validations": [{"rule": r, "message": text} for r, text in rules.items()]
    }


def _structural(schema: Schema) -> Schema:
    """Kubernetes has one way to say "text or a number", and that number is whole."""
    if isinstance(schema["type"], str):
        return dict(schema)
    return {"description": schema["description"], "x-kubernetes-int-or-string": True}


def _rule(kind: str, does: str, spec: Schema, columns: list[Schema]) -> dict[str, Any]:
    text = f"{does} for the pods of its namespace or, in kube-system, for every client."
    status = struct(_STATUS | (_FAULT_STATUS if kind == "DNSFault" else {}))
    schema = struct({"spec": spec, "status": status}, "spec") | {"description": text}
    columns = [
        _column("Active", f"{_ACTIVE}.status"),
        _column("Reason", f"{_ACTIVE}.reason"),
        *columns,
        _AGE,
        _column("Pods", ".spec.podSelector") | {"priority": 1},
        _column("Message", f"{_ACTIVE}.message") | {"priority": 1},
    ]
    version = {"additionalPrinterColumns": columns, "subresources": {"status": {}}}
    return _definition(kind, "Namespaced", schema, **version)


def _column(name: str, path: str) -> Schema:
    return {"name": name, "type": "string", "jsonPath": path}


def _definition(kind: str, scope: str, schema: Schema, **version: Any) -> dict[str, Any]:
    singular = kind.lower()
    served = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{singular}s.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": {"kind": kind, "singular": singular, "plural": f"{singular}s"},
            "versions": [served | version],
        },
    }


if __name__ == "__main__":
    print(json.dumps({"apiVersion": "v1", "kind": "List", "items": definitions()}, indent=2))
