"""Sending the look-ups of this process to a server."""

import _socket
import asyncio
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from types import ModuleType
from typing import Any, TypeVar
from unittest.mock import patch
from urllib.request import getproxies

import uvloop

from ..control.machine import take_proxies
from .bypasses import check_destination, check_proxy, exempt, guarded
from .resolver_libraries import patched_aiodns, patched_dnspython
from .stub import DNS_PORT, Stub, as_text, is_name

T = TypeVar("T")

_INTERNET = (socket.AF_INET, socket.AF_INET6)


def _numeric(function: Callable[..., T]) -> Callable[..., T]:
    """One of the C library's, for calls that only convert addresses and ports."""

    def call(*arguments: Any) -> T:
        (context := copy_context()).run(exempt.set, True)
        return context.run(function, *arguments)

    return call


_getaddrinfo, _getnameinfo = _numeric(_socket.getaddrinfo), _numeric(_socket.getnameinfo)
_gethostbyname = _numeric(_socket.gethostbyname)


@contextmanager
def patched(stub: Stub, *, c_library: bool = True) -> Iterator[None]:
    with ExitStack() as patches:
        proxies = patches.enter_context(_without_proxies())
        patches.enter_context(patched_aiodns(*stub.server))
        patches.enter_context(patched_dnspython(*stub.server))
        if c_library:
            functions = _socket_functions(stub).items()
            _replace_in_modules(pairs := [(getattr(_socket, x), new) for x, new in functions])
            patches.callback(_replace_in_modules, [(new, old) for old, new in pairs])
            for name in ("bind", "connect", "connect_ex", "sendmsg", "sendto"):
                patches.enter_context(patch.object(socket.socket, name, _resolving(stub, name)))
            for method in _LOOP_METHODS:
                patches.enter_context(patch.object(uvloop.Loop, method.__name__, method))
            patches.enter_context(guarded(stub.server, proxies))
        yield


@contextmanager
def _without_proxies() -> Iterator[dict[str, str]]:
    # urllib keeps the proxies that it has read once, and on macOS it has the system's too.
    bypass = ["no_proxy", "NO_PROXY"] if getproxies().keys() - {"no"} else []
    proxies = take_proxies()
    earlier = {name: os.environ[name] for name in bypass if name in os.environ}
    os.environ.update(dict.fromkeys(bypass, "*"))
    try:
        yield proxies
    finally:
        for name in bypass:
            os.environ.pop(name, None)
        os.environ.update(earlier | proxies)


def _replace_in_modules(pairs: list[tuple[Any, Any]]) -> None:
    """In all of them, so that `from socket import gethostbyname` is covered, before or after."""
    new_by_id = {id(old): new for old, new in pairs}
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # A lazy module stays unloaded.
            found = {k: new_by_id[id(v)] for k, v in list(names.items()) if id(v) in new_by_id}
            names.update(found)


def _socket_functions(stub: Stub) -> dict[str, Callable[..., Any]]:
    def getaddrinfo(
        host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
    ) -> list[Any]:
        check_proxy(host, port)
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
        return host, [], [_gethostbyname(host)]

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
        # A resolver of the program's own. One that does not connect would refuse our reply.
        if name.startswith("connect") and sock.family == socket.AF_INET:
            with suppress(IndexError):
                arguments = (stub.server,) if arguments[0][1] == DNS_PORT else arguments
        return getattr(_socket.socket, name)(sock, *arguments)

    return method


# uvloop asks the C library by itself. These go through socket, as asyncio's own loop does.
async def getaddrinfo(loop: uvloop.Loop, host: Any, port: Any, **options: int) -> list[Any]:
    return await asyncio.to_thread(socket.getaddrinfo, host, port, **options)


async def getnameinfo(loop: uvloop.Loop, sockaddr: Any, flags: int = 0) -> tuple[str, str]:
    return await asyncio.to_thread(socket.getnameinfo, sockaddr, flags)


async def create_connection(
    loop: uvloop.Loop, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any
) -> Any:
    addresses, connect = [host], _uvloop["create_connection"]
    check_destination(host, port)
    if is_name(host):
        if options.get("ssl") and options.get("server_hostname") is None:
            options["server_hostname"] = host
        family = options.get("family", 0)
        infos = await getaddrinfo(loop, host, port, family=family, type=socket.SOCK_STREAM)
        addresses = [info[4][0] for info in infos]
    for address in addresses[:-1]:
        with suppress(OSError):
            return await connect(loop, protocol_factory, address, port, **options)
    return await connect(loop, protocol_factory, addresses[-1], port, **options)


async def create_datagram_endpoint(
    loop: uvloop.Loop,
    protocol_factory: Any,
    local_addr: Any = None,
    remote_addr: Any = None,
    **options: Any,
) -> Any:
    family = options.get("family", 0)
    ends = [await _resolved(loop, address, family) for address in (local_addr, remote_addr)]
    if isinstance(ends[1], tuple):
        check_destination(*ends[1][:2])
    return await _uvloop["create_datagram_endpoint"](loop, protocol_factory, *ends, **options)


async def create_server(
    loop: uvloop.Loop, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any
) -> Any:
    if is_name(host):
        infos = await getaddrinfo(loop, host, port, family=options.get("family", 0))
        host = list(dict.fromkeys(info[4][0] for info in infos))
    return await _uvloop["create_server"](loop, protocol_factory, host, port, **options)


async def sock_connect(loop: uvloop.Loop, sock: socket.socket, address: Any) -> None:
    await _uvloop["sock_connect"](loop, sock, await _resolved(loop, address, sock.family))


async def _resolved(loop: uvloop.Loop, address: Any, family: int) -> Any:
    if isinstance(address, tuple) and is_name(address[0]):
        return (await getaddrinfo(loop, address[0], None, family=family))[0][4][0], *address[1:]
    return address


_LOOP_METHODS = (
    getaddrinfo,
    getnameinfo,
    create_connection,
    create_datagram_endpoint,
    create_server,
    sock_connect,
)
_uvloop = {method.__name__: getattr(uvloop.Loop, method.__name__) for method in _LOOP_METHODS}
