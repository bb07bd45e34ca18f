"""The latest queries. Replies are kept as they were sent, and decoded only when someone asks."""

from collections import deque
from collections.abc import Callable
from itertools import islice
from operator import attrgetter
from time import time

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
        self._entries: deque[Entry] = deque()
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
        while len(self._entries) > entries:
            self._drop_oldest()
        self._entries = deque(self._entries, entries)
        self._trim()

    def _adder(self) -> Callable[..., None]:
        """`add`, as a plain function: bound to an exchange as a method, it is the replay hook.

        Python calls that much faster than a partial. It must stay short.
        """
        current = self.senders.current

        def add(exchange: Exchange, peer: Peer, _: bytes, duration: float | None = None) -> None:
            now = time()
            try:
                sender = current[peer[0]]
                tally = sender.tallies[exchange.outcome]
                tally.count += 1
                tally.last = now
            except KeyError:
                sender = self._count(exchange, peer, now)
            self._last_id = id = self._last_id + 1
            entry = Entry(id, now, sender, exchange, duration)
            if self._bytes or exchange.excess:
                self._add_and_count(entry)
            else:
                self._entries.append(entry)

        return add

    def _count(self, exchange: Exchange, peer: Peer, now: float) -> Sender:
        sender = self.senders.at(peer[0])
        self.summaries.count(sender, exchange.outcome, Tally(exchange.plugin, 1, now, now))
        return sender

    def _add_and_count(self, entry: Entry) -> None:
        if not self._entries.maxlen:
            return
        if len(self._entries) == self._entries.maxlen:
            self._drop_oldest()
        self._entries.append(entry)
        if (exchange := entry.exchange).excess:
            exchange.entries += 1
            if exchange.entries == 1:
                self._bytes += exchange.excess
        self._trim()

    def _trim(self) -> None:
        while self._bytes + _USUAL_BYTES * len(self._entries) > self._byte_limit:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        if (oldest := self._entries.popleft().exchange).excess:
            oldest.entries -= 1
            if not oldest.entries:
                self._bytes -= oldest.excess

    def clear(self) -> None:
        self.summaries.clear("reset", "someone emptied the journal")
        while self._entries:
            self._drop_oldest()

    def entries(self, after: int = 0) -> list[Entry]:
        """In the order in which the queries came, not that in which they were answered."""
        newest = list(islice(reversed(self._entries), max(0, self._last_id - after)))
        newest.reverse()
        return sorted(newest, key=attrgetter("time"))
