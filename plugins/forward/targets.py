"""From TO arguments to IP addresses: literal ones, resolv.conf files and host names."""

import asyncio
import ipaddress
import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from corepy import format_address

from ..shared.upstreams import (
    is_address,
    is_host_name,
    parse_nameservers,
    parse_server_name,
    split_host,
)

if TYPE_CHECKING:
    from aiodns import DNSResolver

RESOLVE_SECONDS = 2
"""For each of two tries at each resolver."""
_PORTS = {"dns": 53, "tls": 853, "https": 443}
_REFUSED_SCHEMES = {
    "https3": "DNS over HTTP/3",
    "quic": "DNS over QUIC",
    "grpc": "DNS over gRPC",
    "unix": "Unix sockets",
}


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


def parse_target(text: str, tls_servername: str) -> Target:
    scheme, rest = text.split("://", 1) if "://" in text else ("dns", text)
    if scheme in _REFUSED_SCHEMES:
        cause = f"corepy does not forward to {_REFUSED_SCHEMES[scheme]} ({scheme}://)"
        raise ValueError(f"{cause}; write tls://, https:// or a plain address")
    if scheme not in _PORTS:
        raise ValueError(f"unknown scheme {scheme!r}; write dns://, tls:// or https://")
    if scheme == "dns" and _names_a_file(rest):
        return Path(rest)
    if scheme == "https" and "/" in rest:
        fix = f"write https://{rest.partition('/')[0]}"
        raise ValueError(f"{text} has a path, but /dns-query is always used; {fix}")
    host, port = split_host(rest, _PORTS[scheme])
    server_name = None
    if scheme != "dns":
        host, _, own_name = host.partition("%")
        if own_name and tls_servername:
            raise ValueError(f"both {text} and tls_servername name the server; keep one")
        server_name = parse_server_name(own_name or tls_servername or host)
    if is_address(host):
        host = str(ipaddress.ip_address(host))
    elif not is_host_name(host):
        raise ValueError(f"{text!r} is not an IP address, a host name or a file")
    return Endpoint(host, port, server_name, https=scheme == "https")


def _names_a_file(text: str) -> bool:
    before, slash, _ = text.partition("/")
    if is_address(before):
        return False
    try:
        return bool(slash) or Path(text).is_file()
    except OSError:
        return False


def parse_resolv_conf(text: str) -> list[Endpoint]:
    return [Endpoint(host, _PORTS["dns"]) for host in parse_nameservers(text)]


async def resolve(endpoint: Endpoint, resolvers: Sequence[str]) -> list[Endpoint]:
    """One endpoint for each address of its host. With none, this is a LookupError."""
    if is_address(endpoint.host):
        return [endpoint]
    import aiodns

    reachable = [x for x in resolvers if not x.endswith(":0")]  # c-ares would take 53 for it
    if resolvers and not reachable:
        raise LookupError(f"failed to resolve {endpoint.host!r}: the resolver has no port")
    resolver = aiodns.DNSResolver(reachable, timeout=RESOLVE_SECONDS, tries=2)
    try:
        hosts = await (_ask_for if resolvers else _look_up)(resolver, endpoint.host)
    except aiodns.error.DNSError as error:
        raise LookupError(f"failed to resolve {endpoint.host!r}: {error.args[-1]}") from None
    finally:
        await resolver.close()
    if not hosts:
        raise LookupError(f"failed to resolve {endpoint.host!r}: it has no address")
    return [replace(endpoint, host=host) for host in hosts]


async def _look_up(resolver: "DNSResolver", name: str) -> list[str]:
    """As the system would: with its hosts file and its search path."""
    found = await resolver.getaddrinfo(name, type=socket.SOCK_DGRAM)
    return [node.addr[0].decode() for node in found.nodes]


async def _ask_for(resolver: "DNSResolver", name: str) -> list[str]:
    """Just this name. Addresses of one family will do."""
    asked = resolver.query_dns(name, "A"), resolver.query_dns(name, "AAAA")
    results = await asyncio.gather(*asked, return_exceptions=True)
    answers = [result.answer for result in results if not isinstance(result, BaseException)]
    if not answers and isinstance(results[0], BaseException):
        raise results[0]
    return [r.data.addr for answer in answers for r in answer if hasattr(r.data, "addr")]
