"""From TO arguments to IP addresses: literal ones, resolv.conf files and host names."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from corepy import parse_integer

from .settings import Endpoint, Target

RESOLVE_SECONDS = 2
"""For each of two tries at each resolver."""
_PORTS = {"dns": 53, "tls": 853}
_REFUSED_SCHEMES = {
    "https": "DNS over HTTPS",
    "https3": "DNS over HTTP/3",
    "quic": "DNS over QUIC",
    "grpc": "DNS over gRPC",
    "unix": "Unix sockets",
}
_BRACKETED = re.compile(r"\[([^\]]*)\](%[^:]*)?(?::(.*))?")
_HOST_NAME = re.compile(r"(?=.{1,254}$)([\w-]{1,63}\.)*(?![0-9]+\.?$)[\w-]{1,63}\.?", re.ASCII)


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def split_host(text: str, default_port: int) -> tuple[str, int]:
    """HOST[%SUFFIX][:PORT], where an IPv6 address needs brackets only before a bare port."""
    port: str | None = None
    if match := _BRACKETED.fullmatch(text):
        host, port = match[1] + (match[2] or ""), match[3]
    elif text.count(":") == 1 or ":" in text.partition("%")[2]:
        host, _, port = text.rpartition(":")
    else:
        host = text
    try:
        return host, default_port if port is None else parse_integer(port, 1, 65535)
    except ValueError as error:
        raise ValueError(f"bad port in {text!r}: {error}") from None


def parse_target(text: str, tls_servername: str) -> Target:
    scheme, rest = text.split("://", 1) if "://" in text else ("dns", text)
    if scheme in _REFUSED_SCHEMES:
        cause = f"corepy does not forward to {_REFUSED_SCHEMES[scheme]} ({scheme}://)"
        raise ValueError(f"{cause}; write tls:// or a plain address")
    if scheme not in _PORTS:
        raise ValueError(f"unknown scheme {scheme!r}; write dns:// or tls://")
    if scheme == "dns" and _names_a_file(rest):
        return Path(rest)
    host, port = split_host(rest, _PORTS[scheme])
    server_name = None
    if scheme == "tls":
        host, _, own_name = host.partition("%")
        if own_name and tls_servername:
            raise ValueError(f"both {text} and tls_servername name the server; keep one")
        server_name = parse_server_name(own_name or tls_servername or host)
    if is_address(host):
        return Endpoint(str(ipaddress.ip_address(host)), port, server_name)
    if not _HOST_NAME.fullmatch(host):
        raise ValueError(f"{text!r} is not an IP address, a host name or a file")
    return Endpoint(host, port, server_name)


def _names_a_file(text: str) -> bool:
    before, slash, _ = text.partition("/")
    if is_address(before):
        return False
    try:
        return bool(slash) or Path(text).is_file()
    except OSError:
        return False


def parse_server_name(text: str) -> str:
    if not (is_address(text) or _HOST_NAME.fullmatch(text)):
        raise ValueError(f"{text!r} is not an IP address or a host name")
    return text.removesuffix(".")


def parse_resolv_conf(text: str) -> list[Endpoint]:
    """Like the C library, this skips what it cannot read."""
    lines = (re.split("[#;]", line)[0].split() for line in text.splitlines())
    hosts = [words[1] for words in lines if len(words) > 1 and words[0] == "nameserver"]
    return [Endpoint(host, _PORTS["dns"]) for host in hosts if is_address(host)]


async def resolve(endpoint: Endpoint, resolvers: Sequence[str]) -> list[Endpoint]:
    """One endpoint for each address of its host. With none, this is a LookupError."""
    if is_address(endpoint.host):
        return [endpoint]
    import aiodns

    resolver = aiodns.DNSResolver(list(resolvers), timeout=RESOLVE_SECONDS, tries=2)
    try:
        if resolvers:
            asked = (resolver.query_dns(endpoint.host, kind) for kind in ("A", "AAAA"))
            results = await asyncio.gather(*asked, return_exceptions=True)
            errors = [result for result in results if isinstance(result, BaseException)]
            records = [
                r for got in results if not isinstance(got, BaseException) for r in got.answer
            ]
            hosts = [record.data.addr for record in records if hasattr(record.data, "addr")]
            if errors and not hosts:
                raise errors[0]
        else:
            found = await resolver.getaddrinfo(endpoint.host, type=socket.SOCK_DGRAM)
            hosts = [node.addr[0].decode() for node in found.nodes]
    except aiodns.error.DNSError as error:
        raise LookupError(f"failed to resolve {endpoint.host!r}: {error.args[-1]}") from None
    finally:
        await resolver.close()
    if not hosts:
        raise LookupError(f"failed to resolve {endpoint.host!r}: it has no address")
    return [replace(endpoint, host=host) for host in hosts]
