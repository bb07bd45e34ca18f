"""A new pod asks before the API server knows its address. Its queries wait until it does."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Any

from corepy import Request, now

from .held import HeldQueries

MAX_WAIT = 3
"""Seconds. Resolvers give up after 5."""
_POLL_SECONDS = 0.02
_REMEMBER_SECONDS = 600
_MAX_REMEMBERED = 4096
_NEVER_PODS = ("127.0.0.1", "::1")

PodFinder = Callable[[str], Any]
"""From an address to the kubernetes plugin's pod, or None."""


class Arrivals:
    def __init__(self, pod_at: PodFinder, held: HeldQueries, not_pods: dict[str, float]) -> None:
        self._pod_at, self._held = pod_at, held
        self._awaited: dict[str, float] = {}
        """For each address, when the wait for it ends."""
        self._not_pods = not_pods
        """Addresses that were waited for in vain, such as a node's, and when they last asked."""

    def may_be_new(self, request: Request) -> bool:
        """Whether a client that is no known pod is worth waiting for."""
        address = request.client
        if address in _NEVER_PODS or address == request.origin.address:
            return False
        asked = self._not_pods.pop(address, None)
        if asked is None or now() - asked > _REMEMBER_SECONDS:
            return True
        self._not_pods[address] = now()
        return False

    async def wait(self, request: Request) -> bool:
        """False if the query is to be dropped."""
        address = request.client
        if not self._awaited:
            asyncio.get_running_loop().call_later(_POLL_SECONDS, self._look)
        self._awaited.setdefault(address, monotonic() + MAX_WAIT)
        return await self._held.wait(_cause(address), request, MAX_WAIT + 1)

    def _look(self) -> None:
        for address, deadline in list(self._awaited.items()):
            if self._pod_at(address) is None and _cause(address) in self._held:
                if monotonic() < deadline:
                    continue
                self._not_pods[address] = now()
                if len(self._not_pods) > _MAX_REMEMBERED:
                    del self._not_pods[next(iter(self._not_pods))]
            del self._awaited[address]
            self._held.release(_cause(address))
        if self._awaited:
            asyncio.get_running_loop().call_later(_POLL_SECONDS, self._look)


def _cause(address: str) -> str:
    return f"the pod at {address}"
