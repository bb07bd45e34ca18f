"""How often each workload's queries ended in each way. It outlasts the journal's entries."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from time import time

import msgspec

from corepy.control.summary import Cause, Gap

NAMESPACE_BYTES = 2 << 20
TOTAL_BYTES = 16 << 20
_MAX_LOST = 1024
"""Beyond so many overflows, only those of namespaces that still exist are kept."""
_TALLY_BYTES = 400
"""A tally with its outcome, numbers and place in a dict, but without the text."""
_WORKLOAD_BYTES = 1000


class Outcome(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """See `corepy.control.summary.Row`."""

    name: str
    type: str
    result: str
    left_as: str | None
    cause: Cause | None
    denial: str | None

    @property
    def text_bytes(self) -> int:
        size = len(self.name) + len(self.left_as or "") + len(self.denial or "")
        return size + 200 + len(self.cause.message) if self.cause else size


@dataclass(slots=True)
class Tally:
    """Each repeat changes one, which takes a Struct much longer."""

    plugin: str
    count: int
    first: float
    last: float
    home: "Tallies | None" = field(default=None, compare=False, repr=False)
    """The dict that holds it, until it is taken out."""


Tallies = dict[Outcome, Tally]
Key = tuple[str, tuple[str, ...], int]
"""A workload or an address, with its search path and its ndots."""


class Sender(msgspec.Struct, gc=False):
    """Who sent a query. Finding out costs a repeat one look in a dict."""

    address: str
    pod: str | None = None
    namespace: str | None = None
    workload: str | None = None
    search: tuple[str, ...] = ()
    ndots: int = 1
    tallies: Tallies = {}
    """Its workload's, once `Summaries.count` has seen it. So a repeat is counted at once."""


class NamespaceSummary:
    def __init__(self) -> None:
        self.workloads: dict[Key, Tallies] = {}
        self.bytes = 0

    def shrink(self) -> float:
        """Free half, from the most numerous kinds of name. Gives the time of the latest loss.

        A flood is of many names alike, so a lone leak outlives it.
        """
        rows = [(x, each, _kind(x)) for each in self.workloads.values() for x in each]
        doomed, spared = set(), len(rows)
        for kind, count in Counter(kind for _, _, kind in rows).most_common():
            doomed.add(kind)
            if (spared := spared - count) <= len(rows) // 2:
                break
        latest = max((_take(each, x).last for x, each, kind in rows if kind in doomed), default=0)
        # A dict never gives memory back, unless it is cleared. Senders hold on to these.
        for tallies in self.workloads.values():
            kept = list(tallies.items())
            tallies.clear()
            tallies.update(kept)
        self.workloads = {key: tallies for key, tallies in self.workloads.items() if tallies}
        self.bytes = sum(map(_size, self.workloads.values()))
        return latest


def _take(tallies: Tallies, outcome: Outcome) -> Tally:
    tally = tallies.pop(outcome)
    tally.home = None
    return tally


def _kind(outcome: Outcome) -> tuple[object, ...]:
    return outcome.result, bool(outcome.left_as), *outcome.name.rsplit(".", 3)[1:]


def _size(tallies: Tallies) -> int:
    return _WORKLOAD_BYTES + sum(_TALLY_BYTES + outcome.text_bytes for outcome in tallies)


class Summaries:
    """One for each namespace, and one under None for the clients that are no known pods."""

    def __init__(self) -> None:
        self.started = time()
        self.namespaces: dict[str | None, NamespaceSummary] = {}
        self.lost: dict[str | None, float] = {}
        """By namespace, the time of the latest query that was lost in an overflow."""
        self.exists: Callable[[str], bool] = bool
        """Whether a namespace does. Those that are gone are the first to make room."""
        self._all_lost: dict[str, Gap] = {}
        self._bytes = 0

    def count(self, sender: Sender, outcome: Outcome, new: Tally) -> None:
        summary = self.namespaces.get(sender.namespace)
        if summary is None:
            summary = self.namespaces[sender.namespace] = NamespaceSummary()
        size = _TALLY_BYTES + outcome.text_bytes
        if not sender.tallies:
            key = sender.workload or sender.address, sender.search, sender.ndots
            size += _WORKLOAD_BYTES * (key not in summary.workloads)
            sender.tallies = summary.workloads.setdefault(key, {})
        if (tally := sender.tallies.setdefault(outcome, new)) is not new:
            tally.count += new.count
            tally.first, tally.last = min(tally.first, new.first), max(tally.last, new.last)
            return
        new.home = sender.tallies
        summary.bytes += size
        self._bytes += size
        if summary.bytes > NAMESPACE_BYTES:
            self._shrink(sender.namespace)
        elif self._bytes > TOTAL_BYTES:
            self._forget_gone()
            if self._bytes > TOTAL_BYTES:
                self._shrink(max(self.namespaces, key=lambda name: self.namespaces[name].bytes))

    def _shrink(self, namespace: str | None) -> None:
        summary = self.namespaces[namespace]
        self._bytes -= summary.bytes
        self.lost[namespace] = max(summary.shrink(), self.lost.get(namespace, 0))
        self._bytes += summary.bytes
        if not summary.workloads:
            del self.namespaces[namespace]
        if len(self.lost) > _MAX_LOST:
            self._forget_gone()

    def _forget_gone(self) -> None:
        for name in [x for x in {*self.namespaces, *self.lost} if x and not self.exists(x)]:
            self._forget(name)

    def move(self, address: str, to: Sender, since: float) -> bool:
        """Give a pod what its address has asked since then. False if some of that is lost."""
        unknown = self.namespaces.get(None) or NamespaceSummary()
        moved = [
            (outcome, _take(tallies, outcome))
            for key, tallies in unknown.workloads.items()
            if key[0] == address
            for outcome in [outcome for outcome, tally in tallies.items() if tally.first >= since]
        ]
        for outcome, tally in moved:
            unknown.bytes -= (size := _TALLY_BYTES + outcome.text_bytes)
            self._bytes -= size
            self.count(to, outcome, tally)
        return self.lost.get(None, 0) < since

    def _forget(self, namespace: str | None) -> None:
        summary = self.namespaces.pop(namespace, None) or NamespaceSummary()
        self._bytes -= summary.bytes
        self.lost.pop(namespace, None)
        for tallies in summary.workloads.values():
            for tally in tallies.values():
                tally.home = None
            tallies.clear()

    def clear(self, code: str, message: str) -> None:
        for namespace in [*self.namespaces, *self.lost]:
            self._forget(namespace)
        self._all_lost[code] = Gap(code, message, time())

    def gaps(self, namespace: str | None) -> list[Gap]:
        return list(self._all_lost.values()) + [
            Gap("overflow", f"the summary of {name or 'other clients'} overflowed", until)
            for name, until in self.lost.items()
            if namespace in (None, name)
        ]
