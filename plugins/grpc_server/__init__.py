"""grpc_server: the limits of DNS over gRPC. Also serves grpc://."""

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

_PROTOCOLS = ("h2",)
_NO_LIMIT = 2**31 - 1


class GrpcServer(ListenerLimits):
    name = "grpc_server"
    scheme = "grpc"
    defaults = {"max_streams": 256, "max_connections": 200}  # noqa: RUF012


class GrpcListener(Listener):
    scheme = "grpc"
    default_port = 443
    socket_kinds = (socket.SOCK_STREAM,)

    @classmethod
    def check(cls, blocks: Sequence[Block]) -> None:
        require_extra(scheme_directive(cls.scheme, blocks[0]), "grpc", "grpclib", "google.protobuf")
        shared_plugin(blocks, GrpcServer)
        check_encryption(cls.scheme, blocks, _PROTOCOLS, expected=False)

    def configure(self) -> None:
        from .connection import GrpcConnection

        end_unverified(self)
        self._connection_class, limits = GrpcConnection, GrpcServer.of(self)
        self.connections.limit = limits["max_connections"]
        self._max_streams = limits["max_streams"] or _NO_LIMIT

    def connect(self) -> StreamConnection:
        context = tls_context(self, _PROTOCOLS)
        return self._connection_class(self.connections, context, self._max_streams)
