"""Whatever a plugin does wrong costs one query a SERVFAIL and a log entry."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable

from ..plugin.base import Handler, Plugin
from ..plugin.request import Request
from ..plugin.tracebacks import raised_at, summary, trimmed_traceback
from ..report.logs import RateLimit, plugin_logger
from ..report.metrics import Counter
from ..wire.body import Body
from ..wire.codes import RCODE_NAMES, RCODES
from ..wire.edns import pack_opt
from ..wire.response import Response

Serve = Callable[[Request, Handler], Awaitable[Response]]

_PANICS = Counter("coredns_panics_total", "Queries that a plugin failed on by a fault.").labels()
_limits: dict[str, RateLimit] = {}


def report(plugin: str, request: Request, cause: str, details: Callable[[], str]) -> Response:
    """Log a plugin's fault, ten at once and then one a second, and make the reply."""
    _PANICS.inc()
    request.forbid_caching()
    request.note(cause)
    request.trace.failure = request.trace.failure or (plugin, cause)
    limit = _limits.setdefault(plugin, RateLimit(burst=10, per_second=1))
    if limit.allows(time.monotonic()):
        entry = f"{request.name} {request.type}: {cause}{limit.take_note()}"
        plugin_logger(plugin).error("%s", entry, extra={"details": details()})
    return request.fail()


def report_exception(plugin: str, request: Request, error: BaseException) -> Response:
    cause = f"{summary(error)} (at {raised_at(error)})"
    return report(plugin, request, cause, lambda: trimmed_traceback(error))


def forget_rate_limits() -> None:
    _limits.clear()


def guarded(plugin: Plugin) -> Serve:
    """A plugin's `serve`, checked so that the plugins in front of it get a sound response."""
    serve, name = plugin.serve, plugin.name
    is_async = inspect.iscoroutinefunction(serve)

    async def serve_guarded(request: Request, next: Handler) -> Response:
        try:
            result = serve(request, next)  # a plain def may give the response itself
            response = await result if is_async or inspect.isawaitable(result) else result
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return report_exception(name, request, error)
        except BaseException as error:
            if isinstance(error, GeneratorExit) and not _came_from_below(error):
                raise  # this coroutine is being closed
            return report_exception(name, request, error)
        if (fault := _fault_of(response)) is None:
            return response
        code = getattr(serve, "__code__", None)
        place = f" (at {code.co_filename}:{code.co_firstlineno})" if code else ""
        return report(name, request, f"serve returned {fault}{place}", str)

    return serve_guarded


def _came_from_below(error: BaseException) -> bool:
    return error.__traceback__ is not None and error.__traceback__.tb_next is not None


def _fault_of(result: object) -> str | None:
    if type(result) is not Response:
        fix = "return request.reply(...) or await next(request)"
        if inspect.iscoroutine(result):
            result.close()
            fix = "an await is missing"
        return f"{type(result).__name__}, not a Response; {fix}"
    try:
        if result.rcode not in RCODES:
            result.rcode = RCODE_NAMES[RCODES[result.rcode]]
        if result._objects is not None:
            result.body = result.body  # packs the plugin's edits, once
        if type(result.flags) is not int or type(result._body) is not Body:
            raise TypeError("flags must be an int, and body a Body")
        if result.options is not None:
            pack_opt(0, False, result.options)
    except Exception as error:
        return f"a Response that cannot be sent: {summary(error)}"
    return None
