"""What is noted on a query's way through the chain."""

from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from ..report.metrics import Cell
from .freshness import Read

Peer = tuple[Any, ...]
"""A socket address: the host and the port come first."""
ReplayHook = Callable[[Peer, bytes], None]


class Signer(Protocol):
    """Signs the replies to one query, as TSIG does."""

    key_name: str
    size: int
    """The bytes that `sign` adds."""

    def sign(self, message: bytes) -> bytes:
        """Called with each finished message, in the order in which they are sent."""


class Trace(msgspec.Struct, eq=False):
    """Shared by a request and its changed copies."""

    started: float
    deadline: float
    recording: bool
    """The reply may still enter the replay table, so what a replay must repeat is noted."""
    reads: list[Read] = []
    depth: int = 0
    zone: str = ""
    view: str = ""
    answerer: str = ""
    observers: tuple[Any, ...] = ()
    metadata: dict[str, str | Callable[[], str]] | None = None
    unreplayable: tuple[object, ...] = ()
    """Plugins that were entered and have not allowed replay."""
    counts: tuple[tuple[Cell, float], ...] = ()
    hooks: tuple[ReplayHook, ...] = ()
    until: float = 0
    shuffled: bool = False
    question: tuple[str, str] | None = None
    """The name and type that a plugin with `sees_changed_question` met first."""
    outer: "Trace | None" = None
    signer: Signer | None = None

    def absorb(self, inner: "Trace") -> None:
        """What an inner look-up depended on, the outer query depends on too."""
        self.reads += inner.reads
        self.recording = self.recording and inner.recording and not inner.unreplayable
        if self.recording:
            self.counts += inner.counts
            self.hooks += inner.hooks
            self.shuffled |= inner.shuffled
            if inner.until:
                self.until = min(self.until or inner.until, inner.until)
