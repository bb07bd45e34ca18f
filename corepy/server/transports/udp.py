"""Queries over UDP, answered from the address that was asked."""

import asyncio
import socket
from collections.abc import Callable, Iterable

from ...plugin.trace import Peer
from ..binding import MAX_LOCAL_ADDRESSES, Binding, LocalAddress, ReplySink
from ..pipeline import Parsed, Pipeline
from .datagrams import BATCH, Datagram, datagrams_for
from .sockets import set_receive_buffer

RECEIVE_BUFFER = 4 << 20
Receive = Callable[[bytes, Peer, LocalAddress, ReplySink], bytes | None]


class UdpListener:
    """uvloop's datagram transport cannot tell which address was asked, so this reads itself."""

    def __init__(self, sock: socket.socket, binding: Binding, pipeline: Pipeline) -> None:
        self._socket, self._binding, self._pipeline = sock, binding, pipeline
        self.on_top: Receive | None = None
        """A transport on top of UDP, which gets every datagram in place of the pipeline."""
        self._datagrams = datagrams_for(sock)
        self._local_addresses: dict[bytes, LocalAddress] = {}
        self._outbox: list[Datagram] = []
        self._loop = asyncio.get_running_loop()
        set_receive_buffer(sock, RECEIVE_BUFFER)

    def start(self) -> None:
        self._loop.add_reader(self._socket.fileno(), self._read)

    def stop_reading(self) -> None:
        self._loop.remove_reader(self._socket.fileno())

    def _read(self) -> None:
        pipeline, on_top = self._pipeline, self.on_top
        local_addresses, outbox = self._local_addresses, self._outbox
        datagrams = self._datagrams.read()
        pipeline.shedder.behind = len(datagrams) == BATCH
        # In two passes: the processor is faster at code that it has just run.
        parsed: Parsed = []
        for data, peer, packet_info in datagrams:
            local = local_addresses.get(packet_info) or self._add_local_address(packet_info)
            if on_top is None:
                reply = pipeline.receive(data, peer, local, self, parsed)
            else:
                reply = on_top(data, peer, local, self)
            if reply:
                outbox.append((reply, peer, local.source))
        for query, peer, local in parsed:
            if reply := pipeline.start(query, peer, local, self):
                outbox.append((reply, peer, local.source))
        self.flush()

    def _add_local_address(self, packet_info: bytes) -> LocalAddress:
        # A reply names its source address, and leaves the interface to the routing table.
        if self._socket.family == socket.AF_INET:
            # ipi_spec_dst, which is also right for a broadcast. macOS fills in only ipi_addr.
            packed = packet_info[4:8] if any(packet_info[4:8]) else packet_info[8:12]
            source = bytes(4) + packed + bytes(4)
        else:
            packed = packet_info[:16]
            source = packed + bytes(4)
        if len(self._local_addresses) >= MAX_LOCAL_ADDRESSES:
            self._local_addresses.clear()
        local = self._binding.local_address("udp", socket.inet_ntop(self._socket.family, packed))
        local.source = source
        self._local_addresses[packet_info] = local
        return local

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
