"""What is noted on a query's way through the chain."""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from ..report.metrics import Cell
from .freshness import Read
from .light_task import LightTask

Peer = tuple[Any, ...]
"""A socket address: the host and the port come first."""
ReplayHook = Callable[[Peer, bytes], None]
Journal = Callable[[list[tuple[Any, Peer]]], None]
"""Takes replayed queries by the batch: the exchange of each, and who asked."""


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
    replays: Any = None
    """The server's replay table, unless replay is off."""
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
    inner: "Trace | None" = None
    """That of the rest of the chain, while this is being recorded apart."""
    is_rest: bool = False
    """It records the rest of a chain, which does not know who set the metadata."""
    signer: Signer | None = None
    overloaded: bool = False
    failure: tuple[str, str] | None = None
    """The plugin that raised or hung on this query, and how."""
    sent: bytes | None = None
    """The reply, once it is settled."""
    replay_for: Callable[[str], bool] | None = None
    """If set, tells by the host of its socket address whether a client may get a replay."""
    light_task: LightTask | None = None
    """What runs the query, if it began with no asyncio task."""
    journaled: tuple[Journal, object] | None = None
    """The server's one journal, and the exchange that it is to get for each replay."""

    async def need_task(self) -> None:
        """Await it before `asyncio.timeout` or a library, in a plugin that may have no task."""
        if self.light_task and not self.light_task.task:
            await asyncio.sleep(0)

    def absorb(self, inner: "Trace") -> None:
        """What an inner look-up depended on, the outer query depends on too."""
        self.reads += inner.reads
        self.failure = self.failure or inner.failure
        self.recording = self.recording and inner.recording and not inner.unreplayable
        if self.recording:
            self.repeat(inner.counts, inner.hooks, inner.until, inner.shuffled)

    def repeat(
        self,
        counts: tuple[tuple[Cell, float], ...],
        hooks: tuple[ReplayHook, ...],
        until: float,
        shuffled: bool,
    ) -> None:
        """A replay of this query must do what a replay of a part of it would."""
        self.counts += counts
        self.hooks += hooks
        self.shuffled |= shuffled
        if until:
            self.until = min(self.until or until, until)

    def for_rest(self) -> "Trace":
        """A clean trace, in which to record the rest of the chain apart."""
        rest = Trace(self.started, self.deadline, self.signer is None, self.replays, [], self.depth)
        rest.zone, rest.view, rest.answerer = self.zone, self.view, self.answerer
        rest.metadata, rest.question, rest.signer = self.metadata, self.question, self.signer
        rest.outer, rest.is_rest, rest.light_task = self, True, self.light_task
        return rest

    def absorb_rest(self, rest: "Trace") -> None:
        self.absorb(rest)
        self.answerer, self.metadata, self.inner = rest.answerer, rest.metadata, None
        self.signer = rest.signer or self.signer
