"""Zones: reading them from a Corefile, and matching names against them."""

import ipaddress
import re
from collections.abc import Iterable

from ..wire.names import normalize_name
from .values import parse_integer

_SCHEME = re.compile(r"^[a-z0-9]+://")


class Zones(tuple[str, ...]):
    """Zone names in lower case with the final dot, in the order given."""

    suffixes: tuple[str, ...]

    def __new__(cls, names: Iterable[str] = ()) -> "Zones":
        """Each name may also be a CIDR, which stands for its reverse zones."""
        names = [names] if isinstance(names, str) else names
        zones = super().__new__(cls, dict.fromkeys(z for name in names for z in expand_zone(name)))
        ordered = sorted(zones, key=len, reverse=True)
        zones.suffixes = tuple("." if zone == "." else "." + zone for zone in ordered)
        return zones

    def covers(self, name: str) -> bool:
        return ("." + name).endswith(self.suffixes)

    def match(self, name: str) -> str | None:
        """The longest zone that holds this name, which is spelled as `Request.name` is."""
        dotted = "." + name
        for suffix in self.suffixes:
            if dotted.endswith(suffix):
                return suffix[1:] or "."
        return None


def expand_zone(text: str) -> list[str]:
    host = _split_port(_SCHEME.sub("", text))[0]
    if "/" in host:
        try:
            return _reverse_zones(ipaddress.ip_network(host, strict=False))
        except ValueError:
            # A slash is also at home in a name, as in RFC 2317's 0/25.2.0.192.in-addr.arpa.
            if re.fullmatch(r"[0-9.]+/\w*|.*:.*", host):
                raise ValueError(f"{host!r} is not a CIDR such as 10.0.0.0/8") from None
    return [normalize_name(host)]


def _reverse_zones(network: ipaddress.IPv4Network | ipaddress.IPv6Network) -> list[str]:
    step = 8 if network.version == 4 else 4
    prefix = -(-network.prefixlen // step) * step
    unused = (network.max_prefixlen - prefix) // step
    return [
        subnet.network_address.reverse_pointer.split(".", unused)[-1] + "."
        for subnet in network.subnets(new_prefix=prefix)
    ]


def _split_port(text: str) -> tuple[str, str | None]:
    host, colon, port = text.rpartition(":")
    return (host, port) if colon and "/" not in port else (text, None)


def parse_key(key: str) -> tuple[list[str], int | None]:
    """A server block's key behind its scheme: its zones, and its port if it names one."""
    if "{" in key or "}" in key:
        raise ValueError(f"{key!r} is not a zone; put spaces around braces")
    _, port = _split_port(key)
    try:
        number = None if port is None else parse_integer(port, 0, 65535)
    except ValueError as error:
        raise ValueError(f"bad port in {key!r}: {error}") from None
    return expand_zone(key), number
