"""The few kinds of object that these commands read and write."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from corepy.kube.client import ApiError, KubeClient

Object = dict[str, Any]

RBAC = "rbac.authorization.k8s.io"
API_VERSIONS = {
    "ClusterRole": f"{RBAC}/v1",
    "ClusterRoleBinding": f"{RBAC}/v1",
    "ConfigMap": "v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "DNSFault": "corepy.test/v1",
    "DNSRecord": "corepy.test/v1",
    "Deployment": "apps/v1",
    "HorizontalPodAutoscaler": "autoscaling/v1",
    "Lease": "coordination.k8s.io/v1",
    "Node": "v1",
    "Pod": "v1",
    "SubjectAccessReview": "authorization.k8s.io/v1",
}


class Ref(NamedTuple):
    kind: str
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}"

    @property
    def collection(self) -> str:
        version = API_VERSIONS[self.kind]
        scope = f"/namespaces/{self.namespace}" if self.namespace else ""
        return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{self.kind.lower()}s"

    @property
    def path(self) -> str:
        return f"{self.collection}/{self.name}"


class Cluster:
    def __init__(self, client: KubeClient) -> None:
        self.request = client.request
        self.context, self.server = client.context, client.server
        self.before_write: Callable[[], Awaitable[None]] | None = None

    async def get(self, ref: Ref) -> Object | None:
        try:
            return dict(await self.request("GET", ref.path))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def find(self, kind: str, namespace: str = "", **params: str) -> list[Object]:
        listing = await self.request("GET", Ref(kind, namespace).collection, params=params)
        return listing.get("items") or []

    async def find_if_allowed(self, kind: str, namespace: str = "", **params: str) -> list[Object]:
        try:
            return await self.find(kind, namespace, **params)
        except ApiError as error:
            if error.status == 403:
                return []
            raise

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
