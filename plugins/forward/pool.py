"""The channels of one protocol to one upstream."""

from corepy import Counter

from .channel import Channel, Channels
from .settings import Endpoint, Link

_LABELS = ("proxy_name", "to", "proto")
_HITS = Counter(
    "coredns_proxy_conn_cache_hits_total", "Queries sent on a socket that was open.", _LABELS
)
_MISSES = Counter(
    "coredns_proxy_conn_cache_misses_total", "Queries that needed a new socket.", _LABELS
)


class Pool:
    def __init__(self, channels: Channels, endpoint: Endpoint, link: Link, protocol: str) -> None:
        self.channels, self.endpoint, self.link = channels, endpoint, link
        self.hits = _HITS.labels("forward", str(endpoint), protocol)
        self.misses = _MISSES.labels("forward", str(endpoint), protocol)

    def pick(self) -> Channel:
        """The channel for the next query. If none can be opened, that is an OSError."""
        raise NotImplementedError
