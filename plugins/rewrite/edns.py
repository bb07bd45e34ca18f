"""The edns0 rule: set, append, replace or unset an EDNS option of the query."""

from collections.abc import Callable
from functools import partial

from corepy import Request, decode_name

from ..shared.expression import parse_unsigned
from ..shared.networks import pack_address
from .rules import Draft, Exchange, Revision, Rule
from .words import Words

Option = tuple[int, bytes]
Source = Callable[[Request], bytes | None]
"""An option's data for this query. With None, the rule does not apply."""

MAX_DATA = 4096
_NSID, _SUBNET = 3, 8
_ADDED_UDP_SIZE = 4096
# What a reply without options of its own repeats: NSID, expire, cookie, keepalive and padding.
_ECHOED = frozenset({_NSID, 9, 10, 11, 12})

_VARIABLES: dict[str, Source] = {
    "qname": lambda request: decode_name(request.query.qname).encode(),
    "qtype": lambda request: request.query.qtype.to_bytes(2),
    "client_ip": lambda request: pack_address(request.client),
    "client_port": lambda request: request.client_port.to_bytes(2),
    "protocol": lambda request: request.transport.encode(),
    "server_ip": lambda request: pack_address(request.origin.address),
    "server_port": lambda request: request.origin.port.to_bytes(2),
}


class EdnsRule(Rule):
    """edns0 local ACTION CODE DATA | nsid ACTION | subnet ACTION V4 V6, then [revert]"""

    def __init__(self, words: Words) -> None:
        kind = words.choice("kind of option", ("local", "nsid", "subnet"))
        self._action = words.choice("action", ("set", "append", "replace", "unset"))
        self._source: Source = lambda _: b""
        self.takes_every_query = self._action in ("set", "unset")
        if kind == "local":
            self._code = words.value("option code", partial(_parse_number, limit=0xFFFF))
        else:
            self._code = _NSID if kind == "nsid" else _SUBNET
        if self._action != "unset" and kind == "local":
            self.takes_every_query &= "/" not in words.peek()  # a label may have no value
            if not (words.peek().startswith("{") and words.peek().endswith("}")):
                words.warn_of_placeholder(words.peek(), "a variable must be the whole data")
            self._source = words.value("option's data", _parse_data)
        elif self._action != "unset" and kind == "subnet":
            v4_bits = words.value("IPv4 prefix length", partial(_parse_number, limit=32))
            v6_bits = words.value("IPv6 prefix length", partial(_parse_number, limit=128))
            self._source = partial(_client_subnet, v4_bits, v6_bits)
        self._reverts = self._action != "unset" and bool(words.optional("revert"))

    def apply(self, exchange: Exchange) -> bool:
        request = exchange.request
        old = next((data for code, data in request.options if code == self._code), None)
        if self._action == ("replace" if old is None else "append"):
            return False
        if self._action == "unset":
            if old is None:
                return True
            new = None
        elif (new := self._source(request)) is None:
            return False
        exchange.request = request.replace(
            options=_with_option(request.options, self._code, new),
            udp_size=None if request.query.edns else _ADDED_UDP_SIZE,
        )
        exchange.revisions.append(_Echo(self._code, old, self._reverts))
        return True


class _Echo(Revision):
    """Decides what the client sees of a changed option."""

    def __init__(self, code: int, old: bytes | None, reverts: bool) -> None:
        self.code, self._old, self._reverts = code, old, reverts

    async def revise(self, draft: Draft) -> None:
        options = draft.response.options
        if options is None:
            changed = {echo.code for echo in draft.exchange.revisions if isinstance(echo, _Echo)}
            echoed = _ECHOED | (changed - {_SUBNET})
            sent = draft.exchange.request.options
            options = tuple(option for option in sent if option[0] in echoed)
        if self._reverts and self.code in dict(options):
            options = _with_option(options, self.code, self._old)
        draft.response.options = options


def _with_option(options: tuple[Option, ...], code: int, data: bytes | None) -> tuple[Option, ...]:
    """The options with this one changed, added or, for None, removed."""
    if data is None:
        return tuple(option for option in options if option[0] != code)
    if code in dict(options):
        return tuple((code, data) if option[0] == code else option for option in options)
    return (*options, (code, data))


def _parse_number(text: str, limit: int) -> int:
    if (number := parse_unsigned(text, 0, 64)) > limit:
        raise ValueError(f"{text} is out of range; it must be from 0 to {limit}")
    return number


def _parse_data(text: str) -> Source:
    if text.startswith("{") and text.endswith("}"):
        label = text[1:-1]
        if label in _VARIABLES:
            return _VARIABLES[label]
        if "/" not in label.strip("/"):
            known = ", ".join(f"{{{name}}}" for name in _VARIABLES)
            raise ValueError(f"unknown variable {text}; use {known} or {{plugin/label}}")
        return lambda request: (request.metadata(label) or "").encode()[:MAX_DATA] or None
    try:
        data = bytes.fromhex(text[2:]) if text.startswith("0x") else text.encode()
    except ValueError:
        raise ValueError(f"{text!r} is not pairs of hexadecimal digits") from None
    if len(data) > MAX_DATA:
        raise ValueError(f"the option's data is longer than {MAX_DATA} bytes")
    return lambda _: data


def _client_subnet(v4_bits: int, v6_bits: int, request: Request) -> bytes:
    """The data of an EDNS Client Subnet option (RFC 7871)."""
    address = pack_address(request.client)
    family, bits = (1, v4_bits) if len(address) == 4 else (2, v6_bits)
    size = (bits + 7) // 8
    prefix = int.from_bytes(address) >> (len(address) * 8 - bits) << (size * 8 - bits)
    return bytes([0, family, bits, 0]) + prefix.to_bytes(size)
