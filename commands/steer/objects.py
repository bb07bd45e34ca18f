"""The DNSRecord and DNSFault objects that the commands keep in a cluster."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from corepy.control.client import ControlClient
from corepy.control.cluster import ClusterConnection
from corepy.kube import ApiError
from corepy.kube.discovery import SYSTEM

from ..cluster import API_VERSIONS, Object, Ref
from ..errors import CommandError

WAIT_SECONDS = 30
MADE_BY = {"corepy.test/made-by": "command"}
_APPLY = {"fieldManager": "corepy", "force": "true", "fieldValidation": "Strict"}


def are_defined(cluster: ClusterConnection) -> bool:
    return bool(cluster.run(cluster.api.locate(API_VERSIONS["DNSFault"], "DNSFault")))


def make(kind: str, name: str, namespace: str | None, spec: Object) -> tuple[Ref, Object]:
    """An object in kube-system acts on every client, unless its spec names a namespace."""
    only = {"namespace": SYSTEM} if namespace == SYSTEM else {}
    return Ref(kind, namespace or SYSTEM, name), spec | only


def put_in_force(cluster: ClusterConnection, specs: dict[Ref, Object]) -> None:
    """Return once every replica acts on all of them. Otherwise put back what was there."""
    earlier = {ref: cluster.run(cluster.api.get(ref)) for ref in specs}
    try:
        for ref, spec in specs.items():
            _apply(cluster, ref, spec)
        for ref in specs:
            cause = f"corepy did not act on {ref} within {WAIT_SECONDS} s; see corepy status"
            _wait(partial(_acts, cluster, ref), cause)
    except BaseException:
        for ref, old in earlier.items():
            with suppress(ApiError, CommandError):
                _apply(cluster, ref, old["spec"]) if old else _delete(cluster, ref)
        raise


def delete(cluster: ClusterConnection, namespace: str | None, whoever_made: bool) -> list[Ref]:
    """Those for the pods of this namespace, or else all."""
    found = [
        Ref(kind, item["metadata"]["namespace"], item["metadata"]["name"])
        for kind in ("DNSRecord", "DNSFault")
        for item in cluster.run(cluster.api.find(kind, namespace or ""))
        if whoever_made or MADE_BY.items() <= item["metadata"].get("labels", {}).items()
        if namespace != SYSTEM or item["spec"].get("namespace") == SYSTEM
    ]
    for ref in found:
        _delete(cluster, ref)
    return found


def wait_until_gone(client: ControlClient, deleted: list[Ref]) -> None:
    def gone() -> bool:
        listings = {"DNSRecord": client.records(), "DNSFault": client.faults()}
        acting = {f"{kind} {x.get('object')}" for kind, found in listings.items() for x in found}
        return acting.isdisjoint(map(str, deleted))

    cause = f"the objects are deleted, but after {WAIT_SECONDS} s a replica still acts on them"
    _wait(gone, f"{cause}; see its log, for it may have lost the API server")


def _acts(cluster: ClusterConnection, ref: Ref) -> bool:
    if not (item := cluster.run(cluster.api.get(ref))):
        raise CommandError(f"{ref} was deleted before it acted")
    for condition in item.get("status", {}).get("conditions", []):
        current = condition.get("observedGeneration") == item["metadata"]["generation"]
        if condition["type"] == "Active" and current:
            if condition.get("reason") in ("Invalid", "Conflict"):
                raise CommandError(f"{ref} was refused: {condition.get('message')}")
            return bool(condition.get("reason") != "Pending")
    return False


def _apply(cluster: ClusterConnection, ref: Ref, spec: Object) -> None:
    metadata = {"name": ref.name, "namespace": ref.namespace, "labels": MADE_BY}
    body = {"apiVersion": API_VERSIONS[ref.kind], "kind": ref.kind, "metadata": metadata}
    sent: Object = {"body": body | {"spec": spec}, "content_type": "application/apply-patch+yaml"}
    try:
        cluster.run(cluster.api.request("PATCH", ref.path, params=_APPLY, **sent))
    except ApiError as error:
        old = "; this cluster's corepy is older, so run corepy up" * ("not declared" in str(error))
        raise CommandError(f"cannot write {ref}: {error}{old}") from None


def _delete(cluster: ClusterConnection, ref: Ref) -> None:
    try:
        cluster.run(cluster.api.request("DELETE", ref.path))
    except ApiError as error:
        if error.status != 404:
            raise


def _wait(done: Callable[[], bool], failure: str) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise CommandError(failure)
        time.sleep(0.1)
