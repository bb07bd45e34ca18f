"""What the journal keeps of a query, worked out when the reply is made."""

from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

from corepy import TC, Block, RateLimit, Request, Response, Zones, hide_secrets
from corepy.control.summary import Cause

from ...shared.interfaces import ClusterZones
from ...shared.lookups import SearchPaths
from ...shared.outside import LEFT, left_as
from ..rules.marks import FAULTED, acted
from .entries import Exchange, Journal, excess_bytes
from .summary import Outcome

if TYPE_CHECKING:
    from corepy.kube import Cluster

_HEADER_SIZE = 12
_CNAME_FIRST = b"\xc0\x0c\x00\x05"
_MAX_MESSAGE = 400


class Recorder:
    def __init__(self, block: Block, is_kept_inside: Callable[[Request], bool]) -> None:
        """`is_kept_inside` tells whether a name that a fault answered has records here."""
        self._is_kept_inside = is_kept_inside
        self._clusters = block.configuration.find_all(ClusterZones)
        self._zones = Zones(zone for cluster in self._clusters for zone in cluster.zones)
        # Finding a reason costs as much as the reply, and a flood of new names needs none.
        self._reasons = RateLimit(burst=4000, per_second=200)

    def attach(self, journal: Journal, paths: SearchPaths, pods: "Cluster | None") -> None:
        """Have the journal use this configuration's knowledge of the cluster."""
        journal.summaries.exists = lambda name: any(x.has_namespace(name) for x in self._clusters)
        journal.senders.paths, journal.senders.pod_at = paths, pods.pod_at if pods else None
        journal.senders.current.clear()

    def record(self, journal: Journal, request: Request, response: Response, sent: bytes) -> None:
        name, plugin, reads = request.name, request.answerer, request.reads
        faulted = FAULTED in reads
        result = _result(request, response, sent)
        cause = denial = None
        if result != "NOERROR" or faulted or plugin == "control":
            cause = _cause(request, response)
            plugin = cause.plugin if cause else plugin
        if result != "NOERROR" and self._reasons.allows(monotonic()):
            denial = self._denial(name, request.type)
            if cause and denial and denial.startswith("external-name-dangles"):
                denial = ""  # Its target was not asked.
        if LEFT in reads:
            left = left_as(request)
        elif result == "NOERROR" or self._zones.covers(name):
            left = None
        elif not plugin or (cause and cause.code == "fault" and not self._is_kept_inside(request)):
            left = name
        else:
            left = None
        outcome = Outcome(name, request.type, result, left, cause, denial)
        exchange = Exchange(
            outcome,
            request.transport,
            request.origin.server,
            plugin,
            response.rcode if sent else None,
            faulted,
            sent,
            excess_bytes(outcome, sent),
        )
        journal.add([(exchange, request.peer)], request.elapsed)
        request.trace.journaled = journal.add, exchange

    def _denial(self, name: str, type: str) -> str | None:
        for cluster in self._clusters:
            if cluster.zones.covers(name):
                return cluster.why_denied(name, type)
        return None


def _result(request: Request, response: Response, sent: bytes) -> str:
    if not sent:
        return "DROPPED"
    if sent[2] & TC >> 8:
        return "TRUNCATED"
    if response.rcode != "NOERROR":
        return response.rcode
    if sent.startswith(_CNAME_FIRST, _HEADER_SIZE + len(request.query.qname) + 4):
        found = (request.type in (record.type, "ANY") for record in response.records()[0])
        return "NOERROR" if response.relayed or any(found) else "NODATA"  # an alias alone
    return "NOERROR" if sent[6] or sent[7] else "NODATA"


def _cause(request: Request, response: Response) -> Cause | None:
    plugin = request.answerer
    if request.trace.failure:
        plugin, message = request.trace.failure
        # The place comes last, and must not be cut off.
        message, at, place = hide_secrets(message).partition(" (at ")
        text = f"the {plugin} plugin failed: {message[:_MAX_MESSAGE]}{at}{place[-_MAX_MESSAGE:]}"
        return Cause("exception", text, plugin)
    if plugin in ("control", "faults") or response.rcode != "NOERROR":
        # A delay decides nothing, and of the other rules the last one does.
        for mark in reversed(acted(request.reads)):
            if not mark.effect.startswith("delays"):
                code = "fault" if mark.is_fault else "override"
                return Cause(code, f"{mark.rule} {mark.effect}"[:_MAX_MESSAGE], plugin)
    if response.error:
        return Cause("error", hide_secrets(response.error)[:_MAX_MESSAGE], plugin)
    return None
