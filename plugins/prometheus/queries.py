"""The coredns_dns_* metrics. A query adds to one tally; a scrape sums the tallies up."""

from bisect import bisect_left
from dataclasses import dataclass
from time import monotonic
from typing import Any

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
# One addition counts a query: an integer holds three sums side by side, each in 64 bits.
_QUERY_BYTES_AT, _REPLY_BYTES_AT, _SUM = 64, 128, (1 << 64) - 1


@dataclass(slots=True)
class _Tally:
    """The queries that agree in every label and in both size buckets."""

    sums: Cell
    """Their number, their bytes, and the bytes of their replies."""
    slower: list[int]
    """By duration bucket. The first bucket is the rest, so replays need not be timed."""
    seconds: float = 0


_tallies: dict[tuple[Any, ...], _Tally] = {}
_shapes: dict[tuple[Any, ...], tuple[_Tally, int]] = {}
"""For queries that also agree in their exact sizes: their tally, and what each adds to it."""
_MAX_SHAPES = 4096
_QUICKEST = _SECONDS[0]


def count_query(request: Request, response: Response, sent: bytes) -> None:
    query, trace = request.query, request.trace
    key = (
        request.origin,
        trace.zone,
        trace.view,
        request.type,
        query.edns is not None and query.edns.dnssec_ok,
        response.rcode,
        trace.answerer,
        len(query.data),
        len(sent),
    )
    tally, amount = _shapes.get(key) or _new_shape(key)
    if trace.recording:
        request.count(tally.sums, amount)
    else:
        tally.sums.value += amount
    seconds = monotonic() - trace.started
    tally.seconds += seconds
    if seconds > _QUICKEST:
        tally.slower[bisect_left(_SECONDS, seconds)] += 1


def _new_shape(key: tuple[Any, ...]) -> tuple[_Tally, int]:
    origin, zone, view, kind, dnssec_ok, rcode, answerer, query_size, reply_size = key
    labels = (
        *(origin.server, zone, view, origin.transport, ":" in origin.address),
        *(kind if kind in _TYPES else "other", dnssec_ok, rcode if rcode in RCODES else "other"),
        *(answerer, bisect_left(_SIZES, query_size), bisect_left(_SIZES, reply_size)),
    )
    if labels not in _tallies:
        _tallies[labels] = _Tally(Cell(), [0] * (len(_SECONDS) + 1))
    if len(_shapes) >= _MAX_SHAPES:
        _shapes.clear()
    amount = 1 | query_size << _QUERY_BYTES_AT | reply_size << _REPLY_BYTES_AT
    shape = _shapes[key] = _tallies[labels], amount
    return shape


def _sum_up() -> None:
    """Move what the tallies hold to the metrics."""
    _shapes.clear()  # they hold on to listeners
    for key, tally in _tallies.items():
        server, zone, view, proto, is_ipv6, kind, dnssec_ok, rcode, plugin, asked, sent = key
        place, sums = (server, zone or "dropped", view), int(tally.sums.value)
        count = sums & _SUM
        _REQUESTS.labels(*place, proto, "2" if is_ipv6 else "1", kind).inc(count)
        _RESPONSES.labels(*place, rcode, plugin).inc(count)
        if dnssec_ok:
            _DNSSEC.labels(*place).inc(count)
        for histogram, bucket, total in (
            (_REQUEST_SIZE, asked, sums >> _QUERY_BYTES_AT & _SUM),
            (_RESPONSE_SIZE, sent, sums >> _REPLY_BYTES_AT),
        ):
            sizes = histogram.labels(*place, proto)
            sizes.counts[bucket] += count
            sizes.sum += total
        durations = _DURATION.labels(*place)
        durations.sum += tally.seconds
        for bucket, number in enumerate([count - sum(tally.slower), *tally.slower[1:]]):
            durations.counts[bucket] += number
        tally.sums.value, tally.slower, tally.seconds = 0, [0] * len(tally.slower), 0


before_scrape(_sum_up)
