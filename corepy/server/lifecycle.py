"""Start, reload and drain."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable

from ..corefile.errors import ConfigError
from ..plugin.base import Plugin, overrides
from ..plugin.host import Host
from ..plugin.loader import Configuration, blaming
from ..plugin.registry import BUILT_IN
from ..plugin.tracebacks import trimmed_traceback
from ..report.logs import log
from ..report.metrics import Counter
from .door import Door
from .guard import forget_rate_limits
from .listener import Listener
from .pipeline import Pipeline
from .router import Address, build_routers
from .tcp import Connections
from .watchdog import Watchdog

START_SECONDS = 60
STOP_SECONDS = 5
_FAILED_RELOADS = Counter("coredns_reload_failed_total", "Reloads that failed.").labels()


class Server:
    """`load` makes a configuration, at the start and again for each reload."""

    def __init__(self, load: Callable[[Host], Configuration], *, listen: bool = True) -> None:
        self.host, self.pipeline = Host(), Pipeline()
        self.doors: dict[Address, Door] = {}
        self._load, self._listen = load, listen
        self._listeners: dict[Address, Listener] = {}
        self._connections = Connections()
        self._watchdog: Watchdog | None = None
        self._changing = asyncio.Lock()

    async def start(self) -> None:
        """Prepare everything, then commit. On a ConfigError nothing has changed."""
        async with self._changing:
            configuration = self._load(self.host)
            for warning in configuration.warnings:
                log.warning("%s", warning)
            doors, opened = dict(self.doors), dict[Address, Listener]()
            started: list[Plugin] = []
            try:
                for address, router in build_routers(configuration).items():
                    if address not in doors:
                        doors[address] = door = Door(*address, router)
                        if self._listen:
                            ours = [*self._listeners.values(), *opened.values()]
                            opened[address] = Listener(door, self.pipeline, self._connections, ours)
                await _start_plugins(configuration, started)
            except BaseException:
                for listener in opened.values():
                    listener.close()
                await _stop_plugins(configuration, started)
                raise
            await self._commit(configuration, doors, opened)

    async def _commit(
        self, new: Configuration, doors: dict[Address, Door], opened: dict[Address, Listener]
    ) -> None:
        # Built again, because a plugin may have settled its zones while it started.
        routers = build_routers(new)
        old, self.host.configuration = self.host.configuration, new
        for address, router in routers.items():
            doors[address].router = router
        self.doors = {address: doors[address] for address in routers}
        self.pipeline.replays.clear()
        forget_rate_limits()
        retired = [self._listeners.pop(a) for a in list(self._listeners) if a not in routers]
        self._listeners |= opened
        for plugin in new.plugins:
            try:
                plugin.activate()
            except Exception as error:
                _log_fault(plugin, "activate", error)
        self._watch([p for p in new.plugins if p.block.origins[p.name] != BUILT_IN])
        try:
            for listener in opened.values():
                await listener.start()
        finally:
            await self._retire(retired, old)

    async def _retire(self, listeners: list[Listener], old: Configuration | None) -> None:
        for listener in listeners:
            listener.stop_accepting()
        try:
            if old:
                await self.pipeline.settle()
        finally:
            for listener in listeners:
                listener.close()
            if old:
                await _stop_plugins(old, old.plugins)

    async def reload(self) -> bool:
        """If the new configuration is bad, the old one goes on and the log says why."""
        log.info("Reloading")
        try:
            await self.start()
        except ConfigError as error:
            _FAILED_RELOADS.inc()
            log.error("Reload failed, the running configuration stays: %s", error)
            return False
        log.info("Reloading complete")
        return True

    async def drain(self) -> None:
        """Let plugins say goodbye, as with a lameduck time, while queries are still answered."""
        self.host.draining = True
        plugins = self.host.configuration.plugins if self.host.configuration else []
        await asyncio.gather(*(_attempt(plugin, "drain", None) for plugin in plugins))

    async def stop(self) -> None:
        async with self._changing:
            self.host.draining = True
            self._watch([])
            listeners, self._listeners = list(self._listeners.values()), {}
            try:
                await self._retire(listeners, self.host.configuration)
            finally:
                self.host.configuration = None
                self.pipeline.close()

    def _watch(self, suspects: list[Plugin]) -> None:
        if self._watchdog:
            self._watchdog.stop()
        self._watchdog = Watchdog(suspects)


async def _start_plugins(configuration: Configuration, started: list[Plugin]) -> None:
    for plugin in configuration.plugins:
        started.append(plugin)
        with blaming(plugin.directive, type(plugin)):
            limit = asyncio.timeout(START_SECONDS)
            try:
                async with limit:
                    await plugin.start()
            except TimeoutError:
                if not limit.expired():
                    raise
                raise plugin.directive.error(f"start took over {START_SECONDS} s") from None
    warming = [asyncio.ensure_future(_warm_up(p)) for p in started if overrides(p, "warm_up")]
    try:
        await asyncio.gather(*warming)
    finally:
        for task in warming:
            task.cancel()


async def _warm_up(plugin: Plugin) -> None:
    with blaming(plugin.directive, type(plugin)):
        await plugin.warm_up()


async def _stop_plugins(configuration: Configuration, plugins: Iterable[Plugin]) -> None:
    for block in configuration.blocks:
        await block.cancel_tasks()
    for plugin in reversed(list(plugins)):
        await _attempt(plugin, "stop", STOP_SECONDS)
    try:
        await configuration.host.release(configuration)
    except Exception:
        log.exception("a shared resource failed to close")


async def _attempt(plugin: Plugin, method: str, seconds: float | None) -> None:
    step: Callable[[], Awaitable[None]] = getattr(plugin, method)
    try:
        async with asyncio.timeout(seconds):
            await step()
    except Exception as error:
        _log_fault(plugin, method, error)


def _log_fault(plugin: Plugin, method: str, error: Exception) -> None:
    plugin.log.log(logging.ERROR, "%s failed", method, extra={"details": trimmed_traceback(error)})
