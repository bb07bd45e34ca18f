"""From a publisher's answers to responses. This is the query path."""

from collections.abc import Callable, Iterable

from corepy import TYPES, Body, Handler, Record, Request, Response, Zones, pack_records

from . import names
from .publisher import Answer, Publisher
from .store import ANY_KEY

Explainer = Callable[[str, str], str | None]
"""Why this name has no record of this type."""

_OTHER_ERROR, _NOT_READY = 0, 14  # Extended DNS Error codes
_SRV = TYPES["SRV"]
_WHOLE_ZONE = frozenset({"SOA", "AXFR", "IXFR"})
_REASON = "kubernetes/reason"
_USUAL_MIN_TTL = 5
"""The cache's default floor, which must not undo a lower `ttl`."""


class Responder:
    def __init__(
        self, publisher: Publisher, fallthrough: Iterable[str], explain: Explainer | None = None
    ) -> None:
        self.publisher = publisher
        self._store = store = publisher.catalog.store
        self._fallthrough, self._explain = Zones(fallthrough), explain
        self._firm_ttl = min(publisher.ttl, publisher.catalog.options.ttl) < _USUAL_MIN_TTL
        # Denials keep the first serial: with the current one, any change would void them all.
        self._denials = {
            zone: pack_records(authority=[publisher.soa(zone, store.opened)])
            for zone in publisher.zones
        }
        self._service_suffix = "/"  # which no name ends with
        if (zone := publisher.service_zone()) and not explain:
            suffix = "." + names.under("svc", zone)
            inside = any(f".{x}".endswith(suffix) for x in (*publisher.zones, *self._fallthrough))
            if not inside and not self._fallthrough.covers(suffix[1:]):
                self._service_suffix, self._service_denial = suffix, self._denials[zone]

    def transfer(self, zone: str) -> Iterable[Record] | None:
        return self.publisher.transfer(zone)

    async def serve(self, request: Request, next: Handler) -> Response:
        name, type, store = request.name, request.type, self._store
        if name.endswith(self._service_suffix) and type not in _WHOLE_ZONE and store.synced:
            # A step along a pod's search path, and so most new names: there is no such Service.
            key = ".".join(name.removesuffix(self._service_suffix).split(".")[-2:])
            if key not in store.services.entries and "." in key:
                request.depend_on(store.versions[key])
                response = request.respond(self._service_denial, "NXDOMAIN")
                response.firm_ttl = self._firm_ttl
                return response
        publisher = self.publisher
        zone = publisher.zones.match(name)
        if zone is None:
            return await next(request)
        if type in ("AXFR", "IXFR"):
            return request.fail("REFUSED")
        answer = publisher.resolve(zone, name, type, request.depend_on, request.max_size)
        if records := answer.records:
            if type in ("A", "AAAA") and records[0].type == type:
                packed = [record.rdata for record in records]
                response = request.respond(Body.of_addresses(packed, publisher.ttl))
            elif type == "SRV" and not (answer.additional or answer.glue):
                data = [record.rdata for record in records]
                response = request.respond(Body.of_answers(_SRV, records[0].ttl, data))
            else:
                response = await _completed(request, answer)
            if answer.truncated:
                response.truncated = True
                # Every endpoint gets its turn, and what a plugin makes of a sample is not kept.
                request.forbid_caching()
        elif answer.rcode == "NXDOMAIN" and not self._store.synced:
            return await self._before_sync(request, zone, next)
        elif answer.rcode == "NXDOMAIN" and self._fallthrough.covers(name):
            return await next(request)
        else:
            response = request.respond(self._denials[zone], answer.rcode)
            if self._explain:
                self._give_reason(request, response, _OTHER_ERROR, self._explain(name, type))
        response.firm_ttl = self._firm_ttl
        return response

    async def _before_sync(self, request: Request, zone: str, next: Handler) -> Response:
        """The name may well exist, so nobody may deny it, not even a later plugin."""
        request.depend_on(self._store.versions[ANY_KEY])
        if self._fallthrough.covers(request.name):
            response = await next(request)
            if response.rcode != "NXDOMAIN":
                return response
        response = request.respond(self._denials[zone], "SERVFAIL")
        if self._explain:
            self._give_reason(request, response, _NOT_READY, "the cluster is not read yet")
        return response

    def _give_reason(
        self, request: Request, response: Response, code: int, reason: str | None
    ) -> None:
        # A reason, or the lack of one, can rest on any object.
        request.depend_on(self._store.versions[ANY_KEY])
        if reason:
            request.forbid_caching()  # A cache hit would reach the log without the metadata.
            response.add_extended_error(code, reason)
            request.set_metadata(_REASON, reason)


async def _completed(request: Request, answer: Answer) -> Response:
    """The answer, with what the whole server knows of the outside names in it."""
    records, additional, truncated = list(answer.records), list(answer.additional), False
    if answer.follow:
        found = await request.lookup(answer.follow, request.type)
        records += found.records()[0]
        truncated = found.truncated
    for host in answer.glue:
        for type in ("A", "AAAA"):
            additional += (await request.lookup(host, type)).records()[0]
    response = request.reply(dict.fromkeys(records), additional=dict.fromkeys(additional))
    response.truncated = truncated
    return response
