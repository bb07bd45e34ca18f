"""proxyproto: take the client's address from the header that a load balancer sends."""

import socket
from collections import OrderedDict
from time import monotonic

from proxyprotocol.result import ProxyResult, is_ipv4, is_ipv6

from corepy import Directive, Peer, Plugin, RateLimit, now, peer_address

from ..shared.networks import Networks
from .header import VERSION_2, split_header

MAX_SESSIONS = 100_000
_POLICIES = ("use", "ignore", "reject", "skip")


class Proxyproto(Plugin):
    name = "proxyproto"

    def __init__(self, directive: Directive) -> None:
        directive.expect(0)
        allowed, default = [], None
        self._session_seconds, self._max_sessions = 0.0, 0
        for option in directive.known_options("allow", "default", "udp_session_tracking"):
            if option.name == "allow":
                allowed += [option.network(at) for at in range(len(option.args))]
            elif option.name == "default":
                option.args = [word.lower() for word in option.expect(1, usage="|".join(_POLICIES))]
                default = option.choice(0, _POLICIES)
            else:
                option.expect(1, 2, "DURATION [MAX_SESSIONS]")
                self._session_seconds = option.duration()
                self._max_sessions = option.integer(1, 10240, low=1, high=MAX_SESSIONS)
        self._allowed = Networks(allowed)
        self._default = default or ("ignore" if allowed else "use")
        self._sessions: OrderedDict[Peer, tuple[Peer, float]] = OrderedDict()
        """From a proxy's address to its client and the time that this holds until."""
        self._warnings = RateLimit(10, 1)
        self._trust = frozenset(allowed), self._default
        self.block.proxy_headers = self

    def link(self) -> None:
        for address, _ in self.block.served():
            first = self.block.configuration.once((self.name, address), lambda: self)
            if first._trust != self._trust:
                place = f"{first.directive.file}:{first.directive.line}"
                cause = f"the one at {place} has this address, and trusts other senders"
                raise self.directive.error(cause, "make them the same, or use another port")

    def _policy(self, peer: Peer) -> str:
        return "use" if peer_address(peer) in self._allowed else self._default

    def read_stream(self, data: bytes, peer: Peer) -> tuple[bytes, Peer, str] | None:
        if (found := self._read(data, peer)) is None:
            return None
        header, rest = found
        if header and (is_ipv4(header) or is_ipv6(header)):
            return rest, header.peername, header.sockname[0]
        return rest, peer, ""

    def read_datagram(self, data: bytes, peer: Peer) -> tuple[bytes, Peer]:
        if not data.startswith(VERSION_2):
            return data, self._recall(peer) if self._sessions else peer
        if (found := self._read(data, peer)) is None:
            raise self._refusal(peer, "it is cut short")
        header, rest = found
        if not (header and (is_ipv4(header) or is_ipv6(header))):
            return rest, peer
        if header.protocol != socket.SOCK_DGRAM:
            raise self._refusal(peer, "it came by UDP, but names another protocol")
        if self._session_seconds:
            self._remember(peer, header.peername)
        return rest, header.peername

    def _read(self, data: bytes, peer: Peer) -> tuple[ProxyResult | None, bytes] | None:
        """As `split_header`, but without a header that is not to be used."""
        if (policy := self._policy(peer)) == "skip":
            return None, data
        try:
            found = split_header(data)
        except ValueError as error:
            raise self._refusal(peer, str(error)) from None
        if found is None or found[0] is None or policy == "use":
            return found
        if policy == "reject":
            raise self._refusal(peer, "that address is not allowed to send one")
        return None, found[1]

    def _refusal(self, peer: Peer, cause: str) -> ValueError:
        if self._warnings.allows(monotonic()):
            note = self._warnings.take_note()
            self.log.warning("refused a PROXY header from %s: %s%s", peer[0], cause, note)
        return ValueError(cause)

    def _remember(self, proxy: Peer, client: Peer) -> None:
        self._sessions[proxy] = client, now() + self._session_seconds
        self._sessions.move_to_end(proxy)
        if len(self._sessions) > self._max_sessions:
            self._sessions.popitem(last=False)

    def _recall(self, proxy: Peer) -> Peer:
        client, until = self._sessions.pop(proxy, (proxy, 0))
        if until <= now():
            return proxy
        self._remember(proxy, client)
        return client
