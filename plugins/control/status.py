"""An object's status. Each replica signs it, and the last one to do so sets Active.

Every write names the resourceVersion that it was made from, so none undoes another. A replica that
starts later need not sign what is Active: it is not ready until it has read every object.
"""

from .fault import Fault
from .objects import Json, Loaded
from .replicas import timestamp


def next_status(loaded: Loaded, own_name: str, alive: set[str]) -> Json | None:
    """What this replica should write, if anything."""
    status = loaded.status
    old: Json = next((c for c in status.get("conditions") or () if c.get("type") == "Active"), {})
    signed, started = set(status.get("replicas") or ()), status.get("startedAt")
    if loaded.problem:
        (reason, message), signed, started = loaded.problem, set(), None
    elif isinstance(fault := loaded.rules[0], Fault) and fault.expired:
        reason, message = "Expired", "its duration is over"
    elif old.get("reason") in ("Applied", "Expired"):
        return None
    elif waiting := alive - signed - {own_name}:
        reason, message = "Pending", f"waiting for the replicas {', '.join(sorted(waiting))}"
    else:
        reason, message = "Applied", "every replica acts on it"
    if old.get("reason") == reason and (reason != "Pending" or own_name in signed):
        return None
    if not loaded.problem:
        signed, started = signed & alive | {own_name}, started or timestamp()
    truth = str(reason == "Applied")
    condition = {
        "type": "Active",
        "status": truth,
        "reason": reason,
        "message": message,
        "observedGeneration": loaded.generation,
        "lastTransitionTime": (old.get("status") == truth and old.get("lastTransitionTime"))
        or timestamp()[:19] + "Z",
    }
    return {
        "observedGeneration": loaded.generation,
        "startedAt": started,
        "replicas": sorted(signed),
        "conditions": [condition],
    }
