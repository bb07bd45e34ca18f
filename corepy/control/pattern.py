"""The names that a rule or a filter is about: with wildcards, as a program writes them, or svc/."""

import re
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address

from ..wire.names import normalize_name
from .fields import read_text

_LABEL = "[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_SERVICE = re.compile(rf"(?:svc|services?)/({_LABEL})(?:\.({_LABEL}))?")
_IN_A_URL = re.compile(r"(?:[a-z][\w+.:-]*://)?(?:[^/@]*@)?(\[[^]]*\]|[^/:?#]*).*")
_OTHER_SYNTAX = re.compile(r"""[\s,;^$+|(){}\[\]<>"'=!]|\\\D""")
_EXAMPLES = "such as db, db.example.com, *.example.com or svc/db"


def read_pattern(value: object) -> str:
    """In lower case. It keeps its final dot, or the lack of one."""
    text = read_text(value)
    if service := _SERVICE.fullmatch(text.lower()):
        return "svc/" + ".".join(filter(None, service.groups()))
    check_can_be_asked(text)
    name = normalize_name(text)
    return name if text.endswith(".") else name[:-1]


def check_can_be_asked(text: str) -> None:
    """Raise ValueError, with the name that was meant, if no look-up could ever ask for this."""
    low, shown = text.lower(), f"{text!r:.300}"
    # RFC 2317 puts slashes into reverse names.
    host = low if low.rstrip(".").endswith(".arpa") else _host_in(low)
    if _is_address(low) or _is_address(host):
        raise ValueError(f"{shown} is an address, which no program looks up; give the host's name")
    if re.match(r"(svc|services?|pods?|po|deploy(ment)?s?|sts|statefulsets?)/", low):
        fix = "write svc/NAME or svc/NAME.NAMESPACE in a fault, or the name that programs look up"
        raise ValueError(f"{shown} can never match; {fix}")
    if not host or _OTHER_SYNTAX.search(host):
        raise ValueError(f"{shown} is not a name {_EXAMPLES}; the only wildcard is *")
    meant = "*" + host if host.startswith(".") and host != "." else host
    if not meant.isascii():
        with suppress(UnicodeError):
            meant = meant.encode("idna").decode()
    if meant != low:
        raise ValueError(f"{shown} can never match, for DNS sees only the host; write {meant:.300}")


def _host_in(text: str) -> str:
    found = _IN_A_URL.match(text)
    return found[1] if found else ""


def _is_address(text: str) -> bool:
    try:
        ip_address(text.strip("[]"))
    except ValueError:
        return False
    return True


class NamePattern:
    """`*` stands for any text, dots too: `*.example.com`, `db.*`, `web-*.shop.*`.

    `svc/zk` and `svc/zk.shop` stand for a Service's name and all names under it.
    """

    def __init__(self, text: str) -> None:
        service = _SERVICE.fullmatch(text)
        self.service: str | None = service[1] if service else None
        self.namespace: str | None = service[2] if service else None
        self.is_literal = text.endswith(".")
        """It is about queries, whatever a program wrote to cause them."""
        self.has_wildcard = "*" in text
        self.text = text if service else normalize_name(text)
        # Without the dot behind a last *, `db.*` also takes the bare `db.` that ends a search path.
        self._parts = (self.text[:-1] if self.text.endswith("*.") else self.text).split("*")

    def matches(self, name: str) -> bool:
        """Letter for letter, in one pass with no backtracking, whatever the name."""
        parts = self._parts
        if len(parts) == 1:
            return name == self.text
        at, end = len(parts[0]), len(name) - len(parts[-1])
        if at > end or not name.startswith(parts[0]) or not name.endswith(parts[-1]):
            return False
        for part in parts[1:-1]:
            if (at := name.find(part, at, end)) < 0:
                return False
            at += len(part)
        return True

    def covers(self, written: Sequence[str], namespace: str | None = None) -> bool:
        """Whether it is about a query, given all that a program may have written to cause it.

        The last of those is the query's own name. `svc/NAME` means the Service in `namespace`, or
        without one in any.
        """
        if self.service:
            home = self.namespace or namespace
            labels = written[-1].split(".")
            return any(
                name == self.service and home in (None, space) and kind == "svc"
                for name, space, kind in zip(labels, labels[1:], labels[2:], strict=False)
            )
        return any(map(self.matches, written[-1:] if self.is_literal else written))

    @property
    def anchor(self) -> str:
        """Whole labels that stand in a row in every name that it covers. There may be none."""
        if self.service:
            return self.service
        runs = re.split(r"[^.]*\*[^.]*", self.text)
        return max((run.strip(".") for run in runs), key=len)
