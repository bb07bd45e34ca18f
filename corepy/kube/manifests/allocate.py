"""Made-up addresses and name suffixes. They depend on an object's name, so edits keep them."""

import hashlib
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_network

from .. import hosts

SERVICE_RANGES = {"IPv4": ip_network("10.96.0.0/12"), "IPv6": ip_network("fd00:10:96::/96")}
POD_RANGES = {"IPv4": ip_network("10.240.0.0/12"), "IPv6": ip_network("fd00:10:244::/96")}
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


def family_of(address: str) -> str:
    return "IPv6" if ":" in address else "IPv4"


class Allocator:
    """Never gives out an address twice, nor one that the input holds."""

    def __init__(self) -> None:
        self._taken: set[str | None] = set()

    def reserve(self, taken: Iterable[str]) -> None:
        self._taken.update(map(hosts.canonical, taken))

    def address(self, key: str, network: IPv4Network | IPv6Network) -> str:
        offset = _number(key)
        while True:
            offset = (offset + 1) % network.num_addresses
            # Clusters keep the first addresses for themselves, and x.0 or x.255 looks wrong.
            if offset > 0xFF and offset & 0xFF not in (0, 0xFF):
                address = str(network.network_address + offset)
                if address not in self._taken:
                    self._taken.add(address)
                    return address


def suffix(seed: str, length: int) -> str:
    """Letters like those that Kubernetes appends to generated names."""
    number, base = _number(seed), len(_SUFFIX_LETTERS)
    return "".join(_SUFFIX_LETTERS[number // base**place % base] for place in range(length))


def _number(seed: str) -> int:
    return int.from_bytes(hashlib.blake2b(seed.encode(errors="replace"), digest_size=8).digest())
