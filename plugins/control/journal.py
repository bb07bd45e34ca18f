"""The latest queries. Replies are kept as they were sent, and decoded only when someone asks."""

from collections import deque
from itertools import islice
from operator import attrgetter
from time import time

import msgspec

from corepy import Peer

from .clients import Client, Clients

DEFAULT_ENTRIES = 10_000
MAX_ENTRIES = 1_000_000
BYTES_PER_ENTRY = 800
"""Of memory, on average. If replies are larger than this allows, fewer entries are kept."""
_SPARE_BYTES = 160_000
_ENTRY_BYTES = 220
"""An entry with its numbers, and a client of its own."""
EXCHANGE_BYTES = 220
"""An exchange without the text of its name and its reply."""


class Exchange(msgspec.Struct, gc=False):
    """What a query and all its replays have in common."""

    name: str
    type: str
    transport: str
    server: str
    """The listener, such as tls://:853."""
    plugin: str
    rcode: str | None
    outside: bool
    faulted: bool
    sent: bytes
    size: int
    entries: int = 0
    """How many in the journal share it."""


class Entry(msgspec.Struct, gc=False):
    id: int
    time: float
    client: Client
    exchange: Exchange
    duration: float | None
    """None for a replay."""


class Journal:
    def __init__(self) -> None:
        self.clients = Clients()
        self._entries: deque[Entry] = deque()
        # No process answers a million queries a second, so ids still grow after a restart.
        self._last_id = int(time() * 1e6)
        self._bytes = 0
        """Of the exchanges."""
        self.resize(DEFAULT_ENTRIES)

    def resize(self, entries: int) -> None:
        self._limit = entries
        self._byte_limit = entries * (BYTES_PER_ENTRY - _ENTRY_BYTES) + _SPARE_BYTES
        self._trim()

    def add(self, exchange: Exchange, peer: Peer, _: bytes, duration: float | None = None) -> None:
        """With the exchange bound, this is the replay hook, so it must stay short."""
        self._last_id = id = self._last_id + 1
        came = time() - duration if duration else time()
        entries = self._entries
        entries.append(Entry(id, came, self.clients[peer[0]], exchange, duration))
        exchange.entries += 1
        if exchange.entries == 1:
            self._bytes += exchange.size
        if len(entries) > self._limit:
            oldest = entries.popleft().exchange
            oldest.entries -= 1
            if not oldest.entries:
                self._bytes -= oldest.size
        if self._bytes > self._byte_limit:
            self._trim()

    def _trim(self) -> None:
        while len(self._entries) > self._limit or self._bytes > self._byte_limit:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        oldest = self._entries.popleft().exchange
        oldest.entries -= 1
        if not oldest.entries:
            self._bytes -= oldest.size

    def clear(self) -> None:
        while self._entries:
            self._drop_oldest()

    def entries(self, after: int = 0) -> list[Entry]:
        """In the order in which the queries came, not that in which they were answered."""
        self.clients.name_new_pods()
        newest = list(islice(reversed(self._entries), max(0, self._last_id - after)))
        newest.reverse()
        return sorted(newest, key=attrgetter("time"))
