"""local: answer for localhost and the reverse zones that must not leak to the internet."""

import logging

from corepy import Counter, Directive, Handler, Plugin, Record, Request, Response, Zones

from ..shared.repeats import merged_uses

_TTL = 604800
_ZONES = Zones(["localhost.", "0.in-addr.arpa.", "127.in-addr.arpa.", "255.in-addr.arpa."])
_LOOPBACK = {"A": "127.0.0.1", "AAAA": "::1"}
_LOOPBACK_REVERSE = "1.0.0.127.in-addr.arpa."
_INTERCEPTED = Counter(
    "coredns_local_localhost_requests_total", "Counter of special localhost subdomain requests."
).labels()


class Local(Plugin):
    name = "local"
    in_diagnosis = "run"
    repeatable = True
    replayable = True

    def __init__(self, directive: Directive) -> None:
        directive = merged_uses(self)
        directive.expect(0)
        self._by_prefix = True
        for option in directive.known_options("localhost_prefix"):
            option.expect(1, usage="on|off")
            self._by_prefix = option.choice(0, ("on", "off")) == "on"

    async def serve(self, request: Request, next: Handler) -> Response:
        name = request.name
        if name != "localhost." and (
            name.endswith(".localhost.") or (self._by_prefix and name.startswith("localhost."))
        ):
            request.count(_INTERCEPTED)
            if self.log.isEnabledFor(logging.DEBUG):
                entry = 'Intercepting localhost query for "%s" %s, from %s'
                self.log.debug(entry, name, request.type, request.client)
            response = _loopback(request)
        elif zone := _ZONES.match(name):
            response = _in_zone(request, zone)
        else:
            return await next(request)
        response.authoritative = False
        return response


def _loopback(request: Request) -> Response:
    if address := _LOOPBACK.get(request.type):
        return request.reply(Record.of_address(request.name, _TTL, address))
    return request.reply(authority=[_soa(request.name)])


def _in_zone(request: Request, zone: str) -> Response:
    name, kind = request.name, request.type
    if (name, kind) == (zone, "SOA"):
        return request.reply(_soa(zone))
    if (name, kind) in ((zone, "NS"), (_LOOPBACK_REVERSE, "PTR")):
        return request.reply(Record.of_target(name, kind, _TTL, "localhost."))
    if name == "localhost.":
        return _loopback(request)
    if name in (zone, _LOOPBACK_REVERSE):
        return request.reply(authority=[_soa(zone)])
    return request.deny(_soa(zone))


def _soa(zone: str) -> Record:
    return Record.of_soa(zone, _TTL, "localhost.", "root.localhost.", 1, 0, 0, 0, _TTL)
