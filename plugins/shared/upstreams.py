"""Reading the addresses of other servers, from arguments and from resolv.conf."""

import ipaddress
import re
from itertools import islice

from corepy import parse_integer

MAX_NAMESERVERS = 15
"""For each resolv.conf. The C library reads three."""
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


def is_host_name(text: str) -> bool:
    return _HOST_NAME.fullmatch(text) is not None


def parse_server_name(text: str) -> str:
    if not (is_address(text) or is_host_name(text)):
        raise ValueError(f"{text!r} is not an IP address or a host name")
    return text.removesuffix(".")


def parse_nameservers(text: str) -> list[str]:
    """Like the C library, this skips what it cannot read."""
    lines = (re.split("[#;]", line)[0].split() for line in text.splitlines())
    hosts = (words[1] for words in lines if len(words) > 1 and words[0] == "nameserver")
    return list(islice(filter(is_address, hosts), MAX_NAMESERVERS))
