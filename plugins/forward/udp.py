"""Asking over UDP, from source ports that keep changing."""

import socket
from itertools import cycle
from time import monotonic

from corepy import format_address

from .channel import Address, Channel, Channels, Failure, Pool, describe
from .settings import Link
from .targets import Endpoint

SOCKETS = 16
"""Queries to one upstream take turns on this many."""
MAX_IN_A_ROW = 16
"""Queries that come in together share a socket, so that one event brings all their replies."""
MAX_USES = 64
MAX_SECONDS = 2
"""A socket gives way to one with a new random port after so many queries, or this long."""
_buffer = memoryview(bytearray(65535))


class UdpChannel(Channel):
    """The socket is connected, so the kernel drops what comes from any other address."""

    def __init__(self, pool: "UdpPool") -> None:
        channels, endpoint, link = pool.channels, pool.endpoint, pool.link
        family, kind, _, _, address = endpoint.datagram_address
        self._socket = sock = socket.socket(family, kind)  # `corepy run` replaces this class
        try:
            sock.setblocking(False)
            if link.source_address:
                sock.bind((link.source_address, 0))
            sock.connect(address)
        except OSError:
            sock.close()
            raise
        super().__init__(channels)
        self._pool = pool
        self._unsent: list[bytes] = []
        self._endpoint, self._uses_left = endpoint, MAX_USES if link.expire else 1
        self.expires = monotonic() + min(MAX_SECONDS, link.expire, link.max_age)
        channels.sweep_by(self.expires)
        channels.loop.add_reader(sock.fileno(), self._read)

    @property
    def local_address(self) -> Address:
        address: Address = self._socket.getsockname()[:2]
        return address

    @property
    def activity(self) -> str:
        return f"read udp {format_address(*self.local_address)}->{self._endpoint}"

    def send(self, message: bytes) -> None:
        self._uses_left -= 1
        if not self._uses_left:
            self.retired = True
        # Datagrams sent in a row cost less than those sent between other work.
        if not self._unsent:
            self.channels.loop.call_soon(self._flush)
        self._unsent.append(message)

    def _flush(self) -> None:
        unsent, self._unsent, send = self._unsent, [], self._socket.send
        self._pool.row_left = 0
        for message in unsent:
            if self.retired and message[:2] not in self.waiting:
                continue  # it has failed since it was queued, and the socket may be closed
            try:
                send(message)
            except ConnectionError as error:  # the answer to an earlier datagram
                self._refused(error)
            except OSError as error:
                self.fail(message[:2], Failure(f"write udp {self._endpoint}: {describe(error)}"))
                self.retire()

    def _read(self) -> None:
        accept, receive = self.accept, self._socket.recv_into
        # One read for each waiting query: that seldom ends in an error, and junk cannot hog us.
        for _ in range(len(self.waiting) or 1):
            try:
                accept(_buffer[: receive(_buffer)].tobytes())
            except BlockingIOError:
                break
            except OSError as error:
                self._refused(error)
                break
        if self.retired:
            self.retire()

    def _refused(self, error: OSError) -> None:
        self.abort(Failure(f"{self.activity}: read: {describe(error)}"))

    def disconnect(self) -> None:
        self.channels.loop.remove_reader(self._socket.fileno())
        self._socket.close()


class UdpPool(Pool):
    def __init__(self, channels: Channels, endpoint: Endpoint, link: Link) -> None:
        super().__init__(channels, endpoint, link, "udp")
        size = min(SOCKETS, link.max_idle_conns or SOCKETS)
        self._slots: list[UdpChannel | None] = [None] * size
        self._turns = cycle(range(size))
        self._turn = self.row_left = 0

    def pick(self) -> Channel:
        if not self.row_left:
            self._turn, self.row_left = next(self._turns), MAX_IN_A_ROW
        self.row_left -= 1
        channel = self._slots[self._turn]
        if channel is None or channel.retired:
            self.misses.value += 1
            channel = self._slots[self._turn] = UdpChannel(self)
        else:
            self.hits.value += 1
        return channel
