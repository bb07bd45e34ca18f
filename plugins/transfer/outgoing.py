"""The transfers that are under way. Each holds on to its zone, so their number is bounded."""

from collections import Counter
from collections.abc import Iterator
from logging import Logger
from time import monotonic
from weakref import WeakKeyDictionary

from corepy import Request, Response

MAX_TRANSFERS = 64
MAX_SECONDS = 600
"""For one transfer. A slow client would otherwise keep an old zone in memory for ever."""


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


class Outgoing(Iterator[Response]):
    """The messages of a transfer after its first. If it is given up, the last is a SERVFAIL."""

    def __init__(self, request: Request, messages: Iterator[Response], log: Logger) -> None:
        self.client, self.has_ended = request.client, False
        self.active = self._began = monotonic()
        self._request, self._messages, self._log = request, messages, log

    def give_up(self, cause: str) -> None:
        entry = 'Outgoing transfer of zone "%s" to %s was ended: %s'
        self._log.warning(entry, self._request.name, self.client, cause)
        self._messages, self.has_ended = iter([self._request.fail("SERVFAIL")]), True

    def __next__(self) -> Response:
        self.active = monotonic()
        if self.active > self._began + MAX_SECONDS and not self.has_ended:
            self.give_up(f"it took over {MAX_SECONDS} s")
        try:
            return next(self._messages)
        except StopIteration:
            self.has_ended = True
            raise
