"""IP addresses and host names, as objects hold them."""

import re
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton

MAX_NAME = 254
_LABELS = re.compile(r"(?:[a-z0-9_-]{1,63}\.)+")
_MAPPED_IPV4 = bytes(10) + b"\xff\xff"


def canonical(text: str) -> str | None:
    """The one spelling of an IP address that the indexes use, or None if `text` is not one."""
    try:
        if ":" not in text:
            inet_pton(AF_INET, text)
            return text
        data = inet_pton(AF_INET6, text).removeprefix(_MAPPED_IPV4)
    except (OSError, ValueError):
        return None
    return inet_ntop(AF_INET if len(data) == 4 else AF_INET6, data)


def host(text: str) -> str | None:
    """A canonical IP address, or a lower-case name with its final dot, or None if neither."""
    if address := canonical(text):
        return address
    name = text.lower().removesuffix(".") + "."
    return name if fits(name) else None


def fits(name: str) -> bool:
    """Whether this is a lower-case host name with its final dot, and not too long."""
    return len(name) <= MAX_NAME and _LABELS.fullmatch(name) is not None
