"""IP addresses and host names, as objects hold them and as DNS names spell them."""

from collections.abc import Sequence
from ipaddress import ip_address

from corepy.kube.hosts import canonical


def is_name(host: str) -> bool:
    """Whether a result of `host` is a name and not an address."""
    return host.endswith(".")


def dashed(address: str) -> str:
    """An address as one label: 10-0-0-1, or fd00--1."""
    label = address.rstrip(".").replace(".", "-").replace(":", "-")
    return label + "0" if label.endswith("-") else label


def from_dashed(label: str) -> str | None:
    """The address that a label such as 10-0-0-1 spells, if any."""
    ipv4 = label.count("-") == 3 and "--" not in label
    return canonical(label.replace("-", "." if ipv4 else ":"))


def is_reverse(name: str) -> bool:
    """Whether `name` is at or under in-addr.arpa or ip6.arpa."""
    return f".{name}".endswith((".in-addr.arpa.", ".ip6.arpa."))


def primary_zone(zones: Sequence[str]) -> str:
    """The zone that PTR records point into: the first that is not a reverse zone, if any is."""
    return next((zone for zone in zones if not is_reverse(zone)), zones[0])


def from_reverse(name: str) -> str | None:
    """The address that a whole reverse name stands for, if any."""
    labels = name.split(".")[-4::-1]
    if name.endswith(".in-addr.arpa."):
        return None if ":" in name else canonical(".".join(labels))
    if name.endswith(".ip6.arpa.") and len(labels) == 32 and all(len(x) == 1 for x in labels):
        digits = "".join(labels)
        return canonical(":".join(digits[at : at + 4] for at in range(0, 32, 4)))
    return None


def reverse_name(address: str) -> str:
    """The name that holds the PTR records of a canonical address."""
    return ip_address(address).reverse_pointer + "."
