"""The text that a scrape gets."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from corepy import Counter, Gauge, Histogram, collect_metrics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def render(runtime_metrics: bool) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Everything(runtime_metrics))
    return generate_latest(registry)


class _Everything(Collector):
    def __init__(self, runtime_metrics: bool) -> None:
        self._runtime_metrics = runtime_metrics

    def collect(self) -> Iterator[Metric]:
        for metric in collect_metrics():
            if isinstance(metric, Histogram) and metric.series:
                yield _histogram(metric)
            elif isinstance(metric, Counter) and metric.series:
                kind = GaugeMetricFamily if isinstance(metric, Gauge) else CounterMetricFamily
                family = kind(metric.name, metric.help, labels=metric.label_names)
                for labels, cell in metric.series.items():
                    family.add_metric([*map(str, labels)], cell.value)
                yield family
        # The process's own figures, and whatever a plugin counts with prometheus_client.
        for other in REGISTRY.collect():
            if self._runtime_metrics or not other.name.startswith("python_gc_"):
                yield other


def _histogram(metric: Histogram) -> Metric:
    family = HistogramMetricFamily(metric.name, metric.help, labels=metric.label_names)
    bounds = [*(f"{bound:.10g}" for bound in metric.buckets), "+Inf"]
    for labels, series in metric.series.items():
        buckets = list(zip(bounds, accumulate(series.counts), strict=False))
        family.add_metric([*map(str, labels)], buckets, series.sum)
    return family
