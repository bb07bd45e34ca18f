"""The order in which a query tries the upstreams."""

from collections.abc import Callable
from random import shuffle
from typing import Any, TypeVar

T = TypeVar("T")
Policy = Callable[[list[T], int], list[T]]
"""From the upstreams and the number of queries that came before."""


def _random(upstreams: list[T], queries: int) -> list[T]:
    order = upstreams[:]
    shuffle(order)
    return order


def _round_robin(upstreams: list[T], queries: int) -> list[T]:
    first = queries % len(upstreams)
    return upstreams[first:] + upstreams[:first]


def _sequential(upstreams: list[T], queries: int) -> list[T]:
    return upstreams


POLICIES: dict[str, Policy[Any]] = {
    "random": _random,
    "round_robin": _round_robin,
    "sequential": _sequential,
}
