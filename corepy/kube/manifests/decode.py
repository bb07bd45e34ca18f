"""Documents to objects: lists are opened, fields are checked, and faults get their line."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from ..model import (
    Endpoints,
    EndpointSlice,
    FieldPath,
    Metadata,
    Namespace,
    Object,
    Origin,
    Other,
    Pod,
    PodTemplate,
    Rule,
    Service,
    Workload,
    dotted,
)
from ..model.tree import Fields, Items, Malformed, descend
from .fields import check_fields
from .parse import unless_template

# By API group as well: Knative has a Service, and OpenKruise a StatefulSet.
KINDS: dict[tuple[str, str], type[Object]] = {
    ("", "Namespace"): Namespace,
    ("", "Service"): Service,
    ("", "Pod"): Pod,
    ("", "Endpoints"): Endpoints,
    ("discovery.k8s.io", "EndpointSlice"): EndpointSlice,
    ("apps", "StatefulSet"): Workload,
    ("apps", "Deployment"): Workload,
}
# These seldom publish a name, so one that cannot be read is passed over like any other kind.
_LENIENT_WORKLOADS = (("apps", "DaemonSet"), ("batch", "Job"), ("batch", "CronJob"))
_GROUPS = {kind: group for group, kind in KINDS}
_TEMPLATE_PATHS = (("spec", "template"), ("spec", "jobTemplate", "spec", "template"))
_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "object": "a mapping",
    "array": "a list",
    "null": "nothing",
}


def decode(documents: Items, file: str) -> Iterator[Object]:
    """The objects of one file, in order. Raises Malformed."""
    pending = _children(documents, "", "")
    while pending:
        body, line, kind, version = pending.pop()
        if isinstance(body, Items):
            pending += _children(body, "", "")
        elif isinstance(body, Fields):
            kind, version = str(body.get("kind", kind)), str(body.get("apiVersion", version))
            if kind.endswith("List") and isinstance(body.get("items"), Items):
                # The items of a typed list, as the API sends it, do not say their kind.
                typed = kind.removesuffix("List")
                pending += _children(body["items"], typed, version if typed else "")
            elif kind and (version or "metadata" in body):  # A chart's values have neither.
                yield _decode_object(body, kind, version, file)
            elif "metadata" in body and ("apiVersion" in body or "spec" in body):
                raise Malformed(line, "this object has no 'kind'")
        elif body is not None:
            raise unless_template(body, line, f"expected an object, got {str(body)[:40]!r}")


def _children(items: Items, kind: str, version: str) -> list[tuple[Any, int, str, str]]:
    return [(item, items.lines[index], kind, version) for index, item in enumerate(items)][::-1]


def _decode_object(body: Fields, kind: str, version: str, file: str) -> Object:
    group = version.rpartition("/")[0] if version else _GROUPS.get(kind, "")
    item: Object | None = None
    if (group, kind) in KINDS:
        item = _checked(body, kind, KINDS[group, kind])
    elif (group, kind) in _LENIENT_WORKLOADS:
        with suppress(Malformed):
            item = _checked(body, kind, Workload)
    else:
        _refuse_near_miss(body, kind, group)
    item = item or _other(body, kind, version)
    item.origin = Origin(file, body)
    return item


def _checked(body: Fields, kind: str, model: type[Object]) -> Object:
    try:
        item = msgspec.convert(body, model)
    except msgspec.ValidationError as error:
        raise _type_fault(body, kind, str(error)) from None
    item.kind = kind
    check_fields(item, body)
    return item


def _refuse_near_miss(body: Fields, kind: str, group: str) -> None:
    """No API server would take these, and passing them over would hide the mistake."""
    letters = unicodedata.normalize("NFKC", kind).strip(". ").lower()
    meant = next((known for known in _GROUPS if known.lower() == letters), None)
    if meant and group in _GROUPS.values():
        version = f"{_GROUPS[meant]}/v1".removeprefix("/")
        fix = f"write apiVersion: {version} and kind: {meant}"
        raise Malformed(descend(body, "kind")[1], f"its apiVersion has no kind {kind!r}; {fix}")


def _other(body: Fields, kind: str, version: str) -> Other:
    """Kinds that are passed over are never at fault: take what can be read."""
    name, namespace = (descend(body, "metadata", key)[0] or "" for key in ("name", "namespace"))
    metadata = Metadata(name=str(name), namespace=str(namespace))
    item = Other(kind=kind, api_version=version, metadata=metadata)
    with suppress(msgspec.ValidationError):
        item.rules = msgspec.convert(body.get("rules", []), list[Rule])
    for path in _TEMPLATE_PATHS:
        with suppress(msgspec.ValidationError):
            template = msgspec.convert(descend(body, *path)[0], PodTemplate)
            item.template = template if template.spec.containers else None
    return item


def _type_fault(body: Fields, kind: str, error: str) -> Malformed:
    """Put msgspec's "Expected `str`, got `int` - at `$.a[0].b[...]`" in the file's terms."""
    problem, _, where = error.partition(" - at `$")
    steps = re.findall(r"\.(\w+)|\[(\d+)\]", where)
    path: FieldPath = tuple(key or int(index) for key, index in steps)
    value, line = descend(body, *path)
    if "[...]" in where:
        path += (next(key for key, text in value.items() if not isinstance(text, str)),)
        value, line = descend(body, *path)
    problem = re.sub(r"`([\w |]+)`", _in_words, problem[0].lower() + problem[1:])
    if problem.startswith("expected text") and isinstance(value, int | float):
        problem += ": put it in quotes"
    return unless_template(value, line, f"{kind} {dotted(path)}: {problem}")


def _in_words(match: re.Match[str]) -> str:
    names = [name for name in match[1].split(" | ") if name != "null"] or ["null"]
    return " or ".join(_TYPE_WORDS.get(name, f"'{name}'") for name in names)
