"""loadbalance: vary the order of A, AAAA and MX records."""

from random import choices, shuffle

from corepy import TYPES, Body, Directive, Handler, Plugin, Record, Request, Response

from ..shared.repeats import merged_uses
from .weights import WeightFile

_SRV, _LARGE = TYPES["SRV"], 4096
_RECORD_HEAD = 12
"""The bytes before the data of a record that the question owns."""

Address = tuple[str, bytes]
"""A record's name and its data."""


class Loadbalance(Plugin):
    name = "loadbalance"
    in_diagnosis = "skip"
    repeatable = True
    replayable = True

    def __init__(self, directive: Directive) -> None:
        directive = merged_uses(self)
        self._weights: WeightFile | None = None
        if directive.choice(0, ["round_robin", "weighted"], "round_robin") == "weighted":
            directive.known_options("prefer", "reload")
            self._weights = WeightFile(directive, self.block, self.log)
        elif option := directive.option("reload"):
            raise option.error("only weighted has a file to read again", "remove it")
        else:
            directive.expect(0, 1, "[round_robin]")
            directive.known_options("prefer")
        networks = [
            option.network(index)
            for option in directive.options
            if option.name == "prefer"
            for index in range(len(option.expect(1, None, "CIDR...")))
        ]
        self._preferred = [(x.network_address.packed, x.broadcast_address.packed) for x in networks]
        self._uniform = not (self._preferred or self._weights)

    async def start(self) -> None:
        if self._weights:
            await self._weights.open()

    async def serve(self, request: Request, next: Handler) -> Response:
        response = await next(request)
        if response.rcode != "NOERROR":
            return response
        body = response.body
        if (body.runs_suffice and not body.runs) or request.type in ("AXFR", "IXFR"):
            return response
        if self._weights and request.type not in ("A", "AAAA", "SRV"):
            return response
        large = len(body.data) > _LARGE
        # A large SRV answer has a name for each address, so repacking it would vary nothing.
        if (body.runs_suffice and self._uniform) or (large and body.answer_types == (_SRV,)):
            response.body = body.shuffled()
            request.vary_replays()
            return response
        request.forbid_replay()
        if large and (packed := _only_addresses(body)):
            order = self._order([(request.name, address) for address in packed])
            response.body = Body.of_addresses([packed[at] for at in order], body.min_ttl)
        else:
            response.set_records(*map(self._reordered, response.records()))
        return response

    def _reordered(self, records: list[Record]) -> list[Record]:
        aliases, others, addresses, exchangers = (list[Record]() for _ in range(4))
        groups = {"CNAME": aliases, "A": addresses, "AAAA": addresses, "MX": exchangers}
        for record in records:
            groups.get(record.type, others).append(record)
        if not self._weights:
            shuffle(exchangers)
        order = self._order([(record.name.lower(), record.rdata) for record in addresses])
        return aliases + others + [addresses[at] for at in order] + exchangers

    def _order(self, addresses: list[Address]) -> list[int]:
        """Their indexes, in the order in which they are to be sent."""
        order = list(range(len(addresses)))
        if not self._weights:
            shuffle(order)
        elif addresses:
            weights = self._weights.weights
            (first,) = choices(order, [weights.get(address, 1) for address in addresses])
            order[0], order[first] = first, 0
        if self._preferred:
            order.sort(key=lambda at: self._preference(addresses[at][1]))
        return order

    def _preference(self, address: bytes) -> int:
        for rank, (first, last) in enumerate(self._preferred):
            if len(address) == len(first) and first <= address <= last:
                return rank
        return len(self._preferred)


def _only_addresses(body: Body) -> list[bytes]:
    """The addresses, if the body holds those of the question and nothing else."""
    if len(body.runs) != 1:
        return []
    start, size, count = body.runs[0]
    packed = [body.data[at + _RECORD_HEAD : at + size] for at in range(start, size * count, size)]
    return packed if Body.of_addresses(packed, body.min_ttl).data == body.data else []
