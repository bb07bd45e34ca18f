"""Which server block gets a query."""

from collections.abc import Awaitable, Iterator

from ..corefile.zones import Zones
from ..plugin.base import Block, Configuration, Plugin
from ..plugin.registry import is_built_in
from ..plugin.request import Request
from ..plugin.transport import PLAIN, Address, Timeouts
from ..steps import Steps, run_at_once
from ..wire.codes import IN, TYPES
from ..wire.response import Response
from .chain import Chain, Wrap, observers_of

_DS = TYPES["DS"]


class Router:
    """The blocks on one address."""

    def __init__(
        self, chains: dict[str, list[Chain]], blocks: list[Block], unrouted: tuple[Plugin, ...]
    ) -> None:
        self.chains = chains
        self._unrouted = observers_of(unrouted)
        self._zones = Zones(chains)
        self.blocks = blocks
        """In the Corefile's order."""
        self.place = f"{blocks[0].source.file}:{blocks[0].source.line}"
        named = [zone for block in blocks for p in block.plugins for zone in p.zones or ()]
        self.claimed = Zones(zone for zone in dict.fromkeys([*chains, *named]) if zone != ".")
        """The zones that a block or a plugin names."""
        self._any_class = any(block.any_class for block in blocks)
        self.takes_dns_updates = any(block.takes_dns_updates for block in blocks)
        self.needs_task = (
            self.takes_dns_updates
            or not all(map(is_built_in, unrouted))
            or any(chain.needs_task for each in chains.values() for chain in each)
        )
        """If not, a query begins in a `LightTask`."""
        self._plain = not any(block.filter or block.prepare or block.view for block in blocks)
        self._only_chain = chains["."][0] if self._plain and self._zones == (".",) else None
        self.timeouts = next((b.timeouts for b in blocks if b.timeouts != Timeouts()), Timeouts())
        self.socket_count = blocks[0].socket_count
        self.proxy_headers = next(filter(None, (b.proxy_headers for b in blocks)), None)

    def route(self, request: Request) -> Awaitable[Response]:
        query, trace = request.query, request.trace
        if query.qclass != IN and not self._any_class:
            return self._turn_away(request, "REFUSED")
        if query.edns is not None and query.edns.version:
            return self._turn_away(request, "BADVERS")
        if chain := self._only_chain:
            trace.zone, trace.observers = ".", chain.observers
            return chain.enter(request)
        if self._plain and query.qtype != _DS:
            zone = self._zones.match(query.name)
            chain = self.chains[zone][0] if zone else None
        else:
            zone, chain = self._choose(request)
        if not zone or chain is None:
            return self._turn_away(request, "REFUSED")
        trace.zone, trace.view, trace.observers = zone, chain.block.view, chain.observers
        return chain.enter(request)

    def route_update(self, request: Request) -> Awaitable[Response]:
        """An UPDATE goes to a block for its zone that takes them, and meets no other plugin."""
        trace, edns = request.trace, request.query.edns
        trace.recording = False
        zone = self._zones.match(request.name)
        for chain in self.chains[zone] if zone else ():
            block = chain.block
            if not zone or not block.takes_dns_updates:
                continue
            trace.metadata = None
            if block.prepare:
                block.prepare(request)
            if block.filter is None or block.filter(request):
                trace.zone, trace.view, trace.observers = zone, block.view, chain.update_observers
                if edns is not None and edns.version:
                    return _fail(request, "BADVERS")
                return chain.enter_update(request)
        return _fail(request, "NOTIMP")

    def _choose(self, request: Request) -> tuple[str | None, Chain | None]:
        zones = list(self._zones_holding(request.name))
        if request.query.qtype == _DS:
            # A DS record lives in the parent zone. A block for "." is only a last resort.
            zones.sort(key=lambda zone: (zone == ".", len(zone)))
        for zone in zones:
            for chain in self.chains[zone]:
                block = chain.block
                request.trace.metadata = None
                if block.prepare:
                    block.prepare(request)
                if block.filter is None:
                    return zone, chain
                request.forbid_replay()
                if block.filter(request):
                    return zone, chain
        return None, None

    def _zones_holding(self, name: str) -> Iterator[str]:
        """Longest first."""
        dotted = "." + name
        return (suffix[1:] or "." for suffix in self._zones.suffixes if dotted.endswith(suffix))

    async def _turn_away(self, request: Request, rcode: str) -> Response:
        request.trace.observers = self._unrouted
        return request.fail(rcode)


async def _fail(request: Request, rcode: str) -> Response:
    return request.fail(rcode)


def build_routers(configuration: Configuration, wrap: Wrap | None = None) -> dict[Address, Router]:
    return run_at_once(building_routers(configuration, wrap))


def building_routers(
    configuration: Configuration, wrap: Wrap | None = None
) -> Steps[dict[Address, Router]]:
    """Those for plain DNS come first."""
    tables: dict[Address, dict[str, list[Chain]]] = {}
    blocks: dict[Address, dict[Block, None]] = {}
    for block in configuration.blocks:
        chain = Chain(block, wrap)
        for address, zone in block.served():
            tables.setdefault(address, {}).setdefault(zone, []).append(chain)
            blocks.setdefault(address, {})[block] = None
        yield
    watchers = {plugin.name: plugin for plugin in configuration.plugins if plugin.sees_unrouted}
    routers = {}
    for address in sorted(tables, key=lambda address: address.scheme != PLAIN):
        routers[address] = Router(tables[address], [*blocks[address]], tuple(watchers.values()))
        yield
    return routers
