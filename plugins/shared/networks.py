"""Whether an address is in a set of networks, without the cost of `ipaddress` objects."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network
from socket import AF_INET, AF_INET6, inet_pton

_IPV4_MAPPED = bytes(10) + b"\xff\xff"


def pack_address(address: str) -> bytes:
    """4 bytes for IPv4, also in its IPv6 spelling, or else 16."""
    try:
        packed = inet_pton(AF_INET6 if ":" in address else AF_INET, address)
    except (OSError, ValueError):
        raise ValueError(f"{address!r:.100} is not an IP address") from None
    return packed.removeprefix(_IPV4_MAPPED)


class Networks:
    """A test costs one set look-up for each prefix length, however many networks there are."""

    def __init__(self, networks: Iterable[IPv4Network | IPv6Network]) -> None:
        self._prefixes: dict[int, dict[int, set[int]]] = {4: {}, 16: {}}
        for network in networks:
            shift = network.max_prefixlen - network.prefixlen
            prefixes = self._prefixes[network.max_prefixlen // 8].setdefault(shift, set())
            prefixes.add(int(network.network_address) >> shift)

    def __contains__(self, address: str) -> bool:
        packed = pack_address(address)
        number = int.from_bytes(packed)
        return any(number >> shift in known for shift, known in self._prefixes[len(packed)].items())
