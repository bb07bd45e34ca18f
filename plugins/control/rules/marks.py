"""Which rules have acted on a query. The marks travel among its reads, as versions do."""

from collections.abc import Iterable

from corepy import Read, Request, Version

FAULTED = Version(), 0
"""Among a request's reads if a fault has hit it."""


class Mark(Version, eq=False, gc=False):
    rule: str = ""
    """Such as "the DNSFault shop/slow-db"."""
    effect: str = ""
    """Such as "answers it with SERVFAIL"."""
    is_fault: bool = False
    key: object = None
    """Tells it from other rules of that description."""


def acted(reads: Iterable[Read]) -> list[Mark]:
    """In the order in which they acted, on the query or on a look-up made for it."""
    return [version for version, _ in reads if isinstance(version, Mark)]


def has_acted(request: Request, key: object) -> bool:
    """On this query, on one that it was made for, or on one that either has led to."""
    trace = request.trace
    while not any(mark.key == key for mark in acted(trace.reads)):
        if trace.outer is None:
            return False
        trace = trace.outer
    return True
