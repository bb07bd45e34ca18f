"""What the plugins that ask other servers share: their addresses, their order, and TLS."""

import hashlib
import ipaddress
import re
import ssl
from collections.abc import Callable
from itertools import islice
from random import shuffle
from typing import Any, TypeVar

from corepy import Block, Directive, parse_integer

MAX_NAMESERVERS = 15
"""For each resolv.conf. The C library reads three."""
_BRACKETED = re.compile(r"\[([^\]]*)\](%[^:]*)?(?::(.*))?")
_HOST_NAME = re.compile(r"(?=.{1,254}$)([\w-]{1,63}\.)*(?![0-9]+\.?$)[\w-]{1,63}\.?", re.ASCII)
T = TypeVar("T")
Policy = Callable[[list[T], int], list[T]]
"""The order in which to try the upstreams, from the number of queries that came before."""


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
    if port == "":
        return host, 0  # as in CoreDNS, which starts and never reaches it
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


def _random(upstreams: list[T], queries: int) -> list[T]:
    order = upstreams[:]
    shuffle(order)
    return order


def _round_robin(upstreams: list[T], queries: int) -> list[T]:
    first = queries % len(upstreams)
    return upstreams[first:] + upstreams[:first]


def _sequential(upstreams: list[T], queries: int) -> list[T]:
    return upstreams


POLICIES: dict[str, Policy[Any]] = {
    "random": _random,
    "round_robin": _round_robin,
    "sequential": _sequential,
}


def read_tls(option: Directive, block: Block) -> tuple[ssl.SSLContext, bytes]:
    """From `tls [CERT KEY] [CA]`: a context that verifies servers, and a digest of its files."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.hostname_checks_common_name = False
    paths = [block.path(name) for name in option.args]
    has_own_ca = len(paths) % 2 == 1
    if not has_own_ca:
        context.load_default_certs()
    texts = [block.read_file(option, path) for path in paths]
    if has_own_ca and (authorities := texts[-1]) is not None:
        try:
            context.load_verify_locations(cadata=authorities.encode("ascii", "ignore").decode())
        except (ssl.SSLError, ValueError):
            raise option.error(f"{paths[-1]} holds no certificate", "give a PEM file") from None
    if len(paths) >= 2 and None not in texts[:2]:
        try:
            # With no password at all, OpenSSL would prompt for one.
            context.load_cert_chain(paths[0], paths[1], password="")
        except OSError:
            cause = f"{paths[0]} and {paths[1]} are not a certificate and its key"
            raise option.error(cause, "give PEM files, the key without a password") from None
    return context, hashlib.sha256(repr(texts).encode()).digest()
