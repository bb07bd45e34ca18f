"""The tasks that a block's plugins run in the background."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine
from typing import Any, TypeVar

from ..report.logs import log

T = TypeVar("T")
CANCEL_SECONDS = 1


async def contained(work: Callable[[], Awaitable[T]]) -> T:
    """Run it, with SystemExit and its like as plain errors: they would stop the event loop."""
    try:
        return await work()
    except (Exception, asyncio.CancelledError, GeneratorExit):
        raise
    except BaseException as error:
        raise RuntimeError(f"it raised {error!r}").with_traceback(error.__traceback__) from None


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> set[asyncio.Task[Any]]:
    """Return those that go on all the same."""
    for task in tasks:
        task.cancel()
    return (await asyncio.wait(tasks, timeout=CANCEL_SECONDS))[1] if tasks else set()


class BackgroundTasks:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run in the background until this configuration stops. A failure is logged."""
        if not asyncio.iscoroutine(work):
            raise TypeError(f"a coroutine was expected, got {work!r}")
        task = asyncio.get_running_loop().create_task(contained(lambda: work))
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        task.add_done_callback(lambda _: work.close())  # it may have been cancelled unstarted
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a plugin's background task failed", exc_info=error)

    async def cancel_tasks(self) -> set[asyncio.Task[Any]]:
        return await cancel_all(self._tasks)
