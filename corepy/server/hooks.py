"""Starting and stopping the plugins of one configuration."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from ..plugin.base import Configuration, Plugin, overrides
from ..plugin.loader import blaming
from ..plugin.tracebacks import trimmed_traceback
from ..report.logs import log, plugin_logger

START_SECONDS = 60
STOP_SECONDS = 5


async def start_plugins(configuration: Configuration, started: list[Plugin]) -> None:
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


async def stop_plugins(configuration: Configuration, plugins: Iterable[Plugin]) -> None:
    for block in configuration.blocks:
        await block.cancel_tasks()
    for plugin in reversed(list(plugins)):
        await attempt(plugin, "stop", STOP_SECONDS)
    try:
        await configuration.host.release(configuration)
    except Exception:
        log.exception("a shared resource failed to close")


async def attempt(plugin: Plugin, method: str, seconds: float | None) -> None:
    step: Callable[[], Awaitable[None]] = getattr(plugin, method)
    try:
        async with asyncio.timeout(seconds):
            await step()
    except Exception as error:
        log_fault(plugin, method, error)


def log_fault(plugin: Plugin, method: str, error: Exception) -> None:
    details = {"details": trimmed_traceback(error)}
    plugin_logger(plugin.name).error("%s failed", method, extra=details)
