"""aioquic's server, on the listener's own sockets."""

import asyncio
import socket
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from aioquic.asyncio.server import QuicServer
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from cryptography.exceptions import UnsupportedAlgorithm

from corepy import ConnectionGroup, LocalAddress, Peer, ReplySink

from ..shared.interfaces import Certificates
from .connection import DoqConnection, WorkerPool
from .session import Session

_LONG_HEADER = 0x80
_WINDOW = 128 * 1024
_IDLE_MARGIN = 60
"""The server's own limits close a connection. QUIC's must not, while a reply is delayed."""


class Route(NamedTuple):
    """In aioquic's hands this is the peer's address. It also says how a reply gets there."""

    peer: Peer
    local: LocalAddress
    client: ReplySink


class _Transport(asyncio.DatagramTransport):
    """aioquic sets its options on the socket, but sends through the listener."""

    def __init__(self, sock: socket.socket) -> None:
        super().__init__({"socket": sock})

    def sendto(self, data: Any, addr: Any = None) -> None:
        route: Route = addr
        route.client.deliver(data, route.peer, route.local)


def certificate_of(tls: Certificates) -> QuicConfiguration | None:
    """None only if a check lacks the files."""
    return tls.follow("quic", partial(_load, *tls.paths[:2]))


def _load(certificate: Path, key: Path) -> QuicConfiguration:
    configuration = QuicConfiguration()
    try:
        configuration.load_cert_chain(certificate, key)
    except OSError as error:
        raise ValueError(f"cannot read {error.filename}: {error.strerror}") from None
    except (TypeError, ValueError, UnsupportedAlgorithm):
        raise ValueError(f"{certificate} and {key} are not a certificate and its key") from None
    return configuration


class Endpoint:
    def __init__(self, group: ConnectionGroup) -> None:
        self.accepting = True
        self._group, self._pool = group, WorkerPool()
        self._configuration = QuicConfiguration(
            alpn_protocols=["doq"], is_client=False, max_data=_WINDOW, max_stream_data=_WINDOW
        )
        self._server = QuicServer(configuration=self._configuration, create_protocol=self._accept)

    def attach(self, sock: socket.socket) -> None:
        self._server.connection_made(_Transport(sock))

    def configure(self, tls: Certificates, max_streams: int, worker_pool_size: int) -> None:
        self._tls, self._max_streams, self._pool.size = tls, max_streams, worker_pool_size
        self._configuration.idle_timeout = self._group.binding.router.timeouts.idle + _IDLE_MARGIN
        self._configuration.secrets_log_file = tls.keylog
        self._renew_certificate()

    def _renew_certificate(self) -> None:
        ours, loaded = self._configuration, certificate_of(self._tls)
        assert loaded
        ours.certificate, ours.certificate_chain = loaded.certificate, loaded.certificate_chain
        ours.private_key = loaded.private_key

    def receive(self, data: bytes, peer: Peer, local: LocalAddress, client: ReplySink) -> None:
        if data and (self.accepting or not data[0] & _LONG_HEADER):
            self._route = Route(peer, local, client)
            self._server.datagram_received(data, self._route)

    def _accept(self, quic: QuicConnection, stream_handler: None) -> Session:
        self._renew_certificate()
        session = Session(quic, self._max_streams)
        connection = DoqConnection(self._group, session, self._pool)
        # The handshake proves this address. One that the client moves to later could be forged.
        connection.peer = self._route.peer
        connection.local = self._group.binding.local_address("tcp", self._route.local.address)
        self._group.add(connection)
        return session
