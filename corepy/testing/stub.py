"""A small stub resolver, which does what the C library's does but can be given a port."""

import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import NamedTuple

from ..control.machine import hosts_lines
from ..wire.names import normalize_name
from .asking import ask
from .reply import Reply

_SENDS = 2
DNS_PORT = 53
_TYPES = {socket.AF_INET: ["A"], socket.AF_INET6: ["AAAA"]}


class Found(NamedTuple):
    """As from gethostbyname_ex."""

    name: str
    aliases: list[str]
    addresses: list[str]


@dataclass(frozen=True)
class Stub:
    server: tuple[str, int]
    timeout: float
    unclaimed: Callable[[str, float], bool]
    """Whether the server had no say of its own on a name since a time. Then /etc/hosts counts."""

    def addresses(self, name: str, family: int) -> Found:
        """IPv4 comes first. Raises socket.gaierror."""
        types = _TYPES.get(socket.AddressFamily(family), ["A", "AAAA"])
        listed = [a for a in _local_addresses(name) if ("AAAA" if ":" in a else "A") in types]
        local = Found(name, [], listed)
        if name.lower().removesuffix(".") == "localhost":
            return local
        try:
            name = normalize_name(name)
        except ValueError:
            raise _no_such_name() from None
        began = time.time()
        with ThreadPoolExecutor() as both:  # together, so that a delay counts once
            replies = list(both.map(lambda type: self._ask(name, type), types))
        if listed and self.unclaimed(name, began):
            return local
        records = [line.split() for reply in replies if reply for line in reply.answer]
        if found := [record for record in records if record[3] in types]:
            aliases = dict.fromkeys(record[0][:-1] for record in records if record[3] == "CNAME")
            return Found(found[0][0][:-1], list(aliases), [record[4] for record in found])
        if all(replies):
            raise _no_such_name()
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    def name_of(self, address: str) -> str | None:
        parsed = ip_address(address.partition("%")[0])
        name = next((name for listed, name, *_ in hosts_lines() if listed == str(parsed)), None)
        if name == "localhost":
            return name
        began = time.time()
        reply = self._ask(parsed.reverse_pointer, "PTR")
        if name and self.unclaimed(f"{parsed.reverse_pointer}.", began):
            return name
        records = map(str.split, reply.answer if reply else [])
        return next((record[4][:-1] for record in records if record[3] == "PTR"), None)

    def _ask(self, name: str, type: str) -> Reply | None:
        """None if the server fails or is silent."""
        with suppress(OSError):
            reply = ask(self.server, name, type, False, self.timeout, _SENDS)
            if "tc" in reply.flags:
                reply = ask(self.server, name, type, True, self.timeout)
            if reply.rcode in ("NOERROR", "NXDOMAIN"):
                return reply
        return None


def is_name(host: object) -> bool:
    """Whether the C library would look it up, and not read it as an address."""
    if not isinstance(host, str | bytes) or not host:
        return False
    text = as_text(host)
    with suppress(OSError, ValueError):
        socket.inet_aton(text)
        return False
    return ":" not in text and text != "<broadcast>"


def as_text(host: str | bytes) -> str:
    return (host if isinstance(host, bytes) else host.encode("idna")).decode("latin-1")


def _no_such_name() -> socket.gaierror:
    return socket.gaierror(socket.EAI_NONAME, "Name or service not known")


def _local_addresses(name: str) -> list[str]:
    name = name.lower().removesuffix(".")
    listed = [address for address, *names in hosts_lines() if name in names]
    if name == "localhost":
        listed += ["127.0.0.1", "::1"]
    return sorted(dict.fromkeys(listed), key=lambda address: ":" in address)
