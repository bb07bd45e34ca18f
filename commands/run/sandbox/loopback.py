"""Each port that listens on the machine also listens in the command's network.

pasta could do this, but not for new UDP ports and only once a second. slirp4netns cannot.
"""

import asyncio
import socket
import struct
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple

from . import linux
from .helper import Link
from .namespaces import OWN_PREFIX
from .relay import Relay, family_of
from .routing import DNS_PORT, MACHINE_DNS_PORT

SCAN_SECONDS = 0.1
_MOST_CPU = 0.02
_TCP_LISTENING, _UDP_UNCONNECTED = "0A", "07"
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Port(NamedTuple):
    kind: socket.SocketKind
    host: str
    number: int


def stand_ins(nameservers: list[str]) -> dict[str, str]:
    """Addresses in the command's network, each with the machine's name server that it leads to."""
    return {f"{OWN_PREFIX}{number}": real for number, real in enumerate(nameservers, 2)}


async def mirror_loopback(link: Link, network: int, resolvers: Mapping[str, str]) -> None:
    # A socket belongs to the network of the thread that made it.
    inside = ThreadPoolExecutor(1, initializer=linux.join, initargs=(network,))
    relay, ended = Relay(), asyncio.Event()

    def mirror(port: Port, target: str | None = None) -> asyncio.Task[None] | None:
        moved = port.number == DNS_PORT and not target  # Inside, that port is corepy's.
        here = port._replace(number=MACHINE_DNS_PORT) if moved else port
        try:
            sock = inside.submit(_bind, here).result()
        except OSError:  # The command has the port, or the address exists only outside.
            return None
        return relay.serve(sock, target, port.number)

    for host, real in resolvers.items():
        for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM):
            mirror(Port(kind, host, DNS_PORT), real)
    mirrors: dict[Port, asyncio.Task[None] | None] = {}

    def scan() -> None:
        ports = set(_listening())
        for port in mirrors.keys() - ports:
            if task := mirrors.pop(port):
                task.cancel()
        mirrors.update({port: mirror(port) for port in sorted(ports - mirrors.keys())})

    scan()
    link.when_owner_ends(ended.set)
    link.send()
    pause = SCAN_SECONDS
    while not ended.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(ended.wait(), pause)
        began = time.thread_time()
        scan()
        pause = max(SCAN_SECONDS, (time.thread_time() - began) / _MOST_CPU)
    await relay.drain()


def _bind(port: Port) -> socket.socket:
    sock = socket.socket(family_of(port.host), port.kind | socket.SOCK_NONBLOCK)
    try:
        if sock.family == socket.AF_INET6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        if port.kind == socket.SOCK_STREAM:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if port.number == DNS_PORT:  # beside the server, which listens on every address
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        sock.bind((port.host, port.number))
        if port.kind == socket.SOCK_STREAM:
            sock.listen(socket.SOMAXCONN)
    except OSError:
        sock.close()
        raise
    return sock


def _listening() -> Iterator[Port]:
    for table in ("tcp", "tcp6", "udp", "udp6"):
        stream = table.startswith("tcp")
        kind = socket.SOCK_STREAM if stream else socket.SOCK_DGRAM
        for host, number in _bound(table, _TCP_LISTENING if stream else _UDP_UNCONNECTED):
            # The table does not tell whether an IPv6 wildcard takes IPv4 too.
            for each in _LOOPBACK_OF if host == "::" else [host]:
                if each.startswith(OWN_PREFIX):  # of a `corepy run` around this one
                    continue
                # A datagram must be answered from the address asked.
                yield Port(kind, each if stream else _LOOPBACK_OF.get(each, each), number)


def _bound(table: str, state: str) -> Iterator[tuple[str, int]]:
    with suppress(FileNotFoundError), Path("/proc/self/net", table).open() as lines:
        next(lines)
        for line in lines:
            _, local, _, found, _ = line.split(maxsplit=4)
            if found == state:
                words, _, number = local.partition(":")
                parts = [int(words[at : at + 8], 16) for at in range(0, len(words), 8)]
                address = ip_address(struct.pack(f"={len(parts)}I", *parts))
                mapped = isinstance(address, IPv6Address) and address.ipv4_mapped
                yield str(mapped or address), int(number, 16)
            elif state == _TCP_LISTENING:
                return  # Listeners come first, and the rest of the table is slow to read.
