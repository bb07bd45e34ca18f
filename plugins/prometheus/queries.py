"""The coredns_dns_* metrics. A query adds to one tally; a scrape sums the tallies up."""

from bisect import bisect_left
from typing import Any

import msgspec

from corepy import RCODES, Cell, Counter, Histogram, Request, Response, before_scrape

_TYPES = frozenset(
    "A AAAA MX SOA CNAME PTR TXT NS SRV DS DNSKEY RRSIG NSEC NSEC3 HTTPS IXFR AXFR ANY".split()  # noqa: SIM905
)
_SIZES = (0, 100, 200, 300, 400, 511, 1023, 2047, 4095, 8291, 16000, 32000, 48000, 64000)
_PLACE = ("server", "zone", "view")

_REQUESTS = Counter("coredns_dns_requests_total", "Queries.", [*_PLACE, "proto", "family", "type"])
_DNSSEC = Counter("coredns_dns_do_requests_total", "Queries with the DO bit.", _PLACE)
_RESPONSES = Counter("coredns_dns_responses_total", "Replies.", [*_PLACE, "rcode", "plugin"])
_DURATION = Histogram("coredns_dns_request_duration_seconds", "Time to reply.", _PLACE)
_REQUEST_SIZE = Histogram(
    "coredns_dns_request_size_bytes", "Sizes of queries.", [*_PLACE, "proto"], _SIZES
)
_RESPONSE_SIZE = Histogram(
    "coredns_dns_response_size_bytes", "Sizes of replies.", [*_PLACE, "proto"], _SIZES
)
_SECONDS = _DURATION.buckets


class _Tally(msgspec.Struct, gc=False):
    """The queries that agree in every label and in both size buckets."""

    queries: Cell
    request_bytes: Cell
    response_bytes: Cell
    slower: list[int]
    """By duration bucket. The first bucket is the rest, so replays need not be timed."""
    seconds: float = 0


_tallies: dict[tuple[Any, ...], _Tally] = {}


def count_query(request: Request, response: Response, reply_size: int) -> None:
    query, origin, trace, rcode = request.query, request.origin, request.trace, response.rcode
    query_size = len(query.data)
    key = (
        origin.server,
        trace.zone,
        trace.view,
        origin.transport,
        ":" in origin.address,
        request.type if request.type in _TYPES else "other",
        query.edns is not None and query.edns.dnssec_ok,
        rcode if rcode in RCODES else "other",
        trace.answerer,
        bisect_left(_SIZES, query_size),
        bisect_left(_SIZES, reply_size),
    )
    if (tally := _tallies.get(key)) is None:
        tally = _tallies[key] = _Tally(Cell(), Cell(), Cell(), [0] * (len(_SECONDS) + 1))
    request.count(tally.queries)
    request.count(tally.request_bytes, query_size)
    request.count(tally.response_bytes, reply_size)
    seconds = request.elapsed
    tally.seconds += seconds
    if seconds > _SECONDS[0]:
        tally.slower[bisect_left(_SECONDS, seconds)] += 1


def _sum_up() -> None:
    for metric in (_REQUESTS, _DNSSEC, _RESPONSES, _DURATION, _REQUEST_SIZE, _RESPONSE_SIZE):
        metric.series.clear()
    for key, tally in _tallies.items():
        server, zone, view, proto, is_ipv6, kind, dnssec_ok, rcode, plugin, asked, sent = key
        place, count = (server, zone or "dropped", view), int(tally.queries.value)
        _REQUESTS.labels(*place, proto, "2" if is_ipv6 else "1", kind).inc(count)
        _RESPONSES.labels(*place, rcode, plugin).inc(count)
        if dnssec_ok:
            _DNSSEC.labels(*place).inc(count)
        for histogram, bucket, total in (
            (_REQUEST_SIZE, asked, tally.request_bytes),
            (_RESPONSE_SIZE, sent, tally.response_bytes),
        ):
            sizes = histogram.labels(*place, proto)
            sizes.counts[bucket] += count
            sizes.sum += total.value
        durations = _DURATION.labels(*place)
        durations.sum += tally.seconds
        for bucket, number in enumerate([count - sum(tally.slower), *tally.slower[1:]]):
            durations.counts[bucket] += number


before_scrape(_sum_up)
