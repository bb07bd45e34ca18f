"""Leading every DNS query of the command to corepy, whichever name server it is sent to.

Routing rules deliver all traffic for port 53 inside the command's network, where the server listens
on every address. The server's own sockets have a mark, which exempts them.
"""

import os
import socket
import struct
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from ...errors import CommandError
from .namespaces import OWN_PREFIX

DNS_PORT = 53
MACHINE_DNS_PORT = 4
"""Unassigned. Port 53 of the machine's loopback is relayed here, for the server alone."""
_DNS_OVER_TLS_PORT = 853  # Nothing listens there, so such a client is refused.
_TABLE = _MARK = 53
_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
_TRANSPARENT = {socket.AF_INET: (socket.IPPROTO_IP, 19), socket.AF_INET6: (socket.IPPROTO_IPV6, 75)}
_SO_MARK = 36

# From linux/rtnetlink.h, fib_rules.h, if_link.h and ip.h
_BY_FAMILY, _SETTINGS, _RP_FILTER, _ACCEPT_LOCAL = 26, 1, 8, 23
_SET_LINK, _NEW_ROUTE, _NEW_RULE, _CREATE_AND_CONFIRM = 19, 24, 32, 0x405
_STATIC, _HOST_SCOPE, _LOCAL, _TO_TABLE = 4, 254, 2, 1
_DEVICE, _SOURCE, _RULE_MARK, _RULE_MASK, _RULE_PORTS = 4, 7, 10, 16, 24


def divert_dns() -> None:
    try:
        for device, _ in socket.if_nameindex():
            _accept_replies(device)
        _divert(socket.AF_INET)
        with suppress(FileNotFoundError), Path("/proc/net/if_inet6").open() as addresses:
            if addresses.read():
                _divert(socket.AF_INET6)
    except OSError as error:
        cause = f"cannot add the routing rules that lead port 53 to corepy ({error.strerror})"
        raise CommandError(f"{cause}; it needs a kernel with policy routing") from None


def _divert(family: socket.AddressFamily) -> None:
    # With the source on loopback, the query counts as the command's Pod's.
    route = {
        _DEVICE: struct.pack("I", socket.if_nametoindex("lo")),
        _SOURCE: socket.inet_pton(family, _LOOPBACK[family]),
    }
    header = struct.pack("B3x4B4x", family, _TABLE, _STATIC, _HOST_SCOPE, _LOCAL)
    _tell_kernel(_NEW_ROUTE, header, route)
    for port in (DNS_PORT, _DNS_OVER_TLS_PORT):
        rule = {
            _RULE_MARK: struct.pack("I", 0),
            _RULE_MASK: struct.pack("I", _MARK),
            _RULE_PORTS: struct.pack("HH", port, port),
        }
        _tell_kernel(_NEW_RULE, struct.pack("B3xB2xB4x", family, _TABLE, _TO_TABLE), rule)


def _accept_replies(device: int) -> None:
    """Linux checks the way back to a sender, and would take the server's upstreams for forged."""
    settings = {_ACCEPT_LOCAL: struct.pack("I", 1), _RP_FILTER: struct.pack("I", 0)}
    by_family = _packed({socket.AF_INET: _packed({_SETTINGS: _packed(settings)})})
    _tell_kernel(_SET_LINK, struct.pack("4xI8x", device), {_BY_FAMILY: by_family})


def _packed(attributes: dict[int, bytes]) -> bytes:
    return b"".join(struct.pack("HH", 4 + len(v), key) + v for key, v in attributes.items())


def _tell_kernel(kind: int, header: bytes, attributes: dict[int, bytes]) -> None:
    body = header + _packed(attributes)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as link:
        link.send(struct.pack("IHH8x", 16 + len(body), kind, _CREATE_AND_CONFIRM) + body)
        if number := -struct.unpack_from("i", link.recv(4096), 16)[0]:
            raise OSError(number, os.strerror(number))


class _ServerSocket(socket.socket):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.family in _LOOPBACK:
            self.setsockopt(socket.SOL_SOCKET, _SO_MARK, _MARK)

    def bind(self, address: Any) -> None:
        if self.family in _LOOPBACK and address[1] == DNS_PORT:
            self.setsockopt(*_TRANSPARENT[self.family], 1)  # to reply as the server that was asked
            self.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)  # beside the relay
        super().bind(address)

    def connect(self, address: Any) -> None:
        if self.family in _LOOPBACK and address[1] == DNS_PORT and _is_machines(address[0]):
            address = address[0], MACHINE_DNS_PORT, *address[2:]
        super().connect(address)


def _is_machines(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback and not host.startswith(OWN_PREFIX)
    return False


def exempt_this_process() -> None:
    """It holds for the sockets that Python makes, and so not for those of uvloop."""
    socket.socket = _ServerSocket  # type: ignore[misc]
