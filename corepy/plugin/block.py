"""A server block, as its plugins see it: `self.block`."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ..corefile.directive import Directive
from ..corefile.errors import ConfigError
from ..corefile.files import read_text
from ..corefile.parser import ServerBlock
from ..corefile.zones import Zones, parse_key
from ..report.logs import log
from .base import Plugin
from .host import Host
from .request import Request

if TYPE_CHECKING:
    from .loader import Configuration

T = TypeVar("T")
P = TypeVar("P", bound=Plugin)


@dataclass
class Timeouts:
    """Seconds that a TCP client may take."""

    read: float = 2
    """To send its first query, or the rest of one that it began."""
    write: float = 2
    """To read a reply."""
    idle: float = 8
    """To send its next query."""
    max_queries: int = 0
    """After so many the connection is closed. 0 means no limit."""


class Block:
    def __init__(self, source: ServerBlock, configuration: "Configuration", port: int) -> None:
        self.source, self.configuration = source, configuration
        self.keys = _read_keys(source, port)
        """Pairs of zone and port."""
        self.zones = Zones(zone for zone, _ in self.keys)
        self.plugins: list[Plugin] = []
        """In running order."""
        self.classes: dict[str, type[Plugin]] = {}
        self.origins: dict[str, str] = {}
        """Where each plugin comes from: a package, a file, or "built in"."""

        # A plugin's __init__ may change these.
        self.root = Path()
        """The folder that data files are relative to."""
        self.addresses: list[str] = []
        """IP addresses to listen on. None means all."""
        self.view = ""
        self.filter: Callable[[Request], bool] | None = None
        """If it says no, the query goes to the next block for its zone."""
        self.prepare: Callable[[Request], None] | None = None
        """Runs before the filter and the chain, to publish metadata."""
        self.timeouts = Timeouts()
        self.any_class = False
        """Let in queries of classes other than IN."""

        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def host(self) -> Host:
        return self.configuration.host

    @property
    def checking(self) -> bool:
        """True if the Corefile is only being checked, perhaps far from where it will run."""
        return self.configuration.checking

    @overload
    def plugin(self, which: str) -> Any: ...
    @overload
    def plugin(self, which: type[P]) -> P | None: ...
    def plugin(self, which: str | type[Plugin]) -> Any:
        """Another plugin of this block, by name or class, or None. Ask from `link` on."""
        name = which if isinstance(which, str) else which.name
        return next((plugin for plugin in self.plugins if plugin.name == name), None)

    def add_plugin(self, plugin: type[Plugin], origin: str) -> None:
        """Make a directive usable in this block. For `early` plugins."""
        self.classes[plugin.name], self.origins[plugin.name] = plugin, origin

    def warn(self, directive: Directive, message: str) -> None:
        """Logged at start and printed by `corepy check`."""
        warning = str(directive.error(message))
        if warning not in self.configuration.warnings:
            self.configuration.warnings.append(warning)

    def watch(self, pattern: str, folder: Path = Path()) -> None:
        """Let the `reload` plugin reload when these files change. Call it before reading them."""
        self.configuration.sources.watch(pattern, folder)

    def path(self, name: str) -> Path:
        """A data file's path, under the block's `root`."""
        return self.root / name

    def read_file(self, directive: Directive, path: Path) -> str | None:
        """A file that the directive needs. If a check misses it, it warns and gives None."""
        try:
            return read_text(path)
        except OSError as error:
            if self.checking and isinstance(error, FileNotFoundError):
                self.warn(directive, f"{path} does not exist here; it must where the server runs")
                return None
            cause = f"cannot read {path}: {error.strerror}"
            raise directive.error(cause, "check its path and permissions") from None

    async def share(self, key: Hashable, open: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """In `start`: a resource that blocks and reloads share. It closes with its last user."""
        return await self.host.acquire(self.configuration, key, open)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run in the background until this configuration stops. A failure is logged."""
        task = asyncio.get_running_loop().create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a plugin's background task failed", exc_info=error)

    async def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)


def _read_keys(source: ServerBlock, default_port: int) -> list[tuple[str, int]]:
    keys: list[tuple[str, int]] = []
    for key in source.keys:
        try:
            zones, port = parse_key(key)
        except ValueError as error:
            raise ConfigError(source.file, source.line, str(error)) from None
        keys += [(zone, default_port if port is None else port) for zone in zones]
    return keys
