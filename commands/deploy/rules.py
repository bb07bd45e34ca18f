"""DNSRecord and DNSFault objects: those of the project's file, and those that users made."""

import asyncio
import time
from collections.abc import Collection, Iterable

from corepy.control.fault import SPANS
from corepy.kube import ApiError
from corepy.kube.discovery import SYSTEM
from corepy_plugins.control.crds import MAX_OBJECT_RECORDS, MERGE_PATCH
from corepy_plugins.control.objects.specs import read_fault, read_records

from ..cluster import Cluster, Object, Ref
from ..errors import CommandError
from .steps import digest_of, is_ours

KINDS = ("DNSRecord", "DNSFault")
_MADE_BY = "corepy.test/made-by"
_PATIENCE_SECONDS = 30


def record_spec(given: object) -> Object:
    """From a zone-file line, or the spec of a DNSRecord. Raises ValueError."""
    spec = given if isinstance(given, dict) else {"records": [given]}
    read_records(spec, SYSTEM, "")
    return spec


def fault_spec(given: object) -> Object:
    if not isinstance(given, dict):
        raise ValueError("a fault is a mapping, such as {name: db, delay: 2s}")
    read_fault(given, SYSTEM, "")
    # The schema takes a fraction of a second only as text.
    return {k: f"{v:f}" if k in SPANS and isinstance(v, float) else v for k, v in given.items()}


def named(records: Collection[Object], faults: Collection[Object]) -> dict[Ref, Object]:
    """The objects for these specs. Records that are for every client share one."""
    lines = [line for spec in records if len(spec) == 1 for line in spec["records"]]
    starts = range(0, len(lines), MAX_OBJECT_RECORDS)
    joined = [{"records": lines[start : start + MAX_OBJECT_RECORDS]} for start in starts]
    specs = {"DNSRecord": [*joined, *(x for x in records if len(x) > 1)], "DNSFault": faults}
    return {
        Ref(k, SYSTEM, f"corepy-up-{digest_of(spec)}"): spec for k in KINDS for spec in specs[k]
    }


async def find_rules(cluster: Cluster) -> dict[Ref, Object]:
    found: dict[Ref, Object] = {}
    for kind in KINDS:
        try:
            items = await cluster.find(kind)
        except ApiError as error:
            if error.status != 404:
                raise
            items = []
        found |= {Ref(kind, x["metadata"]["namespace"], x["metadata"]["name"]): x for x in items}
    return found


def is_hand_made(item: Object) -> bool:
    return not (is_ours(item) or _MADE_BY in item["metadata"].get("labels", {}))


def active_condition(item: Object) -> Object:
    conditions = item.get("status", {}).get("conditions", [])
    return next((found for found in conditions if found["type"] == "Active"), {})


async def wait_until_active(cluster: Cluster, refs: Iterable[Ref]) -> None:
    """A conflict with an object that has just been deleted passes, so it is waited out too."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for ref in refs:
        while (active := active_condition(await cluster.get(ref) or {})).get("status") != "True":
            if active.get("reason") in ("Expired", "UsedUp"):
                break
            if active.get("reason") == "Invalid" or time.monotonic() > deadline:
                why = active.get("message", "no replica has seen it")
                raise CommandError(f"corepy answers, but does not act on {ref}: {why}")
            await asyncio.sleep(0.1)


async def forget_status(cluster: Cluster, refs: Iterable[Ref]) -> None:
    """With no server left, an object would go on saying that it is active."""
    patch: Object = {"body": {"status": None}, "content_type": MERGE_PATCH}
    for ref in refs:
        try:
            await cluster.request("PATCH", f"{ref.path}/status", **patch)
        except ApiError as error:
            if error.status != 404:
                raise
