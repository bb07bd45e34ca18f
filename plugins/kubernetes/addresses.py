"""IP addresses and host names, as objects hold them and as DNS names spell them."""

from collections.abc import Sequence
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton

from . import names

_MAPPED_IPV4 = bytes(10) + b"\xff\xff"


def packed(text: str) -> bytes | None:
    """The 4 or 16 bytes of an IP address, or None if `text` is not one."""
    try:
        if ":" not in text:
            return inet_pton(AF_INET, text)
        return inet_pton(AF_INET6, text).removeprefix(_MAPPED_IPV4)
    except (OSError, ValueError):
        return None


def canonical(text: str) -> str | None:
    """The one spelling of an IP address that the indexes use, or None if `text` is not one."""
    data = packed(text)
    if data is None:
        return None
    if ":" not in text:
        return text
    return inet_ntop(AF_INET if len(data) == 4 else AF_INET6, data)


def host(text: str) -> str | None:
    """A canonical IP address, or a lower-case name with its final dot, or None if neither."""
    if address := canonical(text):
        return address
    name = text.lower().removesuffix(".") + "."
    return name if names.fits(name) else None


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
    if ":" in address:
        return ".".join(reversed(inet_pton(AF_INET6, address).hex())) + ".ip6.arpa."
    return ".".join(reversed(address.split("."))) + ".in-addr.arpa."
