"""From the spec of a DNSRecord or a DNSFault to records or a fault."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import msgspec

from corepy import Steps, run_at_once, suggest
from corepy.control import fields
from corepy.control.fault import FIELDS
from corepy.control.fault import read_fault as read_fault_spec
from corepy.control.record import read_override
from corepy.kube import Selector

from ..crds import MAX_OBJECT_RECORDS
from ..rules.fault import Fault
from ..rules.records import Override
from ..rules.scope import Scope
from .limits import length_of

T = TypeVar("T")

EVERY_NAMESPACE = "kube-system"
"""An object here acts on every client, unless its spec names a namespace."""
MAX_TEXT = 32 << 10
"""Of a line, a selector or a fault, each of which is read in one go."""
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
    return run_at_once(reading_records(spec, namespace, name))


def reading_records(spec: object, namespace: str, name: str) -> Steps[list[Override]]:
    given = dict(_mapping(spec))
    scope = _take_scope(given, namespace, ["records"])
    lines = _field("records", _lines, given.get("records"))
    if not lines:
        raise ValueError('it has no records; add a line such as "a.example. 5 IN A 192.0.2.9"')
    key, source = f"{namespace}/{name}", f"the DNSRecord {namespace}/{name}"
    overrides = []
    for number, line in enumerate(lines, 1):
        _check_length(line, f"line {number}")
        overrides.append(Override(read_override(line), scope, key, source))
        yield
    return overrides


def read_fault(spec: object, namespace: str, name: str) -> Fault:
    given = dict(_mapping(spec))
    _check_length(given, "its spec")
    scope = _take_scope(given, namespace, FIELDS)
    fault = Fault(read_fault_spec(given | {"namespace": scope.namespace}))
    fault.scope, fault.source, fault.spares_server = scope, f"the DNSFault {namespace}/{name}", True
    return fault


def _check_length(value: object, what: str) -> None:
    if length_of(value) > MAX_TEXT:
        raise ValueError(f"{what} is over {MAX_TEXT >> 10} KiB; shorten it")


def _mapping(spec: object) -> Mapping[str, object]:
    if not isinstance(spec, Mapping):
        raise ValueError("its spec is missing, or is not a mapping")
    return spec


def _take_scope(given: dict[str, object], home: str, others: Iterable[str]) -> Scope:
    """Take the fields that both kinds have out of `given`, which may also hold `others`."""
    known = dict.fromkeys([*others, "namespace", "podSelector"])
    for word in given:
        if word not in known:
            raise ValueError(f"unknown field {word!r:.100}; {suggest(str(word), known)}")
    selector = _field("podSelector", read_selector, given.pop("podSelector", None))
    namespace = _field("namespace", fields.read_namespace, given.pop("namespace", None))
    if home == EVERY_NAMESPACE:
        return Scope(namespace, selector or None)
    if namespace not in (None, home):
        cause = f"it can act only on the pods of {home}"
        raise ValueError(f"namespace: {cause}; remove the field, or move it to {EVERY_NAMESPACE}")
    return Scope(home, selector or None)


def _field(word: str, read: Callable[[object], T], value: object) -> T | None:
    try:
        return None if value is None else read(value)
    except ValueError as error:
        raise ValueError(f"{word}: {error}") from None


def _lines(value: object) -> list[str]:
    if not isinstance(value, list):
        raise ValueError("it is not a list; put each line behind a dash")
    if len(value) > MAX_OBJECT_RECORDS:
        raise ValueError(f"there are {len(value)}, and the limit is {MAX_OBJECT_RECORDS}")
    return [fields.read_text(line) for line in value]


def read_selector(value: object) -> Selector:
    _check_length(value, "it")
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
