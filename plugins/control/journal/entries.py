"""The latest queries. Replies are kept as they were sent, and decoded only when someone asks."""

import asyncio
from collections import deque
from collections.abc import Callable
from itertools import islice
from operator import attrgetter
from time import monotonic, time
from typing import TYPE_CHECKING

import msgspec

from corepy import Peer, peer_address

if TYPE_CHECKING:
    from corepy.kube import ClientPod

DEFAULT_ENTRIES = 10_000
MAX_ENTRIES = 1_000_000
BYTES_PER_ENTRY = 800
"""Of memory, on average. If replies are larger than this allows, fewer entries are kept."""
_SPARE_BYTES = 160_000
_ENTRY_BYTES = 220
"""An entry with its numbers, and a client of its own."""
_EXCHANGE_BYTES = 220
"""An exchange without the text of its name and its reply."""
_USUAL_BYTES = 500
"""Every entry is charged for an exchange of this size, so only larger ones need counting."""
_FRESH_SECONDS = 0.2
_LATE_SECONDS = 5
"""How long after its first query a pod may become known."""
_MAX_UNKNOWN = 4096


def excess_bytes(name: str, sent: bytes) -> int:
    return max(0, _EXCHANGE_BYTES + len(name) + len(sent) - _USUAL_BYTES)


class Sender(msgspec.Struct, gc=False):
    """Who sent a query. Finding out costs a repeat one look in a dict."""

    address: str
    pod: str | None = None
    namespace: str | None = None
    workload: str | None = None


class Senders(dict[str, Sender]):
    """By the host of a socket address. It forgets them all a moment later, for pods change."""

    pod_at: "Callable[[str], ClientPod | None] | None" = None

    def __init__(self) -> None:
        self._unknown: dict[str, tuple[Sender, float]] = {}

    def __missing__(self, host: str) -> Sender:
        if not self and not self._unknown:
            asyncio.get_running_loop().call_later(_FRESH_SECONDS, self._forget)
        address = peer_address((host,))
        client = self._unknown[address][0] if address in self._unknown else Sender(address)
        if self.pod_at and not self._name(client) and len(self._unknown) < _MAX_UNKNOWN:
            self._unknown.setdefault(address, (client, monotonic() + _LATE_SECONDS))
        self[host] = client
        return client

    def name_new_pods(self) -> None:
        """Fill in the pods that asked before their address was known."""
        for address, (client, deadline) in list(self._unknown.items()):
            if self._name(client) or monotonic() > deadline:
                del self._unknown[address]

    def _name(self, client: Sender) -> bool:
        pod = self.pod_at(client.address) if self.pod_at else None
        if pod:
            client.pod, client.namespace, client.workload = pod.name, pod.namespace, pod.workload
        return bool(pod)

    def _forget(self) -> None:
        self.clear()
        self.name_new_pods()
        if self._unknown:
            asyncio.get_running_loop().call_later(_FRESH_SECONDS, self._forget)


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
    excess: int
    """See `excess_bytes`."""
    entries: int = 0
    """If it has an excess, how many in the journal share it."""


class Entry(msgspec.Struct, gc=False):
    id: int
    time: float
    client: Sender
    exchange: Exchange
    duration: float | None
    """None for a replay."""


class Journal:
    def __init__(self) -> None:
        self.senders = Senders()
        self._entries: deque[Entry] = deque()
        # No process answers a million queries a second, so ids still grow after a restart.
        self._last_id = int(time() * 1e6)
        self._bytes = 0
        """The excess of the exchanges."""
        self.resize(DEFAULT_ENTRIES)

    def resize(self, entries: int) -> None:
        self._byte_limit = entries * (BYTES_PER_ENTRY - _ENTRY_BYTES) + _SPARE_BYTES
        while len(self._entries) > entries:
            self._drop_oldest()
        self._entries = deque(self._entries, entries)
        self._trim()

    def add(self, exchange: Exchange, peer: Peer, _: bytes, duration: float | None = None) -> None:
        """With the exchange bound, this is the replay hook, so it must stay short."""
        self._last_id = id = self._last_id + 1
        came = time() - duration if duration else time()
        entry = Entry(id, came, self.senders[peer[0]], exchange, duration)
        if self._bytes or exchange.excess:
            self._add_and_count(entry)
        else:
            self._entries.append(entry)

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
        while self._entries:
            self._drop_oldest()

    def entries(self, after: int = 0) -> list[Entry]:
        """In the order in which the queries came, not that in which they were answered."""
        self.senders.name_new_pods()
        newest = list(islice(reversed(self._entries), max(0, self._last_id - after)))
        newest.reverse()
        return sorted(newest, key=attrgetter("time"))
