"""The place where a query leaves for another server, as `control` and `faults` need to know it."""

from collections.abc import Callable

from corepy import Request, Response, Version

LEFT = Version(), 0
"""Among a request's reads if its answer is from outside. Caches hand it on with the answer."""
_CONTROL, _FAULTS = "control/keep-inside", "faults/keep-inside"


def leave(request: Request) -> Response | None:
    """Call before asking another server. If it gives a response, return that and ask nobody."""
    trace = request.trace
    trace.reads.append(LEFT)
    if trace.metadata and (request.metadata(_CONTROL) or request.metadata(_FAULTS)):
        request.forbid_caching()
        return request.fail()
    return None


def keep_inside(request: Request, plugin: str, decide: Callable[[], bool]) -> None:
    """Have `decide` asked if the query is about to leave, and only then."""
    request.set_metadata(f"{plugin}/keep-inside", lambda: "true" if decide() else "")
