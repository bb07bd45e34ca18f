"""What a UDP socket and a TCP connection have in common: a pool, and queries that wait."""

import asyncio
import os
from collections.abc import Callable, Generator
from math import inf
from socket import gaierror
from ssl import SSLError
from struct import Struct
from time import monotonic
from typing import Any, NamedTuple, Protocol

from corepy import Counter, Query, Response, WireError

from .settings import Link
from .targets import Endpoint

SWEEP_GAP = 0.025
"""The least time between two sweeps, and so how late a time-out can be."""
_ID_BATCH = Struct("2s" * 256)
_IGNORED = Counter(
    "corepy_forward_replies_ignored_total",
    "Messages from upstreams that were late, damaged, or had the wrong id or question.",
).labels()
Address = tuple[str, int]
Reader = Callable[[bytes, Query], Response]
"""Makes a response of a message with the right id, or raises WireError."""
_ids: list[bytes] = []
_LABELS = ("proxy_name", "to", "proto")
_HITS = Counter(
    "coredns_proxy_conn_cache_hits_total", "Queries sent on a socket that was open.", _LABELS
)
_MISSES = Counter(
    "coredns_proxy_conn_cache_misses_total", "Queries that needed a new socket.", _LABELS
)


class Failure(NamedTuple):
    cause: str
    stale: bool = False
    """A connection that had worked was closed, which says nothing about the upstream."""


Outcome = Response | Failure


class Pending(Protocol):
    """A future, or a query's light task."""

    def __await__(self) -> Generator[Any, None, Outcome]: ...

    def set_result(self, outcome: Outcome, /) -> None: ...

    def done(self) -> bool: ...


def _new_ids() -> list[bytes]:
    _ids.extend(_ID_BATCH.unpack(os.urandom(_ID_BATCH.size)))
    return _ids


def describe(error: BaseException) -> str:
    """An error as Go words it, for `errors` patterns that were written for CoreDNS."""
    if isinstance(error, gaierror | SSLError):  # their numbers are not the system's
        return str(error.strerror or error)
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error) or type(error).__name__


class Channels:
    """The open channels to one upstream. One timer serves them all, and only while any is open."""

    def __init__(self, on_failure: Callable[[], None]) -> None:
        self.loop = asyncio.get_running_loop()
        self.open: set[Channel] = set()
        self.on_failure = on_failure
        self.due = inf
        self._timer: asyncio.TimerHandle | None = None

    def sweep_by(self, time: float) -> None:
        if time < self.due:
            self._stop_timer()
            self.due, self._timer = time, self.loop.call_later(time - monotonic(), self._sweep)

    def _sweep(self) -> None:
        self._stop_timer()
        now = monotonic()
        due = min([channel.sweep(now) for channel in list(self.open)], default=inf)
        self.sweep_by(max(due, now + SWEEP_GAP))

    def forget(self, channel: "Channel") -> None:
        self.open.discard(channel)
        if not self.open:
            self._stop_timer()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.due, self._timer = inf, None


class Channel:
    """A subclass sends and receives. This matches replies to queries, and times them out."""

    def __init__(self, channels: Channels) -> None:
        self.channels = channels
        self.waiting: dict[bytes, tuple[Pending, Query, float, Reader]] = {}
        self.expires = inf
        self.retired = False
        """It takes no more queries, and closes when none is waiting."""
        channels.open.add(self)

    def send(self, message: bytes) -> None:
        raise NotImplementedError

    def disconnect(self) -> None:
        raise NotImplementedError

    @property
    def local_address(self) -> Address | None:
        """None while it is still connecting."""
        raise NotImplementedError

    @property
    def activity(self) -> str:
        """How an error message starts, as in "read udp LOCAL->REMOTE"."""
        raise NotImplementedError

    def ask(self, query: Query, deadline: float, read: Reader, future: Pending) -> None:
        channels, waiting = self.channels, self.waiting
        while (query_id := (_ids or _new_ids()).pop()) in waiting:
            pass
        waiting[query_id] = future, query, deadline, read
        if deadline < channels.due:
            channels.sweep_by(deadline)
        self.send(query_id + query.data[2:])

    def accept(self, message: bytes) -> bool:
        """Whether the message is a sound reply to a waiting query. If not, the wait goes on."""
        query_id = message[:2]
        try:
            future, query, _, read = self.waiting[query_id]
            response = read(message, query)
        except (KeyError, WireError):
            _IGNORED.inc()
            return False
        del self.waiting[query_id]
        if not future.done():
            future.set_result(response)
        return True

    def fail(self, query_id: bytes, failure: Failure) -> None:
        future = self.waiting.pop(query_id)[0]
        if not future.done():
            future.set_result(failure)
        if not failure.stale:
            self.channels.on_failure()

    def abort(self, failure: Failure) -> None:
        for query_id in list(self.waiting):
            self.fail(query_id, failure)
        self.retire()

    def retire(self) -> None:
        self.retired = True
        if not self.waiting and self in self.channels.open:
            self.channels.forget(self)
            self.disconnect()

    def release(self) -> None:
        """Retire without waiting for replies that nobody wants any more."""
        self.waiting = {key: entry for key, entry in self.waiting.items() if not entry[0].done()}
        self.retire()

    def sweep(self, now: float) -> float:
        """Fail what is overdue. Return when the next sweep is needed."""
        if overdue := [key for key, entry in self.waiting.items() if entry[2] <= now]:
            failure = Failure(f"{self.activity}: i/o timeout")
            for query_id in overdue:
                self.fail(query_id, failure)
        if overdue or self.expires <= now:
            self.retire()
        due = min([entry[2] for entry in self.waiting.values()], default=inf)
        return due if self.retired else min(due, self.expires)


class Pool:
    def __init__(self, channels: Channels, endpoint: Endpoint, link: Link, protocol: str) -> None:
        self.channels, self.endpoint, self.link = channels, endpoint, link
        self.hits = _HITS.labels("forward", str(endpoint), protocol)
        self.misses = _MISSES.labels("forward", str(endpoint), protocol)

    def pick(self) -> Channel:
        """The channel for the next query. If none can be opened, that is an OSError."""
        raise NotImplementedError
