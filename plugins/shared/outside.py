"""The place where a query leaves for another server, as `control` and `faults` need to know it."""

from collections.abc import Callable

from corepy import Configuration, Request, Response, Version, unchanged

LEFT = Version(), 0
"""Among a request's reads if its answer is from outside. Caches hand it on with the answer."""
_CONTROL, _FAULTS = "control/keep-inside", "faults/keep-inside"


class _Departure(Version):
    """Beside LEFT, the name that left. After an alias or a rewrite it is not the one asked."""

    name: str = ""


def left_as(request: Request) -> str:
    """For a request with LEFT among its reads."""
    for version, _ in reversed(request.reads):
        if type(version) is _Departure:
            return version.name
    return request.name


def stayed_inside(request: Request) -> None:
    """Call when another server's answer is thrown away, for then the name has not led outside."""
    request.reads[:] = [read for read in request.reads if read != LEFT]


def is_watched(configuration: Configuration) -> bool:
    """Whether any plugin asks where queries go. If none does, `leave` need not be called."""
    names = (plugin.name for block in configuration.blocks for plugin in block.plugins)
    return configuration.once(is_watched, lambda: not {"control", "faults"}.isdisjoint(names))


def leave(request: Request) -> Response | None:
    """Call before asking another server. If it gives a response, return that and ask nobody."""
    trace = request.trace
    trace.reads.extend((LEFT, (_Departure(0, request.name), 0)))
    if trace.metadata:
        known = len(trace.reads)
        if request.metadata(_CONTROL) or request.metadata(_FAULTS):
            request.forbid_caching()
            return request.fail()
        # Asking who the client is has not made the upstream's reply that client's own.
        trace.reads[known:] = [read for read in trace.reads[known:] if unchanged([read])]
    return None


def keep_inside(request: Request, plugin: str, decide: Callable[[], bool]) -> None:
    """Have `decide` asked if the query is about to leave, and only then."""
    request.set_metadata(f"{plugin}/keep-inside", lambda: "true" if decide() else "")
