"""The latest queries. They are kept as they were sent, and decoded only when someone asks."""

from collections import deque
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address
from typing import Any

import msgspec

from corepy import Query, Response

from .pattern import NamePattern

DEFAULT_ENTRIES = 10_000
MAX_ENTRIES = 1_000_000
BYTES_PER_ENTRY = 1024
"""On average. If messages are larger than this, fewer entries are kept."""
_SPARE_BYTES = 1 << 17


class Exchange(msgspec.Struct, frozen=True, gc=False):
    """What a query and all its replays have in common."""

    query: Query
    type: str
    transport: str
    plugin: str
    sent: bytes
    size: int


class Entry(msgspec.Struct, frozen=True, gc=False):
    time: float
    client: str
    pod: Any
    exchange: Exchange
    duration: float
    replayed: bool

    def describe(self) -> dict[str, Any]:
        exchange, pod = self.exchange, self.pod
        response = Response.from_wire(exchange.sent, exchange.query) if exchange.sent else None
        answers = response.records()[0] if response else []
        return {
            "time": self.time,
            "client": self.client,
            "pod": pod and pod.name,
            "namespace": pod and pod.namespace,
            "name": exchange.query.name,
            "type": exchange.type,
            "transport": exchange.transport,
            "rcode": response and response.rcode,
            "answers": [str(record._replace(name=record.name.lower())) for record in answers],
            "truncated": bool(response and response.truncated),
            "plugin": exchange.plugin,
            "replayed": self.replayed,
            "duration": round(self.duration, 6),
        }


@dataclass
class Filter:
    name: NamePattern | None = None
    type: str | None = None
    client: IPv4Network | IPv6Network | None = None
    since: float = 0

    def takes(self, entry: Entry) -> bool:
        return (
            entry.time > self.since
            and self.type in (None, entry.exchange.type)
            and (self.name is None or self.name.matches(entry.exchange.query.name))
            and (self.client is None or ip_address(entry.client) in self.client)
        )


class Journal:
    def __init__(self) -> None:
        self._entries: deque[Entry] = deque()
        self._bytes = 0
        self.resize(DEFAULT_ENTRIES)

    def resize(self, entries: int) -> None:
        self._limit, self._byte_limit = entries, entries * BYTES_PER_ENTRY + _SPARE_BYTES
        self._trim()

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._bytes += entry.exchange.size
        self._trim()

    def _trim(self) -> None:
        entries = self._entries
        while len(entries) > self._limit or self._bytes > self._byte_limit:
            self._bytes -= entries.popleft().exchange.size

    def clear(self) -> None:
        self._entries.clear()
        self._bytes = 0

    def entries(self) -> list[Entry]:
        """In the order in which the queries came, not that in which they were answered."""
        return sorted(self._entries, key=lambda entry: entry.time)
