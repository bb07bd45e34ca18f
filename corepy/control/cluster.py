"""The control API of a cluster's DNS pods. It is on their loopback, so it takes a port-forward."""

import asyncio
import http.client
import io
import threading
import time
from collections.abc import Awaitable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from ..corefile.errors import ConfigError
from ..kube import ApiError, Source
from ..kube.client import connect
from ..kube.client.portforward import PortForward
from ..kube.discovery import ClusterDns, find_dns, find_other_servers, find_pods
from .client import ControlClient
from .endpoint import ControlError, Endpoint

T = TypeVar("T")

CONTROL_PORT = 8153
_REFUSALS = (401, 403)
_REUSE_SECONDS = 5
"""How long a port-forward may lie idle and still be used. Proxies drop idle connections."""


@contextmanager
def connect_to_cluster(
    *,
    namespace: str | None = None,
    selector: str | None = None,
    port: int = CONTROL_PORT,
    token: str | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    timeout: float = 30,
) -> Iterator[ControlClient]:
    """Reach the pods that run now. `port` is the one that `control` has inside them."""
    source = Source(kubeconfig=Path(kubeconfig) if kubeconfig else None, context=context)
    with as_control_error():
        cluster = ClusterConnection(source, timeout, namespace)
    with cluster:
        with as_control_error():
            client = cluster.control(cluster.pods(selector), port, token)
        yield client


@contextmanager
def as_control_error() -> Iterator[None]:
    try:
        yield
    except (ApiError, ConfigError) as error:
        refused = isinstance(error, ApiError) and error.status in _REFUSALS
        raise ControlError(
            str(error), getattr(error, "status", None) if refused else None
        ) from None


class ClusterConnection:
    """The API client for code that blocks. Its loop has a thread, so a test may have its own loop.

    Making one reads the kubeconfig, and raises ConfigError if that is of no use.
    """

    def __init__(self, source: Source, timeout: float = 30, namespace: str | None = None) -> None:
        """`namespace` is that of the DNS pods, if it is known."""
        self._timeout, self._exits = timeout, AsyncExitStack()
        self._dns = ClusterDns(namespace, None, None) if namespace else None
        self._endpoints: list[_PodEndpoint] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self.api = self.run(self._exits.enter_async_context(connect(source)))
        except BaseException:
            self.close()
            raise

    def run(self, call: Awaitable[T]) -> T:
        """The result of a call of `api`. Raises ApiError."""
        future = asyncio.run_coroutine_threadsafe(asyncio.wait_for(call, self._timeout), self._loop)
        try:
            return future.result(self._timeout + 1)  # Another thread may have closed the loop.
        except TimeoutError:
            cause = f"the API server at {self.api.server} did not answer within {self._timeout:g} s"
            raise ApiError(0, cause) from None
        finally:
            future.cancel()  # after Ctrl-C

    @property
    def dns(self) -> ClusterDns:
        self._dns = self._dns or self.run(find_dns(self.api))
        return self._dns

    def pods(self, selector: str | None = None, check: bool = True) -> list[str]:
        """The names of the pods that answer now. `check` refuses others behind their Service."""
        if pods := self.run(find_pods(self.api, self.dns, selector)):
            alone = check and not selector
            if alone and (others := self.run(find_other_servers(self.api, pods[0]))):
                cause = f"the pod {others[0]} answers a share of the queries, and is not corepy's"
                raise ControlError(f"{cause}; run corepy up, which takes it out of the DNS Service")
            return [pod["metadata"]["name"] for pod in pods]
        which = f"pod with the labels {selector}" if selector else "DNS pod"
        where = f"in the namespace {self.dns.namespace} of the context {self.api.context}"
        raise ControlError(f"no {which} is ready {where}; see corepy status")

    def control(
        self,
        pods: list[str],
        port: int = CONTROL_PORT,
        token: str | None = None,
        check: bool = True,
    ) -> ControlClient:
        """It replaces any earlier client. `check` raises ControlError unless all have the API."""
        for earlier in self._endpoints:
            earlier.hang_up()
        self._endpoints = [_PodEndpoint(self, pod, port, token) for pod in pods]
        client = ControlClient(*self._endpoints)
        if check:
            client.faults()
        return client

    def close(self) -> None:
        try:
            self.run(self._exits.aclose())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _PodEndpoint(Endpoint):
    def __init__(self, cluster: ClusterConnection, pod: str, port: int, token: str | None) -> None:
        super().__init__(pod, f"127.0.0.1:{port}", token, 0)
        self._cluster = cluster
        self._lock = threading.Lock()
        self._forward: PortForward | None = None
        self._used = 0.0

    @contextmanager
    def _connection(self) -> Iterator[http.client.HTTPConnection]:
        """Each new port-forward costs a TLS handshake and a line in the audit log, so keep one."""
        cluster = self._cluster
        with self._lock:
            if time.monotonic() - self._used > _REUSE_SECONDS:
                self.hang_up()
            try:
                self._forward = self._forward or cluster.run(
                    cluster.api.port_forward(cluster.dns.namespace, self.label, self._port)
                )
                link = http.client.HTTPConnection(self.host, self._port)
                link.sock = _Socket(cluster, self._forward)
                self._used = 0  # so that a call which fails halfway leaves nothing for the next
                yield link
                self._used = time.monotonic()
            except ApiError as error:
                status = error.status if error.status in _REFUSALS else None
                raise ControlError(self._explain(error), status) from None

    def hang_up(self) -> None:
        if self._forward:
            with suppress(ApiError):
                self._cluster.run(self._forward.close())
        self._forward = None

    def _explain(self, error: ApiError) -> str:
        if self._forward and "connection refused" in str(error):
            cause = f"the pod {self.label} has no control API on port {self._port}"
            return f"{cause}; run corepy up, or add control to corepy's Corefile"
        fix = "; you need the rights to get and create pods/portforward" * (error.status == 403)
        return f"cannot forward a port to the pod {self.label}: {error}{fix}"


class _Socket(io.RawIOBase):
    """As much of a socket as http.client uses. Closing it leaves the port-forward open."""

    def __init__(self, cluster: ClusterConnection, forward: PortForward) -> None:
        self._cluster, self._forward, self._unread = cluster, forward, b""

    def sendall(self, data: bytes) -> None:
        self._cluster.run(self._forward.write(data))

    def makefile(self, mode: str) -> io.BufferedIOBase:
        return io.BufferedReader(_Socket(self._cluster, self._forward))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread or self._cluster.run(self._forward.read())
        size = min(len(data), len(buffer))
        buffer[:size], self._unread = data[:size], data[size:]
        return size
