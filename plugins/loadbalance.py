"""loadbalance: vary the order of A, AAAA and MX records."""

from ipaddress import ip_address
from random import shuffle

from corepy import TYPES, Directive, Handler, Plugin, Record, Request, Response

from .shared.repeats import merged_uses

_SRV, _LARGE = TYPES["SRV"], 4096


class Loadbalance(Plugin):
    name = "loadbalance"
    in_diagnosis = "skip"
    repeatable = True
    replayable = True

    def __init__(self, directive: Directive) -> None:
        directive = merged_uses(self)
        if directive.args[:1] == ["weighted"]:
            raise directive.error("corepy does not support the weighted policy", "use round_robin")
        directive.expect(0, 1, "[round_robin]")
        directive.choice(0, ["round_robin"], "round_robin")
        self._preferred = [
            option.network(index)
            for option in directive.known_options("prefer")
            for index in range(len(option.expect(1, None, "CIDR...")))
        ]

    async def serve(self, request: Request, next: Handler) -> Response:
        response = await next(request)
        if response.rcode != "NOERROR":
            return response
        body = response.body
        if (body.runs_suffice and not body.runs) or request.type in ("AXFR", "IXFR"):
            return response
        # A large SRV answer has a name for each address, so repacking it would vary nothing.
        in_place = body.runs_suffice or (len(body.data) > _LARGE and body.answer_types == (_SRV,))
        if in_place and not self._preferred:
            response.body = body.shuffled()
            request.vary_replays()
        else:
            response.set_records(*map(self._reordered, response.records()))
            request.forbid_replay()
        return response

    def _reordered(self, records: list[Record]) -> list[Record]:
        aliases, others, addresses, exchangers = (list[Record]() for _ in range(4))
        groups = {"CNAME": aliases, "A": addresses, "AAAA": addresses, "MX": exchangers}
        for record in records:
            groups.get(record.type, others).append(record)
        shuffle(addresses)
        shuffle(exchangers)
        if self._preferred:
            addresses.sort(key=self._preference)
        return aliases + others + addresses + exchangers

    def _preference(self, record: Record) -> int:
        for rank, network in enumerate(self._preferred):
            if record.address and ip_address(record.rdata) in network:
                return rank
        return len(self._preferred)
