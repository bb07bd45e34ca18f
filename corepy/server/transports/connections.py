"""What the connections of all transports share: bounds on their number, their bytes and time."""

import asyncio
import collections
import resource
from collections.abc import Callable, Collection
from time import monotonic

from ...plugin.trace import Peer
from ...report.metrics import Counter
from ...wire.codes import MAX_MESSAGE
from ..binding import Binding, LocalAddress
from ..pipeline import Pipeline

MAX_BYTES = 16 << 20
"""All that connections hold: unread queries, unsent replies and the state of their encryption."""
MIN_RUNNING, MAX_RUNNING = 4, 128
"""Queries of one connection, with no room for their replies and with plenty. Others wait."""
WRITE_BUFFER = 32 * 1024
TURN_BYTES = 128 * 1024
"""After replies of this size, a connection waits for the loop's next turn, so others get theirs."""
QUERY_BYTES, UNKNOWN_REPLY_BYTES = 512, 16 * 1024
"""What counts against that for any query, and for a connection's first replies that come later."""
_ROOM_FOR_REPLIES = MAX_BYTES // 2
_SHARES = 8
"""However many clients there are, each may have this part of a limit."""
_OWN_DESCRIPTORS = 32
"""About what the process needs for its listeners, files and event loop."""
_READ_SIZE = 16 * 1024
_SWEEP_SECONDS = 0.25
_CLOSED = Counter(
    "corepy_tcp_connections_closed_total", "Client connections that the server ended.", ["reason"]
)


