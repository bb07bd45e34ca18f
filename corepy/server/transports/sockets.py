"""Opening the sockets of an address."""

import errno
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress

_TCP_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25)
"""A Python that was built for old Linux kernels lacks the name."""
_UNSENT_IN_KERNEL = 32 * 1024
_TRIES_FOR_ANY_PORT = 20
_SO_RCVBUFFORCE = 33
WILDCARDS = {"", "0.0.0.0", "::"}

Prepare = Callable[[socket.socket], None]
"""Called before a socket is bound."""


def open_sockets(
    host: str, port: int, kinds: Iterable[int], prepare: Prepare
) -> list[socket.socket]:
    """One of each kind, for each family of the host, and all on the same port."""
    for _ in range(0 if port else _TRIES_FOR_ANY_PORT):
        with suppress(OSError):
            return _open_all(host, port, kinds, prepare)
    return _open_all(host, port, kinds, prepare)


def share_port(sock: socket.socket) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)


def set_receive_buffer(sock: socket.socket, size: int) -> None:
    for option in (socket.SO_RCVBUF, _SO_RCVBUFFORCE):
        with suppress(OSError):
            sock.setsockopt(socket.SOL_SOCKET, option, size)


def _open_all(host: str, port: int, kinds: Iterable[int], prepare: Prepare) -> list[socket.socket]:
    sockets: list[socket.socket] = []
    for address in ["0.0.0.0", "::"] if host in ("", "::") else [host]:
        for kind in kinds:
            try:
                sockets.append(_open(address, port, kind, prepare))
                port = sockets[-1].getsockname()[1]
            except OSError as error:
                lacks_ipv6 = error.errno in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
                if not (lacks_ipv6 and address == "::"):
                    for sock in sockets:
                        sock.close()
                    raise
    return sockets


def _open(host: str, port: int, kind: int, prepare: Prepare) -> socket.socket:
    family, *_, address = socket.getaddrinfo(host, port, type=kind, flags=socket.AI_NUMERICHOST)[0]
    sock = socket.socket(family, kind)
    try:
        sock.setblocking(False)
        if family == socket.AF_INET6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        if kind == socket.SOCK_STREAM:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            # Or the kernel takes megabytes for a client that does not read, and a pod pays for it.
            with suppress(OSError):
                sock.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _UNSENT_IN_KERNEL)
        prepare(sock)
        sock.bind(address)
    except OSError:
        sock.close()
        raise
    return sock
