"""The transfers that are under way. Each holds on to its zone, so they are bounded."""

from collections import Counter
from collections.abc import Hashable, Iterator
from logging import Logger
from time import monotonic
from typing import NamedTuple
from weakref import WeakKeyDictionary

from corepy import Request, Response

MAX_TRANSFERS = 64
MAX_SECONDS = 600
"""For one transfer. A slow client would otherwise keep an old zone in memory for ever."""
MAX_OLD_BYTES = 16 << 20
"""For the replaced versions of zones that transfers still read. One alone may be larger."""


class Copy(NamedTuple):
    """One version of a zone."""

    zone: Hashable
    version: object
    size: int


class Transfers:
    """Those of the whole server. One whose client has gone leaves by itself."""

    def __init__(self) -> None:
        self._running: WeakKeyDictionary[Outgoing, None] = WeakKeyDictionary()

    def add(self, transfer: "Outgoing") -> None:
        """If they are too many, the client that has most loses its longest idle one."""
        running = [other for other in self._running if not other.has_ended]
        if len(running) >= MAX_TRANSFERS:
            counts = Counter(other.client for other in running)
            idlest = min(running, key=lambda other: (-counts[other.client], other.active))
            idlest.give_up(f"over {MAX_TRANSFERS} transfers were under way")
        self._running[transfer] = None
        self._limit_old_copies()

    def _limit_old_copies(self) -> None:
        """The client that keeps most in memory loses its longest idle transfer of an old one."""
        copies = {other: other.copy for other in self._running if other.copy}
        newest = {copy.zone: copy for copy in copies.values()}
        old = {t: copy for t, copy in copies.items() if copy.version != newest[copy.zone].version}
        while True:
            sizes = {copy.version: copy.size for copy in old.values()}
            if len(sizes) < 2 or sum(sizes.values()) <= MAX_OLD_BYTES:
                return
            held = Counter[str]()
            for client, size, _ in {(t.client, c.size, c.version) for t, c in copies.items()}:
                held[client] += size
            idlest = min(old, key=lambda other: (-held[other.client], other.active))
            del old[idlest], copies[idlest]
            idlest.give_up("the zone has changed, and too many old versions were being read")


class Outgoing(Iterator[Response]):
    """The messages of a transfer after its first. If it is given up, the last is a SERVFAIL."""

    def __init__(
        self, request: Request, messages: Iterator[Response], log: Logger, copy: Copy | None
    ) -> None:
        self.client, self.has_ended, self.copy = request.client, False, copy
        self.active = self._began = monotonic()
        self._request, self._messages, self._log = request, messages, log

    def give_up(self, cause: str) -> None:
        entry = 'Outgoing transfer of zone "%s" to %s was ended: %s'
        self._log.warning(entry, self._request.name, self.client, cause)
        self._messages, self.has_ended = iter([self._request.fail("SERVFAIL")]), True
        self.copy = None

    def __next__(self) -> Response:
        self.active = monotonic()
        if self.active > self._began + MAX_SECONDS and not self.has_ended:
            self.give_up(f"it took over {MAX_SECONDS} s")
        try:
            return next(self._messages)
        except StopIteration:
            self.has_ended, self.copy = True, None
            raise
