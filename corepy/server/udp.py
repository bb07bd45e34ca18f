"""Queries over UDP, answered from the address that was asked."""

import asyncio
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress

from ..plugin.trace import Peer
from .door import MAX_INLETS, MAX_QUERY_SIZE, Door, Inlet
from .pipeline import Pipeline

BATCH = 64
"""Datagrams read in a row. Then timers, TCP and HTTP get their turn."""
RECEIVE_BUFFER = 4 << 20
IP_PKTINFO = 8 if sys.platform == "linux" else 26
_SO_RCVBUFFORCE = 33
_CONTROL_SIZE = socket.CMSG_SPACE(20)

Control = list[tuple[int, int, bytes]]


class UdpListener:
    """uvloop's datagram transport cannot tell which address was asked, so this reads itself."""

    def __init__(self, sock: socket.socket, door: Door, pipeline: Pipeline) -> None:
        self._socket, self._door, self._pipeline = sock, door, pipeline
        self._inlets: dict[bytes, tuple[Inlet, Control]] = {}
        self._controls: dict[str, Control] = {}
        self._loop = asyncio.get_running_loop()
        if sock.family == socket.AF_INET:
            sock.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
        else:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        for option in (socket.SO_RCVBUF, _SO_RCVBUFFORCE):
            with suppress(OSError):
                sock.setsockopt(socket.SOL_SOCKET, option, RECEIVE_BUFFER)

    def start(self) -> None:
        self._loop.add_reader(self._socket.fileno(), self._read)

    def stop_reading(self) -> None:
        self._loop.remove_reader(self._socket.fileno())

    def _read(self) -> None:
        recvmsg, sendmsg = self._socket.recvmsg, self._socket.sendmsg
        receive, inlets = self._pipeline.receive, self._inlets
        for _ in range(BATCH):
            try:
                data, received, _, peer = recvmsg(MAX_QUERY_SIZE, _CONTROL_SIZE)
            except OSError:
                return
            packet_info = received[0][2]
            inlet, control = inlets.get(packet_info) or self._add_inlet(packet_info)
            if reply := receive(data, peer, inlet, self):
                try:  # noqa: SIM105 - suppress() is slow
                    sendmsg((reply,), control, 0, peer)
                except OSError:
                    pass

    def _add_inlet(self, packet_info: bytes) -> tuple[Inlet, Control]:
        if self._socket.family == socket.AF_INET:
            packed = packet_info[4:8]
            control = [(int(socket.IPPROTO_IP), IP_PKTINFO, bytes(4) + packed + bytes(4))]
        else:
            packed = packet_info[:16]
            interface = packet_info[16:] if packed.startswith(b"\xfe\x80") else bytes(4)
            control = [(int(socket.IPPROTO_IPV6), socket.IPV6_PKTINFO, packed + interface)]
        if len(self._inlets) >= MAX_INLETS:
            self._inlets.clear()
            self._controls.clear()
        address = socket.inet_ntop(self._socket.family, packed)
        self._controls[address] = control
        self._inlets[packet_info] = self._door.inlet("udp", address), control
        return self._inlets[packet_info]

    def deliver(self, packet: bytes, peer: Peer, inlet: Inlet) -> None:
        if packet:
            try:  # noqa: SIM105
                self._socket.sendmsg((packet,), self._controls.get(inlet.address, ()), 0, peer)
            except OSError:
                pass  # as if it were lost on the way: the client asks again

    async def deliver_stream(self, packets: Iterable[bytes]) -> None:
        raise TypeError("UDP carries one message for each query")
