"""Who sent a query, as the journal notes it. Finding out costs a repeat one look in a dict."""

import asyncio
from time import monotonic

import msgspec

from corepy import peer_address

from .arrivals import PodFinder

_FRESH_SECONDS = 0.2
_LATE_SECONDS = 5
"""How long after its first query a pod may become known."""
_MAX_UNKNOWN = 4096


class Client(msgspec.Struct, gc=False):
    address: str
    pod: str | None = None
    namespace: str | None = None
    workload: str | None = None


class Clients(dict[str, Client]):
    """By the host of a socket address. It forgets them all a moment later, for pods change."""

    pod_at: PodFinder | None = None

    def __init__(self) -> None:
        self._unknown: dict[str, tuple[Client, float]] = {}

    def __missing__(self, host: str) -> Client:
        if not self and not self._unknown:
            asyncio.get_running_loop().call_later(_FRESH_SECONDS, self._forget)
        address = peer_address((host,))
        client = self._unknown[address][0] if address in self._unknown else Client(address)
        if self.pod_at and not self._name(client) and len(self._unknown) < _MAX_UNKNOWN:
            self._unknown.setdefault(address, (client, monotonic() + _LATE_SECONDS))
        self[host] = client
        return client

    def name_new_pods(self) -> None:
        """Fill in the pods that asked before their address was known."""
        for address, (client, deadline) in list(self._unknown.items()):
            if self._name(client) or monotonic() > deadline:
                del self._unknown[address]

    def _name(self, client: Client) -> bool:
        pod = self.pod_at and self.pod_at(client.address)
        if pod:
            client.pod, client.namespace, client.workload = pod.name, pod.namespace, pod.workload
        return bool(pod)

    def _forget(self) -> None:
        self.clear()
        self.name_new_pods()
        if self._unknown:
            asyncio.get_running_loop().call_later(_FRESH_SECONDS, self._forget)
