"""The coredns_cache_* metrics."""

from corepy import Counter, Gauge, before_scrape

_PLACE = ("server", "zones", "view")
_TYPED = ("server", "type", "zones", "view")

_ENTRIES = Gauge("coredns_cache_entries", "Replies in the cache.", _TYPED)
_HITS = Counter("coredns_cache_hits_total", "Queries answered from the cache.", _TYPED)
_EVICTIONS = Counter("coredns_cache_evictions_total", "Replies pushed out by newer ones.", _TYPED)
_MISSES = Counter("coredns_cache_misses_total", "Queries that the cache passed on.", _PLACE)
_REQUESTS = Counter("coredns_cache_requests_total", "Hits and misses.", _PLACE)
_PREFETCHES = Counter("coredns_cache_prefetch_total", "Refreshes before expiry.", _PLACE)
_DROPS = Counter("coredns_cache_drops_total", "Replies not stored: for another name.", _PLACE)
_STALE = Counter("coredns_cache_served_stale_total", "Expired replies that were sent.", _PLACE)
_KINDS = ("success", "denial")


class Meters:
    """The series of one cache on one listener."""

    def __init__(self, server: str, zones: str, view: str) -> None:
        self.entries = {kind: _ENTRIES.labels(server, kind, zones, view) for kind in _KINDS}
        self.hits = {kind: _HITS.labels(server, kind, zones, view) for kind in _KINDS}
        self.evictions = {kind: _EVICTIONS.labels(server, kind, zones, view) for kind in _KINDS}
        self.misses = _MISSES.labels(server, zones, view)
        self.prefetches = _PREFETCHES.labels(server, zones, view)
        self.drops = _DROPS.labels(server, zones, view)
        self.stale = _STALE.labels(server, zones, view)


def _sum_requests() -> None:
    for (server, zones, view), misses in _MISSES.series.items():
        hits = sum(_HITS.labels(server, kind, zones, view).value for kind in _KINDS)
        _REQUESTS.labels(server, zones, view).set(hits + misses.value)


before_scrape(_sum_requests)
