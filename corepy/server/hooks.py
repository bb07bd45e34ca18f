"""Starting and stopping the plugins of one configuration, each step in a bounded time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from math import inf
from time import monotonic
from typing import Any

from ..plugin.base import Configuration, Plugin, overrides
from ..plugin.loader import blaming
from ..plugin.registry import is_built_in
from ..plugin.tasks import cancel_all, contained
from ..plugin.tracebacks import trimmed_traceback, waiting_at
from ..report.logs import log, plugin_logger

START_SECONDS = 60
"""For `start`, and as much again for `warm_up`."""
SUPERSEDED_SECONDS = 5
"""A step of a reload that has taken this long gives way to a newer reload."""
DRAIN_SECONDS = 30
STOP_SECONDS = 5
_LOOK_SECONDS = 0.25


async def start_plugins(configuration: Configuration, started: list[Plugin]) -> None:
    for plugin in configuration.plugins:
        started.append(plugin)
        if overrides(plugin, "start"):
            await _prepare(plugin, "start", START_SECONDS)
    warming = []
    try:
        for plugin in (plugin for plugin in started if overrides(plugin, "warm_up")):
            seconds = _limit(plugin, START_SECONDS)
            warming.append(asyncio.ensure_future(_prepare(plugin, "warm_up", seconds)))
            await asyncio.sleep(0)  # or hundreds would take their first step in one turn
        await asyncio.gather(*warming)
    finally:
        for task in warming:
            task.cancel()


def _limit(plugin: Plugin, seconds: float) -> float:
    """Built-in plugins wait as long as the Corefile says, as with `lameduck`."""
    return inf if is_built_in(plugin) else seconds


async def _prepare(plugin: Plugin, method: str, seconds: float) -> None:
    host, began = plugin.block.host, monotonic()

    def is_superseded() -> bool:
        is_reload = host.configuration is not None
        return is_reload and host.reload_wanted and monotonic() - began > SUPERSEDED_SECONDS

    with blaming(plugin.directive, type(plugin)):
        if place := await _run(getattr(plugin, method), seconds, is_superseded):
            late = (
                "had not ended at the next reload" if is_superseded() else f"took over {seconds} s"
            )
            plugin_logger(plugin.name).error("%s %s", method, late, extra={"details": place})
            raise plugin.directive.error(f"{method} {late}")


async def _run(
    step: Callable[[], Awaitable[None]], seconds: float, is_unwanted: Callable[[], bool] = bool
) -> str | None:
    """None if the step ended, or else where it waited when it was given up.

    It has a task of its own, for a time-out cannot end a step that swallows its cancellation.
    """
    task, deadline = asyncio.create_task(contained(step)), monotonic() + seconds
    try:
        while not task.done():
            if monotonic() >= deadline or is_unwanted():
                return waiting_at(task)
            await asyncio.wait([task], timeout=min(_LOOK_SECONDS, deadline - monotonic()))
    finally:
        if not task.done():
            _log_leftovers(await cancel_all([task]))
    if task.cancelled():
        raise RuntimeError("it was cancelled")
    return task.result()


def _log_leftovers(tasks: Iterable[asyncio.Task[Any]]) -> None:
    for task in tasks:
        entry = "a plugin's task goes on although it was cancelled; let CancelledError pass"
        log.warning(entry, extra={"details": waiting_at(task)})


def activate_plugins(configuration: Configuration) -> None:
    for plugin in configuration.plugins:
        try:
            plugin.activate()
        except BaseException as error:
            _log_fault(plugin, "activate", trimmed_traceback(error))


async def drain_plugins(plugins: Iterable[Plugin]) -> None:
    await asyncio.gather(*(_attempt(p, "drain", _limit(p, DRAIN_SECONDS)) for p in plugins))


async def stop_plugins(configuration: Configuration, plugins: Iterable[Plugin]) -> None:
    cancelling = []
    for block in configuration.blocks:
        cancelling.append(asyncio.ensure_future(block.cancel_tasks()))
        await asyncio.sleep(0)  # or hundreds would take their first step in one turn
    for leftovers in await asyncio.gather(*cancelling):
        _log_leftovers(leftovers)
    for plugin in reversed(list(plugins)):
        await _attempt(plugin, "stop", STOP_SECONDS)
    try:
        if place := await _run(lambda: configuration.host.release(configuration), 2 * STOP_SECONDS):
            log.error("a shared resource took too long to close", extra={"details": place})
    except Exception:
        log.exception("a shared resource failed to close")


async def _attempt(plugin: Plugin, method: str, seconds: float) -> None:
    if not overrides(plugin, method):
        return
    try:
        if place := await _run(getattr(plugin, method), seconds):
            _log_fault(plugin, method, f"It took over {seconds} s. {place}")
    except Exception as error:
        _log_fault(plugin, method, trimmed_traceback(error))


def _log_fault(plugin: Plugin, method: str, details: str) -> None:
    plugin_logger(plugin.name).error("%s failed", method, extra={"details": details})
