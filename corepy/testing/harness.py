"""The whole server, with no socket: queries are handed to it."""

import asyncio
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any, Self

from .. import clock
from ..plugin.base import Configuration, Host, Plugin
from ..plugin.loader import loading
from ..plugin.trace import Peer
from ..report.metrics import Cell, Distribution, collect_metrics
from ..server.binding import LocalAddress
from ..server.diagnosis.tracing import QueryTrace, trace_query
from ..server.lifecycle import Server
from ..steps import Steps
from ..wire.codes import CLASSES, RD, TYPES
from ..wire.edns import Option, make_edns
from ..wire.query import make_query
from .reply import Reply
from .upstream import Resolver


class _Collector:
    def __init__(self) -> None:
        self.packets: list[bytes] = []
        self.done = asyncio.Event()

    def deliver(self, packet: bytes, peer: Peer, local: LocalAddress) -> None:
        self.packets.append(packet)
        self.done.set()

    async def deliver_stream(self, packets: Iterable[bytes]) -> None:
        self.packets += packets


class _MetricsUndo:
    """Metrics belong to the process, so each harness first undoes what the last one did to them."""

    def __init__(self) -> None:
        self._running = 0
        self._before: dict[Cell | Distribution, float | tuple[list[int], float]] = {}
        self._to_undo: list[Cell | Distribution] = []

    def enter(self) -> None:
        self._running += 1
        if self._running > 1:
            return
        for series in self._to_undo:
            before: Any = self._before.get(series)
            if isinstance(series, Cell):
                series.value = before or 0
            else:
                series.counts[:], series.sum = before or ([0] * len(series.counts), 0)
        self._before = {series: _state_of(series) for series in _all_series()}

    def leave(self) -> None:
        self._running -= 1
        self._to_undo = [s for s in _all_series() if _state_of(s) != self._before.get(s)]


def _all_series() -> list[Cell | Distribution]:
    return [series for metric in collect_metrics() for series in metric.series.values()]


def _state_of(series: Cell | Distribution) -> float | tuple[list[int], float]:
    return series.value if isinstance(series, Cell) else (series.counts[:], series.sum)


_METRICS = _MetricsUndo()


class Harness:
    """`async with Harness(". {\\n hello 192.0.2.1\\n}", Hello) as server: await server.ask(...)`

    `folder` stands for both the Corefile's folder and the current one. With `upstream`, those
    records answer whatever is forwarded or reaches the end of a chain, and nothing is sent.
    """

    def __init__(
        self,
        corefile: str,
        *plugins: type[Plugin],
        folder: str | Path = ".",
        upstream: Iterable[str] | None = None,
    ) -> None:
        self.corefile, self._plugins, self._path = corefile, plugins, Path(folder) / "Corefile"
        self._ids = count(4660)  # A fault with a count takes a repeated id for a retry.
        self._upstream = None if upstream is None else Resolver(upstream).answer

    @classmethod
    def for_plugin(
        cls,
        plugin: type[Plugin],
        directive: str | None = None,
        *,
        upstream: Iterable[str] = (),
        folder: str | Path = ".",
    ) -> Self:
        """One plugin alone. What it passes on gets the `upstream` records, or else NXDOMAIN."""
        corefile = f". {{\n{directive or plugin.name}\n}}\n"
        return cls(corefile, plugin, folder=folder, upstream=upstream)

    async def __aenter__(self) -> Self:
        self._server = Server(self._load, listen=False)
        self._server.host.is_temporary = True
        self._server.host.folder, self._server.host.upstream = self._path.parent, self._upstream
        _METRICS.enter()
        try:
            await self._server.start()
        except BaseException:
            _METRICS.leave()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            await self._server.stop()
        finally:
            _METRICS.leave()

    def _load(self, host: Host) -> Steps[Configuration]:
        return loading(self._path, self.corefile, plugins=self._plugins, host=host)

    @property
    def configuration(self) -> Configuration:
        if self._server.host.configuration is None:
            raise RuntimeError("the harness is not running; use it in `async with`")
        return self._server.host.configuration

    def plugin(self, name: str) -> Any:
        """The first running instance of this plugin."""
        for plugin in self.configuration.plugins:
            if plugin.name == name:
                return plugin
        raise KeyError(f"the Corefile does not use {name!r}")

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series with these labels. Of a histogram, the number of observations."""
        metric = next((metric for metric in collect_metrics() if metric.name == name), None)
        if metric is None or not labels.keys() <= set(metric.label_names):
            raise KeyError(f"there is no metric {name!r} with the labels {list(labels)}")
        return sum(
            series.value if isinstance(series, Cell) else sum(series.counts)
            for values, series in metric.series.items()
            if labels.items() <= dict(zip(metric.label_names, values, strict=True)).items()
        )

    async def reload(self, corefile: str | None = None) -> bool:
        """Whether the reload succeeded."""
        self.corefile = self.corefile if corefile is None else corefile
        return await self._server.reload()

    @staticmethod
    def skip(seconds: float) -> None:
        """Let this much time pass for TTLs, in the whole process."""
        clock.skip(seconds)

    async def ask(
        self,
        name: str,
        type: str = "A",
        *,
        klass: str = "IN",
        flags: int = RD,
        udp_size: int | None = None,
        dnssec_ok: bool = False,
        options: Iterable[Option] = (),
        tcp: bool = False,
        client: str = "127.0.0.1",
        port: int | None = None,
        id: int | None = None,
    ) -> Reply:
        """Ask as a client would. If the query is dropped, raise TimeoutError at once."""
        edns = None
        if udp_size or dnssec_ok or options:
            edns = make_edns(udp_size or 1232, dnssec_ok, options)
        id = next(self._ids) & 0xFFFF if id is None else id
        query = make_query(name, TYPES[type], CLASSES[klass], id=id, flags=flags, edns=edns)
        packets = await self.send(query.data, tcp=tcp, client=client, port=port)
        if not packets:
            raise TimeoutError(f"the query for {name} {type} was dropped")
        return Reply.read(packets[0], query)

    async def trace(self, name: str, type: str = "A", *, client: str = "127.0.0.1") -> QueryTrace:
        """What each plugin does with this query, as `corepy explain` shows it."""
        return await trace_query(self.configuration, name, type, client=client)

    async def send(
        self, data: bytes, *, tcp: bool = False, client: str = "127.0.0.1", port: int | None = None
    ) -> list[bytes]:
        """Hand over raw bytes, on the first port or this one. Return the messages sent back."""
        bindings = [
            binding for binding in self._server.bindings.values() if port in (None, binding.port)
        ]
        if not bindings:
            raise ValueError(f"no server block has port {port}")
        address = bindings[0].host or ("::1" if ":" in client else "127.0.0.1")
        local, collector = bindings[0].local_address("tcp" if tcp else "udp", address), _Collector()
        reply = self._server.pipeline.receive(data, (client, 40212), local, collector)
        if reply is None:
            await collector.done.wait()
        return [packet for packet in (reply, *collector.packets) if packet]
