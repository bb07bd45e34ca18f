"""The informers' metrics."""

from corepy import Counter, Gauge

STALE = Gauge(
    "coredns_kubernetes_stale_seconds",
    "Seconds since a resource was last known to be current; 0 while its watch is live.",
    ("resource", "host"),
)
LISTS = Counter(
    "coredns_kubernetes_lists_total", "Complete listings of a resource.", ("resource", "host")
)
SKIPPED = Counter(
    "coredns_kubernetes_skipped_objects_total",
    "Objects from the API server that could not be read.",
    ("resource", "host"),
)
