"""Sending the look-ups of this process to a server: those of socket, uvloop and aiodns."""

import _socket
import asyncio
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import pycares
import uvloop

from ..corefile.values import format_address
from .stub import Stub, as_text, is_name

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_DISCARD_PORT = 9
_getaddrinfo, _getnameinfo = _socket.getaddrinfo, _socket.getnameinfo
_uvloop_connect = uvloop.Loop.create_connection


@contextmanager
def patched(stub: Stub, *, c_library: bool = True) -> Iterator[None]:
    with ExitStack() as patches:
        patches.enter_context(_patched_aiodns(*stub.server))
        if c_library:
            for name, function in _socket_functions(stub).items():
                # socket.getaddrinfo calls _socket's, so a name imported earlier is covered too.
                module = _socket if name == "getaddrinfo" else socket
                patches.enter_context(patch.object(module, name, function))
            for name in ("connect", "connect_ex", "sendto"):
                patches.enter_context(patch.object(socket.socket, name, _resolving(stub, name)))
            for method in (getaddrinfo, getnameinfo, create_connection):
                patches.enter_context(patch.object(uvloop.Loop, method.__name__, method))
        yield


def _socket_functions(stub: Stub) -> dict[str, Callable[..., Any]]:
    def getaddrinfo(
        host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
    ) -> list[Any]:
        if flags & socket.AI_NUMERICHOST or not is_name(host):
            return _getaddrinfo(host, port, family, type, proto, flags)
        found = stub.addresses(as_text(host), family)
        infos = [
            info
            for address in found.addresses
            for info in _getaddrinfo(address, port, family, type, proto, socket.AI_NUMERICHOST)
        ]
        if flags & socket.AI_CANONNAME:
            infos[0] = (*infos[0][:3], found.name, infos[0][4])
        return infos

    def gethostbyname_ex(host: str) -> tuple[str, list[str], list[str]]:
        if is_name(host):
            return (*stub.addresses(as_text(host), socket.AF_INET),)
        return host, [], [_socket.gethostbyname(host)]

    def gethostbyaddr(host: str) -> tuple[str, list[str], list[str]]:
        address = getaddrinfo(host, None)[0][4][0]
        if name := stub.name_of(address):
            return name, [], [address]
        raise socket.herror(1, "Unknown host")

    def getnameinfo(address: Any, flags: int) -> tuple[str, str]:
        host, service = _getnameinfo(address, flags & ~socket.NI_NAMEREQD | socket.NI_NUMERICHOST)
        name = None if flags & socket.NI_NUMERICHOST else stub.name_of(host)
        if not name and flags & socket.NI_NAMEREQD:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return name or host, service

    return {
        "getaddrinfo": getaddrinfo,
        "gethostbyname": lambda host: gethostbyname_ex(host)[2][0],
        "gethostbyname_ex": gethostbyname_ex,
        "gethostbyaddr": gethostbyaddr,
        "getnameinfo": getnameinfo,
    }


def _resolving(stub: Stub, name: str) -> Callable[..., Any]:
    """A socket's method whose last argument is an address, in which C would look a name up."""

    def method(sock: socket.socket, *arguments: Any) -> Any:
        match arguments:
            case [*before, tuple([host, *rest])] if sock.family in _INTERNET and is_name(host):
                address = stub.addresses(as_text(host), sock.family).addresses[0]
                arguments = (*before, (address, *rest))
        return getattr(_socket.socket, name)(sock, *arguments)

    return method


# uvloop asks the C library by itself. These three go through socket, as asyncio's own loop does.
async def getaddrinfo(loop: uvloop.Loop, host: Any, port: Any, **options: int) -> list[Any]:
    return await asyncio.to_thread(socket.getaddrinfo, host, port, **options)


async def getnameinfo(loop: uvloop.Loop, sockaddr: Any, flags: int = 0) -> tuple[str, str]:
    return await asyncio.to_thread(socket.getnameinfo, sockaddr, flags)


async def create_connection(
    loop: uvloop.Loop, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any
) -> Any:
    addresses = [host]
    if is_name(host):
        if options.get("ssl") and options.get("server_hostname") is None:
            options["server_hostname"] = host
        family = options.get("family", 0)
        infos = await getaddrinfo(loop, host, port, family=family, type=socket.SOCK_STREAM)
        addresses = [info[4][0] for info in infos]
    for address in addresses[:-1]:
        with suppress(OSError):
            return await _uvloop_connect(loop, protocol_factory, address, port, **options)
    return await _uvloop_connect(loop, protocol_factory, addresses[-1], port, **options)


@contextmanager
def _patched_aiodns(host: str, port: int) -> Iterator[None]:
    """Resolvers that exist already are redirected as they are used, and put back at the end."""
    earlier = WeakKeyDictionary[pycares.Channel, list[str]]()
    ours = format_address(host, port)

    def redirecting(name: str) -> Callable[..., Any]:
        original = getattr(pycares.Channel, name)
        original = getattr(original, "unpatched", original)  # in a block inside another

        def method(channel: pycares.Channel, *arguments: Any, **options: Any) -> Any:
            earlier.setdefault(channel, channel.servers)
            # c-ares has a cache, which would hide the next fault. A change of servers empties it.
            channel.servers = [ours, format_address(host, _DISCARD_PORT)]
            channel.servers = [ours]
            return original(channel, *arguments, **options)

        vars(method)["unpatched"] = original
        return method

    names = ("query", "search", "getaddrinfo", "gethostbyaddr", "getnameinfo")
    methods: dict[str, Any] = {name: redirecting(name) for name in names}
    try:
        with patch.multiple(pycares.Channel, **methods):
            yield
    finally:
        for channel, servers in list(earlier.items()):
            with suppress(RuntimeError, pycares.AresError):  # It has been closed.
                channel.servers = servers
