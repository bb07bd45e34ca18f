"""A block's plugins, linked into one handler."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from ..corefile.zones import Zones
from ..plugin.base import Block, Handler, Plugin, overrides
from ..plugin.order import COREDNS_ORDER
from ..plugin.registry import is_built_in
from ..plugin.request import Request
from ..wire.response import Response
from .guard import Serve, guarded, report_exception
from .partial import replaying

Wrap = Callable[[Plugin, Serve], Serve]
"""Goes around each plugin's `serve`, in the chain of a trace."""
Observer = tuple[Plugin, Zones | None, Callable[[Request, Response, bytes], None]]
"""With its zones and its `observe`, which are slow to look up on plugins of several classes."""
_NEED_NO_TASK = frozenset(
    "cache control faults forward hosts ingress kubernetes loadbalance loop rewrite".split()  # noqa: SIM905
)
"""They keep nothing in context variables, and await `Trace.need_task` wherever they need one."""


class Chain:
    def __init__(self, block: Block, wrap: Wrap | None = None) -> None:
        self.block = block
        observing = [plugin for plugin in block.plugins if overrides(plugin, "observe")]
        self.observers = observers_of(observing)
        self.enter: Handler = _no_answer if block.plugins else _refuse
        if block.plugins and block.host.upstream:
            self.enter = partial(_ask_stand_in, block.host.upstream)
        serving = [plugin for plugin in block.plugins if overrides(plugin, "serve")]
        self.needs_task = not all(map(is_built_in, block.plugins)) or any(
            plugin.name not in _NEED_NO_TASK for plugin in serving
        )
        last_change = max((at for at, p in enumerate(serving) if p.changes_question), default=0)
        again = [plugin for plugin in serving[:last_change] if plugin.sees_changed_question]
        first_backend = next((plugin for plugin in serving if _is_backend(plugin)), None)
        observed_behind = False
        for at, plugin in reversed(list(enumerate(serving))):
            if again and at == last_change:
                self.enter = _if_changed(_link_all(again, self.enter, wrap), self.enter)
            # Between the two places, the outcome also depends on the question first asked.
            is_between = bool(again) and serving.index(again[0]) <= at <= last_change
            rest = self.enter
            if not (plugin.replayable or is_built_in(plugin) or is_between or observed_behind):
                rest = replaying(rest)
            self.enter = _link(plugin, self.enter, rest, wrap)
            # A recording works on a copy of the request, and such a plugin may look for its own.
            observed_behind |= plugin in observing and not is_built_in(plugin)
            if plugin is first_backend and not (is_between or observed_behind):
                self.enter = replaying(self.enter)
            if again and plugin is again[0]:
                self.enter = _noting_question(self.enter)
        self.update_observers = observers_of(p for p in observing if p.sees_dns_updates is True)
        self.enter_update = _link_all([p for p in serving if p.sees_dns_updates is True], _refuse)


def _link_all(plugins: list[Plugin], following: Handler, wrap: Wrap | None = None) -> Handler:
    for plugin in reversed(plugins):
        following = _link(plugin, following, following, wrap)
    return following


def _is_backend(plugin: Plugin) -> bool:
    """From `cache` on, a built-in plugin seldom asks who the client is."""
    return plugin.name in COREDNS_ORDER[COREDNS_ORDER.index("cache") :]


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


async def _ask_stand_in(upstream: Callable[[Request], Response], request: Request) -> Response:
    request.trace.answerer = "forward"
    return upstream(request)


async def _refuse(request: Request) -> Response:
    return request.fail("REFUSED")


def _link(plugin: Plugin, following: Handler, next: Handler, wrap: Wrap | None) -> Handler:
    """A plain function, not a coroutine: a query pays only for the plugins' own frames."""
    serve: Serve = plugin.serve if is_built_in(plugin) else guarded(plugin)
    if wrap:
        serve = wrap(plugin, serve)
    name = plugin.name

    def enter(request: Request) -> Awaitable[Response]:
        request.trace.answerer = name
        return serve(request, next)

    def enter_unreplayable(request: Request) -> Awaitable[Response]:
        trace = request.trace
        trace.answerer = name
        if trace.recording:
            trace.unreplayable += (plugin,)
        return serve(request, next)

    inside = enter if plugin.replayable else enter_unreplayable
    if plugin.zones is None or "." in plugin.zones:
        return inside
    zones = Zones(plugin.zones)
    suffixes, apexes = zones.suffixes, frozenset(zones)

    def enter_if_in_zones(request: Request) -> Awaitable[Response]:
        name = request.name
        return inside(request) if name.endswith(suffixes) or name in apexes else following(request)

    return enter_if_in_zones


def observers_of(plugins: Iterable[Plugin]) -> tuple[Observer, ...]:
    return tuple((p, None if p.zones is None else Zones(p.zones), p.observe) for p in plugins)


def tell_observers(request: Request, response: Response, sent: bytes) -> None:
    trace = request.trace
    for plugin, zones, observe in trace.observers:
        if zones is None or zones.covers(request.name):
            if trace.recording and not plugin.replayable:
                trace.unreplayable += (plugin,)
            try:
                observe(request, response, sent)
            except BaseException as error:
                report_exception(plugin.name, request, error)
