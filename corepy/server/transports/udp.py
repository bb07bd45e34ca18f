"""Queries over UDP, answered from the address that was asked."""

import asyncio
import socket
from collections.abc import Callable, Iterable

from ...plugin.trace import Peer
from ..binding import MAX_LOCAL_ADDRESSES, Binding, Datagram, LocalAddress, ReplySink
from ..pipeline import Pipeline
from .datagrams import BATCH, datagrams_for
from .sockets import set_receive_buffer

RECEIVE_BUFFER = 4 << 20
Receive = Callable[[bytes, Peer, LocalAddress, ReplySink], bytes | None]


class _LocalAddresses(dict[bytes, LocalAddress]):
    """By the packet info that came with a datagram."""

    def __init__(self, family: int, binding: Binding) -> None:
        self._family, self._binding = family, binding

    def __missing__(self, packet_info: bytes) -> LocalAddress:
        # A reply names its source address, and leaves the interface to the routing table.
        if self._family == socket.AF_INET:
            # ipi_spec_dst, which is also right for a broadcast. macOS fills in only ipi_addr.
            packed = packet_info[4:8] if any(packet_info[4:8]) else packet_info[8:12]
            source = bytes(4) + packed + bytes(4)
        else:
            packed = packet_info[:16]
            source = packed + bytes(4)
        if len(self) >= MAX_LOCAL_ADDRESSES:
            self.clear()
        local = self._binding.local_address("udp", socket.inet_ntop(self._family, packed))
        local.source = source
        self[packet_info] = local
        return local


class UdpListener:
    """uvloop's datagram transport cannot tell which address was asked, so this reads itself."""

    def __init__(self, sock: socket.socket, binding: Binding, pipeline: Pipeline) -> None:
        self._socket, self._pipeline = sock, pipeline
        self.on_top: Receive | None = None
        """A transport on top of UDP, which gets every datagram in place of the pipeline."""
        self._datagrams = datagrams_for(sock)
        self._local_addresses = _LocalAddresses(sock.family, binding)
        self._outbox: list[Datagram] = []
        self._loop = asyncio.get_running_loop()
        set_receive_buffer(sock, RECEIVE_BUFFER)

    def start(self) -> None:
        self._loop.add_reader(self._socket.fileno(), self._read)

    def stop_reading(self) -> None:
        self._loop.remove_reader(self._socket.fileno())

    def _read(self) -> None:
        datagrams, pipeline = self._datagrams.read(), self._pipeline
        pipeline.shedder.behind = len(datagrams) == BATCH
        if self.on_top is None:
            pipeline.receive_batch(datagrams, self._local_addresses, self, self._outbox)
        else:
            for data, peer, packet_info in datagrams:
                local = self._local_addresses[packet_info]
                if reply := self.on_top(data, peer, local, self):
                    self._outbox.append((reply, peer, local.source))
        self.flush()

    def deliver(self, packet: bytes, peer: Peer, local: LocalAddress) -> None:
        if packet:
            if not self._outbox:
                self._loop.call_soon(self.flush)
            self._outbox.append((packet, peer, local.source))

    def flush(self) -> None:
        if self._outbox:
            self._datagrams.write(self._outbox)
            self._outbox.clear()

    async def deliver_stream(self, packets: Iterable[bytes]) -> None:
        raise TypeError("UDP carries one message for each query")
