"""The metrics of the link to the API server. All but STALE, LISTS and SKIPPED are CoreDNS's."""

from corepy import Counter, Gauge, Histogram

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
PROGRAMMING_DURATION = Histogram(
    "coredns_kubernetes_dns_programming_duration_seconds",
    "Seconds from a change to a pod or Service until its endpoints were served.",
    ("service_kind",),
    [0.001 * 2**step for step in range(20)],
)
