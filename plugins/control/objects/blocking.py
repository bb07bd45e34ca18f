"""What stands in for an object that is not in force, so that a typo does not unmask the real host.

It is made from whatever can still be read of a spec, so every replica comes to the same.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

from corepy import Record, Steps
from corepy.control import fields
from corepy.control.fault import FIELDS, FaultSpec
from corepy.control.pattern import NamePattern
from corepy.control.record import OverrideSpec, read_owner

from ..crds import MAX_OBJECT_RECORDS
from ..rules.fault import Fault
from ..rules.records import Override
from ..rules.scope import Scope
from .limits import length_of
from .specs import EVERY_NAMESPACE, MAX_TEXT, read_selector

T = TypeVar("T")

_NARROWING = ("name", "outside", "except", "type", "client")


def essence(kind: str, spec: Mapping[str, Any]) -> dict[str, Any]:
    """As much of a valid spec as `blocks` needs, should a later edit lose a name."""
    if kind == "DNSFault":
        return dict(spec)
    return {
        **spec,
        "records": list(dict.fromkeys(line.split(None, 1)[0] for line in spec["records"])),
    }


def blocks(
    kind: str, specs: list[object], namespace: str, name: str
) -> Steps[list[Override | Fault]]:
    key = f"{namespace}/{name}"
    source = f"the {kind} {key}"
    found: dict[object, Override | Fault] = {}
    for spec in (spec for spec in specs if isinstance(spec, Mapping)):
        scope = _scope(spec, namespace)
        if kind == "DNSFault":
            if fault := _fault_spec(spec):
                found[len(found)] = _fault(fault, scope, f"{source}, which is not in force,")
            continue
        for text in islice(_texts(spec), 2 * MAX_OBJECT_RECORDS):
            if owner := _read(read_owner, next(iter(text.split(None, 1)), None)):
                record = OverrideSpec(Record(owner[0], "", 0, b""), owner[1])
                found[owner, scope] = Override(record, scope, key, source, True)
            yield
    return list(found.values())


def _texts(spec: Mapping[str, Any]) -> Iterator[str]:
    lines = spec.get("records", spec.get("record"))
    lines = lines.splitlines() if isinstance(lines, str) else lines
    for line in lines if isinstance(lines, list | dict) else ():
        # YAML makes a mapping of a line such as `api.example.com: 192.0.2.9`.
        yield from (x for x in (line if isinstance(line, dict) else [line]) if isinstance(x, str))


def block_outside(kind: str, namespace: str) -> Fault:
    """For the objects whose names are too many to keep."""
    scope = Scope(None if namespace == EVERY_NAMESPACE else namespace)
    spec = FaultSpec("*", "SERVFAIL", outside=True)
    return _fault(spec, scope, f"a {kind} of the namespace {namespace}, which is over its limit,")


def _fault_spec(spec: Mapping[str, Any]) -> FaultSpec | None:
    """None if the valid fault would have let its names through as well."""
    delays = any(map(spec.get, ("delay", "truncate")))
    hides = any(spec.get(word) not in (None, False) for word in ("rcode", "drop", "answer"))
    if (delays and not hides) or spec.get("probability") not in (None, 1):
        return None
    given: dict[str, Any] = {
        FIELDS[x].attribute: _read(FIELDS[x].read, spec.get(x)) for x in _NARROWING
    }
    if isinstance(spared := spec.get("except"), list) and length_of(spared) <= MAX_TEXT:
        each = (_read(FIELDS["except"].read, pattern) for pattern in spared[:256])
        given["except_"] = tuple(pattern for found in each for pattern in found or ())
    if not given["name"] and (spec.get("name") or not spec.get("outside")):
        return None
    given["name"] = given["name"] or "*"
    # A mistake must not take all of the cluster's own names away.
    given["outside"] = bool(spec.get("outside")) or NamePattern(given["name"]).has_wildcard
    return FaultSpec(rcode="SERVFAIL", **{word: value for word, value in given.items() if value})


def _fault(spec: FaultSpec, scope: Scope, source: str) -> Fault:
    fault = Fault(spec)
    fault.scope, fault.spares_server = scope, True
    fault.source, fault.seniority = source, ("last",)
    return fault


def _scope(spec: Mapping[str, Any], home: str) -> Scope:
    """What cannot be read narrows nothing."""
    selector = _read(read_selector, spec.get("podSelector")) or None
    if home != EVERY_NAMESPACE:
        return Scope(home, selector)
    return Scope(_read(fields.read_namespace, spec.get("namespace")), selector)


def _read(read: Callable[[Any], T], value: object) -> T | None:
    with suppress(ValueError):
        return None if value is None or length_of(value) > MAX_TEXT else read(value)
    return None
