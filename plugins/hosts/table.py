"""The lines of a hosts file, indexed by name and by address."""

import re
from collections.abc import Iterator
from socket import AF_INET, AF_INET6, inet_pton

from corepy import Zones, normalize_name

MAX_PER_KEY = 4096
"""Addresses of a name, or names of an address, as in a blocklist: more than a message holds."""

_PLAIN_NAME = re.compile(r"(?:[a-z0-9_*-]{1,63}\.)+")
_MAPPED = bytes(10) + b"\xff\xff"


class Table:
    def __init__(self, zones: Zones, reverse: bool) -> None:
        self._zones, self._reverse = zones, reverse
        self._addresses: dict[str, dict[str, tuple[bytes, ...]]] = {"A": {}, "AAAA": {}}
        self._names: dict[bytes, list[str]] = {}
        self._last: tuple[bytes, ...] = ()
        self.entries = 0
        """As CoreDNS counts them: each address record and each PTR record."""

    def add(self, words: list[str]) -> None:
        """Take in ADDRESS NAME..., or raise ValueError."""
        address = pack_address(words[0])
        if address is None:
            raise ValueError(f"{words[0]!r:.80} is not an IP address")
        if len(words) < 2:
            raise ValueError(f"no name follows {words[0]:.80}")
        # A blocklist's names all share one tuple.
        alone = self._last = self._last if self._last == (address,) else (address,)
        by_name = self._addresses["A" if len(address) == 4 else "AAAA"]
        for name in map(_normalize, words[1:]):
            known = by_name.get(name, ())
            if address in known or len(known) >= MAX_PER_KEY or not self._zones.covers(name):
                continue
            by_name[name] = known + alone
            self.entries += 1
            if self._reverse and not name.startswith("*."):
                self.entries += 1
                if len(names := self._names.setdefault(address, [])) < MAX_PER_KEY:
                    names.append(name)

    def addresses(self, name: str, type: str) -> tuple[bytes, ...]:
        """A name's own addresses of this type, or else those of a wildcard one label up."""
        by_name = self._addresses[type]
        if found := by_name.get(name):
            return found
        parent = name.partition(".")[2]
        return by_name.get("*." + parent, ()) if parent else ()  # A bare * matches nothing.

    def names_of(self, address: bytes) -> list[str]:
        return self._names.get(address, [])

    def names(self) -> Iterator[str]:
        for by_name in self._addresses.values():
            yield from by_name


def pack_address(text: str) -> bytes | None:
    try:
        packed = inet_pton(AF_INET6 if ":" in text else AF_INET, text.partition("%")[0])
    except (OSError, ValueError):
        return None
    return packed.removeprefix(_MAPPED)


def address_in(reverse_name: str) -> bytes | None:
    """The address that an in-addr.arpa or ip6.arpa name stands for."""
    labels = reverse_name.split(".")[-2::-1]
    zone, digits = labels[:2], labels[2:]
    if zone == ["arpa", "in-addr"] and len(digits) == 4 and all(map(str.isdigit, digits)):
        return pack_address(".".join(digits))
    if zone == ["arpa", "ip6"] and len(digits) == 32 == len(nibbles := "".join(digits)):
        return pack_address(":".join(nibbles[at : at + 4] for at in range(0, 32, 4)))
    return None


def _normalize(word: str) -> str:
    name = word.lower().removesuffix(".") + "."
    return name if len(name) < 255 and _PLAIN_NAME.fullmatch(name) else normalize_name(word)
