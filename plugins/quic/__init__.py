"""quic: the limits of DNS over QUIC. Also serves quic://."""

import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING

from corepy import Block, Listener, LocalAddress, Peer, ReplySink

from ..shared.extras import require_extra
from ..shared.interfaces import Certificates
from ..shared.transports.listeners import ListenerLimits, scheme_directive, shared_plugin

if TYPE_CHECKING:
    from .endpoint import Endpoint


class Quic(ListenerLimits):
    name = scheme = "quic"
    defaults = {"max_streams": 256, "worker_pool_size": 1024}  # noqa: RUF012
    lowest = 1


class QuicListener(Listener):
    scheme = "quic"
    default_port = 853
    socket_kinds = (socket.SOCK_DGRAM,)
    _endpoint: "Endpoint | None" = None

    @classmethod
    def check(cls, blocks: Sequence[Block]) -> None:
        key = scheme_directive(cls.scheme, blocks[0])
        require_extra(key, "quic", "aioquic")
        shared_plugin(blocks, Quic)
        if (tls := shared_plugin(blocks, Certificates)) is None:
            raise key.error("QUIC is always encrypted", "add: tls CERT KEY")
        if tls.client_auth != "nocert":
            cause = "corepy does not support client certificates on quic://"
            fix = "serve quic:// from a block without client_auth"
            raise (tls.directive.option("client_auth") or key).error(cause, fix)
        from .endpoint import certificate_of

        certificate_of(tls)

    def configure(self) -> None:
        from .endpoint import Endpoint

        self._endpoint = self._endpoint or Endpoint(self.connections)
        tls = self.find(Certificates)
        assert tls  # `check` has seen to it
        self._endpoint.configure(tls, **Quic.of(self))

    async def update(self) -> None:
        await super().update()
        assert self._endpoint
        for sock in self.sockets():
            self._endpoint.attach(sock)

    def receive(self, data: bytes, peer: Peer, local: LocalAddress, client: ReplySink) -> None:
        if self._endpoint:
            self._endpoint.receive(data, peer, local, client)

    def stop_reading(self) -> None:
        """The socket is still read, for the connections that are open need it."""
        if self._endpoint:
            self._endpoint.accepting = False

    def close(self) -> None:
        for connection in list(self.connections.open):
            connection.abort("shutdown")
        super().close()
