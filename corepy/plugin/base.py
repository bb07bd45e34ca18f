"""The class that plugins extend."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, ClassVar

from ..corefile.directive import Directive
from ..wire.response import Response
from .request import Request

if TYPE_CHECKING:
    from .block import Block

Handler = Callable[[Request], Awaitable[Response]]
"""The rest of the chain."""


class Plugin:
    """One instance serves one server block. Everything but `name` is optional."""

    name: ClassVar[str]
    """The directive."""
    backend: ClassVar[bool] = False
    """Stand behind `cache`, just before `hosts`, not between `acl` and `cache`."""
    before: ClassVar[str | None] = None
    after: ClassVar[str | None] = None
    """Or stand next to the plugin of this name."""
    repeatable: ClassVar[bool] = False
    """The directive may be used several times in a block: see `Directive.occurrences`."""
    early: ClassVar[bool] = False
    """Is made before the block's other directives are looked up, so it can add plugins."""
    sees_unrouted: ClassVar[bool] = False
    """One instance also observes the queries that no block takes. Their zone is empty."""

    zones: Sequence[str] | None = None
    """Queries outside these zones skip the plugin."""
    replayable: bool = False
    """The same query bytes get the same treatment, until what they `depend_on` changes."""

    # These are set before __init__ runs.
    block: "Block"
    directive: Directive
    log: logging.Logger

    def __init__(self, directive: Directive) -> None:
        """Read the directive. Open nothing, for `corepy check` runs this too."""
        directive.expect(0)

    def link(self) -> None:
        """All plugins of all blocks exist now. Find those that this one needs."""

    async def start(self) -> None:
        """Open sockets and start tasks. An exception aborts the start or the reload."""

    async def warm_up(self) -> None:
        """Wait, for a bounded time, for what queries need. All plugins do this at once."""

    def activate(self) -> None:
        """Queries come to this instance from now on. This must not fail."""

    def serve(self, request: Request, next: Handler) -> Awaitable[Response]:
        """An `async def` that answers or passes on. Without it there is no place in the chain."""
        return next(request)

    def observe(self, request: Request, response: Response, sent: bytes) -> None:
        """See each query of the block with its final reply. It is too late to change it."""

    def ready(self) -> bool:
        """Whether the `ready` plugin may report this one as ready."""
        return True

    async def drain(self) -> None:
        """The process is about to exit, and still answers until this returns."""

    async def stop(self) -> None:
        """Close what `start` opened. It also runs if `start` raised."""


def overrides(plugin: Plugin, method: str) -> bool:
    """Whether the plugin has this method of its own, on its class or on the instance."""
    return getattr(getattr(plugin, method), "__func__", None) is not getattr(Plugin, method)
