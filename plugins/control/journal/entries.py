"""The latest queries. Replies are kept as they were sent, and decoded only when someone asks."""

from operator import attrgetter
from time import time
from typing import Any

import msgspec

from corepy import Peer

from .senders import Senders
from .summary import Outcome, Sender, Summaries, Tally

DEFAULT_ENTRIES = 10_000
MAX_ENTRIES = 1_000_000
BYTES_PER_ENTRY = 800
"""Of memory, on average. If replies are larger than this allows, fewer entries are kept."""
_SPARE_BYTES = 160_000
_ENTRY_BYTES = 220
"""An entry with its numbers, and a client of its own."""
_EXCHANGE_BYTES = 280
"""An exchange without the text of its name and its reply."""
_USUAL_BYTES = 500
"""Every entry is charged for an exchange of this size, so only larger ones need counting."""


def excess_bytes(outcome: Outcome, sent: bytes) -> int:
    return max(0, _EXCHANGE_BYTES + outcome.text_bytes + len(sent) - _USUAL_BYTES)


class Exchange(msgspec.Struct, gc=False):
    """What a query and all its replays have in common."""

    outcome: Outcome
    transport: str
    server: str
    """The listener, such as tls://:853."""
    plugin: str
    rcode: str | None
    faulted: bool
    sent: bytes
    excess: int
    """See `excess_bytes`."""
    entries: int = 0
    """If it has an excess, how many in the journal share it."""
    tally: Tally | None = None
    """Where it was last counted. The next replay is often for the same workload."""


class Entry(msgspec.Struct, gc=False):
    id: int
    answered: float
    client: Sender
    exchange: Exchange
    duration: float | None
    """None for a replay."""

    @property
    def time(self) -> float:
        """When the query came."""
        return self.answered - (self.duration or 0)


class Journal:
    def __init__(self) -> None:
        self.summaries = Summaries()
        self.senders = Senders(self.summaries)
        self.size = DEFAULT_ENTRIES
        # A ring for each part of an entry, so that a replay makes no object to keep. An entry's
        # place is its number modulo their length, and places that are not in use hold None.
        self._exchanges: list[Any] = []
        self._clients: list[Any] = []
        self._times: list[Any] = []
        """When it was answered, and how long that took."""
        # No process answers a million queries a second, so ids still grow after a restart.
        self._first_id = int(time() * 1e6) + 1
        self._added = self._kept = 0
        self._bytes = 0
        """The excess of the exchanges."""
        self.resize(DEFAULT_ENTRIES)

    def resize(self, entries: int) -> None:
        if not (entries and self.size):
            self.summaries.clear("journal-off", "control had journal 0, and kept nothing")
        self.size = entries
        self._byte_limit = entries * (BYTES_PER_ENTRY - _ENTRY_BYTES) + _SPARE_BYTES
        self._trim()
        if (length := max(entries, 1)) != len(self._exchanges):
            gone, kept = self._added - self._kept, self._kept
            for ring in (self._exchanges, self._clients, self._times):
                at = gone % len(ring) if ring else 0
                ring[:] = (ring[at:] + ring[:at])[:kept] + [None] * (length - kept)
            self._first_id, self._added = self._first_id + gone, kept

    def add(self, queries: list[tuple[Exchange, Peer]], duration: float | None = None) -> None:
        """Queries that were answered just now. Replays come by the batch, with no duration."""
        exchanges, clients, times = self._exchanges, self._clients, self._times
        now, current, length = time(), self.senders.current, len(exchanges)
        when = now, duration
        for exchange, peer in queries:
            try:
                sender = current[peer[0]]
            except KeyError:
                sender = self.senders.at(peer[0])
            tally = exchange.tally
            if tally is not None and tally.home is sender.tallies:
                tally.count += 1
                tally.last = now
            else:
                exchange.tally = self._count(exchange, sender, now)
            if exchange.excess:
                if not exchange.entries:
                    self._bytes += exchange.excess
                exchange.entries += 1
            at = self._added % length
            self._added += 1
            if (oldest := exchanges[at]) is None:
                self._kept += 1
            elif oldest.excess:
                self._release(oldest)
            exchanges[at], clients[at], times[at] = exchange, sender, when
        if self._bytes + _USUAL_BYTES * self._kept > self._byte_limit or not self.size:
            self._trim()

    def _count(self, exchange: Exchange, sender: Sender, now: float) -> Tally | None:
        if tally := sender.tallies.get(exchange.outcome):
            tally.count += 1
            tally.last = now
        else:
            self.summaries.count(sender, exchange.outcome, Tally(exchange.plugin, 1, now, now))
        return tally

    def _trim(self) -> None:
        while self._kept > self.size or self._bytes + _USUAL_BYTES * self._kept > self._byte_limit:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        at = (self._added - self._kept) % len(self._exchanges)
        if (oldest := self._exchanges[at]).excess:
            self._release(oldest)
        self._exchanges[at] = self._clients[at] = self._times[at] = None
        self._kept -= 1

    def _release(self, exchange: Exchange) -> None:
        exchange.entries -= 1
        if not exchange.entries:
            self._bytes -= exchange.excess

    def clear(self) -> None:
        self.summaries.clear("reset", "someone emptied the journal")
        while self._kept:
            self._drop_oldest()

    def entries(self, after: int = 0) -> list[Entry]:
        """In the order in which the queries came, not that in which they were answered."""
        found = []
        first = max(after + 1 - self._first_id, self._added - self._kept)
        for number in range(first, self._added):
            at = number % len(self._exchanges)
            (answered, duration), id = self._times[at], self._first_id + number
            found.append(Entry(id, answered, self._clients[at], self._exchanges[at], duration))
        return sorted(found, key=attrgetter("time"))
