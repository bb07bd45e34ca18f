"""Writing DNSRecord and DNSFault objects, for the commands and for a test's fixture."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING

from ..kube import ApiError
from ..kube.client import Object, Ref
from ..kube.client.refs import API_VERSIONS
from ..kube.discovery import SYSTEM
from .endpoint import ControlError
from .labels import MADE_BY

if TYPE_CHECKING:
    from .cluster import ClusterConnection

WAIT_SECONDS = 30
_APPLY = {"fieldManager": "corepy", "force": "true", "fieldValidation": "Strict"}


def are_defined(cluster: "ClusterConnection") -> bool:
    return bool(cluster.run(cluster.api.locate(API_VERSIONS["DNSFault"], "DNSFault")))


def make(kind: str, name: str, namespace: str | None, spec: Object) -> tuple[Ref, Object]:
    """An object in kube-system acts on every client, unless its spec names a namespace."""
    only = {"namespace": SYSTEM} if namespace == SYSTEM else {}
    return Ref(kind, namespace or SYSTEM, name), spec | only


def put_in_force(
    cluster: "ClusterConnection",
    specs: dict[Ref, Object],
    labels: Mapping[str, str] | None = None,
    seconds: float = WAIT_SECONDS,
) -> None:
    """Return once every replica acts on all of them. Otherwise put back what was there."""
    labels = labels or {MADE_BY: "command"}
    earlier = {ref: cluster.run(cluster.api.get(ref)) for ref in specs}
    try:
        for ref, spec in specs.items():
            _apply(cluster, ref, spec, labels)
        for ref in specs:
            cause = f"corepy did not act on {ref} within {seconds:g} s; see corepy status"
            wait(partial(_acts, cluster, ref), cause, seconds)
    except BaseException:
        for ref, old in earlier.items():
            with suppress(ApiError, ControlError):
                _apply(cluster, ref, old["spec"], labels) if old else delete(cluster, ref)
        raise


def delete(cluster: "ClusterConnection", ref: Ref) -> None:
    try:
        cluster.run(cluster.api.request("DELETE", ref.path))
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise


def wait(done: Callable[[], object], failure: str, seconds: float = WAIT_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            raise ControlError(failure, HTTPStatus.GATEWAY_TIMEOUT)
        time.sleep(0.1)


def _acts(cluster: "ClusterConnection", ref: Ref) -> bool:
    if not (item := cluster.run(cluster.api.get(ref))):
        raise ControlError(f"{ref} was deleted before it acted", HTTPStatus.NOT_FOUND)
    for condition in item.get("status", {}).get("conditions", []):
        current = condition.get("observedGeneration") == item["metadata"]["generation"]
        if condition["type"] == "Active" and current:
            if condition.get("reason") in ("Invalid", "Conflict"):
                cause = str(condition.get("message")).partition("; until then")[0]
                raise ControlError(f"{ref} was refused: {cause}", HTTPStatus.CONFLICT)
            return bool(condition.get("reason") != "Pending")
    return False


def _apply(cluster: "ClusterConnection", ref: Ref, spec: Object, labels: Mapping[str, str]) -> None:
    metadata = {"name": ref.name, "namespace": ref.namespace, "labels": dict(labels)}
    body = {"apiVersion": API_VERSIONS[ref.kind], "kind": ref.kind, "metadata": metadata}
    sent: Object = {"body": body | {"spec": spec}, "content_type": "application/apply-patch+yaml"}
    try:
        cluster.run(cluster.api.request("PATCH", ref.path, params=_APPLY, **sent))
    except ApiError as error:
        old = "; this cluster's corepy is older, so run corepy up" * ("not declared" in str(error))
        status = error.status or HTTPStatus.BAD_GATEWAY
        raise ControlError(f"cannot write {ref}: {error}{old}", status) from None
