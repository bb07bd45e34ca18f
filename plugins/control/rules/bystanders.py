"""Clients that only other namespaces' rules could concern. Their replies may still be replayed."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from corepy import Request, Version, peer_address

from .index import Bucket, is_for_namespaces

if TYPE_CHECKING:
    from corepy.kube import PodFinder

_MAX_CLIENTS = 8192


class Bystanders:
    def __init__(self, pods: "PodFinder", may_be_new: Callable[[str], bool]) -> None:
        self._pods, self._may_be_new = pods, may_be_new
        self._clients: dict[str, tuple[str, Version, int]] = {}
        """By the host of a socket address: its namespace, for as long as the version stands."""

    def leave_out(self, request: Request, buckets: list[Bucket[Any]]) -> list[Bucket[Any]]:
        """Without those that do not concern this client. A replay is then for its like only."""
        trace = request.trace
        if trace.outer or not trace.recording:
            return buckets
        foreign = [bucket for bucket in buckets if is_for_namespaces(bucket)]
        if not (foreign and self._passes(foreign, None, request.peer[0])):
            return buckets
        trace.replay_for = partial(self._passes, foreign, trace.replay_for)
        return [bucket for bucket in buckets if not is_for_namespaces(bucket)]

    def _passes(
        self, buckets: list[Bucket[Any]], also: Callable[[str], bool] | None, host: str
    ) -> bool:
        """This runs at each replay, so it must stay short."""
        client = self._clients.get(host)
        if client is None or client[1].number != client[2]:
            client = self._find(host)
        if not (namespace := client[0]) and self._may_be_new(peer_address((host,))):
            return False
        for bucket in buckets:
            if namespace in bucket:
                return False
        return also is None or also(host)

    def _find(self, host: str) -> tuple[str, Version, int]:
        if len(self._clients) >= _MAX_CLIENTS:
            self._clients.clear()
        address = peer_address((host,))
        pod, version = self._pods.pod_at(address), self._pods.pod_version(address)
        self._clients[host] = pod.namespace if pod else "", version, version.number
        return self._clients[host]
