"""Start, reload and drain."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from time import monotonic

from ..corefile.errors import ConfigError
from ..plugin.base import Configuration, Host, Plugin
from ..plugin.registry import BUILT_IN
from ..plugin.request import Request
from ..plugin.transport import PLAIN, Address
from ..report.logs import log
from ..report.metrics import Counter
from ..steps import Pacer, Steps, run_between_queries
from .binding import Binding
from .guard import forget_rate_limits
from .hooks import activate_plugins, drain_plugins, start_plugins, stop_plugins
from .pipeline import Pipeline
from .router import Router, building_routers
from .transports.connections import ConnectionGroup, Connections
from .transports.listener import Listener, listener_class
from .transports.tcp import MAX_CONNECTIONS
from .watchdog import Watchdog

RETIRE_SECONDS = 5
_SEND_SECONDS = 1
"""For the last replies on the connections of a listener that closes."""
_FAILED_RELOADS = Counter("coredns_reload_failed_total", "Reloads that failed.").labels()
Load = Callable[[Host], Configuration | Steps[Configuration]]
"""Given in steps, it lets queries be answered while a large Corefile is read."""


class Server:
    """`load` makes a configuration, at the start and again for each reload."""

    def __init__(self, load: Load, *, listen: bool = True) -> None:
        self.host, self.pipeline = Host(), Pipeline()
        self.host.running = self.pipeline.running
        self.bindings: dict[Address, Binding] = {}
        self._load, self._listen = load, listen
        self._listeners: dict[Address, Listener] = {}
        self._connections = Connections(MAX_CONNECTIONS)
        self._watchdog: Watchdog | None = None
        self._changing = asyncio.Lock()
        self._retiring: set[asyncio.Task[None]] = set()

    async def start(self, *, quiet: bool = False) -> None:
        """Prepare everything, then commit. On a ConfigError nothing has changed.

        A `quiet` attempt logs its warnings only if it succeeds.
        """
        async with self._changing:
            configuration = self._load(self.host)
            if not isinstance(configuration, Configuration):
                configuration = await run_between_queries(configuration)
            for warning in () if quiet else configuration.warnings:
                log.warning("%s", warning)
            bindings, opened = dict(self.bindings), dict[Address, Listener]()
            started: list[Plugin] = []
            try:
                routers, pacer = await run_between_queries(building_routers(configuration)), Pacer()
                for address, router in routers.items():
                    await pacer.take_turns()
                    if address not in bindings:
                        bindings[address] = binding = Binding(address, router)
                        if self._listen:
                            ours = [*self._listeners.values(), *opened.values()]
                            group = ConnectionGroup(binding, self.pipeline, self._connections)
                            opened[address] = listener_class(address.scheme)(group)
                            opened[address].bind(ours)
                await start_plugins(configuration, started)
                # Built again, because a plugin may have settled its zones while it started.
                routers = await run_between_queries(building_routers(configuration))
            except BaseException:
                for listener in opened.values():
                    listener.close()
                await stop_plugins(configuration, started)
                raise
            for warning in configuration.warnings if quiet else ():
                log.warning("%s", warning)
            await self._commit(configuration, routers, bindings, opened)

    async def _commit(
        self,
        new: Configuration,
        routers: dict[Address, Router],
        bindings: dict[Address, Binding],
        opened: dict[Address, Listener],
    ) -> None:
        new.sources.finish()
        old, self.host.configuration = self.host.configuration, new
        for address, router in routers.items():
            bindings[address].router = router
        self.bindings = {address: bindings[address] for address in routers}
        self.pipeline.replays.clear()
        forget_rate_limits()
        retired = [self._listeners.pop(a) for a in list(self._listeners) if a not in routers]
        self._listeners |= opened
        self.host.listening = {
            (host, port): listener.binding.port
            for (scheme, host, port), listener in self._listeners.items()
            if scheme == PLAIN
        }
        activate_plugins(new)
        self._watch([p for p in new.plugins if p.block.origins[p.name] != BUILT_IN])
        try:
            pacer = Pacer()
            for listener in self._listeners.values():
                await listener.update()
                await pacer.take_turns()
        finally:
            await self._retire(retired, old)

    async def _retire(self, listeners: list[Listener], old: Configuration | None) -> None:
        """A query that was given more time holds up its plugins, but not the reload or the exit."""
        for listener in listeners:
            listener.stop_accepting()
        if old:
            task = asyncio.create_task(self._stop_after(self.pipeline.running(), listeners, old))
            self._retiring.add(task)
            task.add_done_callback(self._retiring.discard)
            await asyncio.wait([task], timeout=RETIRE_SECONDS)

    async def _stop_after(
        self, requests: list[Request], listeners: list[Listener], old: Configuration
    ) -> None:
        await self.pipeline.settle(requests)
        deadline = monotonic() + _SEND_SECONDS
        while any(listener.connections.open for listener in listeners) and monotonic() < deadline:
            await asyncio.sleep(0.005)
        for listener in listeners:
            listener.close()
        await stop_plugins(old, old.plugins)

    async def wait_until_retired(self) -> None:
        """Until the plugins of all earlier configurations have stopped."""
        if self._retiring:
            await asyncio.wait(self._retiring)

    async def reload(self) -> bool:
        """If the new configuration is bad, the old one goes on and the log says why."""
        known = self.host.sources.failure if self.host.sources.retrying else ""
        if not known:
            log.info("Reloading")
        try:
            await self.start(quiet=bool(known))
        except Exception as error:
            self.host.sources.finish(failure := str(error) or repr(error))
            if isinstance(error, ConfigError):
                self.host.sources.need(Path(error.file))
            if failure != known:
                _FAILED_RELOADS.inc()
                message = "Reload failed, the running configuration stays: %s"
                log.error(message, error, exc_info=not isinstance(error, ConfigError))
            return False
        log.info("Reloading complete")
        return True

    async def drain(self) -> None:
        """Let plugins say goodbye, as with a lameduck time, while queries are still answered."""
        self.host.draining = True
        plugins = self.host.configuration.plugins if self.host.configuration else []
        await drain_plugins(plugins)

    async def stop(self) -> None:
        async with self._changing:
            self.host.draining = True
            self.host.watch_files(None)
            self._watch([])
            listeners, self._listeners = list(self._listeners.values()), {}
            try:
                await self._retire(listeners, self.host.configuration)
            finally:
                self.host.configuration = None
                self.pipeline.close()
            await asyncio.gather(*self._retiring)

    def _watch(self, plugins: list[Plugin]) -> None:
        if self._watchdog:
            self._watchdog.stop()
        self._watchdog = Watchdog(plugins)
