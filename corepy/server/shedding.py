"""Refusing queries at the edge, for far less than serving them costs."""

from collections.abc import Callable
from time import monotonic

from ..plugin.request import Request
from ..plugin.trace import Peer
from ..report.logs import log
from ..report.metrics import Counter
from ..wire.codes import CD, HEADER_SIZE, OPCODE, QR, RCODES, RD
from ..wire.query import HEADER, Query
from .binding import LocalAddress
from .router import Router

OVERLOAD_SECONDS = 0.02
"""For so long after a plugin has refused a query, its like would be refused too."""
LOG_SECONDS = 10
_MAX_CLIENTS = 4096
USUAL_SIZE = 512
MAX_HELD_BYTES = 4 << 20
"""Of the waiting queries that are larger than usual, or came when half of all places were taken."""
MAX_CLIENT_BYTES = 3840 * USUAL_SIZE
"""One client's part of that. It leaves 256 of the 8,192 places to others."""
_REFUSED = QR | RCODES["REFUSED"]
_SHED = Counter("corepy_queries_shed_total", "Queries refused before they met a plugin.").labels()


class Shedder:
    """It sheds only while queries queue up and a plugin says that it is overloaded.

    It sheds only the clients that the plugin has turned away. Their names in a zone that a block
    or a plugin claims, such as the cluster's, are still served.
    """

    def __init__(self) -> None:
        self.behind = False
        """Whether more queries have come in than the last read could take."""
        self.until = 0.0
        self._router: Router | None = None
        self._clients: dict[str, float] = {}
        """For each, when its shedding ends."""
        self._held: dict[str, int] = {}
        self._held_bytes = 0
        self._next_log = 0.0

    def note_overload(self, request: Request, router: Router) -> None:
        if not router.claimed.covers(request.name):
            self.until, self._router = monotonic() + OVERLOAD_SECONDS, router
            if len(self._clients) >= _MAX_CLIENTS:
                self._clients.clear()
            self._clients[request.peer[0]] = self.until

    def sheds(self, query: Query, local: LocalAddress, peer: Peer, time: float) -> bool:
        router = local.binding.router
        queued = self.behind and router is self._router and not local.stream
        floods = queued and time < self._clients.get(peer[0], 0)
        return floods and not router.claimed.covers(query.name)

    def has_room(self, peer: Peer) -> bool:
        return self._held_bytes < MAX_HELD_BYTES and self._held.get(peer[0], 0) < MAX_CLIENT_BYTES

    def hold(self, peer: Peer, size: int) -> Callable[[object], None]:
        """Count a waiting query, until the function that this returns is called."""
        client, size = peer[0], max(size, USUAL_SIZE)
        self._held[client] = self._held.get(client, 0) + size
        self._held_bytes += size

        def release(task: object) -> None:
            self._held_bytes -= size
            self._held[client] -= size
            if not self._held[client]:
                del self._held[client]

        return release

    def refuse(self, query: Query, time: float) -> bytes:
        _SHED.value += 1
        if time >= self._next_log:
            self._next_log = time + LOG_SECONDS
            log.warning(
                "The server is overloaded and is shedding queries with REFUSED (%d so far); "
                "look for a silent upstream or a client that floods it",
                _SHED.value,
            )
        opt = query.edns.echo if query.edns else b""
        flags = _REFUSED | query.flags & (OPCODE | RD | CD)
        question = query.data[HEADER_SIZE : HEADER_SIZE + len(query.qname) + 4]
        return HEADER.pack(query.id, flags, 1, 0, 0, bool(opt)) + question + opt
