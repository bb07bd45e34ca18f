"""An object with a lease is deleted once its owner, such as a test, has stopped renewing it."""

from time import monotonic

from corepy.control.labels import LEASE_SECONDS, RENEWAL

from .limits import Json


class Leases:
    """The time runs from when a renewal was seen here, so clocks need not agree."""

    def __init__(self) -> None:
        self._leases: dict[object, tuple[object, float, Json]] = {}

    def note(self, old: Json | None, new: Json | None) -> None:
        before = self._leases.pop(old["metadata"].get("uid"), None) if old else None
        labels = (new and new["metadata"].get("labels")) or {}
        seconds = str(labels.get(LEASE_SECONDS) if isinstance(labels, dict) else "")
        if new and seconds.isdecimal() and len(seconds) < 10:
            renewal = new["metadata"].get("uid"), labels.get(RENEWAL), seconds
            ends = before[1] if before and before[0] == renewal else monotonic() + int(seconds)
            self._leases[renewal[0]] = renewal, ends, new

    def lapsed(self) -> list[Json]:
        return [document for _, ends, document in self._leases.values() if ends < monotonic()]
