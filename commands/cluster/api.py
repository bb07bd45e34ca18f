"""Reading and writing the objects of the cluster that the flags name."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from corepy.kube import Source, client
from corepy.kube.client import KubeClient, Object, Ref


@asynccontextmanager
async def connect(source: Source) -> AsyncIterator["Cluster"]:
    """Raises ConfigError without a usable kubeconfig. Each request may raise ApiError."""
    async with client.connect(source) as connected:
        yield Cluster(connected)


class Cluster:
    def __init__(self, client: KubeClient) -> None:
        self.client = client
        self.request, self.get = client.request, client.get
        self.find, self.find_if_allowed = client.find, client.find_if_allowed
        self.context, self.server = client.context, client.server
        self.namespace = client.namespace
        """The context's, which is what no -n means."""
        self.before_write: Callable[[], Awaitable[None]] | None = None

    async def write(
        self, ref: Ref, old: Object | None, new: Object | None, *, dry_run: bool = False
    ) -> None:
        """Turn `old` into `new`; None is no object. If `old` is out of date, the status is 409."""
        params = {"dryRun": "All"} if dry_run else {}
        if self.before_write:
            await self.before_write()
        if new is None:
            assert old
            await self.delete(ref, old, dry_run=dry_run)
        elif old is None:
            await self.request("POST", ref.collection, params=params, body=new)
        else:
            await self.request("PUT", ref.path, params=params, body=new)

    async def delete(self, ref: Ref, old: Object, *, dry_run: bool = False) -> None:
        read = {key: old["metadata"][key] for key in ("uid", "resourceVersion")}
        options = {"preconditions": read, "dryRun": ["All"] if dry_run else []}
        await self.request("DELETE", ref.path, body=options)
