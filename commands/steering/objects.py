"""The DNSRecord and DNSFault objects that the commands keep in a cluster."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from corepy.control.client import ControlClient
from corepy.control.endpoint import ControlError
from corepy.control.kubectl import Kubectl

from .errors import CommandError
from .target import DNS_NAMESPACE

Object = dict[str, Any]

API_VERSION = "corepy.test/v1"
WAIT_SECONDS = 30
_RESOURCES = "dnsrecords.corepy.test,dnsfaults.corepy.test"
_MADE_BY = ("corepy.test/made-by", "command")


def has_definitions(kubectl: Kubectl) -> bool:
    groups = json.loads(kubectl.run("reach the cluster", "get", "--raw=/apis"))["groups"]
    return any(group["name"] == API_VERSION.partition("/")[0] for group in groups)


def make(kind: str, name: str, namespace: str | None, spec: Object) -> Object:
    """With no namespace, it acts on every client."""
    metadata = {"name": name, "namespace": namespace or DNS_NAMESPACE, "labels": dict([_MADE_BY])}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def place(item: Object) -> str:
    """As the listings of the control API name it."""
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def title(item: Object) -> str:
    return f"{item['kind']} {place(item)}"


def put_in_force(kubectl: Kubectl, items: list[Object]) -> None:
    """Return once every replica acts on all of them. Otherwise put back what was there."""
    earlier = _read(kubectl, items)
    try:
        _apply(kubectl, items)
        if not _wait(lambda: sum(map(_acts, _read(kubectl, items))) == len(items)):
            cause = f"corepy did not act on {title(items[0])} within {WAIT_SECONDS} s"
            raise CommandError(f"{cause}; see whether it runs, with corepy status")
    except BaseException:
        with suppress(ControlError):
            kept = {title(item) for item in earlier}
            delete(kubectl, [item for item in items if title(item) not in kept])
            _apply(kubectl, [_as_written(item) for item in earlier])
        raise


def existing(kubectl: Kubectl, namespace: str | None) -> list[Object]:
    where = f"--namespace={namespace}" if namespace else "--all-namespaces"
    return kubectl.items("list the objects", "get", _RESOURCES, where)


def is_from_command(item: Object) -> bool:
    return _MADE_BY in item["metadata"].get("labels", {}).items()


def delete(kubectl: Kubectl, items: list[Object]) -> None:
    if items:
        words = ("delete", "--filename=-", "--ignore-not-found")
        kubectl.run("delete the objects", *words, input=_list(items))


def wait_until_gone(client: ControlClient, items: list[Object]) -> None:
    def gone() -> bool:
        listings = {"DNSRecord": client.records(), "DNSFault": client.faults()}
        acting = {f"{kind} {x.get('object')}" for kind, found in listings.items() for x in found}
        return acting.isdisjoint(map(title, items))

    if items and not _wait(gone):
        cause = f"the objects are deleted, but after {WAIT_SECONDS} s a replica still acts on them"
        raise CommandError(f"{cause}; see its log, for it may have lost the API server")


def _acts(item: Object) -> bool:
    for condition in item.get("status", {}).get("conditions", []):
        current = condition.get("observedGeneration") == item["metadata"]["generation"]
        if condition["type"] == "Active" and current:
            reason = condition.get("reason")
            if condition["status"] == "True" or reason == "Expired":
                return True
            if reason != "Pending":
                raise CommandError(f"{title(item)} was refused: {condition.get('message')}")
    return False


def _as_written(item: Object) -> Object:
    return make(item["kind"], item["metadata"]["name"], item["metadata"]["namespace"], item["spec"])


def _read(kubectl: Kubectl, items: list[Object]) -> list[Object]:
    words = ("get", "--filename=-", "--ignore-not-found")
    return kubectl.items("read the objects", *words, input=_list(items))


def _apply(kubectl: Kubectl, items: list[Object]) -> None:
    if items:
        words = ("apply", "--filename=-", "--server-side", "--force-conflicts")
        kubectl.run("write the objects", *words, "--field-manager=corepy", input=_list(items))


def _list(items: list[Object]) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def _wait(done: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + WAIT_SECONDS
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True
