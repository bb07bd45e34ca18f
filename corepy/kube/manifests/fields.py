"""Refuse what the API server would, where it would make a wrong name or address here."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .. import hosts
from ..model import (
    Endpoints,
    EndpointSlice,
    FieldPath,
    Namespace,
    Object,
    Pod,
    Service,
    Workload,
    dotted,
)
from ..model.tree import Fields, Malformed, descend
from .parse import PLACEHOLDER, unless_template

_LABEL = re.compile(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?")
_NAME = re.compile(r"[a-z0-9](?:[-.a-z0-9]{0,251}[a-z0-9])?")


class _Form(NamedTuple):
    words: str
    accepts: Callable[[str], object]


def _one_of(*words: str) -> _Form:
    return _Form(f"{', '.join(words[:-1])} or {words[-1]}", words.__contains__)


_TEXT = _Form("text", lambda text: not PLACEHOLDER.search(text))
_DNS_LABEL = _Form("a DNS label (at most 63 of a-z, 0-9 and '-')", _LABEL.fullmatch)
_OBJECT_NAME = _Form("a name (at most 253 of a-z, 0-9, '-' and '.')", _NAME.fullmatch)
_HOST = _Form("a host name", hosts.host)
_ADDRESS = _Form("an IP address", hosts.canonical)
_CLUSTER_IP = _Form("an IP address or None", lambda x: x == "None" or hosts.canonical(x))
_FAMILY = _one_of("IPv4", "IPv6")
_POLICY = _one_of("SingleStack", "PreferDualStack", "RequireDualStack")
_PROTOCOL = _one_of("TCP", "UDP", "SCTP")
_SERVICE_TYPE = _one_of("ClusterIP", "NodePort", "LoadBalancer", "ExternalName")

# A * stands for each item of a list or a mapping.
_COMMON = {"metadata.namespace": _DNS_LABEL, "metadata.labels.*": _TEXT}
_FORMS: dict[type[Object], dict[str, _Form]] = {
    Namespace: {"metadata.name": _DNS_LABEL},
    Service: {
        "metadata.name": _DNS_LABEL,
        "spec.type": _SERVICE_TYPE,
        "spec.selector.*": _TEXT,
        "spec.clusterIP": _CLUSTER_IP,
        "spec.clusterIPs.*": _CLUSTER_IP,
        "spec.externalIPs.*": _ADDRESS,
        "spec.externalName": _HOST,
        "spec.ipFamilies.*": _FAMILY,
        "spec.ipFamilyPolicy": _POLICY,
        "spec.ports.*.name": _DNS_LABEL,
        "spec.ports.*.protocol": _PROTOCOL,
    },
    Pod: {
        "metadata.name": _OBJECT_NAME,
        "spec.hostname": _DNS_LABEL,
        "spec.subdomain": _DNS_LABEL,
        "status.podIP": _ADDRESS,
        "status.podIPs.*.ip": _ADDRESS,
    },
    Workload: {
        "metadata.name": _OBJECT_NAME,
        "spec.serviceName": _DNS_LABEL,
        "spec.template.metadata.labels.*": _TEXT,
        "spec.template.spec.hostname": _DNS_LABEL,
        "spec.template.spec.subdomain": _DNS_LABEL,
        "spec.jobTemplate.spec.template.spec.hostname": _DNS_LABEL,
        "spec.jobTemplate.spec.template.spec.subdomain": _DNS_LABEL,
    },
    EndpointSlice: {
        "metadata.name": _OBJECT_NAME,
        "endpoints.*.addresses.*": _HOST,
        "endpoints.*.hostname": _DNS_LABEL,
        "ports.*.name": _DNS_LABEL,
    },
    Endpoints: {
        "metadata.name": _OBJECT_NAME,
        "subsets.*.addresses.*.ip": _ADDRESS,
        "subsets.*.addresses.*.hostname": _DNS_LABEL,
        "subsets.*.notReadyAddresses.*.ip": _ADDRESS,
        "subsets.*.ports.*.name": _DNS_LABEL,
    },
}


def check_fields(item: Object, body: Fields, lenient: bool) -> None:
    """Raise Malformed at the first bad field. An object with `generateName` gets a name.

    If `lenient`, a placeholder in a label is text, which equals the same placeholder elsewhere.
    """
    for pattern, form in (_COMMON | _FORMS[type(item)]).items():
        if lenient and form is _TEXT:
            continue
        for path, value in _values(body, pattern.split("."), ()):
            if value and not form.accepts(value):
                message = f"{item.kind} {dotted(path)}: {value[:80]!r} is not {form.words}"
                raise unless_template(value, descend(body, *path)[1], message, path)
    if not item.name:
        if not (prefix := descend(body, "metadata", "generateName")[0]):
            raise Malformed(body.line, f"this {item.kind} has no metadata.name")
        item.metadata.name = f"{prefix}{body.line:05}"
    if isinstance(item, Service) and item.is_alias and not item.spec.external_name:
        line = descend(body, "spec", "type")[1]
        raise Malformed(line, f"Service {item.name} of type ExternalName has no spec.externalName")


def _values(node: object, steps: list[str], path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if not steps:
        if isinstance(node, str):
            yield path, node
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from _values(child, steps[1:], (*path, index))
    elif isinstance(node, dict):
        for key in node if steps[0] == "*" else steps[:1]:
            yield from _values(node.get(key), steps[1:], (*path, key))
