"""CoreDNS's metrics of requests to the API server."""

from corepy import Counter, Histogram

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
