"""Running a query's coroutine with no asyncio task, for as long as it needs none."""

import asyncio
from collections.abc import Coroutine, Generator, Iterator
from typing import Any

import msgspec

from ..report.logs import log

Steps = Coroutine[Any, Any, None]


class Woken(list["LightTask"]):
    """The light tasks that can go on. One callback of the event loop runs them all."""

    def run(self) -> None:
        woken = self[:]
        self.clear()
        for light in woken:
            if not light.cancelled:
                light.step()


class LightTask(msgspec.Struct, eq=False):
    """It can wait for one thing, a result that is given to `set_result`: so it awaits itself.

    As soon as the coroutine waits for anything else, an asyncio task takes over. Until then there
    is no current task and no context of its own, so only code that knows this may run in it.
    """

    coroutine: Steps
    _steps: Iterator[Any]
    """Of the coroutine. `next` ends them without an exception, which would be slow."""
    _woken: Woken
    task: asyncio.Task[None] | None = None
    cancelled: bool = False
    _result: object = None

    def step(self) -> None:
        try:
            awaited: Any = next(self._steps, self)
        except BaseException:
            log.exception("a query ended with no reply")
            return
        if awaited is not self:
            carrying_on = _carry_on(self.coroutine, _taken(awaited))
            self.task = asyncio.create_task(carrying_on, name="query")

    def cancel(self) -> None:
        self.cancelled = True
        if self.task:
            self.task.cancel()
            self.task.add_done_callback(lambda _: self.coroutine.close())  # it may not have begun
        else:
            self.coroutine.close()

    def get_coro(self) -> Steps:
        return self.coroutine

    def __await__(self) -> Generator["LightTask", None, Any]:
        yield self
        return self._result

    def set_result(self, result: object) -> None:
        self._result, woken = result, self._woken
        if not woken:
            asyncio.get_running_loop().call_soon(woken.run)
        woken.append(self)

    def done(self) -> bool:
        return self.cancelled


def _taken(awaited: asyncio.Future[Any] | None) -> asyncio.Future[Any] | None:
    """Whoever runs a coroutine clears this flag of a future that it yields, as a task does."""
    if awaited is not None:
        awaited._asyncio_future_blocking = False
    return awaited


async def _carry_on(coroutine: Steps, awaited: asyncio.Future[Any] | None) -> None:
    """What a task does, for a coroutine that has already begun to wait."""
    while True:
        failure = None
        try:
            await (asyncio.sleep(0) if awaited is None else awaited)
        except BaseException as error:
            failure = error
        try:
            awaited = _taken(coroutine.send(None) if failure is None else coroutine.throw(failure))
        except StopIteration:
            return
