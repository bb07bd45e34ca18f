"""A block's plugins, linked into one handler."""

from collections.abc import Awaitable

from ..corefile.zones import Zones
from ..plugin.base import Block, Handler, Plugin, overrides
from ..plugin.registry import BUILT_IN
from ..plugin.request import Request
from ..wire.response import Response
from .guard import Serve, guarded, report_exception


class Chain:
    def __init__(self, block: Block) -> None:
        self.block = block
        self.observers = tuple(p for p in block.plugins if overrides(p, "observe"))
        self.enter: Handler = _no_answer if block.plugins else _refuse
        serving = [plugin for plugin in block.plugins if overrides(plugin, "serve")]
        last_change = max((at for at, p in enumerate(serving) if p.changes_question), default=0)
        again = [plugin for plugin in serving[:last_change] if plugin.sees_changed_question]
        for at, plugin in reversed(list(enumerate(serving))):
            if again and at == last_change:
                self.enter = _if_changed(_link_all(again, self.enter), self.enter)
            self.enter = _link_all([plugin], self.enter)
            if again and plugin is again[0]:
                self.enter = _noting_question(self.enter)
        self.update_observers = tuple(p for p in self.observers if p.sees_dns_updates is True)
        self.enter_update = _link_all([p for p in serving if p.sees_dns_updates is True], _refuse)


def _link_all(plugins: list[Plugin], following: Handler) -> Handler:
    for plugin in reversed(plugins):
        built_in = plugin.block.origins[plugin.name] == BUILT_IN
        following = _link(plugin, plugin.serve if built_in else guarded(plugin), following)
    return following


def _noting_question(following: Handler) -> Handler:
    def enter(request: Request) -> Awaitable[Response]:
        request.trace.question = request.name, request.type
        return following(request)

    return enter


def _if_changed(changed: Handler, same: Handler) -> Handler:
    def enter(request: Request) -> Awaitable[Response]:
        is_same = request.trace.question == (request.name, request.type)
        return same(request) if is_same else changed(request)

    return enter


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
