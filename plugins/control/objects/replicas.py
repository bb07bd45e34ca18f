"""The servers that act on a cluster's objects. Each keeps a DNSReplica object fresh."""

import os
import re
import secrets
import socket
from contextlib import suppress
from datetime import UTC, datetime
from time import monotonic
from typing import TYPE_CHECKING, Any

from corepy.kube import ApiError, PodFinder, Watch

from ..crds import API_VERSION, MERGE_PATCH

if TYPE_CHECKING:
    from corepy.kube.client import KubeClient

RENEW_SECONDS = 5
ALIVE_SECONDS = 15
"""A replica that has been silent for longer is taken to be gone, unless it still gets queries."""
_DELETE_SECONDS = 60
_SERVER = "corepy.test/server"
_PATH = f"/apis/{API_VERSION}/dnsreplicas"


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _own_name() -> str:
    """A pod's name, so that its restarted container takes the place of the one before."""
    name = os.environ.get("POD_NAME") or f"{socket.gethostname()}-{secrets.token_hex(3)}"
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[-200:].strip("-")


def _gets_queries(replica: dict[str, Any], pods: PodFinder) -> bool:
    """Whether its pod is a ready endpoint of a Service."""
    namespace, _, name = replica["spec"].get("pod", "").partition("/")
    return pods.is_endpoint(namespace, name)


def other_servers(pods: PodFinder) -> list[str]:
    """After `corepy up`, the pods that get a share of the queries and are not corepy's."""
    namespace, name = (os.environ.get(name, "") for name in ("POD_NAMESPACE", "POD_NAME"))
    is_corepy = {peer.name: _SERVER in peer.labels for peer in pods.dns_peers(namespace, name)}
    return sorted(peer for peer in is_corepy if not is_corepy[peer]) if is_corepy.get(name) else []


class Replicas:
    def __init__(self, client: "KubeClient") -> None:
        self.own_name, self._client = _own_name(), client
        self.has_joined = False
        self._seen: dict[str, tuple[Any, float]] = {}
        """Each one's last renewal, and when that was seen here: clocks need not agree."""

    def read(self, watch: Watch, pods: PodFinder) -> None:
        before, self._seen = self._seen, {}
        for replica in watch.all():
            name, renewal = replica["metadata"]["name"], replica.get("spec")
            same = name in before and before[name][0] == renewal
            if name != self.own_name and _gets_queries(replica, pods):
                same = False  # cut off from the API server, it goes on answering from old objects
            self._seen[name] = before[name] if same else (renewal, monotonic())

    def alive(self) -> set[str]:
        return self._seen_within(ALIVE_SECONDS)

    async def listed(self) -> set[str]:
        """Those that are alive, by the API server's word: the watch may lag."""
        seen = {name: renewal for name, (renewal, _) in self._seen.items()}
        listed = (await self._client.request("GET", _PATH))["items"]
        renewals = {replica["metadata"]["name"]: replica.get("spec") for replica in listed}
        alive = self.alive()
        return {name for name in renewals if name in alive or seen.get(name) != renewals[name]}

    def _seen_within(self, seconds: float) -> set[str]:
        return {name for name, (_, seen) in self._seen.items() if monotonic() - seen < seconds}

    async def renew(self) -> None:
        pod = "/".join(os.environ.get(name, "") for name in ("POD_NAMESPACE", "POD_NAME"))
        change = {"spec": {"renewTime": timestamp(), "pod": pod.strip("/")}}
        try:
            path = f"{_PATH}/{self.own_name}"
            await self._client.request("PATCH", path, body=change, content_type=MERGE_PATCH)
        except ApiError as error:
            if error.status != 404:
                raise
            head = {"apiVersion": API_VERSION, "kind": "DNSReplica"}
            body = head | {"metadata": {"name": self.own_name}} | change
            await self._client.request("POST", _PATH, body=body)
        self.has_joined = True

    async def delete_dead(self) -> None:
        # If this one's own renewals are not seen, it is the watch that is dead.
        if self.own_name in self.alive():
            for name in self._seen.keys() - self._seen_within(_DELETE_SECONDS):
                await self.delete(name)

    async def delete(self, name: str) -> None:
        with suppress(ApiError):
            await self._client.request("DELETE", f"{_PATH}/{name}")
