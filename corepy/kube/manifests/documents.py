"""An object of the manifests as an API server would give it back."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from ..model import EndpointSlice, Namespace, Object, Other, Pod, Service

_CLUSTER_SCOPED = """APIService CSIDriver CSINode ClusterRole ClusterRoleBinding
    CustomResourceDefinition GatewayClass IPAddress IngressClass MutatingWebhookConfiguration
    Namespace Node PersistentVolume PriorityClass RuntimeClass ServiceCIDR StorageClass
    ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration"""


def cluster_scoped_kinds(definitions: Iterable[Object]) -> set[str]:
    """The well-known ones, and those of these CustomResourceDefinitions."""
    kinds = set(_CLUSTER_SCOPED.split())
    for definition in definitions:
        with suppress(KeyError, TypeError):
            spec = as_document(definition, namespaced=False)["spec"]
            if spec["scope"] == "Cluster":
                kinds.add(spec["names"]["kind"])
    return kinds


def as_document(item: Object, *, namespaced: bool) -> dict[str, Any]:
    """What is written, with what was derived: the namespace, addresses and a pod's status."""
    document = item.origin.document() if item.origin else {}
    if isinstance(item, Namespace | Service | Pod | EndpointSlice):
        _merge(document, msgspec.to_builtins(msgspec.structs.replace(item, origin=None)))
    _merge(document, {"kind": item.kind, "metadata": {"name": item.name}})
    document["metadata"]["namespace"] = item.namespace
    if not namespaced:
        del document["metadata"]["namespace"]
    usual = "discovery.k8s.io/v1" if isinstance(item, EndpointSlice) else "v1"
    written = item.api_version if isinstance(item, Other) else document.get("apiVersion")
    document["apiVersion"] = str(written or usual)
    if isinstance(item, Service):
        document["spec"].setdefault("type", "ClusterIP")
        for port in document["spec"].get("ports", ()):
            port.setdefault("protocol", "TCP")
            port.setdefault("targetPort", port["port"])
    return document


def _merge(document: dict[str, Any], derived: dict[str, Any]) -> None:
    for name, value in derived.items():
        written = document.get(name)
        if isinstance(value, dict) and isinstance(written, dict):
            _merge(written, value)
        # The model knows only some fields of a list's items, such as ports, and changes none.
        elif not (isinstance(written, list) and written and isinstance(written[0], dict)):
            document[name] = value
