"""The rest of the world, for a server that is tested alone."""

from collections.abc import Iterable

from ..corefile.zones import Zones
from ..plugin.request import Request
from ..wire.codes import RA
from ..wire.fit import fit
from ..wire.names import normalize_name
from ..wire.record import Record
from ..wire.response import Response, to_records

_ROOT_SOA = Record.of_soa(".", 60, "ns.upstream.", "admin.upstream.", 1, 1800, 900, 604800, 60)


class Resolver:
    """Answers as a recursive resolver would, in a world that has only these records."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._records = [r._replace(name=normalize_name(r.name)) for r in to_records(lines)]

    def answer(self, request: Request) -> Response:
        request.forbid_replay()  # as for any reply from outside
        response = self._resolve(request)
        response.flags |= RA
        response.authoritative = False
        return Response.from_wire(fit(request.query, response, True), request.query)

    def _resolve(self, request: Request) -> Response:
        name, aliases = request.name, list[Record]()
        while True:
            owned = [record for record in self._records if record.name == name]
            if found := [record for record in owned if request.type in (record.type, "ANY")]:
                return request.reply(aliases, found)
            alias = next((record for record in owned if record.type == "CNAME"), None)
            if alias is None:
                break
            if alias in aliases:
                return request.fail()
            aliases.append(alias)
            name = normalize_name(alias.target or ".")
        exists = any(Zones([name]).covers(record.name) for record in self._records)
        soas = [r for r in self._records if r.type == "SOA" and Zones([r.name]).covers(name)]
        soa = max(soas, key=lambda record: len(record.name), default=_ROOT_SOA)
        return request.reply(aliases, authority=[soa], rcode="NOERROR" if exists else "NXDOMAIN")
