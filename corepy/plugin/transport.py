"""The schemes of server blocks, such as tls://, which packages register as they do plugins."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, ClassVar, NamedTuple, Protocol

from ..corefile.errors import ConfigError, nearest
from ..corefile.parser import ServerBlock
from ..corefile.values import format_address
from ..corefile.zones import parse_key
from .trace import Peer

PLAIN = "dns"
_NOT_SUPPORTED = {"https3": "DNS over HTTP/3"}


class Address(NamedTuple):
    """What one listener serves."""

    scheme: str
    host: str
    """Empty for all of the machine's addresses."""
    port: int

    def __str__(self) -> str:
        return f"{self.scheme}://{format_address(self.host, self.port)}"


class Transport:
    """What is known of a scheme without a socket. As it stands, it describes plain DNS."""

    scheme: ClassVar[str] = PLAIN
    default_port: ClassVar[int | None] = None
    """For a key that names no port. None stands for the -dns.port flag."""
    socket_kinds: ClassVar[tuple[int, ...]] = (socket.SOCK_STREAM, socket.SOCK_DGRAM)

    @classmethod
    def check(cls, blocks: Sequence[Any]) -> None:
        """Raise a ConfigError if these blocks, which share an address, cannot be served."""


class ProxyHeaders(Protocol):
    """Reads the client's address from what a proxy sends first. A ValueError refuses it."""

    def read_stream(self, data: bytes, peer: Peer) -> tuple[bytes, Peer, str] | None:
        """What follows the header, the client, and the address it asked if known. None: more."""

    def read_datagram(self, data: bytes, peer: Peer) -> tuple[bytes, Peer]:
        """What follows the header, and the client."""


@cache
def _installed_transports() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="corepy.transports")}


def load_transport(scheme: str) -> type[Transport]:
    if scheme == PLAIN:
        return Transport
    points = _installed_transports()
    if scheme not in points:
        if scheme in _NOT_SUPPORTED:
            raise ValueError(f"corepy does not support {_NOT_SUPPORTED[scheme]} ({scheme}://)")
        match = nearest(scheme, [PLAIN, *points])
        fix = f"did you mean {match}://?" if match else "write dns:// or leave it out"
        raise ValueError(f"unknown scheme {scheme!r}; {fix}")
    try:
        transport = points[scheme].load()
    except Exception as error:
        raise ValueError(f"{scheme}:// failed to load: {error!r}") from error
    if not (isinstance(transport, type) and issubclass(transport, Transport)):
        raise ValueError(f"the entry point {points[scheme].value} is not a Listener class")
    if transport.scheme != scheme:
        raise ValueError(f"{points[scheme].value} must set scheme = {scheme!r}")
    return transport


def read_keys(source: ServerBlock, plain_port: int) -> list[tuple[str, str, int]]:
    """The scheme, zone and port of each zone that a block's keys name."""
    keys: list[tuple[str, str, int]] = []
    for key in source.keys:
        scheme, rest = key.split("://", 1) if "://" in key else (PLAIN, key)
        try:
            default_port = load_transport(scheme).default_port or plain_port
            zones, port = parse_key(rest)
        except ValueError as error:
            raise ConfigError(source.file, source.line, str(error)) from None
        keys += [(scheme, zone, default_port if port is None else port) for zone in zones]
    return keys


def format_key(scheme: str, zone: str, port: int) -> str:
    return ("" if scheme == PLAIN else f"{scheme}://") + f"{zone}:{port}"


@dataclass
class Timeouts:
    """Seconds that a client with a connection may take."""

    read: float = 2
    """To send its first query, or the rest of one that it began."""
    write: float = 2
    """To read a reply."""
    idle: float = 8
    """To send its next query."""
    max_queries: int = 0
    """After so many the connection is closed. 0 means no limit."""
