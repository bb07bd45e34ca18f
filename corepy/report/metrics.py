"""Counting in plain numbers. The `prometheus` plugin turns them into a scrape.

A metric is known by its name, so it keeps its values when a reload defines it again.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import ClassVar, Generic, TypeVar

MAX_SERIES = 10_000
"""For each metric. Further label values are counted together as "other"."""
TIME_BUCKETS = tuple(0.00025 * 2**step for step in range(16))
"""CoreDNS's buckets for durations in seconds."""


class Cell:
    """It is no Struct, because Python sets a slot several times as fast as a Struct's field."""

    __slots__ = ("value",)

    def __init__(self, value: float = 0) -> None:
        self.value = value

    def inc(self, amount: float = 1) -> None:
        self.value += amount

    def set(self, value: float) -> None:
        self.value = value


class Distribution:
    __slots__ = ("bounds", "counts", "sum")

    def __init__(self, bounds: Sequence[float], counts: list[int], sum: float = 0) -> None:
        self.bounds, self.sum = bounds, sum
        self.counts = counts
        """One for each bound, and one for all above. Not cumulative."""

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.sum += value


Series = TypeVar("Series", Cell, Distribution)


class Metric(Generic[Series]):
    kind: ClassVar[str]

    def __init__(self, name: str, help: str, labels: Sequence[str] = ()) -> None:
        if not all(word.isascii() and word.isidentifier() for word in (name, *labels)):
            raise ValueError(f"the metric {name!r} may use only letters, digits and _ in names")
        self.name, self.help, self.label_names = name, help, tuple(labels)
        self.series: dict[tuple[str, ...], Series] = {}
        known = _metrics.get(name)
        if known and (known.kind, known.label_names) == (self.kind, self.label_names):
            self.series = known.series  # type: ignore[assignment]
        _metrics[name] = self

    def labels(self, *values: str) -> Series:
        """The series for these label values. Keep it, if it is used for every query."""
        if (series := self.series.get(values)) is None:
            if len(values) != len(self.label_names):
                raise ValueError(f"{self.name} has the labels {self.label_names}")
            if len(self.series) >= MAX_SERIES:
                values = ("other",) * len(values)
            series = self.series.setdefault(values, self._new_series())
        return series

    def _new_series(self) -> Series:
        raise NotImplementedError


class Counter(Metric[Cell]):
    kind = "counter"

    def _new_series(self) -> Cell:
        return Cell()


class Gauge(Counter):
    kind = "gauge"


class Histogram(Metric[Distribution]):
    kind = "histogram"

    def __init__(
        self,
        name: str,
        help: str,
        labels: Sequence[str] = (),
        buckets: Sequence[float] = TIME_BUCKETS,
    ) -> None:
        super().__init__(name, help, labels)
        self.buckets = sorted(buckets)

    def _new_series(self) -> Distribution:
        return Distribution(self.buckets, [0] * (len(self.buckets) + 1))


_metrics: dict[str, Metric[Cell] | Metric[Distribution]] = {}
_refreshers: dict[object, Callable[[], None]] = {}


def before_scrape(refresh: Callable[[], None]) -> Callable[[], None]:
    """Call `refresh` before each scrape, until the function that this returns is called."""
    _refreshers[key := object()] = refresh
    return partial(_refreshers.__delitem__, key)


def collect_metrics() -> Iterator[Metric[Cell] | Metric[Distribution]]:
    for refresh in list(_refreshers.values()):
        refresh()
    yield from list(_metrics.values())