class Connection:
    """One client on any transport. A subclass carries the bytes, and calls `account` often."""

    overhead = 0
    """Bytes that it costs while idle, beyond what a TCP connection does."""
    peer: Peer
    local: LocalAddress
    largest_reply = held = claimed = 0
    ending = False

    def __init__(self, group: "ConnectionGroup") -> None:
        self.group, self.binding = group, group.binding
        self.running = 0
        self.active = monotonic()
        """When it last made progress. Its time limits count from then."""
        self.stalled = self.closed = False

    def buffered(self) -> int:
        """The bytes of queries and replies that it holds now."""
        raise NotImplementedError

    def is_busy(self) -> bool:
        """Whether the client waits for the server."""
        return self.running > 0

    def is_stalled(self) -> bool:
        """Whether replies pile up because the client does not take them."""
        return self.stalled

    def awaits_query(self) -> bool:
        """Whether the client owes its first query, or the rest of one."""
        raise NotImplementedError

    def go_on(self) -> None:
        """Something has changed. Take further queries, or close if it is `ending` and done."""
        raise NotImplementedError

    def disconnect(self) -> None:
        """Close at once, and free all buffers."""
        raise NotImplementedError

    def allowance(self) -> int:
        """How many queries may run at once, so that there is room for their replies."""
        room = _ROOM_FOR_REPLIES - self.group.all.claimed + self.claimed
        return max(MIN_RUNNING, min(MAX_RUNNING, room // (self.largest_reply or MAX_MESSAGE)))

    def finish_query(self, reply: bytes) -> None:
        self.running -= 1
        self.active = monotonic()
        if self.closed:
            self.claim(self.running * (self.largest_reply or MAX_MESSAGE))
        elif len(reply) > self.largest_reply:
            self.largest_reply = len(reply)

    def claim(self, size: int) -> None:
        self.group.all.claimed += size - self.claimed
        self.claimed = size

    def measure(self) -> None:
        if not self.closed:
            totals, buffered = self.group.all, self.buffered()
            held = buffered + self.overhead
            claimed = buffered + self.running * (self.largest_reply or MAX_MESSAGE)
            totals.held += held - self.held
            totals.claimed += claimed - self.claimed
            self.held, self.claimed = held, claimed

    def account(self) -> None:
        """Count what it holds. If all together hold too much, some are closed, perhaps this one."""
        self.measure()
        if self.group.all.held > MAX_BYTES:
            self.group.all.free_memory()

    def deadline(self) -> float:
        timeouts = self.binding.router.timeouts
        if self.is_stalled():
            return self.active + timeouts.write
        if self.is_busy():
            return float("inf")
        if self in self.group.waiting or not self.awaits_query():
            return self.active + timeouts.idle
        return self.active + timeouts.read

    def end(self) -> None:
        """Close once the queries that are running have been answered."""
        self.ending = True
        self.go_on()

    def abort(self, reason: str) -> None:
        if not self.closed:
            _CLOSED.labels(reason).inc()
            self.group.remove(self)
            self.disconnect()

    def time_out(self) -> None:
        if self.ending or self.is_stalled():
            self.abort("timeout")
        else:
            _CLOSED.labels("timeout").inc()
            self.end()


class ConnectionGroup:
    """The connections of one listener, oldest first."""

    def __init__(self, binding: Binding, pipeline: Pipeline, all: "Connections") -> None:
        self.binding, self.pipeline, self.all = binding, pipeline, all
        self.limit = 0
        """If set, further connections wait for a place."""
        self.open: dict[Connection, None] = {}
        self.waiting: dict[Connection, None] = {}

    def add(self, connection: Connection) -> None:
        self.all.add(connection)
        if 0 < self.limit <= len(self.open):
            self.waiting[connection] = None
            idle = [c for c in self.open if not (c.ending or c.is_busy() or c.awaits_query())]
            if oldest := next(iter(_over_their_share(idle, self.limit) or idle), None):
                _CLOSED.labels("limit").inc()
                oldest.end()
        else:
            self.open[connection] = None

    def remove(self, connection: Connection) -> None:
        self.all.remove(connection)
        self.open.pop(connection, None)
        self.waiting.pop(connection, None)
        while self.waiting and not 0 < self.limit <= len(self.open):
            first = next(iter(self.waiting))
            del self.waiting[first]
            self.open[first], first.active = None, monotonic()
            asyncio.get_running_loop().call_soon(first.go_on)


class Connections:
    """All connections of the process, oldest first."""

    def __init__(self, limit: int) -> None:
        self.open: dict[Connection, None] = {}
        self.held = 0
        self.claimed = 0
        """What is buffered, and what the replies to running queries may come to."""
        self.read_buffer = memoryview(bytearray(_READ_SIZE))
        """One for all, as each copies what it has read. It is small, for that may have to wait."""
        self._limit = limit
        self._sweep: asyncio.TimerHandle | None = None

    def add(self, connection: Connection) -> None:
        while len(self.open) >= _SHARES and len(self.open) >= self._room():
            # Turning the newcomer away would let idle clients lock everyone else out.
            rivals = _over_their_share(self.open, len(self.open)) or self.open
            idle = (other for other in rivals if not other.running)
            next(idle, next(iter(rivals))).abort("limit")
        self.open[connection] = None
        if self._sweep is None:
            self._schedule()

    def _room(self) -> int:
        """Half of the spare descriptors are left for upstreams and the HTTP endpoints."""
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return self._limit if files < 0 else min(self._limit, (files - _OWN_DESCRIPTORS) // 2)

    def remove(self, connection: Connection) -> None:
        self.open.pop(connection, None)
        connection.closed = True
        if connection.held or connection.claimed or connection.running:
            self.held -= connection.held
            connection.held = 0
            # Its queries run on. Or a client could start any number, by connecting again.
            connection.claim(connection.running * (connection.largest_reply or MAX_MESSAGE))

    def free_memory(self) -> None:
        """Close those over their share first, then those longest without progress, busy last."""
        for connection in self.open:
            connection.measure()
        holders = [connection for connection in self.open if connection.held]
        holders.sort(key=lambda c: (c.is_busy() and not c.is_stalled(), c.active), reverse=True)
        # Well under the limit, so that this is not needed again at the next reply.
        target = MAX_BYTES * 7 // 8
        while self.held > target and (greedy := _over_their_share(holders, target, _held)):
            greedy[-1].abort("memory")
            holders.remove(greedy[-1])
        while self.held > target:
            holders.pop().abort("memory")

    def _schedule(self) -> None:
        self._sweep = asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._time_out)

    def _time_out(self) -> None:
        self._sweep, time = None, monotonic()
        if self.open:
            self._schedule()
        for connection in list(self.open):
            connection.account()
            if not connection.closed and connection.deadline() <= time:
                connection.time_out()


def _held(connection: Connection) -> int:
    return connection.held


def _over_their_share(
    connections: Collection[Connection], limit: int, weigh: Callable[[Connection], int] = bool
) -> list[Connection]:
    """The connections of the client address that has most, if that is more than its share."""
    used = collections.Counter[str]()
    for connection in connections:
        used[connection.peer[0]] += weigh(connection)
    for client, amount in used.most_common(1):
        if amount > limit // min(len(used), _SHARES):
            return [connection for connection in connections if connection.peer[0] == client]
    return []
