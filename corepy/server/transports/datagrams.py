"""Reading and writing datagrams in batches, each with the local address that it concerns."""

import ctypes
import mmap
import socket
import struct
import sys
from array import array
from contextlib import suppress

from ...report.metrics import Counter
from ..binding import MAX_QUERY_SIZE, Datagram

BATCH = 64
"""Datagrams read in a row. Then timers, TCP and HTTP get their turn."""
IP_PKTINFO = 8 if sys.platform == "linux" else 26
_FAILED = Counter(
    "corepy_udp_send_failures_total", "Replies that the system would not send."
).labels()


class Datagrams:
    """The portable way: a system call for each."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        if sock.family == socket.AF_INET:
            self._option = (int(socket.IPPROTO_IP), IP_PKTINFO)
            sock.setsockopt(*self._option, 1)
        else:
            self._option = (int(socket.IPPROTO_IPV6), socket.IPV6_PKTINFO)
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)

    def read(self) -> list[Datagram]:
        datagrams: list[Datagram] = []
        with suppress(OSError):
            while len(datagrams) < BATCH:
                data, control, _, peer = self._socket.recvmsg(MAX_QUERY_SIZE, 64)
                datagrams.append((data, peer, control[0][2]))
        return datagrams

    def write(self, datagrams: list[Datagram]) -> None:
        """One that cannot be sent is as if lost on the way: the client asks again."""
        for data, peer, packet_info in datagrams:
            try:
                self._socket.sendmsg([data], [(*self._option, packet_info)], 0, peer)
            except OSError:
                _FAILED.inc()


# The structures of 64-bit Linux. An envelope is a socket address and then one control message.
_MMSGHDR = struct.Struct("PIPNPNi4xI4x")
_CMSGHDR = struct.Struct("Nii")
_ADDRESS_SIZE, _CONTROL_AT, _ENVELOPE_SIZE = 28, 32, 72
_ANY_SIZE = 65536
"""For any datagram. Pages that are never written cost nothing."""


class _Vector:
    """The memory for one recvmmsg or sendmmsg call."""

    def __init__(self, control_size: int, slot_size: int) -> None:
        self.envelopes = mmap.mmap(-1, BATCH * _ENVELOPE_SIZE)
        self.iovecs = array("Q", bytes(BATCH * 16))
        envelopes, iovecs = _address_of(self.envelopes), self.iovecs.buffer_info()[0]
        self.blank_headers = b"".join(
            _MMSGHDR.pack(
                at, _ADDRESS_SIZE, iovecs + 16 * n, 1, at + _CONTROL_AT, control_size, 0, 0
            )
            for n, at in enumerate(
                range(envelopes, envelopes + len(self.envelopes), _ENVELOPE_SIZE)
            )
        )
        self.headers = mmap.mmap(-1, len(self.blank_headers))
        self.headers[:] = self.blank_headers
        first = _address_of(self.headers)
        self.pointers = [ctypes.c_void_p(first + n * _MMSGHDR.size) for n in range(BATCH)]
        self.payloads = mmap.mmap(-1, BATCH * slot_size)
        self.payloads_at = _address_of(self.payloads)


def _address_of(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


class _Hosts(dict[bytes, str]):
    """From the part of a socket address behind its port, to the IP address."""

    def __init__(self, family: int) -> None:
        self._family = family

    def __missing__(self, rest: bytes) -> str:
        if len(self) >= 16384:
            self.clear()
        packed = rest[:4] if self._family == socket.AF_INET else rest[4:20]
        self[rest] = host = socket.inet_ntop(self._family, packed)
        return host


class LinuxDatagrams(Datagrams):
    """One system call for a whole batch. Python's socket module lacks these two calls."""

    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock)
        libc = ctypes.CDLL(None)
        self._recvmmsg, self._sendmmsg = libc.recvmmsg, libc.sendmmsg

        info_size = 12 if sock.family == socket.AF_INET else 20
        info = f"{info_size}s{_ENVELOPE_SIZE - _CONTROL_AT - _CMSGHDR.size - info_size}x"
        self._unpack_envelopes = struct.Struct(f"!2xH24s4x16x{info}").iter_unpack
        self._pack_envelope = struct.Struct(f"!2sH24s4x16s{info}").pack_into
        self._family = struct.pack("H", sock.family)
        self._control_header = _CMSGHDR.pack(socket.CMSG_LEN(info_size), *self._option)
        self._hosts = _Hosts(sock.family)

        # With 64 more, the slots do not all fall into one set of the processor's cache.
        self._starts = [slot * (MAX_QUERY_SIZE + 64) for slot in range(BATCH)]
        self._in = _Vector(socket.CMSG_SPACE(info_size), MAX_QUERY_SIZE + 64)
        self._out = _Vector(socket.CMSG_SPACE(info_size), _ANY_SIZE)
        for slot, start in enumerate(self._starts):
            self._in.iovecs[2 * slot] = self._in.payloads_at + start
            self._in.iovecs[2 * slot + 1] = MAX_QUERY_SIZE
        # For each datagram of a batch: where its envelope, its address and its size go.
        self._slots = [(n * _ENVELOPE_SIZE, 2 * n, 2 * n + 1) for n in range(BATCH)]
        self._sizes = memoryview(self._in.headers).cast("I")[14::16]  # each mmsghdr's msg_len

    def read(self) -> list[Datagram]:
        vector, received, hosts = self._in, self._in.payloads, self._hosts
        vector.headers[:] = vector.blank_headers
        count = self._recvmmsg(self._socket.fileno(), vector.pointers[0], BATCH, 0, None)
        if count <= 0:
            return []
        envelopes = self._unpack_envelopes(vector.envelopes[: count * _ENVELOPE_SIZE])
        return [
            (received[start : start + size], (hosts[rest], port, rest), packet_info)
            for (port, rest, packet_info), start, size in zip(envelopes, self._starts, self._sizes)  # noqa: B905
        ]

    def write(self, datagrams: list[Datagram]) -> None:
        envelopes, iovecs = self._out.envelopes, self._out.iovecs
        pack, family, header = self._pack_envelope, self._family, self._control_header
        payloads, at = self._out.payloads, self._out.payloads_at
        payloads.seek(0)
        for (data, peer, info), (envelope, start_at, size_at) in zip(datagrams, self._slots):  # noqa: B905
            pack(envelopes, envelope, family, peer[1], peer[2], header, info)
            iovecs[start_at] = at
            iovecs[size_at] = size = payloads.write(data)
            at += size
        if len(datagrams) <= BATCH:
            self._send(len(datagrams))
        else:
            self._send(BATCH)
            self.write(datagrams[BATCH:])

    def _send(self, count: int) -> None:
        descriptor, sent = self._socket.fileno(), 0
        while sent < count:
            done = self._sendmmsg(descriptor, self._out.pointers[sent], count - sent, 0)
            if done <= 0:  # a failure is that of the first message
                _FAILED.inc()
            sent += max(done, 1)


def datagrams_for(sock: socket.socket) -> Datagrams:
    has_layout = sys.platform == "linux" and sys.maxsize > 2**32 and sys.byteorder == "little"
    return LinuxDatagrams(sock) if has_layout else Datagrams(sock)
