"""What stands in for an object that is not in force, so that a typo does not unmask the real host.

It is made from whatever can still be read of a spec, so every replica comes to the same.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from corepy import Record
from corepy.control import fields
from corepy.control.fault import FIELDS, FaultSpec
from corepy.control.pattern import NamePattern
from corepy.control.record import OverrideSpec, read_owner

from ..crds import MAX_OBJECT_RECORDS
from ..rules.fault import Fault
from ..rules.records import Override
from ..rules.scope import Scope
from .specs import EVERY_NAMESPACE, read_selector

T = TypeVar("T")

_NARROWING = ("name", "outside", "except", "type", "client")


def essence(kind: str, spec: Mapping[str, Any]) -> dict[str, Any]:
    """As much of a valid spec as `blocks` needs, should a later edit lose a name."""
    if kind == "DNSFault":
        return dict(spec)
    return {**spec, "records": list(dict.fromkeys(line.split()[0] for line in spec["records"]))}


def blocks(kind: str, spec: object, namespace: str, name: str) -> list[Override | Fault]:
    if not isinstance(spec, Mapping):
        return []
    scope, key = _scope(spec, namespace), f"{namespace}/{name}"
    if kind == "DNSFault":
        fault = _fault_spec(spec)
        return [_fault(fault, scope, f"the DNSFault {key}")] if fault else []
    lines = spec.get("records", spec.get("record"))
    lines = lines.splitlines() if isinstance(lines, str) else lines
    # YAML makes a mapping of a line such as `api.example.com: 192.0.2.9`.
    texts = [
        text
        for line in (lines if isinstance(lines, list | dict) else ())
        for text in (line if isinstance(line, dict) else [line])
    ]
    words = [text.split()[0] for text in texts if isinstance(text, str) and text.split()]
    owners = dict.fromkeys(_read(read_owner, word) for word in words[: 2 * MAX_OBJECT_RECORDS])
    return [
        Override(
            OverrideSpec(Record(x[0], "", 0, b""), x[1]), scope, key, f"the DNSRecord {key}", True
        )
        for x in owners
        if x
    ]


def block_outside(kind: str, namespace: str, name: str) -> Fault:
    """For an object whose names are too many to keep."""
    scope = Scope(None if namespace == EVERY_NAMESPACE else namespace)
    spec = FaultSpec("*", "SERVFAIL", outside=True)
    return _fault(spec, scope, f"the {kind} {namespace}/{name}")


def _fault_spec(spec: Mapping[str, Any]) -> FaultSpec | None:
    """None if the valid fault would have let its names through as well."""
    delays = any(map(spec.get, ("delay", "truncate")))
    hides = any(spec.get(word) not in (None, False) for word in ("rcode", "drop", "answer"))
    if (delays and not hides) or spec.get("probability") not in (None, 1):
        return None
    given: dict[str, Any] = {
        FIELDS[x].attribute: _read(FIELDS[x].read, spec.get(x)) for x in _NARROWING
    }
    if isinstance(spared := spec.get("except"), list):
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
    fault.source, fault.seniority = f"{source}, which is not in force,", ("last",)
    return fault


def _scope(spec: Mapping[str, Any], home: str) -> Scope:
    """What cannot be read narrows nothing."""
    selector = _read(read_selector, spec.get("podSelector")) or None
    if home != EVERY_NAMESPACE:
        return Scope(home, selector)
    return Scope(_read(fields.read_namespace, spec.get("namespace")), selector)


def _read(read: Callable[[Any], T], value: object) -> T | None:
    with suppress(ValueError):
        return None if value is None else read(value)
    return None
