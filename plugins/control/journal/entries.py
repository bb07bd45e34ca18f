"""The latest queries. Replies are kept as they were sent, and decoded only when someone asks."""

from collections import deque
from collections.abc import Callable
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
        self.add = self._adder()
        self.size = DEFAULT_ENTRIES
        # A column for each field of an entry, so that a replay makes no object to keep.
        self._times: deque[float] = deque()
        self._clients: deque[Sender] = deque()
        self._exchanges: deque[Exchange] = deque()
        self._durations: deque[float | None] = deque()
        # No process answers a million queries a second, so ids still grow after a restart.
        self._last_id = int(time() * 1e6)
        self._bytes = 0
        """The excess of the exchanges."""
        self.resize(DEFAULT_ENTRIES)

    def resize(self, entries: int) -> None:
        if not (entries and self.size):
            self.summaries.clear("journal-off", "control had journal 0, and kept nothing")
        self.size = entries
        self._byte_limit = entries * (BYTES_PER_ENTRY - _ENTRY_BYTES) + _SPARE_BYTES
        self._harmless_bytes = self._byte_limit - entries * _USUAL_BYTES
        """So much excess fits beside a full journal."""
        while len(self._exchanges) > entries:
            self._drop_oldest()
        self._times, self._clients = deque(self._times, entries), deque(self._clients, entries)
        self._exchanges = deque(self._exchanges, entries)
        self._durations = deque(self._durations, entries)
        self._trim()

    def _adder(self) -> Callable[..., None]:
        """`add`, as a plain function: bound to an exchange as a method, it is the replay hook.

        Python calls that much faster than a partial. It must stay short.
        """
        current = self.senders.current

        def add(exchange: Exchange, peer: Peer, _: bytes, duration: float | None = None) -> None:
            now, tally = time(), exchange.tally
            try:
                sender = current[peer[0]]
            except KeyError:
                sender = self.senders.at(peer[0])
            if tally is not None and tally.home is sender.tallies:
                tally.count += 1
                tally.last = now
            else:
                exchange.tally = self._count(exchange, sender, now)
            self._last_id += 1
            exchanges = self._exchanges
            if len(exchanges) == self.size:
                if not exchanges:
                    return
                if (oldest := exchanges[0]).excess:
                    self._release(oldest)
            exchanges.append(exchange)
            self._times.append(now)
            self._clients.append(sender)
            self._durations.append(duration)
            if exchange.excess:
                if not exchange.entries:
                    self._bytes += exchange.excess
                exchange.entries += 1
            if self._bytes > self._harmless_bytes:
                self._trim()

        return add

    def _count(self, exchange: Exchange, sender: Sender, now: float) -> Tally | None:
        if tally := sender.tallies.get(exchange.outcome):
            tally.count += 1
            tally.last = now
        else:
            self.summaries.count(sender, exchange.outcome, Tally(exchange.plugin, 1, now, now))
        return tally

    def _trim(self) -> None:
        while self._bytes + _USUAL_BYTES * len(self._exchanges) > self._byte_limit:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        for column in (self._times, self._clients, self._durations):
            column.popleft()
        if (oldest := self._exchanges.popleft()).excess:
            self._release(oldest)

    def _release(self, exchange: Exchange) -> None:
        exchange.entries -= 1
        if not exchange.entries:
            self._bytes -= exchange.excess

    def clear(self) -> None:
        self.summaries.clear("reset", "someone emptied the journal")
        while self._exchanges:
            self._drop_oldest()

    def entries(self, after: int = 0) -> list[Entry]:
        """In the order in which the queries came, not that in which they were answered."""
        columns: list[deque[Any]] = [self._times, self._clients, self._exchanges, self._durations]
        ids = range(self._last_id, after, -1)
        newest = list(map(Entry, ids, *[reversed(column) for column in columns]))
        newest.reverse()
        return sorted(newest, key=attrgetter("time"))
