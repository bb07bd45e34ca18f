"""https: the limits of DNS over HTTPS. Also serves https://."""

import socket
from collections.abc import Sequence

from corepy import Block, Listener, StreamConnection

from ..shared.extras import require_extra
from ..shared.transports.listeners import (
    ListenerLimits,
    check_encryption,
    end_unverified,
    scheme_directive,
    shared_plugin,
    tls_context,
)

_PROTOCOLS = ("h2", "http/1.1")


class Https(ListenerLimits):
    name = scheme = "https"
    defaults = {"max_connections": 200}  # noqa: RUF012


class HttpsListener(Listener):
    scheme = "https"
    default_port = 443
    socket_kinds = (socket.SOCK_STREAM,)

    @classmethod
    def check(cls, blocks: Sequence[Block]) -> None:
        require_extra(scheme_directive(cls.scheme, blocks[0]), "https", "h2", "h11")
        shared_plugin(blocks, Https)
        check_encryption(cls.scheme, blocks, _PROTOCOLS)

    def configure(self) -> None:
        from .connection import HttpsConnection

        end_unverified(self)
        self._connection_class = HttpsConnection
        self.connections.limit = Https.of(self)["max_connections"]

    def connect(self) -> StreamConnection:
        return self._connection_class(self.connections, tls_context(self, _PROTOCOLS))
