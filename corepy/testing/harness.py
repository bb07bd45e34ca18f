"""The whole server, with no socket: queries are handed to it."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from .. import clock
from ..plugin.base import Configuration, Host, Plugin
from ..plugin.loader import load_configuration
from ..plugin.trace import Peer
from ..server.binding import LocalAddress
from ..server.lifecycle import Server
from ..wire.codes import CLASSES, RD, TYPES
from ..wire.edns import Option, make_edns
from ..wire.query import make_query
from .reply import Reply
from .upstream import upstream_of


class _Collector:
    def __init__(self) -> None:
        self.packets: list[bytes] = []
        self.done = asyncio.Event()

    def deliver(self, packet: bytes, peer: Peer, local: LocalAddress) -> None:
        self.packets.append(packet)
        self.done.set()

    async def deliver_stream(self, packets: Iterable[bytes]) -> None:
        self.packets += packets


class Harness:
    """`async with Harness(". {\\n hello 192.0.2.1\\n}", Hello) as server: await server.ask(...)`

    Files that the Corefile names relative to itself are looked for in `folder`.
    """

    def __init__(self, corefile: str, *plugins: type[Plugin], folder: str | Path = ".") -> None:
        self.corefile, self._plugins, self._path = corefile, plugins, Path(folder) / "Corefile"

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
        behind = upstream_of(upstream)
        corefile = f". {{\n{directive or plugin.name}\n{behind.name}\n}}\n"
        return cls(corefile, plugin, behind, folder=folder)

    async def __aenter__(self) -> Self:
        self._server = Server(self._load, listen=False)
        await self._server.start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._server.stop()

    def _load(self, host: Host) -> Configuration:
        return load_configuration(self._path, self.corefile, plugins=self._plugins, host=host)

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
    ) -> Reply:
        """Ask as a client would. If the query is dropped, raise TimeoutError at once."""
        edns = None
        if udp_size or dnssec_ok or options:
            edns = make_edns(udp_size or 1232, dnssec_ok, options)
        query = make_query(name, TYPES[type], CLASSES[klass], id=4660, flags=flags, edns=edns)
        packets = await self.send(query.data, tcp=tcp, client=client, port=port)
        if not packets:
            raise TimeoutError(f"the query for {name} {type} was dropped")
        return Reply.read(packets[0], query)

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
