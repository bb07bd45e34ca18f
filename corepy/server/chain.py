"""A block's plugins, linked into one handler."""

from collections.abc import Awaitable

from ..corefile.zones import Zones
from ..plugin.base import Handler, Plugin, overrides
from ..plugin.block import Block
from ..plugin.registry import BUILT_IN
from ..plugin.request import Request
from ..wire.response import Response
from .guard import Serve, guarded, report_exception


class Chain:
    def __init__(self, block: Block) -> None:
        self.block = block
        self.observers = tuple(p for p in block.plugins if overrides(p, "observe"))
        self.enter: Handler = _no_answer if block.plugins else _refuse
        for plugin in reversed(block.plugins):
            if overrides(plugin, "serve"):
                serve = plugin.serve if block.origins[plugin.name] == BUILT_IN else guarded(plugin)
                self.enter = _link(plugin, serve, self.enter)


async def _no_answer(request: Request) -> Response:
    last, request.trace.answerer = request.trace.answerer, ""
    return request.fail(error=f"plugin/{last}: no next plugin found" if last else None)


async def _refuse(request: Request) -> Response:
    return request.fail("REFUSED")


def _link(plugin: Plugin, serve: Serve, following: Handler) -> Handler:
    """A plain function, not a coroutine: a query pays only for the plugins' own frames."""
    name, replayable = plugin.name, plugin.replayable
    suffixes = None
    if plugin.zones is not None and "." not in plugin.zones:
        suffixes = Zones(plugin.zones).suffixes

    def enter(request: Request) -> Awaitable[Response]:
        if suffixes is not None and not ("." + request.name).endswith(suffixes):
            return following(request)
        trace = request.trace
        trace.answerer = name
        if not replayable and trace.recording:
            trace.unreplayable += (plugin,)
        return serve(request, following)

    return enter


def tell_observers(request: Request, response: Response, sent: bytes) -> None:
    trace = request.trace
    for plugin in trace.observers:
        zones = plugin.zones
        if zones is None or zones.covers(request.name):
            if trace.recording and not plugin.replayable:
                trace.unreplayable += (plugin,)
            try:
                plugin.observe(request, response, sent)
            except (Exception, SystemExit) as error:
                report_exception(plugin.name, request, error)
