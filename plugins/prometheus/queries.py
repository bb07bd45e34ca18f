"""The coredns_dns_* metrics. A query adds to one tally; a scrape sums the tallies up."""

from bisect import bisect_left
from time import monotonic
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


class _Shape:
    """Queries that also agree in their exact sizes, so that one addition counts each."""

    __slots__ = ("queries", "query_size", "reply_size", "tally")

    def __init__(self, tally: _Tally, query_size: int, reply_size: int) -> None:
        self.tally, self.query_size, self.reply_size, self.queries = (
            tally,
            query_size,
            reply_size,
            0,
        )


_tallies: dict[tuple[Any, ...], _Tally] = {}
_shapes: dict[tuple[Any, ...], _Shape] = {}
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
    shape = _shapes.get(key) or _new_shape(key)
    tally = shape.tally
    if trace.recording:
        request.count(tally.queries)
        request.count(tally.request_bytes, shape.query_size)
        request.count(tally.response_bytes, shape.reply_size)
    else:
        shape.queries += 1
    seconds = monotonic() - trace.started
    tally.seconds += seconds
    if seconds > _QUICKEST:
        tally.slower[bisect_left(_SECONDS, seconds)] += 1


def _new_shape(key: tuple[Any, ...]) -> _Shape:
    origin, zone, view, kind, dnssec_ok, rcode, answerer, query_size, reply_size = key
    labels = (
        *(origin.server, zone, view, origin.transport, ":" in origin.address),
        *(kind if kind in _TYPES else "other", dnssec_ok, rcode if rcode in RCODES else "other"),
        *(answerer, bisect_left(_SIZES, query_size), bisect_left(_SIZES, reply_size)),
    )
    if labels not in _tallies:
        _tallies[labels] = _Tally(Cell(), Cell(), Cell(), [0] * (len(_SECONDS) + 1))
    if len(_shapes) >= _MAX_SHAPES:
        _empty_shapes()
    shape = _shapes[key] = _Shape(_tallies[labels], query_size, reply_size)
    return shape


def _empty_shapes() -> None:
    for shape in _shapes.values():
        shape.tally.queries.inc(shape.queries)
        shape.tally.request_bytes.inc(shape.queries * shape.query_size)
        shape.tally.response_bytes.inc(shape.queries * shape.reply_size)
    _shapes.clear()


def _sum_up() -> None:
    _empty_shapes()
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
