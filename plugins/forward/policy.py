"""The order in which a query tries the upstreams."""

from collections.abc import Callable
from random import shuffle

from .upstream import Upstream

Policy = Callable[[list[Upstream], int], list[Upstream]]
"""From the upstreams and the number of queries that came before."""


def _random(upstreams: list[Upstream], queries: int) -> list[Upstream]:
    order = upstreams[:]
    shuffle(order)
    return order


def _round_robin(upstreams: list[Upstream], queries: int) -> list[Upstream]:
    first = queries % len(upstreams)
    return upstreams[first:] + upstreams[:first]


def _sequential(upstreams: list[Upstream], queries: int) -> list[Upstream]:
    return upstreams


POLICIES: dict[str, Policy] = {
    "random": _random,
    "round_robin": _round_robin,
    "sequential": _sequential,
}
