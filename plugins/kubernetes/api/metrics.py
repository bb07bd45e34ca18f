"""The metrics of the link to the API server. All but STALE, LISTS and SKIPPED are CoreDNS's."""

from corepy import Counter, Gauge, Histogram

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)

REQUESTS = Counter(
    "coredns_kubernetes_rest_client_requests_total",
    "Requests to the API server.",
    ("code", "method", "host"),
)
REQUEST_DURATION = Histogram(
    "coredns_kubernetes_rest_client_request_duration_seconds",
    "Seconds until the API server began to reply.",
    ("verb", "host"),
    _BUCKETS,
)
THROTTLE_DURATION = Histogram(
    "coredns_kubernetes_rest_client_rate_limiter_duration_seconds",
    "Seconds that apiserver_qps held a request back.",
    ("verb", "host"),
    _BUCKETS,
)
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
