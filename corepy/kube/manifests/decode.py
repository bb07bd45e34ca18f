"""Documents to objects: lists are opened, fields are checked, and faults get their line."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import msgspec

from corepy import ConfigError

from ..kinds import is_well_known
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
# These seldom publish a name, so one that cannot be read is only warned of.
_LENIENT_WORKLOADS = {
    ("", "ReplicationController"),
    *((group, kind) for group in ("apps", "extensions") for kind in ("DaemonSet", "ReplicaSet")),
    ("extensions", "Deployment"),
    ("batch", "Job"),
    ("batch", "CronJob"),
}
_GROUPS = {kind: group for group, kind in KINDS}
_VERSIONS = {
    kind: version
    for version, kinds in {
        "v1": "ConfigMap Endpoints Namespace Pod ReplicationController Service",
        "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
        "batch/v1": "CronJob Job",
        "corepy.test/v1": "DNSFault DNSRecord",
        "discovery.k8s.io/v1": "EndpointSlice",
        "networking.k8s.io/v1": "Ingress NetworkPolicy",
    }.items()
    for kind in kinds.split()
}
"""The kinds whose loss would change an answer or a diagnosis."""
_OWN_GROUPS = {version.rpartition("/")[0] for version in _VERSIONS.values()}
_DISPENSABLE = re.compile(
    r"metadata\.namespace|spec\.(replicas|type|clusterIPs?|externalIPs|ipFamil\w+)|status"
)
"""Without these fields an object still tells which names and ports exist."""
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


@dataclass
class Losses:
    """What a reading left out."""

    lenient: bool = False
    """Leave out an object with a fault, where the server refuses its file."""
    faults: list[ConfigError] = field(default_factory=list)
    """What `lenient` let pass."""
    objects: list[ConfigError] = field(default_factory=list)
    """Those that no API server would take, and that are no reason to refuse their file."""
    fields: list[ConfigError] = field(default_factory=list)
    """Those that hold a placeholder. Their objects were read without them."""


def decode(documents: Items, file: str, losses: Losses) -> Iterator[Object]:
    """The objects of one file, in order. Raises Malformed."""
    pending = _children(documents, "", "")
    while pending:
        body, line, kind, version = pending.pop()
        try:
            if isinstance(body, Items):
                pending += _children(body, "", "")
            elif isinstance(body, Fields):
                kind, version = str(body.get("kind", kind)), str(body.get("apiVersion", version))
                if kind.endswith("List") and isinstance(body.get("items"), Items):
                    # The items of a typed list, as the API sends it, do not say their kind.
                    typed = kind.removesuffix("List")
                    pending += _children(body["items"], typed, version if typed else "")
                elif kind and (version or "metadata" in body):  # A chart's values have neither.
                    item = _decode_object(body, kind, version, file, losses)
                    item.origin = Origin(file, body)
                    yield item
                elif "metadata" in body and ("apiVersion" in body or "spec" in body):
                    raise Malformed(line, "this object has no 'kind'")
            elif body is not None:
                raise unless_template(body, line, f"expected an object, got {str(body)[:40]!r}")
        except Malformed as error:
            if not losses.lenient:
                raise
            losses.faults.append(ConfigError(file, error.line, error.message))


def _children(items: Items, kind: str, version: str) -> list[tuple[Any, int, str, str]]:
    return [(item, items.lines[index], kind, version) for index, item in enumerate(items)][::-1]


def _decode_object(body: Fields, kind: str, version: str, file: str, losses: Losses) -> Object:
    group = version.rpartition("/")[0] if version else _GROUPS.get(kind, "")
    if (group, kind) in KINDS:
        return _checked(body, kind, KINDS[group, kind], file, losses)
    # A ReplicaSet that a dump shows under its Deployment has no pods of its own.
    owned = kind.startswith("Replica") and descend(body, "metadata", "ownerReferences")[0]
    is_workload = (group, kind) in _LENIENT_WORKLOADS and not owned
    if not is_workload:
        _refuse_near_miss(body, kind, group)
    try:
        if is_workload:
            return _checked(body, kind, Workload, file, losses)
        _check_identity(body, kind, version)
    except Malformed as error:
        losses.objects.append(ConfigError(file, error.line, error.message))
    return _other(body, kind, version)


def _checked(body: Fields, kind: str, model: type[Object], file: str, losses: Losses) -> Object:
    while True:
        try:
            item = _converted(body, kind, model)
            check_fields(item, body, losses.lenient)
            return item
        except Malformed as error:
            if not (losses.lenient and (found := _DISPENSABLE.match(dotted(error.unrendered)))):
                raise
            *path, key = error.unrendered[: found[0].count(".") + 1]
            parent = descend(body, *path)[0]
            del parent[key], parent.lines[key]
            losses.fields.append(ConfigError(file, error.line, f"{found[0]} holds a placeholder"))


def _converted(body: Fields, kind: str, model: type[Object]) -> Object:
    try:
        item = msgspec.convert(body, model)
    except msgspec.ValidationError as error:
        raise _type_fault(body, kind, str(error)) from None
    item.kind = kind
    return item


def _check_identity(body: Fields, kind: str, version: str) -> None:
    """Raise Malformed if it is nearly one of the kinds that count, or is one and has no name."""
    group = version.rpartition("/")[0]
    if "." in group and group not in _OWN_GROUPS:
        return
    usual = _VERSIONS.get(kind)
    if usual and (not version or group in ("extensions", usual.rpartition("/")[0])):
        if not any(descend(body, "metadata", key)[0] for key in ("name", "generateName")):
            raise Malformed(body.line, f"this {kind} has no metadata.name")
    elif not is_well_known(version, kind):
        known = {each.lower(): each for each in _VERSIONS}
        for near in get_close_matches(kind[:100].lower(), known, 1, 0.85):
            fix = f"write apiVersion: {_VERSIONS[known[near]]} and kind: {known[near]}"
            raise Malformed(descend(body, "kind")[1], f"{version} has no kind {kind!r}; {fix}")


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
    return unless_template(value, line, f"{kind} {dotted(path)}: {problem}", path)


def _in_words(match: re.Match[str]) -> str:
    names = [name for name in match[1].split(" | ") if name != "null"] or ["null"]
    return " or ".join(_TYPE_WORDS.get(name, f"'{name}'") for name in names)
