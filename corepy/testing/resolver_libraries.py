"""Redirecting the resolvers that do without the C library: aiodns and dnspython."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import pycares
from dns import nameserver

from ..corefile.values import format_address

_DISCARD_PORT = 9
_PLAIN = {name: getattr(nameserver.Do53Nameserver, name) for name in ("query", "async_query")}


@contextmanager
def patched_dnspython(host: str, port: int) -> Iterator[None]:
    """Each name server of each Resolver, over any transport, becomes this one."""
    ours = nameserver.Do53Nameserver(host, port)
    methods = {name: staticmethod(partial(method, ours)) for name, method in _PLAIN.items()}
    with ExitStack() as patches:
        for transport in ("Do53", "DoT", "DoH", "DoQ"):
            kind = getattr(nameserver, f"{transport}Nameserver")
            for name, method in methods.items():
                patches.enter_context(patch.object(kind, name, method))
        yield


@contextmanager
def patched_aiodns(host: str, port: int) -> Iterator[None]:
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
