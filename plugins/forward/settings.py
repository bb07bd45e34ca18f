"""What one `forward` directive says."""

import socket
import ssl
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from corepy import Zones, format_address


@dataclass(frozen=True)
class Endpoint:
    host: str
    """An IP address, or a host name until it is resolved."""
    port: int
    server_name: str | None = None
    """The name to verify, if it speaks TLS."""
    https: bool = False

    def __str__(self) -> str:
        return format_address(self.host, self.port)

    @property
    def protocol(self) -> str:
        """That of its connections, as CoreDNS's metrics name it."""
        return "https" if self.https else "tcp-tls" if self.server_name else "tcp"

    @cached_property
    def datagram_address(self) -> tuple[Any, ...]:
        flags = socket.AI_NUMERICHOST
        return socket.getaddrinfo(self.host, self.port, type=socket.SOCK_DGRAM, flags=flags)[0]


Target = Endpoint | Path
"""A TO argument: one server, or a resolv.conf file."""


@dataclass(frozen=True)
class Link:
    """How upstreams are reached and checked. While it is equal, they outlive a reload."""

    force_tcp: bool
    expire: float
    max_age: float
    max_idle_conns: int
    source_address: str
    """Empty to let the kernel choose."""
    max_fails: int
    check_interval: float
    check_domain: str
    check_recurses: bool
    doh_method: str
    tls: ssl.SSLContext | None = field(compare=False)
    https: ssl.SSLContext | None = field(compare=False)
    """Like `tls`, but it offers HTTP, which a server of DNS over TLS may refuse."""
    tls_digest: bytes
    """Of the files that `tls` was made from."""


@dataclass(frozen=True)
class Settings:
    zones: Zones
    excepted: Zones
    targets: tuple[Target, ...]
    resolvers: tuple[str, ...]
    link: Link
    prefer_udp: bool
    policy: str
    read_timeout: float
    max_connect_attempts: float | None
    """With None, two for each upstream."""
    max_concurrent: int
    failfast: bool
    failover: frozenset[str]
    next_rcodes: frozenset[str]
    next_on_nodata: bool

    def takes(self, name: str) -> bool:
        return name in self.zones or (self.zones.covers(name) and not self.excepted.covers(name))
