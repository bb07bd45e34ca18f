"""From the spec of a DNSRecord or a DNSFault to records or a fault."""

import re
from collections.abc import Mapping

import msgspec

from corepy.kube import Selector

from . import fields
from .crds import MAX_OBJECT_RECORDS
from .fault import Fault
from .records import Override, read_record
from .scope import Scope

EVERY_NAMESPACE = "kube-system"
"""An object here acts on every client."""
_SELECTOR_SYNTAX = re.compile(r"[\s,()=!]")
_FORMS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


class _Expression(msgspec.Struct, forbid_unknown_fields=True):
    key: str
    operator: str
    values: list[str] | None = None


class _LabelSelector(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    match_labels: dict[str, str] | None = None
    match_expressions: list[_Expression] | None = None


def read_records(spec: object, namespace: str, name: str) -> list[Override]:
    values = fields.read(_mapping(spec), {"records": _lines, "podSelector": _selector})
    if not values.get("records"):
        raise ValueError('it has no records; add a line such as "a.example. 5 IN A 192.0.2.9"')
    scope = _scope(namespace, values.get("podSelector"))
    return [Override(read_record(line), scope, f"{namespace}/{name}") for line in values["records"]]


def read_fault(spec: object, namespace: str, name: str) -> Fault:
    values = fields.read(_mapping(spec), fields.FIELDS | {"podSelector": _selector})
    scope = _scope(namespace, values.pop("podSelector", None))
    fault = Fault.of(values)
    if scope.namespace and fault.scope.namespace not in (None, namespace):
        cause = f"it can act only on the pods of {namespace}"
        raise ValueError(f"namespace: {cause}; remove the field, or move it to {EVERY_NAMESPACE}")
    fault.scope = Scope(scope.namespace or fault.scope.namespace, scope.selector)
    fault.source, fault.spares_server = f"the DNSFault {namespace}/{name}", True
    return fault


def _mapping(spec: object) -> Mapping[str, object]:
    if not isinstance(spec, Mapping):
        raise ValueError("its spec is missing, or is not a mapping")
    return spec


def _scope(namespace: str, selector: Selector | None) -> Scope:
    return Scope(None if namespace == EVERY_NAMESPACE else namespace, selector or None)


def _lines(value: object) -> list[str]:
    if not isinstance(value, list):
        raise ValueError("it is not a list; put each line behind a dash")
    if len(value) > MAX_OBJECT_RECORDS:
        raise ValueError(f"there are {len(value)}, and the limit is {MAX_OBJECT_RECORDS}")
    return [fields.text(line) for line in value]


def _selector(value: object) -> Selector:
    try:
        given = msgspec.convert(value, _LabelSelector)
    except msgspec.ValidationError as error:
        raise ValueError(f"{error}; write it as a Deployment's selector") from None
    equal = [_Expression(key, "In", [label]) for key, label in (given.match_labels or {}).items()]
    terms = {_term(expression) for expression in (*equal, *(given.match_expressions or ()))}
    return Selector.parse(",".join(sorted(terms)))


def _term(expression: _Expression) -> str:
    key, operator, values = expression.key, expression.operator, expression.values or []
    if operator not in _FORMS:
        raise ValueError(f"the operator {operator!r:.100} is none of {', '.join(_FORMS)}")
    if bool(values) != (operator in ("In", "NotIn")):
        raise ValueError(f"{operator} {'takes no' if values else 'needs'} values")
    for word in (key or " ", *values):
        if _SELECTOR_SYNTAX.search(word):
            raise ValueError(f"{word!r:.100} is not a label's key or value")
    return _FORMS[operator].format(key, ",".join(sorted(values)))
